//! Puts a tree's small files into compressed packs, and its entries into an index.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use bootpack_bundle::{
    Attributes, Destination, Digest, Hasher, IndexLine, Mode, PackedTree, TreeEntry, TreeNode,
};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::cache::Cache;
use super::listing::{Entry, Listing, SmallFile, utf8};
use super::local_blob::PackedBlob;
use crate::parallel;

/// A pack is halved while it has more files than this, down to [`MOST_HALVINGS_FOR_FILES`].
const FILES_IN_A_PACK: usize = 1000;
const MOST_HALVINGS_FOR_FILES: u32 = 5;
/// The same for its bytes, so that one edit to a tree of few files also moves a small part.
const BYTES_IN_A_PACK: u64 = 1 << 20;
const MOST_HALVINGS_FOR_BYTES: u32 = 3;
/// Unpacked. No pack is larger.
const LARGEST_PACK: u64 = 32 << 20;

/// The blobs of a packed tree. `B` is a blob, or the digest by which the cache has it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Packs<B = PackedBlob> {
    index: B,
    packs: Vec<B>,
    large_files: Vec<B>,
}

type Member<'a> = (&'a Path, &'a SmallFile);

impl Packs {
    pub fn make(listing: &Listing, cache: &Cache) -> Result<Self> {
        // A VM fills one folder after another, and so reads each pack from start to end.
        let mut entries = Vec::new();
        for (path, entry) in &listing.entries {
            entries.push((
                utf8(path)?.rsplit_once('/').map_or("", |(folder, _)| folder),
                path,
                entry,
            ));
        }
        entries.sort_by_key(|(folder, ..)| *folder);
        let small = entries.iter().filter_map(|&(_, path, entry)| match entry {
            Entry::SmallFile(_, file) => Some((path.as_path(), file)),
            _ => None,
        });
        let (small, mut groups): (Vec<Member>, _) = (small.collect(), Vec::new());
        divide(&small, 0, &mut groups);
        let packs = parallel::try_map(&groups, parallel::cores(), |it| pack(it, listing, cache))?;

        let mut starts = groups.iter().map(|group| group[0].0).enumerate().peekable();
        let (mut index, mut large_files) = (Vec::new(), BTreeMap::new());
        for (_, path, entry) in entries {
            let start = starts.next_if(|(_, first)| first == path);
            if let Entry::LargeFile(_, file) = entry {
                large_files.insert(file.blob.sha256, (**file).clone());
            }
            let start = start.map(|(number, _)| IndexLine::Pack(number));
            for line in
                start.into_iter().chain([index_line(utf8(path)?.to_owned(), entry, listing)])
            {
                serde_json::to_writer(&mut index, &line)?;
                index.push(b'\n');
            }
        }
        let index = compressed(cache, Digest::of(&index), |out| Ok(out.write_all(&index)?))?;
        Ok(Self { index, packs, large_files: large_files.into_values().collect() })
    }

    /// The fingerprint counts the files in `source_modes` with that mode, not with the index's.
    pub fn tree(
        &self,
        destination: Destination,
        attributes: Attributes,
        source_modes: &BTreeMap<String, Mode>,
    ) -> Result<PackedTree> {
        let blobs = |all: &[PackedBlob]| all.iter().map(|it| it.blob.clone()).collect();
        let mut packed = PackedTree {
            packs: blobs(&self.packs),
            large_files: blobs(&self.large_files),
            index: self.index.blob.clone(),
            ..PackedTree::unknown(destination, attributes)
        };
        let mut index = Vec::new();
        self.index.read_checked(|piece| index.write_all(piece))?;
        let mut tree = packed.read_index(GzDecoder::new(&index[..]))?.tree;
        tree.entries.sort_by(|a, b| Path::new(&a.path).cmp(Path::new(&b.path)));
        for blob in tree.entries.iter().filter_map(TreeEntry::blob) {
            (packed.files, packed.bytes) = (packed.files + 1, packed.bytes + blob.size);
        }
        for TreeEntry { path, node } in &mut tree.entries {
            if let (TreeNode::File { mode, .. }, Some(in_source)) = (node, source_modes.get(path)) {
                *mode = *in_source;
            }
        }
        Ok(PackedTree { fingerprint: tree.into_fingerprint(), ..packed })
    }

    pub fn into_blobs(self) -> impl Iterator<Item = PackedBlob> {
        [self.index].into_iter().chain(self.packs).chain(self.large_files)
    }
}

impl<B> Packs<B> {
    pub fn map<T>(&self, convert: impl Fn(&B) -> Option<T>) -> Option<Packs<T>> {
        let all = |blobs: &[B]| blobs.iter().map(&convert).collect::<Option<_>>();
        let index = convert(&self.index)?;
        Some(Packs { index, packs: all(&self.packs)?, large_files: all(&self.large_files)? })
    }
}

