//! `mount`: a line in fstab, and the mount itself.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::task::files::{Mount, MountState, Safeguards};

use super::access::Wanted;
use super::{content, fstab, lines, links};
use crate::Pass;
use crate::claims::Edit;
use crate::disk::{Held, mounts};
use crate::{Program, disk};

pub fn reach(mount: &Mount, pass: &Pass) -> Result<()> {
    let path = Path::new(&mount.path);
    let before = content::read(Path::new(&mount.fstab))?.unwrap_or_default();
    let text = lines::decode(&before);
    let edited = match mount.state {
        MountState::Mounted | MountState::InFstab => fstab::with_mount(&text, mount),
        MountState::Absent | MountState::NotInFstab => fstab::without_mount(&text, mount),
        MountState::Unmounted => None,
    };
    if let Some(edited) = &edited {
        Wanted::default().make_folders(links::parent(Path::new(&mount.fstab)), pass)?;
        write_fstab(mount, &lines::encode(edited), mount.backup, pass)?;
    }
    match mount.state {
        MountState::Mounted => {
            let was_mounted = mounted(mount)?.is_some();
            let listed_source = fstab::has_source(&text, mount);
            let result = bring_up(mount, edited.is_some(), listed_source, pass);
            // A line that does not work could keep the machine from booting.
            if result.is_err() && edited.is_some() {
                write_fstab(mount, &before, false, pass)?;
                if was_mounted && mounted(mount)?.is_none() {
                    pass.step.supervisor.run(&program(mount).arg(&mount.path))?;
                }
            }
            result
        }
        MountState::Unmounted => take_down(mount, pass),
        MountState::Absent if (edited.is_some() || is_fstab_put_back(pass)) && path.exists() => {
            take_down(mount, pass)?;
            // A folder that holds things was not the task's to remove when it last ran either.
            if edited.is_none() && disk::entries(path).next().is_some() {
                return Ok(());
            }
            pass.will_change(path, "exists", Edit::whole(Held::Absent))?;
            fs::remove_dir(path).with_context(|| format!("cannot remove {}", mount.path))
        }
        MountState::Absent | MountState::InFstab | MountState::NotInFstab => Ok(()),
    }
}

/// A rollback puts fstab back before the task's turn, so the task finds no line to change.
fn is_fstab_put_back(pass: &Pass) -> bool {
    let claims = pass.step.claims.borrow();
    let is_news = claims.roster.members[pass.step.turn.0].is_news;
    claims.rules.is_rollback && is_news && !pass.only_looks()
}

fn write_fstab(mount: &Mount, text: &[u8], backup: bool, pass: &Pass) -> Result<()> {
    let safeguards = Safeguards { backup, ..Safeguards::default() };
    content::amend(Path::new(&mount.fstab), text, &Wanted::default(), &safeguards, pass)
}

fn program(mount: &Mount) -> Program {
    match mount.fstab.as_str() {
        "/etc/fstab" => Program::new("mount").captured(),
        other => Program::new("mount").args(["-T", other]).captured(),
    }
}

/// `listed_source` says whether the line that fstab had, if any, named the task's source.
fn bring_up(
    mount: &Mount,
    has_new_line: bool,
    listed_source: Option<bool>,
    pass: &Pass,
) -> Result<()> {
    let supervisor = pass.step.supervisor;
    if let Some(found) = mounted(mount)? {
        // In an update, the earlier line may just have been taken back.
        let is_unlisted_in_update = has_new_line && pass.step.claims.borrow().rules.is_live;
        let remount = program(mount).args(["-o", "remount", &mount.path]);
        if !has_source(mount, &found).or(listed_source).unwrap_or(!is_unlisted_in_update) {
            pass.needs(format_args!("{} is mounted from {}", mount.path, found.source.display()))?;
        } else if has_new_line || is_fstab_put_back(pass) || has_other_access(mount, &found, pass) {
            pass.needs(format_args!("{} is mounted with other options", mount.path))?;
            if supervisor.run(&remount)?.succeeded() {
                return Ok(());
            }
        } else {
            return Ok(());
        }
        take_down(mount, pass)?;
    }
    pass.needs(format_args!("{} is not mounted", mount.path))?;
    let path = Path::new(&mount.path);
    let new_folders: Vec<_> = path.ancestors().take_while(|it| !it.exists()).collect();
    if !new_folders.is_empty() {
        disk::create_folder(path, &Default::default())?;
    }
    supervisor.run_checked(&program(mount).arg(path)).map(drop).inspect_err(|_| {
        new_folders.iter().for_each(|folder| drop(fs::remove_dir(folder)));
    })
}

/// The kernel lists options in its own words, so only `ro` and `rw` can be compared. A boot leaves a
/// mount whose line is in place, as Ansible does.
fn has_other_access(mount: &Mount, found: &mounts::Mount, pass: &Pass) -> bool {
    let mut options = mount.fields.get(1).into_iter().flat_map(|options| options.rsplit(','));
    let access = options.find(|option| matches!(*option, "ro" | "rw"));
    access.is_some_and(|access| (access == "ro") != found.is_read_only)
        && (pass.only_looks() || pass.step.claims.borrow().rules.is_live)
}

fn take_down(mount: &Mount, pass: &Pass) -> Result<()> {
    if mounted(mount)?.is_some() {
        pass.needs(format_args!("{} is mounted", mount.path))?;
        pass.step.supervisor.run_checked(&Program::new("umount").arg(&mount.path).captured())?;
    }
    Ok(())
}

/// The topmost mount at the task's path.
fn mounted(mount: &Mount) -> Result<Option<mounts::Mount>> {
    let table = mounts::table()?;
    let at = |path: PathBuf| table.iter().rfind(|it| it.target == path).cloned();
    // The table comes first, because a look at the path can wait long for a server.
    Ok(at(mount.path.clone().into()).or_else(|| at(fs::canonicalize(&mount.path).ok()?)))
}

/// `None` if that does not show, because the kernel has its own name for such a source.
fn has_source(mount: &Mount, found: &mounts::Mount) -> Option<bool> {
    let source = mount.source.as_deref()?;
    let is_bind = mount.fields.get(1)?.split(',').any(|option| matches!(option, "bind" | "rbind"));
    let status = |path: &Path| path.metadata().ok();
    if is_bind {
        let identity = |path: &str| status(Path::new(path)).map(|it| (it.dev(), it.ino()));
        return Some(identity(source)? == identity(&mount.path)?);
    } else if found.source == Path::new(source) {
        return Some(true);
    } else if found.fs_type == "tmpfs" {
        return Some(false);
    }
    let device_path = match source.split_once('=') {
        Some((tag, value)) => format!("/dev/disk/by-{}/{value}", tag.to_lowercase()),
        None => source.to_owned(),
    };
    let device = |path: &Path| {
        status(path).filter(|it| it.file_type().is_block_device()).map(|it| it.rdev())
    };
    Some(device(Path::new(&device_path))? == device(&found.source)?)
}
