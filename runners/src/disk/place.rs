//! Putting files and links into an open folder. The caller syncs the folder.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, bail};
use bootpack_bundle::{Attributes, Blob, Mode};
use nix::fcntl::{AtFlags, OFlag, readlinkat};
use nix::unistd::{Gid, Uid, fchownat, symlinkat};
use xattr::FileExt;

use super::compare::{holds_blob, holds_bytes};
use super::draft::Draft;
use super::{Folder, accounts};
use crate::{Change, Host};

const SYNC_THREADS: usize = 16;
/// These vouch for the old bytes, so they must not pass to new ones.
const CONTENT_XATTRS: [&str; 3] = ["security.capability", "security.ima", "security.evm"];

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Bytes(&'a [u8]),
    Blob(&'a Blob, &'a dyn Host),
}

impl Source<'_> {
    pub fn fill(self, mut file: &File) -> Result<()> {
        match self {
            Self::Bytes(bytes) => Ok(file.write_all(bytes)?),
            Self::Blob(blob, host) => host.fetch_blob(blob, file),
        }
    }

    fn is_in(self, file: &File) -> bool {
        match self {
            Self::Bytes(bytes) => holds_bytes(file, bytes),
            Self::Blob(blob, _) => holds_blob(file, blob),
        }
    }
}

/// [`Attributes`] as numbers.
#[derive(Clone, Copy)]
pub struct Metadata {
    pub mode: Option<Mode>,
    default_mode: Mode,
    owner: Option<u32>,
    group: Option<u32>,
}

impl Metadata {
    pub fn resolve(attributes: &Attributes, default_mode: Mode) -> Result<Self> {
        Ok(Self {
            mode: attributes.mode,
            default_mode,
            owner: attributes.owner.as_deref().map(accounts::user_id).transpose()?,
            group: attributes.group.as_deref().map(accounts::group_id).transpose()?,
        })
    }

    pub fn with_mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    pub fn apply_to_new(&self, file: &File) -> io::Result<Change> {
        self.with_mode(self.mode.unwrap_or(self.default_mode)).apply(file, None)
    }

    /// Changes only what differs, since NFS may refuse root even a change to the same value.
    pub(super) fn apply(&self, file: &File, replaced: Option<&fs::Metadata>) -> io::Result<Change> {
        let now = file.metadata()?;
        let kept = replaced.unwrap_or(&now);
        let owner = Some(self.owner.unwrap_or(kept.uid())).filter(|&id| id != now.uid());
        let group = Some(self.group.unwrap_or(kept.gid())).filter(|&id| id != now.gid());
        let mode = self.mode.unwrap_or(Mode::new(kept.mode()));
        if owner.is_some() || group.is_some() {
            fchown(file, owner, group)
                .map_err(|error| io::Error::other(format!("cannot set its owner: {error}")))?;
        } else if mode == Mode::new(now.mode()) {
            return Ok(Change::Unchanged);
        }
        // After the owner, whose change clears the set-id bits.
        file.set_permissions(Permissions::from_mode(mode.bits()))?;
        Ok(Change::Changed)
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
}

impl<'a> Batch<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        Self { folder, waiting: Vec::new() }
    }

    pub fn add(&mut self, name: &'a OsStr, from: Source, meta: Metadata) -> Result<Change> {
        let existing = existing_file(self.folder, name, &meta)?;
        if let Some(file) = existing.as_ref().filter(|file| from.is_in(file)) {
            let change = meta.apply(file, None)?;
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
            Some(old) => {
                copy_xattrs(old, &file);
                meta.apply(&file, Some(&old.metadata()?))?
            }
            None => meta.apply_to_new(&file)?,
        };
        self.waiting.push(Waiting { draft, file, name, meta });
        Ok(Change::Changed)
    }

    pub fn commit(self) -> Result<()> {
        let sync = |share: &[Waiting]| share.iter().try_for_each(|waiting| waiting.file.sync_all());
        let mut shares = self.waiting.chunks(self.waiting.len().div_ceil(SYNC_THREADS).max(1));
        thread::scope(|scope| {
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|share| scope.spawn(move || sync(share))).collect();
            sync(own)?;
            others.into_iter().try_for_each(|other| other.join().expect("a sync does not panic"))
        })?;
        for Waiting { draft, file, name, meta } in self.waiting {
            match draft.commit(name) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                    overwrite_mount(self.folder, name, &file, &meta)
                        .with_context(|| format!("{} is a mount point", name.display()))?;
                }
                result => result?,
            }
        }
        Ok(())
    }
}

/// The regular file whose content and attributes count. A link or a stranger's bait does not.
fn existing_file(folder: &Folder, name: &OsStr, wanted: &Metadata) -> Result<Option<File>> {
    let status = match folder.open(name, OFlag::O_PATH) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        entry => entry?.metadata()?,
    };
    let is_bait = |owner| folder.could_be_planted(owner) && wanted.owner != Some(owner);
    if status.is_dir() {
        bail!("it is a folder");
    } else if is_bait(status.uid()) {
        return Ok(None);
    } else if status.is_symlink() && folder.path().join(name).is_dir() {
        bail!("it is a link to a folder");
    } else if status.is_symlink() {
        return Ok(None);
    } else if !status.is_file() {
        bail!("it is a device, pipe or socket");
    }
    let file = folder.open(name, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?;
    let status = file.metadata()?;
    Ok((status.is_file() && !is_bait(status.uid())).then_some(file))
}

/// Keeps the SELinux label and the ACL, as far as the filesystem lets us.
fn copy_xattrs(old: &File, new: &File) {
    for name in old.list_xattr().into_iter().flatten() {
        if !CONTENT_XATTRS.iter().any(|dropped| name == *dropped)
            && let Ok(Some(value)) = old.get_xattr(&name)
        {
            let _ = new.set_xattr(&name, &value);
        }
    }
}

/// Nothing can be renamed over a bind-mounted file, so its finished draft is copied into it.
fn overwrite_mount(folder: &Folder, name: &OsStr, mut draft: &File, meta: &Metadata) -> Result<()> {
    let mut mounted = folder.open(name, OFlag::O_WRONLY)?;
    meta.apply(&mounted, None)?;
    draft.rewind()?;
    let size = io::copy(&mut draft, &mut mounted)?;
    mounted.set_len(size)?;
    Ok(mounted.sync_all()?)
}

pub fn place_link(folder: &Folder, name: &OsStr, target: &Path, meta: &Metadata) -> Result<Change> {
    let is_owned = |status: fs::Metadata| {
        meta.owner.map_or(!folder.could_be_planted(status.uid()), |id| id == status.uid())
            && meta.group.is_none_or(|id| id == status.gid())
    };
    if let Ok(entry) = folder.open(name, OFlag::O_PATH)
        && readlinkat(&entry, "").is_ok_and(|found| found == target.as_os_str())
        && entry.metadata().is_ok_and(is_owned)
    {
        return Ok(Change::Unchanged);
    }
    let draft = Draft::new(folder);
    symlinkat(target, folder, draft.name.as_str()).map_err(io::Error::from)?;
    if meta.owner.is_some() || meta.group.is_some() {
        let (owner, group) = (meta.owner.map(Uid::from_raw), meta.group.map(Gid::from_raw));
        fchownat(folder, draft.name.as_str(), owner, group, AtFlags::AT_SYMLINK_NOFOLLOW)
            .context("cannot set its owner")?;
    }
    draft.commit(name)?;
    Ok(Change::Changed)
}
