//! `mount`: a line in fstab, and the mount itself.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::task::files::{Mount, MountState, Safeguards};

use super::access::Wanted;
use super::pass::Pass;
use super::{content, fstab, lines, links};
use crate::disk::mounts;
use crate::{Program, disk};

pub fn reach(mount: &Mount, pass: &Pass) -> Result<()> {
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
            let result = bring_up(mount, edited.is_some(), pass);
            // A line that does not work could keep the machine from booting.
            if result.is_err() && edited.is_some() {
                write_fstab(mount, &before, false, pass)?;
            }
            result
        }
        MountState::Unmounted => take_down(mount, pass),
        MountState::Absent if edited.is_some() && Path::new(&mount.path).exists() => {
            take_down(mount, pass)?;
            fs::remove_dir(&mount.path).with_context(|| format!("cannot remove {}", mount.path))
        }
        MountState::Absent | MountState::InFstab | MountState::NotInFstab => Ok(()),
    }
}

fn write_fstab(mount: &Mount, text: &[u8], backup: bool, pass: &Pass) -> Result<()> {
    let safeguards = Safeguards { backup, ..Safeguards::default() };
    content::amend(Path::new(&mount.fstab), text, &Wanted::default(), &safeguards, pass)
}

fn bring_up(mount: &Mount, has_new_line: bool, pass: &Pass) -> Result<()> {
    let supervisor = pass.step.supervisor;
    let program = || match mount.fstab.as_str() {
        "/etc/fstab" => Program::new("mount").captured(),
        other => Program::new("mount").args(["-T", other]).captured(),
    };
    if is_mounted(mount)? {
        if !has_new_line
            || supervisor.run(&program().args(["-o", "remount", &mount.path]))?.succeeded()
        {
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
    supervisor.run_checked(&program().arg(path)).map(drop).inspect_err(|_| {
        new_folders.iter().for_each(|folder| drop(fs::remove_dir(folder)));
    })
}

fn take_down(mount: &Mount, pass: &Pass) -> Result<()> {
    if is_mounted(mount)? {
        pass.needs(format_args!("{} is mounted", mount.path))?;
        pass.step.supervisor.run_checked(&Program::new("umount").arg(&mount.path).captured())?;
    }
    Ok(())
}

fn is_mounted(mount: &Mount) -> Result<bool> {
    let table = mounts::table()?;
    let is_listed = |path: PathBuf| table.iter().any(|it| it.target == path);
    // The table comes first, because a look at the path can wait long for a server.
    Ok(is_listed(mount.path.clone().into()) || fs::canonicalize(&mount.path).is_ok_and(is_listed))
}
