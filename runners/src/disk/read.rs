//! Looking at files and folders.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What a folder holds; nothing if it cannot be listed.
pub fn entries<P: AsRef<Path>>(folder: P) -> impl Iterator<Item = PathBuf> + use<P> {
    fs::read_dir(folder).into_iter().flatten().map_while(Result::ok).map(|entry| entry.path())
}

pub fn read_if_present(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some),
    }
}

/// A system file that is only read. Its comments can be in any encoding.
pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// Whether `path` still leads to this open file or folder.
pub fn is_at(open: &File, path: &Path) -> bool {
    leads_to(path, identity(open.metadata()))
}

/// An open file or folder that is often asked whether its path still leads to it.
pub struct Opened {
    pub file: File,
    identity: Option<(u64, u64)>,
}

impl Opened {
    pub fn new(file: File) -> Self {
        Self { identity: identity(file.metadata()), file }
    }

    pub fn is_at(&self, path: &Path) -> bool {
        leads_to(path, self.identity)
    }
}

fn leads_to(path: &Path, expected: Option<(u64, u64)>) -> bool {
    expected.is_some() && identity(path.metadata()) == expected
}

fn identity(status: io::Result<fs::Metadata>) -> Option<(u64, u64)> {
    status.map(|it| (it.dev(), it.ino())).ok()
}
