//! A file that is made before it is needed, since naming a file is quicker than making one.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::unistd::linkat;

/// It has no name until it is taken, so nothing sees it and nothing has to remove it.
#[derive(Default)]
pub struct SpareFile(Cell<Option<File>>);

impl SpareFile {
    /// Makes an empty file that only root can read, unless there is one or the filesystem cannot.
    pub fn prepare_in(&self, folder: &Path) {
        let make = || {
            let mut options = File::options();
            options.read(true).write(true).mode(0o600).custom_flags(OFlag::O_TMPFILE.bits());
            options.open(folder).ok()
        };
        self.0.set(self.0.take().or_else(make));
    }

    /// `None` if there is no file, if `path` exists, or if it is on another filesystem by now.
    pub fn take_as(&self, path: &Path) -> Option<File> {
        let file = self.0.take()?;
        linkat(&file, "", AT_FDCWD, path, AtFlags::AT_EMPTY_PATH).ok().map(|()| file)
    }
}
