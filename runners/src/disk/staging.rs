//! A private folder in which many new entries are made, before they move to the folder that holds it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use bootpack_bundle::Blob;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{Mode, fstatat, mkdirat};
use nix::unistd::{symlinkat, syncfs};

use super::draft::{self, Draft};
use super::folder::Folder;
use super::known;
use super::metadata::Metadata;
use super::selinux::{self, FileType};

/// Their paths go on one command line.
const LABELS_AT_ONCE: usize = 256;

/// No other user can reach into it, so paths inside need no care about links. Paths are relative.
pub struct Staging<'a> {
    parent: &'a Folder,
    inside: File,
    keeps_times_of_change: bool,
    /// Filled only on a machine with SELinux.
    unlabelled: Option<Mutex<Vec<(FileType, PathBuf)>>>,
    _draft: Draft<'a>,
}

impl<'a> Staging<'a> {
    /// `None` where no private folder can be had, as on NFS that maps root to another user.
    pub fn new(parent: &'a Folder) -> Option<Self> {
        let draft = Draft::new(parent);
        mkdirat(parent, draft.name.as_str(), draft::FOLDER_MODE).ok()?;
        let inside = parent.open(draft.name.as_ref(), OFlag::O_RDONLY | OFlag::O_DIRECTORY).ok()?;
        let unlabelled = selinux::is_enabled().then(Mutex::default);
        draft::is_private_folder(&inside).then_some(Self {
            parent,
            keeps_times_of_change: known::keeps_times_of_change(&inside),
            inside,
            unlabelled,
            _draft: draft,
        })
    }

    pub fn make_folder(&self, path: &Path) -> Result<()> {
        self.note(FileType::Folder, path);
        Ok(mkdirat(&self.inside, path, Mode::from_bits_truncate(0o755)).map_err(io::Error::from)?)
    }

    pub fn finish_folder(&self, path: &Path, metadata: &Metadata) -> Result<()> {
        Ok(metadata.apply(&self.open(path, OFlag::O_RDONLY, 0)?).map(drop)?)
    }

    pub fn create_file(&self, path: &Path, mode: u32) -> io::Result<File> {
        self.note(FileType::File, path);
        self.open(path, OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL, mode)
    }

    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        self.open(path, OFlag::O_RDWR, 0)
    }

    /// Spares later runs the reading of a file that is finished and synced. Nobody else can have
    /// written to it yet.
    pub fn vouch_for(&self, path: &Path, blob: &Blob) {
        if self.keeps_times_of_change
            && let Ok(status) = fstatat(&self.inside, path, AtFlags::AT_SYMLINK_NOFOLLOW)
        {
            known::note_written(&status, blob);
        }
    }

    pub fn make_link(&self, path: &Path, target: &Path, metadata: &Metadata) -> Result<()> {
        self.note(FileType::Link, path);
        symlinkat(target, &self.inside, path).map_err(io::Error::from)?;
        metadata.apply_to_entry(&self.inside, path.as_os_str())
    }

    /// After this, what they hold is ready to be moved out.
    pub fn label_and_sync(stagings: &[Self]) -> Result<()> {
        stagings.iter().try_for_each(Self::label)?;
        let mut synced = HashSet::new();
        for staging in stagings {
            if synced.insert(staging.inside.metadata()?.dev()) {
                syncfs(&staging.inside).map_err(io::Error::from)?;
            }
        }
        Ok(())
    }

    pub fn move_out(&self, name: &OsStr) -> io::Result<()> {
        Ok(renameat(&self.inside, name, self.parent, name)?)
    }

    pub fn sync_parent(&self) -> io::Result<()> {
        self.parent.sync()
    }

    fn open(&self, path: &Path, flags: OFlag, mode: u32) -> io::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        Ok(openat(&self.inside, path, flags, Mode::from_bits_truncate(mode))?.into())
    }

    fn note(&self, kind: FileType, path: &Path) {
        if let Some(Ok(mut unlabelled)) = self.unlabelled.as_ref().map(Mutex::lock) {
            unlabelled.push((kind, path.to_owned()));
        }
    }

    fn label(&self) -> Result<()> {
        let Some(Ok(unlabelled)) = self.unlabelled.as_ref().map(Mutex::lock) else { return Ok(()) };
        let real = fs::read_link(format!("/proc/self/fd/{}", self.parent.as_fd().as_raw_fd()))?;
        for kind in [FileType::Folder, FileType::File, FileType::Link] {
            let paths = unlabelled.iter().filter(|(found, _)| *found == kind);
            let paths: Vec<_> = paths.map(|(_, path)| (path, real.join(path))).collect();
            for share in paths.chunks(LABELS_AT_ONCE) {
                let names: Vec<_> =
                    share.iter().map(|(now, last)| (now.as_path(), last.as_path())).collect();
                selinux::label_entries(self.inside.as_fd(), kind, &names)?;
            }
        }
        Ok(())
    }
}
