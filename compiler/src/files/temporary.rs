//! Temporary files and folders that are also removed when a signal ends the program.

use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::{NamedTempFile, TempDir};

use super::interrupt::OnInterrupt;
use super::mounts::Mounts;
use crate::console::warning;

/// A file that is written under a random name, and then given its real one.
pub struct TemporaryFile {
    file: NamedTempFile,
    _cleanup: OnInterrupt,
}

impl TemporaryFile {
    /// Creates `folder` too, if it is missing.
    pub fn new_in(folder: &Path, mode: u32) -> Result<Self> {
        let (file, _cleanup) = OnInterrupt::create(|| {
            fs::create_dir_all(folder)?;
            let permissions = Permissions::from_mode(mode);
            let file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
            let path = file.path().to_owned();
            Ok((file, move || drop(fs::remove_file(path))))
        })?;
        Ok(Self { file, _cleanup })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Gives the file its name, in place of any file that has it.
    pub fn replace(self, path: &Path) -> Result<()> {
        self.file().sync_all()?;
        Ok(self.file.persist(path).map(drop).map_err(|refused| refused.error)?)
    }

    /// Gives the file its name. Returns false, and changes nothing, if the name is taken.
    pub fn create(self, path: &Path) -> Result<bool> {
        self.file().sync_all()?;
        match self.file.persist_noclobber(path) {
            Ok(_) => Ok(true),
            Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(refused) => Err(refused.error.into()),
        }
    }
}

/// Writes a whole file or nothing. A link stays a link, and the file keeps its owner and mode.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let file = TemporaryFile::new_in(path.parent().unwrap_or(Path::new(".")), 0o666)?;
    if let Ok(old) = path.metadata() {
        // Only root can give a file away. Others can keep the group, if they are in it.
        fchown(file.file(), Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(file.file(), None, Some(old.gid())))
            .ok();
        file.file().set_permissions(old.permissions())?;
    }
    file.file().write_all(bytes)?;
    file.replace(&path)
}

/// A folder in the system's temporary folder, removed with all that it holds.
pub struct TemporaryFolder {
    path: PathBuf,
    _cleanup: OnInterrupt,
}

impl TemporaryFolder {
    pub fn new(prefix: &str) -> Result<Self> {
        let (path, _cleanup) = OnInterrupt::create(|| {
            let path = TempDir::with_prefix(prefix)?.keep().canonicalize()?;
            Ok((path.clone(), move || remove_folder(&path)))
        })?;
        Ok(Self { path, _cleanup })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl std::fmt::Debug for TemporaryFolder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        remove_folder(&self.path);
    }
}

/// `remove_dir_all` follows no link, but it would go into a mount.
fn remove_folder(path: &Path) {
    let remove = || {
        let mounts = Mounts::read()?;
        let mut nearby = mounts.below(path.parent().unwrap_or(path));
        if let Some(mount) = nearby.find(|mount| mount.starts_with(path)) {
            anyhow::bail!("something is mounted at {}", mount.display());
        }
        // After a signal, another thread may still be renaming a file in it.
        Ok(fs::remove_dir_all(path).or_else(|_| fs::remove_dir_all(path))?)
    };
    if let Err(error) = remove()
        && path.exists()
    {
        warning!("{} was not removed: {error:#}", path.display());
    }
}
