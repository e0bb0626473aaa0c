//! Putting files and links into an open folder. The caller syncs the folder.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, bail};
use bootpack_bundle::{Blob, Digest};
use nix::fcntl::{AtFlags, OFlag, readlinkat};
use nix::sys::stat::fstatat;
use nix::unistd::symlinkat;

use super::compare::{holds_blob, holds_bytes};
use super::draft::Draft;
use super::folder::Folder;
use super::known;
use super::metadata::{Metadata, Rights};
use super::selinux::{self, FileType};
use crate::Change;

const SYNC_THREADS: usize = 16;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Bytes(&'a [u8]),
    /// With the function that fills a file with it.
    Blob(&'a Blob, &'a dyn Fn(&File) -> Result<()>),
}

impl Source<'_> {
    pub fn fill(self, mut file: &File) -> Result<()> {
        match self {
            Self::Bytes(bytes) => Ok(file.write_all(bytes)?),
            Self::Blob(_, fetch) => fetch(file),
        }
    }

    pub fn digest(self) -> Digest {
        match self {
            Self::Bytes(bytes) => Digest::of(bytes),
            Self::Blob(blob, _) => blob.sha256,
        }
    }

    pub fn is_in(self, file: &File) -> bool {
        match self {
            Self::Bytes(bytes) => holds_bytes(file, bytes),
            Self::Blob(blob, _) => holds_blob(file, blob),
        }
    }
}

/// Files of one folder that are written and checked, and wait to be synced and renamed together.
/// A sync can take milliseconds, and a disk serves many at once.
pub struct Batch<'a> {
    folder: &'a Folder,
    waiting: Vec<Waiting<'a>>,
}

struct Waiting<'a> {
    draft: Draft<'a>,
    file: File,
    name: &'a OsStr,
    meta: Metadata,
    /// A file that replaces another keeps that one's SELinux label.
    needs_label: bool,
}

impl<'a> Batch<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        Self { folder, waiting: Vec::new() }
    }

    pub fn add(&mut self, name: &'a OsStr, from: Source, meta: Metadata) -> Result<Change> {
        let existing = existing(self.folder, name, &meta)?;
        if let Existing::File(file, status) = &existing
            // A change in place would also reach the file's other names.
            && (meta.matches(status) || status.nlink() == 1)
            && from.is_in(file)
        {
            let change = meta.apply(file)?;
            if change == Change::Changed {
                file.sync_all()?;
            }
            return Ok(change);
        }
        let draft = Draft::new(self.folder);
        let file = self
            .folder
            .open(draft.name.as_ref(), OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL)?;
        from.fill(&file)?;
        match &existing {
            Existing::File(old, _) => meta.apply_to_replacement(&file, old)?,
            Existing::LinkTo(target) => _ = meta.inheriting(target).apply(&file)?,
            Existing::Nothing => _ = meta.apply_to_new(&file)?,
        }
        let needs_label = !matches!(existing, Existing::File(..));
        self.waiting.push(Waiting { draft, file, name, meta, needs_label });
        Ok(Change::Changed)
    }

    pub fn commit(self) -> Result<()> {
        let new = self.waiting.iter().filter(|waiting| waiting.needs_label);
        let names: Vec<_> =
            new.map(|new| (Path::new(&new.draft.name), Path::new(new.name))).collect();
        selinux::label_entries(self.folder.as_fd(), FileType::File, &names)?;
        let sync = |share: &[Waiting]| share.iter().try_for_each(|waiting| waiting.file.sync_all());
        let mut shares = self.waiting.chunks(self.waiting.len().div_ceil(SYNC_THREADS).max(1));
        thread::scope(|scope| {
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|share| scope.spawn(move || sync(share))).collect();
            sync(own)?;
            others.into_iter().try_for_each(|other| other.join().expect("a sync does not panic"))
        })?;
        for Waiting { draft, file, name, meta, .. } in self.waiting {
            put_in_place(self.folder, draft, name, &file, &meta)?;
        }
        Ok(())
    }
}

/// Gives a finished draft its name.
fn put_in_place(
    folder: &Folder,
    draft: Draft,
    name: &OsStr,
    file: &File,
    meta: &Metadata,
) -> Result<()> {
    match draft.commit(name) {
        Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
            overwrite_mount(folder, name, file, meta)
                .with_context(|| format!("{} is a mount point", name.display()))
        }
        result => Ok(result?),
    }
}