/// Cuts near the middle, before the path with the lowest hash. Unlike the exact middle, that place
/// seldom moves when a file is edited, added or removed, so the other packs stay as they are.
fn divide<'a>(files: &'a [Member<'a>], halvings: u32, groups: &mut Vec<&'a [Member<'a>]>) {
    let (count, bytes) = (files.len(), files.iter().map(|(_, file)| file.size).sum::<u64>());
    let is_too_large = bytes > LARGEST_PACK
        || (count > FILES_IN_A_PACK && halvings < MOST_HALVINGS_FOR_FILES)
        || (bytes > BYTES_IN_A_PACK && halvings < MOST_HALVINGS_FOR_BYTES);
    let middle = (count * 2 / 5).max(1)..(count * 3 / 5 + 1).min(count);
    let hash = |&at: &usize| Digest::of(files[at].0.as_os_str().as_encoded_bytes());
    match is_too_large.then(|| middle.min_by_key(hash)).flatten() {
        Some(at) => {
            [&files[..at], &files[at..]].iter().for_each(|it| divide(it, halvings + 1, groups))
        }
        None => groups.extend((count > 0).then_some(files)),
    }
}

fn pack(members: &[Member], listing: &Listing, cache: &Cache) -> Result<PackedBlob> {
    let mut digests = Hasher::default();
    members.iter().for_each(|(_, file)| digests.update(file.sha256.as_bytes()));
    compressed(cache, ("files", digests.finish()), |out| {
        members.iter().try_for_each(|(_, file)| Ok(out.write_all(&listing.read(file)?)?))
    })
}

/// `content` stands for what `write` would write, which is compressed only if the cache lacks it.
fn compressed(
    cache: &Cache,
    content: impl Serialize,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<PackedBlob> {
    let question = ("gzip", content);
    if let Some(known) = cache.recall(&question).and_then(|sha256| cache.get(&sha256)) {
        return Ok(known);
    }
    let made = cache.add(|file| {
        let mut encoder = GzEncoder::new(file, Compression::default());
        write(&mut encoder)?;
        Ok(encoder.finish().map(drop)?)
    })?;
    cache.remember(&question, &made.blob.sha256);
    Ok(made)
}

fn index_line(path: String, entry: &Entry, listing: &Listing) -> IndexLine {
    let modified = listing.modified.get(&path).copied();
    match *entry {
        Entry::Folder(mode) => IndexLine::Folder { path, mode },
        Entry::Link(ref target) => IndexLine::Link { path, target: target.clone() },
        Entry::SmallFile(mode, SmallFile { size, sha256, .. }) => {
            IndexLine::File { path, mode, size, sha256, modified }
        }
        Entry::LargeFile(mode, ref file) => {
            IndexLine::File { path, mode, size: file.blob.size, sha256: file.blob.sha256, modified }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::path::PathBuf;

    use super::super::listing::Place;
    use super::*;

    /// Each pack as its first path and its number of files.
    fn packs_of(numbers: impl Iterator<Item = usize>, size: u64) -> HashSet<(PathBuf, usize)> {
        let paths: Vec<PathBuf> = numbers.map(|number| format!("{number:06}").into()).collect();
        let file = SmallFile { size, sha256: Digest::of(""), place: Place::Spooled(0) };
        let (files, mut groups): (Vec<Member>, _) =
            (paths.iter().map(|path| (path.as_path(), &file)).collect(), Vec::new());
        divide(&files, 0, &mut groups);
        assert_eq!(groups.iter().map(|group| group.len()).sum::<usize>(), paths.len());
        assert!(groups.iter().all(|group| group.len() as u64 * size <= LARGEST_PACK));
        groups.iter().map(|group| (group[0].0.to_owned(), group.len())).collect()
    }

    #[test]
    fn the_number_of_packs_follows_bytes_and_not_files() {
        let cases = [
            (0, 1, 0..=0),
            (1, 4 << 20, 1..=1),
            (500, 100, 1..=1),
            (5000, 4096, 8..=12),
            (50_000, 4096, 32..=32),
            (100, 4 << 20, 13..=25),
        ];
        for (files, size, expected) in cases {
            let packs = packs_of(0..files, size).len();
            assert!(
                expected.contains(&packs),
                "{files} files of {size} bytes are in {packs} packs"
            );
        }
    }

    #[test]
    fn removing_a_file_leaves_the_other_packs_as_they_are() {
        let before = packs_of(0..5000, 4096);
        for removed in (7..5000).step_by(500) {
            let after = packs_of((0..5000).filter(|&number| number != removed), 4096);
            assert_eq!(after.difference(&before).count(), 1, "without file {removed}");
        }
    }
}
