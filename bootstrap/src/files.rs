//! Writing and tidying bootpack's own files.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::path_segment;
use bootpack_runners::codes::STATE_UNUSABLE;

use crate::paths;

/// Makes a folder that only root can enter, inside folders that anyone can.
pub fn private_folder(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let create = || DirBuilder::new().mode(0o700).create(path);
    let created = create().or_else(|error| match (error.kind(), path.parent()) {
        (io::ErrorKind::NotFound, Some(parent)) => {
            fs::create_dir_all(parent).and_then(|()| create())
        }
        _ => Err(error),
    });
    match created {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => {
            created.with_code(STATE_UNUSABLE, || format!("cannot create {}", path.display()))
        }
    }
}

/// Opens a file that only root can read, to add to its end. Its private folder is made if need be.
pub fn append_private(path: &Path) -> Result<File> {
    let open = || File::options().create(true).read(true).append(true).mode(0o600).open(path);
    match (open(), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            private_folder(folder)?;
            Ok(open()?)
        }
        (opened, _) => Ok(opened?),
    }
}

/// Has `make` create something under a name of this process's own, and renames that to `path`.
pub fn replace_with<T>(path: &Path, make: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let draft = path.with_file_name(format!(".bootpack-{:x}.new", fastrand::u64(..)));
    let made = make(&draft).and_then(|made| fs::rename(&draft, path).map(|()| made));
    // A rename between two names of one file also leaves the draft.
    let _ = fs::remove_file(&draft);
    made
}

/// Replaces a file under /run, and returns it open at its end. When /run is full, the bytes go to
/// the disk and `path` becomes a link to them. A link takes no room, and goes with the boot too.
pub fn write_for_this_boot(path: &Path, bytes: &[u8], mode: u32) -> io::Result<File> {
    let write = |path: &Path| {
        replace_with(path, |draft| {
            let mut file = File::options().create_new(true).append(true).mode(mode).open(draft)?;
            file.write_all(bytes).map(|()| file)
        })
    };
    write(path).or_else(|error| {
        let overflow = overflow_path(path);
        let on_disk = fs::create_dir_all(paths::OVERFLOW).and_then(|()| write(&overflow));
        let file = on_disk.map_err(|_| error)?;
        replace_with(path, |draft| symlink(&overflow, draft)).map(|()| file)
    })
}

/// A file under /run that grows line by line.
pub struct BootFile {
    pub path: PathBuf,
    file: File,
    content: Vec<u8>,
    mode: u32,
}

impl BootFile {
    pub fn create(path: PathBuf, content: Vec<u8>, mode: u32) -> io::Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(Self { file: write_for_this_boot(&path, &content, mode)?, path, content, mode })
    }

    /// If even the second way fails, the file stops short. That never reads as a success.
    pub fn append(&mut self, line: &[u8]) {
        self.content.extend(line);
        if self.file.write_all(line).is_err()
            && let Ok(file) = write_for_this_boot(&self.path, &self.content, self.mode)
        {
            self.file = file;
        }
    }
}

pub fn remove_for_this_boot(path: &Path) {
    if path.is_symlink() {
        let _ = fs::remove_file(overflow_path(path));
    }
    let _ = fs::remove_file(path);
}

fn overflow_path(path: &Path) -> PathBuf {
    Path::new(paths::OVERFLOW).join(path_segment(&path.to_string_lossy()))
}

/// The files that were changed longest ago, and without which the rest fit in `budget` bytes.
pub fn oldest_beyond(budget: u64, files: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let measure = |path: PathBuf| {
        let status = path.symlink_metadata().ok()?;
        Some((status.modified().ok()?, status.len(), path))
    };
    let mut files: Vec<_> = files.filter_map(measure).collect();
    files.sort_unstable();
    let mut total = 0;
    let beyond = files.into_iter().rev().filter_map(|(_, size, path)| {
        total += size;
        (total > budget).then_some(path)
    });
    beyond.collect()
}

pub fn remove_all(files: impl IntoIterator<Item = PathBuf>) {
    files.into_iter().for_each(|path| _ = fs::remove_file(path));
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found == *extension))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use bootpack_runners::disk;

    use super::*;

    #[test]
    fn the_newest_files_that_fit_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("a", 2), ("b", 1), ("c", 3)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(100 - age)).unwrap();
        }
        assert_eq!(oldest_beyond(25, disk::entries(&folder)), [folder.path().join("c")]);
    }
}
