//! An open folder, reached without letting another user's link choose the way.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bootpack_bundle::Mode;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{self, mkdirat};
use nix::unistd::geteuid;

use super::metadata::Metadata;
use super::selinux::{self, FileType};
use crate::Change;

pub const MODE: Mode = Mode::new(0o755);
const LINK_LIMIT: u32 = 40;
/// Who seems to own the real root's files inside a user namespace.
const UNMAPPED_USER: u32 = 65534;

pub struct Folder {
    handle: File,
    status: fs::Metadata,
    path: PathBuf,
    creation: Change,
}

impl Folder {
    /// Opens an absolute path. Missing folders are made, with the owner and group of `owner`.
    pub fn create(path: &Path, owner: &Metadata) -> Result<Self> {
        ensure!(path.is_absolute(), "the path is not absolute");
        Self::root()?.walk(path, Some(owner), 0)
    }

    /// Opens an absolute path that exists.
    pub fn find(path: &Path) -> Result<Self> {
        Self::root()?.walk(path, None, 0)
    }

    /// Opens or makes one folder inside this one.
    pub fn child(&self, name: &OsStr) -> Result<Self> {
        self.enter(name, Some(&Metadata::UNSET), 0)
    }

    /// Opens one folder that exists inside this one.
    pub fn find_child(&self, name: &OsStr) -> Result<Self> {
        self.enter(name, None, 0)
    }

    fn root() -> Result<Self> {
        let handle = File::open("/")?;
        let status = handle.metadata()?;
        Ok(Self { handle, status, path: "/".into(), creation: Change::Unchanged })
    }

    fn walk(self, path: &Path, create: Option<&Metadata>, links: u32) -> Result<Self> {
        path.components().try_fold(self, |folder, part| match part {
            Component::RootDir if folder.path.as_os_str() == "/" => Ok(folder),
            Component::RootDir => Self::root(),
            _ => folder.enter(part.as_os_str(), create, links),
        })
    }

    fn enter(&self, name: &OsStr, create: Option<&Metadata>, links: u32) -> Result<Self> {
        let path = self.path.join(name);
        let mut creation = Change::Unchanged;
        // O_DIRECTORY is what makes an automounter mount the folder.
        let open = || self.open(name, OFlag::O_PATH | OFlag::O_DIRECTORY);
        let mut opened = open();
        if let Some(owner) = create
            && opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        {
            self.make(name, owner).with_context(|| format!("cannot create {}", path.display()))?;
            creation = Change::Changed;
            opened = open();
        }
        let handle = (opened.or_else(|_| self.open(name, OFlag::O_PATH)))
            .with_context(|| format!("cannot open {}", path.display()))?;
        let status = handle.metadata()?;
        if !status.is_symlink() {
            ensure!(status.is_dir(), "{} is not a folder", path.display());
            return Ok(Self { handle, status, path, creation });
        }
        ensure!(links < LINK_LIMIT, "{} is part of a loop of symbolic links", path.display());
        let target = PathBuf::from(readlinkat(&handle, "")?);
        let trusted = self.trusts_link_of(status.uid());
        let start = self.enter(".".as_ref(), None, links)?;
        let reached = start.walk(&target, create.filter(|_| trusted), links + 1)?;
        ensure!(
            trusted || reached.status.uid() == status.uid(),
            "{} is a symbolic link of user {} to a folder that is not theirs, so it was not followed",
            path.display(),
            status.uid()
        );
        Ok(Self { path, ..reached })
    }

    fn make(&self, name: &OsStr, owner: &Metadata) -> Result<()> {
        match mkdirat(self, name, stat::Mode::from_bits_truncate(MODE.bits())) {
            Err(Errno::EEXIST) => return Ok(()),
            made => made.map_err(io::Error::from)?,
        }
        selinux::label_entries(self.as_fd(), FileType::Folder, &[(name.as_ref(), name.as_ref())])?;
        if owner.owner.is_some() || owner.group.is_some() {
            let mut owner = *owner;
            owner.mode = None;
            owner.apply(&self.open(name, OFlag::O_RDONLY | OFlag::O_DIRECTORY)?)?;
        }
        Ok(self.sync()?)
    }

    /// Opens an entry, never through a link. A new file is private.
    pub(super) fn open(&self, name: &OsStr, flags: OFlag) -> io::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        Ok(openat(self, name, flags, stat::Mode::S_IRUSR | stat::Mode::S_IWUSR)?.into())
    }

    /// Whether an entry with this owner may have been put there by any user to mislead us, as in /tmp.
    pub(super) fn could_be_planted(&self, owner: u32) -> bool {
        self.status.mode() & 0o002 != 0 && !is_root(owner) && owner != self.status.uid()
    }

    /// Whether a link here with this owner may lead anywhere, and not only to what is theirs.
    pub fn trusts_link_of(&self, owner: u32) -> bool {
        is_root(owner) || self.only_root_writes()
    }

    fn only_root_writes(&self) -> bool {
        self.status.mode() & 0o022 == 0 && is_root(self.status.uid())
    }

    pub(super) fn identity(&self) -> (u64, u64) {
        (self.status.dev(), self.status.ino())
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether opening the folder made it.
    pub fn creation(&self) -> Change {
        self.creation
    }

    pub fn set_metadata(&self, metadata: &Metadata) -> Result<Change> {
        Ok(metadata.apply(&self.open(".".as_ref(), OFlag::O_RDONLY)?)?)
    }

    /// As it was when the folder was opened.
    pub fn status(&self) -> &fs::Metadata {
        &self.status
    }

    pub fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        Ok(renameat(self, from, self, to)?)
    }

    /// Makes new and renamed entries outlast a power cut, where the filesystem has a way to.
    pub fn sync(&self) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
        match self.open(".".as_ref(), OFlag::O_RDONLY).and_then(|folder| folder.sync_all()) {
            Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
                Ok(())
            }
            result => result,
        }
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

fn is_root(user: u32) -> bool {
    let maps_one_user = |map: String| map.split_whitespace().skip(2).eq(["1"]);
    user == 0
        || user == geteuid().as_raw()
        || user == UNMAPPED_USER
            && fs::read_to_string("/proc/self/uid_map").is_ok_and(maps_one_user)
}
