//! Copies of what steps have replaced or removed, in a folder that only root can enter.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::Digest;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;

use super::layer::{Original, Turn};
use super::record::Claims;
use crate::disk::{self, Held, Rights};
use crate::{Program, Supervisor, Unsupervised};

impl Claims {
    /// Whether originals are kept for as long as the part's claims last.
    pub(super) fn keeps_for_good(&self, turn: Turn) -> bool {
        let is_option = self.log.writers[&self.roster.writer(turn)].is_option();
        is_option || self.rules.prunes && !self.rules.is_bake
    }

    pub(super) fn keep(
        &self,
        original: &mut Original,
        path: &Path,
        file: Option<&File>,
        is_lasting: bool,
    ) -> Result<()> {
        let serves_rollback =
            !self.rules.is_bake && (self.rules.is_live || self.rules.returns_to.is_some());
        let is_folder = original.found.held == Held::Folder;
        if original.copy.is_some()
            || !(is_lasting || serves_rollback)
            || !(is_folder || file.is_some())
        {
            return Ok(());
        }
        let (name, copy) = self.new_copy()?;
        file.map_or_else(|| copy_folder(path, &copy), |file| copy_file(file, &copy))?;
        original.copy = Some(name);
        original.kept_for = (!is_lasting).then_some(self.rules.version);
        Ok(())
    }

    /// Gives the original's copy a name that only a bake removes, and returns its path.
    pub(super) fn set_copy_aside(&self, original: &Original) -> Option<PathBuf> {
        let copy = self.log.folder.join(original.copy.as_ref()?);
        let kept = self.log.folder.join(format!("copy.kept.{:016x}", fastrand::u64(..)));
        fs::rename(copy, &kept).ok().map(|()| kept)
    }

    /// Makes `path` what the original was.
    pub(crate) fn put_back(&self, original: &Original, path: &Path) -> Result<()> {
        let copy = original.copy.as_ref().map(|name| self.log.folder.join(name));
        let rights = original.found.rights.context("its mode and owner are not known")?;
        match (&original.found.held, copy) {
            (Held::File(_), Some(copy)) => {
                return disk::write_copy(path, &File::open(copy)?, rights);
            }
            (Held::Folder, Some(copy)) => copy_folder(&copy, path)?,
            (Held::Folder, None) => _ = disk::create_folder(path, &Default::default())?,
            (Held::Link(target), _) => _ = disk::write_link(path, target)?,
            _ => {}
        }
        disk::set_metadata(path, &rights.into())
    }

    /// For a folder that was removed and has been made again: renames each entry of the copy whose
    /// name someone has taken since, so that both survive. Returns their old and new paths.
    pub(crate) fn rename_clashes(
        &mut self,
        original: &Original,
        folder: &Path,
    ) -> Result<Vec<(PathBuf, PathBuf)>> {
        let Some(name) = &original.copy else { return Ok(Vec::new()) };
        let mut renamed = Vec::new();
        let mut to_compare = vec![(self.log.folder.join(name), folder.to_owned())];
        while let Some((copy, path)) = to_compare.pop() {
            let (Ok(kept), Ok(present)) = (copy.symlink_metadata(), path.symlink_metadata()) else {
                continue;
            };
            let outline = |file: &Metadata| (file.file_type(), file.len(), file.modified().ok());
            if kept.is_dir() && present.is_dir() {
                let pair = |entry: PathBuf| Some((copy.join(entry.file_name()?), entry));
                to_compare.extend(disk::entries(&path).filter_map(pair));
            } else if outline(&kept) != outline(&present) && !self.is_as_written(&path) {
                let ending = format!("removed-{:08x}", fastrand::u32(..));
                if !self.rules.only_looks {
                    fs::rename(&copy, copy.with_added_extension(&ending))?;
                }
                renamed.push((path.clone(), path.with_added_extension(ending)));
            }
        }
        Ok(renamed)
    }

    fn is_as_written(&mut self, path: &Path) -> bool {
        let Some(subject) = self.subject_at(path) else { return false };
        let top = self.log.layers(&subject).last().filter(|top| self.is_ours(top));
        top.is_some_and(|top| self.look(&subject).is_ok_and(|now| top.has_left(&now.held)))
    }

    /// Whether [`Self::put_back`] has all that it needs, for a path that holds `now`.
    pub(crate) fn can_put_back(&self, original: &Original, now: &Held) -> bool {
        let has_copy = |name: &String| self.rules.only_looks || self.log.folder.join(name).exists();
        let has_content = match &original.found.held {
            Held::File(_) | Held::Folder => {
                original.found.held == *now || original.copy.as_ref().is_some_and(has_copy)
            }
            held => matches!(held, Held::Link(_)),
        };
        has_content && original.found.rights.is_some()
    }

    /// Returns the name and the path for a new copy.
    pub(super) fn new_copy(&self) -> Result<(String, PathBuf)> {
        let name = format!("{}{:016x}", self.copy_prefix(), fastrand::u64(..));
        let path = self.log.folder.join(&name);
        self.log.make_folder().map(|()| (name, path))
    }

    /// Removes the copies that the record no longer names.
    pub(super) fn remove_unused_copies(&self) {
        let snapshots = self.log.snapshots.values().flatten();
        let stacks = self.log.claims.values().chain(snapshots.clone().map(|taken| &taken.layers));
        let originals = stacks.flatten().filter_map(|layer| layer.before.as_deref());
        let originals = originals.chain(snapshots.map(|taken| &taken.original));
        let used: HashSet<_> = originals.filter_map(|original| original.copy.as_deref()).collect();
        // Another run may have made a copy that it has yet to enter.
        let prefix = if self.rules.is_bake { "copy.".to_owned() } else { self.copy_prefix() };
        for path in disk::entries(&self.log.folder) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(&prefix) && !used.contains(&*name) {
                let _ = disk::remove_tree(&path);
            }
        }
    }

    fn copy_prefix(&self) -> String {
        format!("copy.{}.", Digest::of(self.rules.run.as_str()).short())
    }
}

/// Call this just before `file` loses its name. A second name for it is a whole copy at no cost.
fn copy_file(file: &File, to: &Path) -> Result<()> {
    let status = file.metadata()?;
    let opened = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = || linkat(AT_FDCWD, opened.as_str(), AT_FDCWD, to, AtFlags::AT_SYMLINK_FOLLOW);
    // Through another name, someone could go on changing the file.
    if status.nlink() == 1 && link().is_ok() {
        return Ok(File::open(to.parent().unwrap_or(to))?.sync_all()?);
    }
    disk::write_copy(to, file, Rights::of(&status))
}

/// Where it can, it gives each file a second name. Newer files that `to` has already stay.
fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    let is_new = !to.exists();
    let copy = |options: &[&str]| {
        let cp = Program::new("cp").args(["--archive", "--one-file-system", "--update"]);
        let cp = cp.args(options).args(["--no-target-directory", "--"]).args([from, to]);
        let copied = Unsupervised.run_checked(&cp.captured());
        if copied.is_err() && is_new {
            let _ = disk::remove_tree(to);
        }
        copied
    };
    copy(&["--link"]).or_else(|_| copy(&[]))?;
    Ok(nix::unistd::syncfs(File::open(to)?)?)
}
