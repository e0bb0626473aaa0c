//! Folders and archives.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::files::Members;
use bootpack_bundle::{
    Action, Attributes, Content, Destination, Mode, PackedTree, Tree, TreeEntry, TreeNode,
};
use walkdir::DirEntry;

use super::Packer;
use crate::lower::sources::{Listing, PackedBlob, Packs, archive, utf8};
use crate::spec::{Body, CarriedKey, codes};
use crate::text::printable;

/// A folder with more entries than this is stored in packs.
const MOST_LISTED_ENTRIES: usize = 100;

impl Packer {
    /// The step that copies a folder.
    pub fn tree(
        &mut self,
        top: &Path,
        destination: Destination,
        attributes: Attributes,
    ) -> Result<Action> {
        let pack = || {
            let found = Listing::walk(top)?;
            if found.len() <= MOST_LISTED_ENTRIES {
                let entries = self.entries(top, &found)?;
                return Ok(Action::Tree(Tree { destination, attributes, entries }));
            }
            let packs = Packs::make(&Listing::of_folder(top, &found)?, self.cache()?)?;
            self.packed_tree(packs, destination, attributes).map(Action::PackedTree)
        };
        pack().with_code(codes::SOURCE_UNUSABLE, || cannot_pack(top))
    }

    /// The folder's contents in a fixed order, with modes and links as they are.
    pub fn folder(&mut self, top: &Path) -> Result<Vec<TreeEntry>> {
        let entries = Listing::walk(top).and_then(|found| self.entries(top, &found));
        entries.with_code(codes::SOURCE_UNUSABLE, || cannot_pack(top))
    }

    /// `source` is a file, local or remote.
    pub fn archive(
        &mut self,
        source: &Body,
        strip: usize,
        destination: Destination,
        attributes: Attributes,
    ) -> Result<PackedTree> {
        let (name, bytes) = match source {
            Body::Remote(remote) => (remote.parsed_url()?.to_string(), self.resolve(remote)?.1),
            Body::File(path) => {
                let read = || {
                    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
                    PackedBlob::of_file(path)
                };
                let name = path.display().to_string();
                let bytes =
                    read().with_code(codes::SOURCE_UNUSABLE, || format!("cannot read {name}"))?;
                (name, Some(bytes))
            }
            Body::Inline(bytes) => {
                ("its content".to_owned(), Some(PackedBlob::of_bytes(bytes.clone())))
            }
            Body::Folder(_) | Body::Secret(_) | Body::Archive { .. } | Body::Absent => {
                bail!("only a file can be unpacked")
            }
        };
        let Some(bytes) = bytes else { return Ok(PackedTree::unknown(destination, attributes)) };
        self.unpack(&bytes, &name, strip, destination, attributes)
    }

    /// For a playbook's `unarchive`, whose archive this packer has been given as `content`. Only a
    /// plan can lack its bytes. `None` if `strip` does not apply to its format.
    pub fn archive_with_members(
        &mut self,
        content: &Content,
        name: &str,
        strip: usize,
        destination: Destination,
    ) -> Result<Option<(PackedTree, Members)>> {
        let bytes = match content {
            Content::Blob(blob) => self.blobs.get(&blob.sha256).cloned(),
            Content::Text(text) => Some(PackedBlob::of_bytes(text.clone())),
            Content::Secret(_) => None,
        };
        let attributes = Attributes::default();
        let Some(bytes) = bytes else {
            return Ok(Some((PackedTree::unknown(destination, attributes), Members::default())));
        };
        let tree = self.unpack(&bytes, name, strip, destination, attributes)?;
        Ok(archive::members(&bytes, strip, self.cache()?)?.map(|members| (tree, members)))
    }

    fn unpack(
        &mut self,
        bytes: &PackedBlob,
        name: &str,
        strip: usize,
        destination: Destination,
        attributes: Attributes,
    ) -> Result<PackedTree> {
        let name = printable(name).into_owned();
        let unpacked = archive::unpack(bytes, &name, strip, self.cache()?)?;
        let carried = |public_key| CarriedKey { public_key, place: name.clone() };
        self.carried_keys.extend(unpacked.signing_keys.into_iter().map(carried));
        self.packed_tree(unpacked.packs, destination, attributes)
    }

    fn packed_tree(
        &mut self,
        packs: Packs,
        destination: Destination,
        attributes: Attributes,
    ) -> Result<PackedTree> {
        let tree = packs.tree(destination, attributes)?;
        packs.into_blobs().for_each(|blob| _ = self.keep(blob));
        Ok(tree)
    }

    fn entries(&mut self, top: &Path, found: &[DirEntry]) -> Result<Vec<TreeEntry>> {
        found.iter().map(|entry| self.tree_entry(top, entry)).collect()
    }

    fn tree_entry(&mut self, top: &Path, entry: &DirEntry) -> Result<TreeEntry> {
        let mode = Mode::new(entry.metadata()?.permissions().mode());
        let node = match entry.file_type() {
            kind if kind.is_dir() => TreeNode::Folder { mode },
            kind if kind.is_file() => TreeNode::File { mode, content: self.file(entry.path())? },
            kind if kind.is_symlink() => {
                TreeNode::Link { target: utf8(&fs::read_link(entry.path())?)?.to_owned() }
            }
            _ => bail!("{} is not a file, folder or link", entry.path().display()),
        };
        Ok(TreeEntry { path: utf8(entry.path().strip_prefix(top)?)?.to_owned(), node })
    }
}

fn cannot_pack(top: &Path) -> String {
    format!("cannot pack the folder {}", top.display())
}
