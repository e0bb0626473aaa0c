//! The step that merges a folder's contents into its destination.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Destination, Mode, Tree, TreeEntry, TreeNode};

use super::file::{self, with_source};
use super::{Applied, Check, StepKind, Undone};
use crate::codes::FILE_NOT_WRITTEN;
use crate::disk::{self, Batch, Folder, Metadata};
use crate::tree_ownership::TreeOwnership;
use crate::{Change, StepContext, originals};

const OPEN_FILES: usize = 128;

impl StepKind for Tree {
    type UndoRecord = Destination;

    fn check(&self, step: &StepContext) -> Result<Check> {
        if self.destination.is_temporary() {
            return Ok(Check::CannotTell("each run writes its temporary files again"));
        }
        check(self, None, step)
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        merge(self, None, step, |_, _| Ok(Vec::new()))
    }

    fn undo_records(&self) -> Vec<Destination> {
        file::lasting(&self.destination)
    }

    fn undo(destination: &Destination, step: &StepContext) -> Result<Undone> {
        if step.originals.prunes() && step.originals.has_paths_of(step.id)? {
            TreeOwnership::forget(destination, step)?;
        }
        file::undo(destination, step)
    }
}

/// `top_mode` is for a top folder that is ours, unless the tree has a mode.
pub(super) fn check(tree: &Tree, top_mode: Option<Mode>, step: &StepContext) -> Result<Check> {
    let difference = Merge::new(tree, top_mode, step)?.first_difference()?;
    Ok(difference.map_or(Check::InPlace, Check::Differs))
}

/// `place_first` gets the top folder and its metadata, and says which entries it has put in place.
pub(super) fn merge(
    tree: &Tree,
    top_mode: Option<Mode>,
    step: &StepContext,
    place_first: impl FnOnce(&Path, &Metadata) -> Result<Vec<bool>>,
) -> Result<Applied> {
    let mut merge = Merge::new(tree, top_mode, step)?;
    originals::keep_tree(step, tree)?;
    merge.ours.save()?;
    let placed = place_first(&merge.top, &merge.top_metadata())?;
    let change = merge.write(&placed)?;
    merge.ours.forget_replaced_entries()?;
    Ok(if placed.contains(&true) { Applied::Changed } else { change.into() })
}

pub(super) fn top_folder(tree: &Tree, step: &StepContext) -> Result<PathBuf> {
    let name = tree.destination.as_str();
    if tree.destination.is_temporary() { step.workspace.path(name) } else { Ok(name.into()) }
}

struct Merge<'a> {
    tree: &'a Tree,
    step: &'a StepContext<'a>,
    top: PathBuf,
    top_mode: Option<Mode>,
    metadata: Metadata,
    ours: TreeOwnership<'a>,
}

impl<'a> Merge<'a> {
    fn new(tree: &'a Tree, top_mode: Option<Mode>, step: &'a StepContext) -> Result<Self> {
        let (top, metadata) =
            (top_folder(tree, step)?, Metadata::resolve(&tree.attributes, disk::FILE_MODE)?);
        Ok(Self {
            tree,
            step,
            ours: TreeOwnership::find(tree, step, top.clone(), metadata),
            top,
            top_mode,
            metadata,
        })
    }

    fn top_metadata(&self) -> Metadata {
        match self.top_mode.filter(|_| self.metadata.mode.is_none()) {
            Some(mode) => self.ours.folder_metadata("", mode),
            None => self.ours.top_metadata(),
        }
    }

    /// The entries of each folder together. A folder's path sorts before those inside it, so each
    /// is made before it is filled.
    fn by_folder(&self, left_out: &[bool]) -> Vec<(PathBuf, Vec<&'a TreeEntry>)> {
        let entries = self.tree.entries.iter().enumerate();
        let mut entries: Vec<_> = entries
            .filter(|(at, _)| left_out.get(*at) != Some(&true))
            .map(|(_, entry)| entry)
            .collect();
        entries.sort_by_key(|entry| split(entry).0);
        let groups = entries.chunk_by(|a, b| split(a).0 == split(b).0);
        groups.map(|group| (self.top.join(split(group[0]).0), group.to_vec())).collect()
    }

    fn first_difference(&self) -> Result<Option<String>> {
        let describe = |path: &Path, how| Ok(Some(format!("{} {how}", path.display())));
        if let Some(how) = folder_difference(&self.top, &self.top_metadata()) {
            return describe(&self.top, how);
        }
        for (path, entries) in self.by_folder(&[]) {
            let Ok(folder) = Folder::find(&path) else { return describe(&path, "is missing") };
            for entry in entries {
                if let Some(how) = self.difference(&folder, entry)? {
                    return describe(&self.top.join(&entry.path), how);
                }
            }
        }
        Ok((!self.ours.is_saved()).then(|| format!("{} has no record yet", self.top.display())))
    }

