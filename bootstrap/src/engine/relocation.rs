//! Keeps bootpack's own files when a step mounts over their folder, or removes it.
//!
//! The files are held open, and are written again at their paths after such a step.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_runners::RunName;
use bootpack_runners::disk::{self, Opened};

use crate::{files, paths};

/// What the next boot needs of the state folder: its own files, and those in these folders.
const STATE_FOLDERS: [&str; 3] = ["", "journals", "claims"];
/// For each of the two folders. Any further files survive a mount, but not a removal.
const MOST_OPEN_FILES: usize = 48;

pub struct HeldFiles {
    state: HeldFolder,
    logs: HeldFolder,
    state_is_current: bool,
}

impl HeldFiles {
    pub fn new(run: &RunName) -> Self {
        // Without logs, the steps can still run.
        let _ = files::private_folder(paths::logs(run));
        let state = HeldFolder::open(paths::STATE.into(), &STATE_FOLDERS);
        Self { state, logs: HeldFolder::open(paths::logs(run), &[""]), state_is_current: false }
    }

    /// Call this before a step that can run programs.
    pub fn hold_state(&mut self) {
        if !std::mem::replace(&mut self.state_is_current, true) {
            self.state.files =
                self.state.open_files(&self.state.path).take(MOST_OPEN_FILES).collect();
        }
    }

    /// Call this after a step that may have written to the state folder.
    pub fn note_state_change(&mut self) {
        self.state_is_current = false;
    }

    pub fn hold_log(&mut self, path: PathBuf, file: File) {
        self.logs.files.push_back((path, file));
        self.logs.files.drain(..self.logs.files.len().saturating_sub(MOST_OPEN_FILES));
    }

    /// Fails only for the state: the run can do without logs.
    pub fn restore(&mut self) -> Result<()> {
        if self.logs.has_moved() && files::private_folder(&self.logs.path).is_ok() {
            let _ = self.logs.restore();
        }
        if self.state.has_moved() {
            self.note_state_change();
            self.state.restore().with_context(|| format!("cannot write {} again", paths::STATE))?;
        }
        Ok(())
    }

    /// The next boot may start without the mount that a step has put over the state folder.
    pub fn copy_below_mounts(&self, path: &Path) -> Result<()> {
        let Ok(file) = File::open(path) else { return Ok(()) };
        let mut copies = self.covered_copies(path).into_iter();
        let copied = copies.try_for_each(|covered| copy_if_newer(&file, &covered));
        copied.with_context(|| {
            format!("cannot write {} below the mount over its folder", path.display())
        })
    }

    /// Where a file of the state folder is in each earlier folder that a mount now hides.
    pub fn covered_copies(&self, path: &Path) -> Vec<PathBuf> {
        let Ok(inside) = path.strip_prefix(paths::STATE) else { return Vec::new() };
        let is_covered = |folder: &&Opened| {
            !folder.is_at(&self.state.path)
                && folder.file.metadata().is_ok_and(|status| status.nlink() > 0)
        };
        let covered = self.state.folders.iter().filter(is_covered).map(through_handle);
        covered
            .filter(|folder| fs::read_link(folder).is_ok_and(|now| now == self.state.path))
            .map(|it| it.join(inside))
            .collect()
    }
}

struct HeldFolder {
    path: PathBuf,
    subfolders: &'static [&'static str],
    /// Each folder that the path has led to. The last is the latest.
    folders: Vec<Opened>,
    files: VecDeque<(PathBuf, File)>,
}

impl HeldFolder {
    fn open(path: PathBuf, subfolders: &'static [&'static str]) -> Self {
        Self {
            folders: File::open(&path).map(Opened::new).into_iter().collect(),
            path,
            subfolders,
            files: VecDeque::new(),
        }
    }

    fn has_moved(&self) -> bool {
        self.folders.last().is_some_and(|folder| !folder.is_at(&self.path))
    }

    /// The regular files below `top`, each with the path that it should have.
    fn open_files(&self, top: &Path) -> impl Iterator<Item = (PathBuf, File)> {
        self.subfolders.iter().flat_map(move |subfolder| {
            let found = disk::entries(top.join(subfolder))
                .filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_file()));
            found.filter_map(move |path| {
                Some((self.path.join(subfolder).join(path.file_name()?), File::open(&path).ok()?))
            })
        })
    }

    fn restore(&mut self) -> Result<()> {
        fs::create_dir_all(&self.path)?;
        for earlier in self.folders.last().map(through_handle).iter() {
            self.open_files(earlier).try_for_each(|(path, file)| copy_if_newer(&file, &path))?;
        }
        self.files.iter().try_for_each(|(path, file)| copy_if_newer(file, path))?;
        self.folders.push(Opened::new(File::open(&self.path)?));
        Ok(())
    }
}

/// A path that leads into an open folder, even one that a mount hides.
fn through_handle(folder: &Opened) -> PathBuf {
    format!("/proc/self/fd/{}", folder.file.as_raw_fd()).into()
}

/// The step may have copied the file itself, and a nested run may have changed that copy since.
fn copy_if_newer(mut from: &File, to: &Path) -> Result<()> {
    let status = from.metadata()?;
    if to.metadata().and_then(|found| Ok(found.modified()? >= status.modified()?)).unwrap_or(false)
    {
        return Ok(());
    }
    files::private_folder(to.parent().unwrap_or(Path::new("/")))?;
    let copy = |draft: &Path| {
        let mut copy =
            File::options().write(true).create_new(true).mode(status.mode()).open(draft)?;
        from.rewind()?;
        io::copy(&mut from, &mut copy)?;
        copy.set_modified(status.modified()?)?;
        copy.sync_all()
    };
    Ok(files::replace_with(to, copy)?)
}
