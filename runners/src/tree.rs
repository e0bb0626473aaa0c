//! The step that merges a folder's contents into its destination.

use std::path::Path;

use anyhow::{Context, Result};
use bootpack_bundle::{Tree, TreeEntry, TreeNode};

use crate::disk::{self, Folder, Metadata};
use crate::file::{path_of, with_source};
use crate::{Change, Host};

pub fn write_tree(host: &dyn Host, tree: &Tree) -> Result<Change> {
    let top = path_of(host, &tree.destination, false)?;
    let mut change = disk::create_folder(&top, &tree.attributes)?;
    let metadata = Metadata::resolve(&tree.attributes, disk::FILE_MODE)?;
    // Neighbours share one opening of their folder, and one sync.
    for neighbours in tree.entries.chunk_by(|a, b| split(a).0 == split(b).0) {
        let folder = Folder::create(&top.join(split(&neighbours[0]).0))?;
        let mut here = Change::Unchanged;
        for entry in neighbours {
            here |= write_entry(host, &folder, entry, metadata)
                .with_context(|| format!("cannot write {}", top.join(&entry.path).display()))?;
        }
        if here == Change::Changed {
            folder.sync().with_context(|| format!("cannot write {}", top.display()))?;
        }
        change |= here;
    }
    Ok(change)
}

/// The entry's folder and name.
fn split(entry: &TreeEntry) -> (&str, &str) {
    entry.path.rsplit_once('/').unwrap_or(("", &entry.path))
}

fn write_entry(
    host: &dyn Host,
    folder: &Folder,
    entry: &TreeEntry,
    meta: Metadata,
) -> Result<Change> {
    let name = split(entry).1.as_ref();
    match &entry.node {
        TreeNode::Folder { mode } => {
            let child = folder.child(name)?;
            Ok(child.creation() | child.set_metadata(&meta.with_mode(*mode))?)
        }
        TreeNode::File { mode, content } => with_source(host, content, |source| {
            disk::place_file(folder, name, source, &meta.with_mode(*mode))
        }),
        TreeNode::Link { target } => disk::place_link(folder, name, Path::new(target), &meta),
    }
}