pub fn place_copy(
    folder: &Folder,
    name: &OsStr,
    mut from: &File,
    meta: Metadata,
) -> Result<Change> {
    let draft = Draft::new(folder);
    let mut file =
        folder.open(draft.name.as_ref(), OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL)?;
    from.rewind()?;
    io::copy(&mut from, &mut file)?;
    meta.apply_to_copy(&file, from)?;
    file.set_modified(from.metadata()?.modified()?)?;
    file.sync_all()?;
    put_in_place(folder, draft, name, &file, &meta).map(|()| Change::Changed)
}

/// What a new file takes its unset attributes from.
enum Existing {
    /// Also a file that another user has planted in a shared folder.
    Nothing,
    File(File, fs::Metadata),
    LinkTo(fs::Metadata),
}

fn existing(folder: &Folder, name: &OsStr, wanted: &Metadata) -> Result<Existing> {
    let status = match folder.open(name, OFlag::O_PATH) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Existing::Nothing),
        entry => entry?.metadata()?,
    };
    let is_planted = |owner| folder.could_be_planted(owner) && wanted.owner != Some(owner);
    if status.is_dir() {
        bail!("it is a folder");
    } else if is_planted(status.uid()) {
        return Ok(Existing::Nothing);
    } else if status.is_symlink() {
        return match folder.path().join(name).metadata() {
            Ok(target) if target.is_dir() => bail!("it is a link to a folder"),
            Ok(target) if target.is_file() => Ok(Existing::LinkTo(target)),
            _ => Ok(Existing::Nothing),
        };
    } else if !status.is_file() {
        bail!("it is a device, pipe or socket");
    }
    let file = folder.open(name, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?;
    let status = file.metadata()?;
    let counts = status.is_file() && !is_planted(status.uid());
    Ok(if counts { Existing::File(file, status) } else { Existing::Nothing })
}

/// How an entry differs from what [`Batch::add`] would leave, if it does.
pub fn file_difference(
    folder: &Folder,
    name: &OsStr,
    source: Source,
    meta: &Metadata,
) -> Option<&'static str> {
    if matches!(source, Source::Blob(blob, _) if is_known_in_place(folder, name, blob, meta)) {
        return None;
    }
    match existing(folder, name, meta) {
        Ok(Existing::Nothing) => Some("is missing"),
        Ok(Existing::LinkTo(_)) | Err(_) => Some("is not a regular file"),
        Ok(Existing::File(_, status)) if !meta.matches(&status) => {
            Some("has another mode or owner")
        }
        Ok(Existing::File(file, _)) => (!source.is_in(&file)).then_some("has other content"),
    }
}

/// Takes one call, and does not open the file.
pub fn is_known_in_place(folder: &Folder, name: &OsStr, blob: &Blob, meta: &Metadata) -> bool {
    fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW).is_ok_and(|status| {
        let rights = Rights(status.st_mode & 0o7777, status.st_uid, status.st_gid);
        meta.over(rights) == rights
            && !folder.could_be_planted(status.st_uid)
            && known::holds(&status, blob)
    })
}

/// Nothing can be renamed over a bind-mounted file, so its finished draft is copied into it.
fn overwrite_mount(folder: &Folder, name: &OsStr, mut draft: &File, meta: &Metadata) -> Result<()> {
    let mut mounted = folder.open(name, OFlag::O_WRONLY)?;
    meta.apply(&mounted)?;
    draft.rewind()?;
    let size = io::copy(&mut draft, &mut mounted)?;
    mounted.set_len(size)?;
    Ok(mounted.sync_all()?)
}

pub fn has_link(folder: &Folder, name: &OsStr, target: &Path, meta: &Metadata) -> bool {
    let is_owned = |status: fs::Metadata| {
        meta.owner.map_or(!folder.could_be_planted(status.uid()), |id| id == status.uid())
            && meta.group.is_none_or(|id| id == status.gid())
    };
    folder.open(name, OFlag::O_PATH).is_ok_and(|entry| {
        readlinkat(&entry, "").is_ok_and(|found| found == target.as_os_str())
            && entry.metadata().is_ok_and(is_owned)
    })
}

pub fn place_link(folder: &Folder, name: &OsStr, target: &Path, meta: &Metadata) -> Result<Change> {
    if has_link(folder, name, target, meta) {
        return Ok(Change::Unchanged);
    }
    let draft = Draft::new(folder);
    symlinkat(target, folder, draft.name.as_str()).map_err(io::Error::from)?;
    meta.apply_to_entry(folder, draft.name.as_ref()).context("cannot set its owner")?;
    selinux::label_entries(
        folder.as_fd(),
        FileType::Link,
        &[(draft.name.as_ref(), name.as_ref())],
    )?;
    draft.commit(name)?;
    Ok(Change::Changed)
}
