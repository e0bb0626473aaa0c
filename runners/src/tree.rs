//! The step that merges a folder's contents into its destination.

use std::path::Path;

use anyhow::{Context, Result};
use bootpack_bundle::{Tree, TreeEntry, TreeNode};

use crate::disk::{self, Batch, Folder, Metadata};
use crate::file::{path_of, with_source};
use crate::{Change, Host};

const OPEN_FILES: usize = 128;

pub fn write_tree(host: &dyn Host, tree: &Tree) -> Result<Change> {
    let top = path_of(host, &tree.destination, false)?;
    let mut change = disk::create_folder(&top, &tree.attributes)?;
    let metadata = Metadata::resolve(&tree.attributes, disk::FILE_MODE)?;
    // A folder's path sorts before those inside it, so each is made before it is filled.
    let mut entries: Vec<_> = tree.entries.iter().collect();
    entries.sort_by_key(|entry| split(entry).0);
    for neighbours in entries.chunk_by(|a, b| split(a).0 == split(b).0) {
        let path = top.join(split(neighbours[0]).0);
        let failed = |path: &Path| format!("cannot write {}", path.display());
        let folder = Folder::create(&path).with_context(|| failed(&path))?;
        let mut here = Change::Unchanged;
        for entries in neighbours.chunks(OPEN_FILES) {
            let mut batch = Batch::new(&folder);
            for entry in entries {
                here |= write_entry(host, &folder, &mut batch, entry, metadata)
                    .with_context(|| failed(&top.join(&entry.path)))?;
            }
            batch.commit().with_context(|| failed(&path))?;
        }
        if here == Change::Changed {
            folder.sync().with_context(|| failed(&path))?;
        }
        change |= here;
    }
    Ok(change)
}

/// The entry's folder and name.
fn split(entry: &TreeEntry) -> (&str, &str) {
    entry.path.rsplit_once('/').unwrap_or(("", &entry.path))
}

fn write_entry<'a>(
    host: &dyn Host,
    folder: &Folder,
    batch: &mut Batch<'a>,
    entry: &'a TreeEntry,
    meta: Metadata,
) -> Result<Change> {
    let name = split(entry).1.as_ref();
    match &entry.node {
        TreeNode::Folder { mode } => {
            let child = folder.child(name)?;
            Ok(child.creation() | child.set_metadata(&meta.with_mode(*mode))?)
        }
        TreeNode::File { mode, content } => {
            with_source(host, content, |source| batch.add(name, source, meta.with_mode(*mode)))
        }
        TreeNode::Link { target } => disk::place_link(folder, name, Path::new(target), &meta),
    }
}
