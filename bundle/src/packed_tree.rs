//! A large tree, whose list of entries and files are stored compressed outside the manifest.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use serde::{Deserialize, Serialize};

use crate::{
    Attributes, Blob, Chunk, Compression, Content, Destination, Digest, Mode, Tree, TreeEntry,
    TreeNode, is_default,
};

/// A [`Tree`] in the form that costs few requests. The manifest pins every blob of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackedTree {
    pub destination: Destination,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: Attributes,
    /// For a destination that the step makes, unless `attributes` has a mode.
    #[serde(default, skip_serializing_if = "is_default")]
    pub top_mode: Option<Mode>,
    /// That of the same entries as a [`Tree`], so that packing a tree reruns nothing. It leaves out
    /// `top_mode` and the times of files.
    pub fingerprint: Digest,
    pub files: u64,
    /// Of all files together, unpacked.
    pub bytes: u64,
    /// Of the index, the packs and the parts of `compressed_files`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compression: Compression,
    /// One [`IndexLine`] of JSON on each line.
    pub index: Blob,
    /// Each is its files' bytes, one after another in the index's order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub packs: Vec<Blob>,
    /// The files that are stored alone and as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub large_files: Vec<Blob>,
    /// The files that are stored alone, and compressed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compressed_files: Vec<CompressedFile>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompressedFile {
    /// Describes the file. The store has no such blob.
    pub file: Blob,
    /// One for each of the file's chunks, so that they can be fetched and unpacked in any order.
    pub parts: Vec<Blob>,
}

impl CompressedFile {
    /// Each chunk of the file, with the blob that holds it.
    pub fn chunks(&self) -> impl Iterator<Item = (Chunk, &Blob)> {
        self.file.chunks().into_iter().zip(&self.parts)
    }

    pub(crate) fn parts_cover_it(&self) -> bool {
        self.file.chunks_cover_it() && self.file.chunks().len() == self.parts.len()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum IndexLine {
    /// The files from here on are in this one of the packs, unless they are stored alone.
    Pack(usize),
    Folder {
        path: String,
        mode: Mode,
    },
    File {
        path: String,
        mode: Mode,
        size: u64,
        sha256: Digest,
        /// Seconds and nanoseconds since 1970. Without it, the file has the time of writing.
        #[serde(default, skip_serializing_if = "is_default")]
        modified: Option<(i64, u32)>,
    },
    Link {
        path: String,
        target: String,
    },
}

/// A packed tree whose index has been read.
#[derive(Debug)]
pub struct TreeIndex {
    /// Each file's content is a blob, which the store has only if it is among `large_files`.
    pub tree: Tree,
    /// For each pack, the positions in `tree.entries` of its files, in order.
    pub packs: Vec<Vec<usize>>,
    /// For each of `tree.entries`, the time that the index gives it.
    pub modified: Vec<Option<(i64, u32)>>,
}

#[derive(Debug, thiserror::Error)]
pub enum IndexError {
    #[error("the index of the tree cannot be read: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the index of the tree cannot be read: {0}")]
    Undecodable(#[from] io::Error),
    #[error("the index of the tree has {0:?} in no pack")]
    InNoPack(String),
    #[error("the entry {0:?} is not inside a folder of its tree")]
    MisplacedEntry(String),
    #[error("the index of the tree is over the limit of {} entries", crate::limits::TREE_ENTRIES)]
    TooLong,
}

impl PackedTree {
    /// Stands for an archive that has not been downloaded. It has no index, and cannot be run.
    pub fn unknown(destination: Destination, attributes: Attributes) -> Self {
        let nothing = Blob::of([]);
        Self {
            destination,
            attributes,
            top_mode: None,
            fingerprint: nothing.sha256,
            files: 0,
            bytes: 0,
            compression: Compression::default(),
            index: nothing,
            packs: Vec::new(),
            large_files: Vec::new(),
            compressed_files: Vec::new(),
        }
    }

    pub fn is_unknown(&self) -> bool {
        self.fingerprint == Digest::of([])
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let parts = self.compressed_files.iter().flat_map(|file| &file.parts);
        [&self.index].into_iter().chain(&self.packs).chain(parts).chain(&self.large_files)
    }

    /// By the digest of the file itself.
    pub fn compressed_files_by_digest(&self) -> HashMap<Digest, &CompressedFile> {
        self.compressed_files.iter().map(|stored| (stored.file.sha256, stored)).collect()
    }

    /// `stored` is the index's blob, verified.
    pub fn read_index(&self, stored: impl Read) -> Result<TreeIndex, IndexError> {
        let compressed = self.compressed_files.iter().map(|stored| &stored.file);
        let large = self.large_files.iter().chain(compressed).map(|file| (file.sha256, file));
        let large: HashMap<_, _> = large.collect();
        let lines = self.compression.decoder(stored)?.take(crate::limits::INDEX_BYTES);
        let (mut entries, mut packs) = (Vec::new(), vec![Vec::new(); self.packs.len()]);
        let mut current = usize::MAX;
        let mut times = Vec::new();
        for line in BufReader::new(lines).lines() {
            let mut time = None;
            let (path, node) = match serde_json::from_str(&line?)? {
                IndexLine::Pack(number) => {
                    current = number;
                    continue;
                }
                IndexLine::Folder { path, mode } => (path, TreeNode::Folder { mode }),
                IndexLine::Link { path, target } => (path, TreeNode::Link { target }),
                IndexLine::File { path, mode, size, sha256, modified } => {
                    time = modified;
                    let blob = match (large.get(&sha256), packs.get_mut(current)) {
                        (Some(&blob), _) => blob.clone(),
                        (None, Some(pack)) if size <= crate::limits::PACKED_FILE_BYTES => {
                            pack.push(entries.len());
                            Blob::unchunked(sha256, size)
                        }
                        (None, _) => return Err(IndexError::InNoPack(path)),
                    };
                    (path, TreeNode::File { mode, content: Content::Blob(blob) })
                }
            };
            if entries.len() == crate::limits::TREE_ENTRIES {
                return Err(IndexError::TooLong);
            }
            entries.push(TreeEntry { path, node });
            times.push(time);
        }
        entries.shrink_to_fit();
        let (destination, attributes) = (self.destination.clone(), self.attributes.clone());
        let tree = Tree { destination, attributes, entries };
        match tree.misplaced_entry() {
            Some(path) => Err(IndexError::MisplacedEntry(path.to_owned())),
            None => Ok(TreeIndex { tree, packs, modified: times }),
        }
    }
}

impl TreeIndex {
    /// The files of one pack, in order, each with its position in `tree.entries`.
    pub fn files_in(&self, pack: usize) -> impl Iterator<Item = (usize, &Blob)> {
        self.packs[pack].iter().filter_map(|&at| Some((at, self.tree.entries[at].blob()?)))
    }
}

impl TreeEntry {
    pub fn blob(&self) -> Option<&Blob> {
        let TreeNode::File { content: Content::Blob(blob), .. } = &self.node else { return None };
        Some(blob)
    }
}
