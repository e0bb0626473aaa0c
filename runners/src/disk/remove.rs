//! Removing a folder of our own, and nothing that a link or a mount in it leads to.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};

/// Removes as much as it can. A link is removed as a link. A mount point stays with all that is in
/// it, which is an error. A path that does not exist is none.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    match File::open(parent).and_then(|parent| Ok(remove(parent.as_fd(), name)?)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

fn remove(parent: BorrowedFd, name: &OsStr) -> nix::Result<()> {
    match unlinkat(parent, name, UnlinkatFlags::NoRemoveDir) {
        Err(Errno::EISDIR) => {}
        result => return result,
    }
    // The kernel answers EBUSY for any mount point before it looks at what the folder holds. Unlike
    // a comparison of device numbers, that also finds a bind mount from the same filesystem.
    match unlinkat(parent, name, UnlinkatFlags::RemoveDir) {
        Err(Errno::ENOTEMPTY | Errno::EEXIST) => {}
        result => return result,
    }
    let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    empty(openat(parent, name, flags, Mode::empty())?)?;
    unlinkat(parent, name, UnlinkatFlags::RemoveDir)
}

/// Removes as much as it can of what an open folder holds.
pub(super) fn empty(folder: impl Into<OwnedFd>) -> nix::Result<()> {
    let mut folder = Dir::from_fd(folder.into())?;
    let names =
        folder.iter().map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
    for name in names.collect::<nix::Result<Vec<_>>>()? {
        if name != "." && name != ".." {
            // Whatever stays keeps the folder itself from being removed.
            let _ = remove(folder.as_fd(), &name);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_removed_and_what_they_lead_to_is_not() {
        let top = tempfile::tempdir().unwrap();
        let path = |name| top.path().join(name);
        for folder in ["theirs", "ours/deep"] {
            fs::create_dir_all(path(folder)).unwrap();
            fs::write(path(folder).join("file"), "").unwrap();
        }
        symlink(path("theirs"), path("ours/deep/link")).unwrap();
        symlink(path("theirs"), path("link")).unwrap();
        for name in ["ours", "link", "missing", "missing/too"] {
            remove_tree(&path(name)).unwrap();
        }
        assert_eq!(fs::read_dir(&top).unwrap().count(), 1);
        assert!(path("theirs/file").exists());
    }
}
