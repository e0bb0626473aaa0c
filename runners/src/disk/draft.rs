//! The hidden name under which a file is prepared, and clearing away those of killed runs.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::{LazyLock, Mutex};

use bootpack_bundle::Digest;
use nix::dir::Dir;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, geteuid, gethostname, unlinkat};

use super::folder::Folder;
use super::remove;
use crate::ProcessId;

/// The sticky bit means nothing on a private folder, and so marks it as a draft.
pub const FOLDER_MODE: Mode = Mode::S_IRWXU.union(Mode::S_ISVTX);

/// Names the machine, since on a shared filesystem only it knows whether the writer is alive.
static PREFIX: LazyLock<String> = LazyLock::new(|| {
    let host = gethostname().unwrap_or_default();
    format!(".bootpack.{}.", Digest::of(host.as_encoded_bytes()).short())
});
static WRITER: LazyLock<ProcessId> = LazyLock::new(ProcessId::current);
static SWEPT: LazyLock<Mutex<HashSet<(u64, u64)>>> = LazyLock::new(Mutex::default);

/// A fresh name in a folder. Whatever is made under it is removed unless it is committed.
pub struct Draft<'a> {
    folder: &'a Folder,
    pub name: String,
    committed: bool,
}

impl<'a> Draft<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        if SWEPT.lock().is_ok_and(|mut swept| swept.insert(folder.identity())) {
            sweep(folder);
        }
        let name = format!("{}{}.{:x}", *PREFIX, *WRITER, fastrand::u64(..));
        Self { folder, name, committed: false }
    }

    pub fn commit(mut self, name: &OsStr) -> io::Result<()> {
        self.folder.rename(self.name.as_ref(), name)?;
        self.committed = true;
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.committed {
            discard(self.folder, self.name.as_ref());
        }
    }
}

pub fn is_private_folder(folder: &File) -> bool {
    folder.metadata().is_ok_and(|status| {
        status.uid() == geteuid().as_raw() && status.mode() & 0o1777 == FOLDER_MODE.bits()
    })
}

/// Whoever can write to `folder` can give any folder in it a draft's name, so the name is not
/// enough to empty one.
fn discard(folder: &Folder, name: &OsStr) {
    if unlinkat(folder, name, UnlinkatFlags::NoRemoveDir).is_err()
        && unlinkat(folder, name, UnlinkatFlags::RemoveDir).is_err()
        && let Ok(inside) = folder.open(name, OFlag::O_RDONLY | OFlag::O_DIRECTORY)
        && is_private_folder(&inside)
    {
        let _ = remove::empty(inside);
        let _ = unlinkat(folder, name, UnlinkatFlags::RemoveDir);
    }
}

pub fn sweep(folder: &Folder) {
    let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC;
    let Ok(mut listing) = Dir::openat(folder, ".", flags, Mode::empty()) else { return };
    let writer = |name: &str| -> Option<ProcessId> {
        name.strip_prefix(PREFIX.as_str())?.split_once('.')?.0.parse().ok()
    };
    for entry in listing.iter().map_while(Result::ok) {
        let name = entry.file_name();
        if name.to_str().ok().and_then(writer).is_some_and(|id| id != *WRITER && !id.is_alive()) {
            discard(folder, OsStr::from_bytes(name.to_bytes()));
        }
    }
}
