//! The store in a folder on disk.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::bail_with;
use indicatif::ProgressBar;
use walkdir::WalkDir;

use super::{Backend, Entry};
use crate::codes;
use crate::files::{Mounts, TemporaryFile};
use crate::lower::sources::PackedBlob;

pub(super) struct Folder(pub PathBuf);

impl Folder {
    /// What vanishes during the walk is left out.
    fn walk(&self, prefix: &str, depth: usize) -> Result<Vec<(String, Metadata)>> {
        let mut found = Vec::new();
        for entry in WalkDir::new(self.0.join(prefix)).min_depth(1).max_depth(depth) {
            let Some(entry) = if_found(entry.map_err(Into::into))? else { continue };
            let name = entry.path().strip_prefix(&self.0)?.to_string_lossy().into_owned();
            found.extend(if_found(entry.metadata().map_err(Into::into))?.map(|it| (name, it)));
        }
        found.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(found)
    }
}

impl Backend for Folder {
    fn read(&self, name: &str) -> Result<Option<Box<dyn Read + Send>>> {
        let path = self.0.join(name);
        let Some(metadata) = if_found(fs::metadata(&path))? else { return Ok(None) };
        // Opening a pipe would wait for ever.
        ensure!(metadata.is_file(), "it is not a regular file");
        Ok(Some(Box::new(File::open(path)?)))
    }

    fn entry(&self, name: &str) -> Result<Option<Entry>> {
        let metadata = if_found(fs::symlink_metadata(self.0.join(name)))?;
        metadata.map(|metadata| to_entry((name.to_owned(), metadata))).transpose()
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let found = self.walk(prefix, usize::MAX)?.into_iter();
        found.filter(|(_, metadata)| !metadata.is_dir()).map(to_entry).collect()
    }

    fn folders(&self, prefix: &str) -> Result<Vec<String>> {
        let found = self.walk(prefix, 1)?.into_iter().filter(|(_, metadata)| metadata.is_dir());
        Ok(found.map(|(name, _)| name[prefix.len()..].to_owned()).collect())
    }

    fn write(
        &self,
        name: &str,
        source: &PackedBlob,
        old: Option<&Entry>,
        progress: &ProgressBar,
    ) -> Result<bool> {
        let path = self.0.join(name);
        let parent = path.parent().context("it has no name")?;
        let temporary = TemporaryFile::new_in(parent, 0o644)?;
        source.read_checked(|piece| {
            progress.inc(piece.len() as u64);
            temporary.file().write_all(piece)
        })?;
        if old.is_some() {
            temporary.replace(&path)?;
        } else if !temporary.create(&path)? {
            return Ok(false);
        }
        File::open(parent)?.sync_all()?;
        Ok(true)
    }

    fn delete(&self, entry: &Entry) -> Result<()> {
        let path = self.0.join(&entry.name);
        if_found(fs::remove_file(&path))?;
        // As in a bucket, a folder lasts as long as it holds something.
        let folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.0));
        folders.map(fs::remove_dir).find(Result::is_err);
        Ok(())
    }

    fn set_hold(&self, _: &str, _: bool) -> Result<()> {
        Ok(())
    }

    fn exclude_others(&self) -> Result<Option<File>> {
        let Some(folder) = if_found(File::open(&self.0))? else { return Ok(None) };
        match folder.lock() {
            // Some network file systems have no locks, and a store must still work there.
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOLCK | libc::EBADF)) => {
                Ok(None)
            }
            locked => Ok(locked.map(|()| Some(folder))?),
        }
    }

    /// Listings follow no link inside the name's folder, so only the way to it can have one.
    fn check_removable(&self, objects: &[Entry]) -> Result<()> {
        let Some(real) = if_found(self.0.canonicalize())? else { return Ok(()) };
        // The name's folder and the deployment's. The store above them may be anywhere.
        let folder = self.0.components().as_path();
        if let Some(link) = folder.ancestors().take(2).find(|path| path.is_symlink()) {
            bail_with!(
                codes::LINK_OR_MOUNT,
                "{} is a link, so nothing was removed: to remove what it leads to, give {}",
                link.display(),
                real.display()
            );
        }
        let holds_object =
            |mount: &&_| objects.iter().any(|it| real.join(&it.name).starts_with(mount));
        if let Some(mount) = Mounts::read()?.below(&real).find(holds_object) {
            let mount = mount.display();
            bail_with!(
                codes::LINK_OR_MOUNT,
                "something is mounted at {mount}, so nothing was removed"
            );
        }
        Ok(())
    }
}

fn to_entry((name, metadata): (String, Metadata)) -> Result<Entry> {
    let (size, created) = (metadata.len(), metadata.modified()?.try_into()?);
    Ok(Entry { name, size, created, held: false, generation: 0, md5: None, crc32c: None })
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
