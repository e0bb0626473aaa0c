//! Gives files, links and folders the owner, group and mode that a task names.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::Mode;
use bootpack_bundle::task::files::Access;
use nix::unistd::{getegid, geteuid};

use super::links;
use crate::Pass;
use crate::claims::Edit;
use crate::disk::Held;
use crate::disk::{self, Metadata, accounts};

const DIFFERENCE: &str = "has another mode or owner";

/// Changes that wait to be entered together.
type Batch = Vec<(PathBuf, Metadata)>;

/// An [`Access`] whose accounts have been looked up.
#[derive(Clone, Default)]
pub struct Wanted {
    access: Access,
    pub owner: Option<u32>,
    pub group: Option<u32>,
}

impl Wanted {
    pub fn new(access: &Access) -> Result<Self> {
        Ok(Self {
            access: access.clone(),
            owner: access.owner.as_deref().map(accounts::user_id).transpose()?,
            group: access.group.as_deref().map(accounts::group_id).transpose()?,
        })
    }

    pub fn with_mode(&self, mode: Option<String>) -> Self {
        Self { access: Access { mode, ..Access::default() }, ..*self }
    }

    /// Gives the mode `preserve` its meaning.
    pub fn for_source(&self, source_mode: u32) -> Self {
        match self.access.mode.as_deref() {
            Some(Access::SOURCE_MODE) => self.with_mode(Some(Mode::new(source_mode).to_string())),
            _ => self.clone(),
        }
    }

    /// For a file or folder that would otherwise have this mode.
    pub fn over_mode(&self, mode: u32, is_folder: bool) -> Result<Metadata> {
        let mode = self.access.mode_after(mode, is_folder).context("the mode is malformed")?;
        let mut metadata = Metadata::UNSET.with_mode(Mode::new(mode));
        (metadata.owner, metadata.group) = (self.owner, self.group);
        Ok(metadata)
    }

    /// For what exists already.
    pub fn over(&self, found: &fs::Metadata) -> Result<Metadata> {
        let mut metadata =
            self.over_parts(found.mode(), (found.uid(), found.gid()), found.is_dir())?;
        metadata.mode.take_if(|_| found.is_symlink());
        Ok(metadata)
    }

    pub fn over_parts(
        &self,
        mode: u32,
        (owner, group): (u32, u32),
        is_folder: bool,
    ) -> Result<Metadata> {
        let changes_hands =
            self.owner.is_some_and(|id| id != owner) || self.group.is_some_and(|id| id != group);
        let mode = if changes_hands && !is_folder { without_set_id(mode) } else { mode };
        self.over_mode(mode, is_folder)
    }

    /// For new content that takes the place of the file `old`, or of nothing.
    ///
    /// As in Ansible, new content inherits no right to run as the file's owner or group, and a new
    /// file is root's even in a folder that hands its group down.
    pub fn for_content(&self, old: Option<&fs::Metadata>) -> Result<Metadata> {
        let (mode, owner, group) = match old {
            Some(old) => (without_set_id(old.mode()), old.uid(), old.gid()),
            None => (disk::FILE_MODE.bits(), geteuid().as_raw(), getegid().as_raw()),
        };
        let mut metadata = self.over_mode(mode, false)?;
        metadata.owner.get_or_insert(owner);
        metadata.group.get_or_insert(group);
        Ok(metadata)
    }

    /// A link is not followed.
    pub fn give(&self, path: &Path, pass: &Pass) -> Result<()> {
        let Some(metadata) = self.missing_from(path)?.filter(|_| !pass.is_spared(path)) else {
            return Ok(());
        };
        pass.will_change(path, DIFFERENCE, Edit::attributes().with(metadata))?;
        disk::set_metadata(path, &metadata)
    }

    /// [`Self::give`], for any number of paths.
    pub fn give_all(&self, paths: impl Iterator<Item = PathBuf>, pass: &Pass) -> Result<()> {
        let mut batch = Vec::new();
        for path in paths {
            self.add_to_batch(path, &mut batch, pass)?;
        }
        give_batch(&mut batch, pass)
    }

    pub fn give_below(&self, top: &Path, follow: bool, pass: &Pass) -> Result<()> {
        let mut folders = vec![top.to_owned()];
        let mut seen = HashSet::new();
        let mut batch = Vec::new();
        while let Some(folder) = folders.pop().filter(|_| !self.is_empty()) {
            if !seen.insert(folder.metadata().map(|status| (status.dev(), status.ino()))?) {
                continue;
            }
            for child in links::children(&folder)? {
                let target = (follow && child.is_symlink() && child.exists())
                    .then(|| links::followed(&child).map_err(|why| pass.warn(&why.to_string())));
                for path in [child].into_iter().chain(target.and_then(Result::ok)) {
                    if path.is_dir() && !path.is_symlink() {
                        folders.push(path.clone());
                    }
                    self.add_to_batch(path, &mut batch, pass)?;
                }
            }
        }
        give_batch(&mut batch, pass)
    }

    fn add_to_batch(&self, path: PathBuf, batch: &mut Batch, pass: &Pass) -> Result<()> {
        let Some(metadata) = self.missing_from(&path)? else { return Ok(()) };
        pass.needs(format_args!("{} {DIFFERENCE}", path.display()))?;
        batch.push((path, metadata));
        if batch.len() < Pass::BATCH { Ok(()) } else { give_batch(batch, pass) }
    }

    /// Makes `path` and those above it that are missing, each with this access.
    pub fn make_folders(&self, path: &Path, pass: &Pass) -> Result<()> {
        let missing: Vec<_> = path.ancestors().take_while(|it| !it.exists()).collect();
        for folder in missing.into_iter().rev() {
            pass.will_change(folder, "is missing", Edit::whole(Held::Folder))?;
            disk::create_folder(folder, &Default::default())?;
            self.give(folder, pass)?;
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.access.mode.is_none() && self.owner.is_none() && self.group.is_none()
    }

    fn missing_from(&self, path: &Path) -> Result<Option<Metadata>> {
        if self.is_empty() {
            return Ok(None);
        }
        let found =
            links::status(path)?.with_context(|| format!("{} is missing", path.display()))?;
        Ok(Some(self.over(&found)?).filter(|metadata| !metadata.matches(&found)))
    }
}

fn give_batch(batch: &mut Batch, pass: &Pass) -> Result<()> {
    let edit = |(path, metadata): &(PathBuf, _)| (path.clone(), Edit::attributes().with(*metadata));
    pass.enter_found(batch.iter().map(edit))?;
    batch.drain(..).try_for_each(|(path, metadata)| disk::set_metadata(&path, &metadata))
}

/// The mode that the kernel leaves a file with when it is given an owner or group.
fn without_set_id(mode: u32) -> u32 {
    let group_can_run_it = mode & 0o010 != 0;
    mode & !if group_can_run_it { 0o6000 } else { 0o4000 }
}
