//! Folders and archives.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::Operation;
use bootpack_bundle::task::files::{FileOperation, Members};
use bootpack_bundle::{
    Action, Attributes, Content, Destination, Mode, PackedTree, Step, Tree, TreeEntry, TreeNode,
};
use walkdir::DirEntry;

use super::Packer;
use crate::console::warning;
use crate::lower::sources::archive::{self, Purpose, Request, Unpacked};
use crate::lower::sources::{Listing, PackedBlob, packs, utf8};
use crate::spec::{Body, CarriedKey, codes};
use crate::text::{count, printable};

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
        let pack = || -> Result<_> {
            let found = Listing::walk(top)?;
            if found.len() <= MOST_LISTED_ENTRIES {
                let entries = self.entries(top, &found)?;
                return Ok(Action::Tree(Tree { destination, attributes, entries }));
            }
            let listing = Listing::of_folder(top, &found)?;
            drop(found);
            let mut tree = PackedTree::unknown(destination, attributes);
            if self.makes_a_bundle() {
                let blobs = packs::store(&listing, &mut tree, self.cache()?)?;
                self.keep_all(blobs);
            }
            Ok(Action::PackedTree(listing.summarize(tree, &BTreeMap::new())?))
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
        let needs_blobs = self.makes_a_bundle();
        let request =
            Request { destination, attributes, strip, purpose: Purpose::Runner, needs_blobs };
        let Unpacked { tree, blobs, without_set_id, .. } = self.unpack(&bytes, &name, &request)?;
        // Only a command that makes the bundle warns, since others pack a spec many times.
        if let Some(first) = without_set_id.keys().next().filter(|_| needs_blobs) {
            warning!(
                "{}: the setuid or setgid bit is left off {}, such as {first:?}, because the \
                 archive has another owner or group there than the runner",
                tree.destination,
                count(without_set_id.len(), "file")
            );
        }
        self.keep_all(blobs);
        Ok(tree)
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
        let needs_blobs = self.makes_a_bundle();
        let request =
            Request { destination, attributes, strip, purpose: Purpose::Task, needs_blobs };
        let Unpacked { tree, blobs, members, as_gzip, .. } =
            match self.placeholders.contains(&bytes.blob.sha256) {
                true => archive::empty(&request, self.cache()?)?,
                false => self.unpack(&bytes, name, &request)?,
            };
        self.keep_all(blobs);
        self.trees_of_tasks.extend(as_gzip.map(|as_gzip| (tree.clone(), as_gzip)));
        Ok(members.map(|members| (tree, members)))
    }

    /// Gives a task that unpacks an archive the fingerprint that it had when trees were gzip.
    pub fn keep_fingerprint(&self, step: &mut Step) {
        let own = step.action.packed_tree();
        let known = self.trees_of_tasks.iter().find(|(tree, _)| Some(tree) == own);
        let Some(((_, as_gzip), task)) = known.zip(step.action.task()) else { return };
        let mut task = task.clone();
        for operation in &mut task.operations {
            if let Operation::Files(FileOperation::Unpacked(unpacked)) = operation {
                *unpacked.tree = as_gzip.clone();
            }
        }
        step.fingerprint_as_written = Some(Action::Task(task).fingerprint());
    }

    fn unpack(&mut self, bytes: &PackedBlob, name: &str, request: &Request) -> Result<Unpacked> {
        let name = printable(name).into_owned();
        let unpacked = archive::unpack(bytes, &name, request, self.cache()?)?;
        let carried = |public_key| CarriedKey { public_key, place: name.clone() };
        self.carried_keys.extend(unpacked.signing_keys.iter().cloned().map(carried));
        Ok(unpacked)
    }

    /// Otherwise the steps are only looked at, and a tree needs no blobs.
    fn makes_a_bundle(&self) -> bool {
        self.fetcher.is_some()
    }

    fn keep_all(&mut self, blobs: Vec<PackedBlob>) {
        for blob in blobs {
            self.keep(blob);
        }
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
