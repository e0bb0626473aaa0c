//! A file's owner, group, mode and extended attributes.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use anyhow::Result;
use bootpack_bundle::{Attributes, Mode};
use nix::fcntl::AtFlags;
use nix::sys::stat::{self, FchmodatFlags, SFlag, fchmodat, fstatat};
use nix::unistd::{Gid, Uid, fchownat};
use serde::{Deserialize, Serialize};
use xattr::FileExt;

use super::accounts;
use crate::Change;

/// These vouch for the old bytes, so they must not pass to new ones.
const CONTENT_XATTRS: [&str; 3] = ["security.capability", "security.ima", "security.evm"];
const ACL_XATTR: &str = "system.posix_acl_access";
const SET_USER_ID: u32 = 0o4000;
const SET_GROUP_ID: u32 = 0o2000;

/// [`Attributes`] as numbers.
#[derive(Clone, Copy)]
pub struct Metadata {
    pub mode: Option<Mode>,
    default_mode: Mode,
    pub owner: Option<u32>,
    pub group: Option<u32>,
}

/// A mode, an owner and a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights(pub u32, pub u32, pub u32);

impl Rights {
    pub fn of(status: &fs::Metadata) -> Self {
        Self(status.mode() & 0o7777, status.uid(), status.gid())
    }
}

impl From<Rights> for Metadata {
    fn from(Rights(mode, owner, group): Rights) -> Self {
        Self { mode: Some(Mode::new(mode)), owner: Some(owner), group: Some(group), ..Self::UNSET }
    }
}

impl Metadata {
    pub const UNSET: Self =
        Self { mode: None, default_mode: Mode::new(0o644), owner: None, group: None };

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

    /// Fills what is unset from the file that a replaced link led to.
    pub(super) fn inheriting(self, target: &fs::Metadata) -> Self {
        Self {
            mode: self.mode.or(Some(Mode::new(target.mode() & 0o777))),
            owner: self.owner.or(Some(target.uid())),
            group: self.group.or(Some(target.gid())),
            ..self
        }
    }

    pub fn matches(&self, status: &fs::Metadata) -> bool {
        self.over(Rights::of(status)) == Rights::of(status)
    }

    /// The rights of something that had `before`, once these are applied.
    pub fn over(&self, before: Rights) -> Rights {
        let Rights(mode, owner, group) = before;
        Rights(
            self.mode.map_or(mode, Mode::bits),
            self.owner.unwrap_or(owner),
            self.group.unwrap_or(group),
        )
    }

    pub fn apply_to_new(&self, file: &File) -> io::Result<Change> {
        self.with_mode(self.mode.unwrap_or(self.default_mode)).apply(file)
    }

    /// Changes only what differs, since NFS may refuse root even a change to the same value.
    pub(super) fn apply(&self, file: &File) -> io::Result<Change> {
        let before = file.metadata()?;
        if self.matches(&before) {
            return Ok(Change::Unchanged);
        }
        self.set_owner(file, &before)?;
        // This comes after the owner, whose change clears the set-id bits.
        file.set_permissions(self.permissions(&before))?;
        Ok(Change::Changed)
    }

    /// For an entry that cannot be opened, such as a link or a device.
    pub(super) fn apply_to_entry(&self, folder: impl AsFd, name: &OsStr) -> Result<()> {
        let before = fstatat(&folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)?;
        let owner = self.owner.filter(|id| *id != before.st_uid).map(Uid::from_raw);
        let group = self.group.filter(|id| *id != before.st_gid).map(Gid::from_raw);
        if owner.is_some() || group.is_some() {
            fchownat(&folder, name, owner, group, AtFlags::AT_SYMLINK_NOFOLLOW)?;
        }
        let is_link = before.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFLNK.bits();
        if let Some(mode) = self.mode.filter(|_| !is_link) {
            let mode = stat::Mode::from_bits_truncate(mode.bits());
            fchmodat(&folder, name, mode, FchmodatFlags::NoFollowSymlink)?;
        }
        Ok(())
    }

    /// Gives a draft all that is unset from the file that it replaces, and no other access.
    pub(super) fn apply_to_replacement(&self, draft: &File, old: &File) -> io::Result<()> {
        self.apply_after(draft, old, &CONTENT_XATTRS)
    }

    /// The same for a draft that has the very bytes of `old`.
    pub(super) fn apply_to_copy(&self, draft: &File, old: &File) -> io::Result<()> {
        self.apply_after(draft, old, &[])
    }

    fn apply_after(&self, draft: &File, old: &File, left_out: &[&str]) -> io::Result<()> {
        let before = old.metadata()?;
        self.set_owner(draft, &before)?;
        if draft.get_xattr(ACL_XATTR).is_ok_and(|inherited| inherited.is_some()) {
            draft.remove_xattr(ACL_XATTR)?;
        }
        for name in old.list_xattr().into_iter().flatten() {
            if !left_out.iter().any(|dropped| name == *dropped)
                && let Ok(Some(value)) = old.get_xattr(&name)
                && let Err(error) = draft.set_xattr(&name, &value)
                // Without its ACL, the file's group would get what the ACL's mask allowed.
                && name == ACL_XATTR
            {
                return Err(io::Error::other(format!("cannot keep its ACL: {error}")));
            }
        }
        draft.set_permissions(self.permissions(&before))
    }

    fn set_owner(&self, file: &File, before: &fs::Metadata) -> io::Result<()> {
        let now = file.metadata()?;
        let owner = Some(self.owner.unwrap_or(before.uid())).filter(|&id| id != now.uid());
        let group = Some(self.group.unwrap_or(before.gid())).filter(|&id| id != now.gid());
        if owner.is_none() && group.is_none() {
            return Ok(());
        }
        fchown(file, owner, group)
            .map_err(|error| io::Error::other(format!("cannot set its owner: {error}")))
    }

    /// A program that ran as its old owner or group must not come to run as the new one.
    fn permissions(&self, before: &fs::Metadata) -> Permissions {
        let lost = |wanted: Option<u32>, had, bit| {
            if before.is_file() && wanted.is_some_and(|id| id != had) { bit } else { 0 }
        };
        let lost = lost(self.owner, before.uid(), SET_USER_ID)
            | lost(self.group, before.gid(), SET_GROUP_ID);
        Permissions::from_mode(self.mode.unwrap_or(Mode::new(before.mode() & !lost)).bits())
    }
}