    fn difference(&self, folder: &Folder, entry: &TreeEntry) -> Result<Option<&'static str>> {
        let (path, name) = (&entry.path, split(entry).1.as_ref());
        Ok(match &entry.node {
            TreeNode::Folder { .. } if self.ours.is_our_link(path) => Some("is a link"),
            TreeNode::Folder { mode } => {
                folder_difference(&self.top.join(path), &self.ours.folder_metadata(path, *mode))
            }
            TreeNode::File { mode, content } => with_source(self.step, content, |source| {
                Ok(disk::file_difference(
                    folder,
                    name,
                    source,
                    &self.ours.file_metadata(path, *mode),
                ))
            })?,
            TreeNode::Link { target } => {
                (!disk::has_link(folder, name, Path::new(target), &self.metadata))
                    .then_some("is not the link")
            }
        })
    }

    fn write(&self, placed: &[bool]) -> Result<Change> {
        let failed = |path: &Path| format!("cannot write {}", path.display());
        let create_top = || {
            let top = Folder::create(&self.top, &self.metadata)?;
            anyhow::Ok(top.creation() | top.set_metadata(&self.top_metadata())?)
        };
        let mut change = create_top().with_code(FILE_NOT_WRITTEN, || failed(&self.top))?;
        let mut wanted = self.metadata;
        wanted.mode = wanted.mode.or(self.top_mode);
        if self.top.metadata().is_ok_and(|found| !wanted.matches(&found)) {
            self.step.supervisor.log(&format!(
                "{} was there before, so it keeps its owner and mode",
                self.top.display()
            ));
        }
        for (path, entries) in self.by_folder(placed) {
            let folder = Folder::create(&path, &self.metadata)
                .with_code(FILE_NOT_WRITTEN, || failed(&path))?;
            let mut here = Change::Unchanged;
            for entries in entries.chunks(OPEN_FILES) {
                let mut batch = Batch::new(&folder);
                for entry in entries {
                    here |= (self.write_entry(&folder, &mut batch, entry))
                        .with_code(FILE_NOT_WRITTEN, || failed(&self.top.join(&entry.path)))?;
                }
                batch.commit().with_code(FILE_NOT_WRITTEN, || failed(&path))?;
            }
            if here == Change::Changed {
                folder.sync().with_code(FILE_NOT_WRITTEN, || failed(&path))?;
            }
            change |= here;
        }
        Ok(change)
    }

    fn write_entry<'b>(
        &self,
        folder: &Folder,
        batch: &mut Batch<'b>,
        entry: &'b TreeEntry,
    ) -> Result<Change> {
        let (path, name) = (&entry.path, split(entry).1.as_ref());
        self.clear_the_way(folder, entry)?;
        match &entry.node {
            TreeNode::Folder { mode } => {
                let child = folder.child(name)?;
                Ok(child.creation()
                    | child.set_metadata(&self.ours.folder_metadata(path, *mode))?)
            }
            TreeNode::File { mode, content } => with_source(self.step, content, |source| {
                batch.add(name, source, self.ours.file_metadata(path, *mode))
            }),
            TreeNode::Link { target } => {
                disk::place_link(folder, name, Path::new(target), &self.metadata)
            }
        }
    }

    /// Deals with what an earlier version of the tree made here as another type of entry.
    /// A file or folder may hold someone's work by now, so it is renamed and not removed.
    fn clear_the_way(&self, folder: &Folder, entry: &TreeEntry) -> Result<()> {
        let (path, name) = (&entry.path, split(entry).1);
        let Ok(found) = self.top.join(path).symlink_metadata() else { return Ok(()) };
        let wants_folder = matches!(entry.node, TreeNode::Folder { .. });
        let is_in_the_way = match wants_folder {
            true => found.is_file() && self.ours.made_file(path),
            false => found.is_dir() && self.ours.made_folder(path),
        };
        if is_in_the_way {
            let aside = format!("{name}.replaced-{:08x}", fastrand::u32(..));
            folder
                .rename(name.as_ref(), aside.as_ref())
                .context("cannot move the old one aside")?;
            self.step
                .supervisor
                .log(&format!("moved the old {} aside, to {aside}", self.top.join(path).display()));
        } else if !matches!(entry.node, TreeNode::Link { .. }) && self.ours.is_our_link(path) {
            folder.remove(name.as_ref())?;
        }
        Ok(())
    }
}

fn folder_difference(path: &Path, metadata: &Metadata) -> Option<&'static str> {
    match Folder::find(path) {
        Ok(folder) => (!metadata.matches(folder.status())).then_some("has another mode or owner"),
        Err(_) => Some("is missing"),
    }
}

/// The entry's folder and name.
fn split(entry: &TreeEntry) -> (&str, &str) {
    entry.path.rsplit_once('/').unwrap_or(("", &entry.path))
}

#[cfg(test)]
mod tests;
