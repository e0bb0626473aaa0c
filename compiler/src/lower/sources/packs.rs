//! Turns a tree into its blobs: an index, packs of its small files, and the parts of its large ones.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufWriter, Write};

use anyhow::Result;
use bootpack_bundle::{
    Blob, BlobHasher, CompressedFile, Compression, Digest, Hasher, IndexLine, PackedTree, limits,
};
use flate2::write::GzEncoder;
use serde::Serialize;

use super::cache::Cache;
use super::listing::{Entry, ListedFile, Listing, Place, utf8};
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

/// Every node reads what is compressed once, so this is above zstd's default.
const ZSTD_LEVEL: i32 = 6;
/// Whether a large file is worth compressing is told from this many samples of it.
const SAMPLES: u64 = 16;
const SAMPLE_BYTES: u64 = 64 << 10;
/// The copies of a smaller file lie near enough to each other for zstd to find them.
const LEAST_SHARED_BYTES: u64 = 64 << 10;

type Member<'a> = (&'a str, &'a ListedFile);

/// Where each entry of a listing goes.
struct Layout<'a> {
    /// In the order of the index.
    entries: Vec<(&'a str, &'a Entry)>,
    /// The files that are in packs, in the same order.
    members: Vec<Member<'a>>,
    alone: BTreeMap<Digest, &'a ListedFile>,
}

/// Puts the listing's blobs into the cache, names them in `tree`, and returns them.
pub fn store(listing: &Listing, tree: &mut PackedTree, cache: &Cache) -> Result<Vec<PackedBlob>> {
    let copies = count_copies(listing);
    let is_much_repeated = |file: &ListedFile| {
        copies.get(&file.sha256).is_some_and(|count| count * file.size > limits::PACKED_FILE_BYTES)
    };
    let layout = Layout::new(listing, is_much_repeated)?;
    let groups = layout.groups();
    let packs = parallel::try_map(&groups, parallel::cores(), |members| {
        let mut digests = Hasher::default();
        members.iter().for_each(|(_, file)| digests.update(file.sha256.as_bytes()));
        compressed(cache, ("files", digests.finish()), |out| write_pack(members, listing, out))
    })?;
    let mut index = Hasher::default();
    layout.write_index(&groups, &mut index)?;
    let index = compressed(cache, index.finish(), |out| layout.write_index(&groups, out))?;
    tree.compression = Compression::Zstd;
    tree.index = index.blob.clone();
    tree.packs = packs.iter().map(|pack| pack.blob.clone()).collect();

    let mut blobs = [vec![index], packs].concat();
    let alone = Vec::from_iter(layout.alone.into_values());
    blobs.extend(store_alone(&alone, listing, tree, cache)?);
    Ok(blobs)
}

/// Names in `tree` the blobs that bootpack 0.2 made of the listing. The fingerprint of a task
/// covers its tree's blobs, and so has to be taken of these.
pub fn measure_as_gzip(listing: &Listing, tree: &mut PackedTree) -> Result<()> {
    let measure = |write: &dyn Fn(&mut dyn Write) -> Result<()>| {
        let mut encoder = GzEncoder::new(BlobHasher::default(), flate2::Compression::default());
        write(&mut encoder)?;
        anyhow::Ok(encoder.finish()?.finish())
    };
    let layout = Layout::new(listing, |_| false)?;
    let groups = layout.groups();
    tree.packs = parallel::try_map(&groups, parallel::cores(), |members| {
        measure(&|out| write_pack(members, listing, out))
    })?;
    let mut index = Vec::new();
    layout.write_index(&groups, &mut index)?;
    tree.index = measure(&|out| Ok(out.write_all(&index)?))?;
    for file in layout.alone.values() {
        if let Place::Alone(whole) = &file.place {
            tree.large_files.push(whole.blob.clone());
        }
    }
    Ok(())
}

impl<'a> Layout<'a> {
    /// Large files are stored alone, and so are those that `is_also_alone` picks.
    fn new(listing: &'a Listing, is_also_alone: impl Fn(&ListedFile) -> bool) -> Result<Self> {
        let mut entries = Vec::with_capacity(listing.entries.len());
        for (path, entry) in &listing.entries {
            entries.push((utf8(path)?, entry));
        }
        // A VM fills one folder after another, and so reads each pack from start to end.
        entries.sort_by_key(|(path, _)| path.rsplit_once('/').map_or("", |(folder, _)| folder));
        let mut members = Vec::new();
        let mut alone = BTreeMap::new();
        for &(path, entry) in &entries {
            let Entry::File(_, file) = entry else { continue };
            if matches!(file.place, Place::Alone(_)) || is_also_alone(file) {
                alone.insert(file.sha256, file);
            } else {
                members.push((path, file));
            }
        }
        Ok(Self { entries, members, alone })
    }

    /// The members of each pack.
    fn groups(&self) -> Vec<&[Member<'_>]> {
        let mut groups = Vec::new();
        divide(&self.members, 0, &mut groups);
        groups
    }

    fn write_index(&self, groups: &[&[Member]], out: &mut dyn Write) -> Result<()> {
        let mut out = BufWriter::with_capacity(256 << 10, out);
        let mut starts = groups.iter().map(|group| group[0].0).enumerate().peekable();
        for &(path, entry) in &self.entries {
            let start = starts.next_if(|(_, first)| *first == path);
            let start = start.map(|(number, _)| IndexLine::Pack(number));
            for line in start.into_iter().chain([index_line(path.to_owned(), entry)]) {
                serde_json::to_writer(&mut out, &line)?;
                out.write_all(b"\n")?;
            }
        }
        // A flush would reach the encoder, and end its block.
        out.into_inner().map_err(|error| error.into_error())?;
        Ok(())
    }
}

/// How many files have each content, as an archive's hard links do. Small files are not counted.
fn count_copies(listing: &Listing) -> HashMap<Digest, u64> {
    let mut copies = HashMap::new();
    for entry in listing.entries.values() {
        if let Entry::File(_, ListedFile { size: LEAST_SHARED_BYTES.., sha256, .. }) = entry {
            *copies.entry(*sha256).or_default() += 1;
        }
    }
    copies
}

/// Names the files in `tree`, and returns their blobs.
fn store_alone(
    files: &[&ListedFile],
    listing: &Listing,
    tree: &mut PackedTree,
    cache: &Cache,
) -> Result<Vec<PackedBlob>> {
    let mut blobs = Vec::new();
    let mut to_compress = Vec::new();
    for file in files {
        let whole = match &file.place {
            Place::Alone(whole) => (**whole).clone(),
            _ => cache.add(|out| Ok(out.write_all(&listing.read(file)?)?))?,
        };
        if shrinks(&whole)? {
            to_compress.push(whole);
        } else {
            tree.large_files.push(whole.blob.clone());
            blobs.push(whole);
        }
    }
    let mut chunks = Vec::new();
    for whole in &to_compress {
        chunks.extend(whole.blob.chunks().into_iter().map(|chunk| (whole, chunk)));
    }
    let parts = parallel::try_map(&chunks, parallel::cores(), |(whole, chunk)| {
        compressed(cache, chunk.sha256, |out| Ok(out.write_all(&whole.read_chunk(chunk)?)?))
    })?;
    let mut in_order = parts.iter().map(|part| part.blob.clone());
    for PackedBlob { blob: file, .. } in to_compress {
        let parts: Vec<Blob> = in_order.by_ref().take(file.chunks().len()).collect();
        tree.compressed_files.push(CompressedFile { file, parts });
    }
    Ok([blobs, parts].concat())
}

/// Whether compressing would save a twentieth or more. It does not for what is compressed already.
fn shrinks(whole: &PackedBlob) -> Result<bool> {
    let stride = whole.blob.size / SAMPLES;
    let mut before = 0;
    let mut after = 0;
    for number in 0..SAMPLES {
        let sample = whole.read_range(number * stride, SAMPLE_BYTES)?;
        before += sample.len();
        after += zstd::bulk::compress(&sample, 1)?.len();
    }
    Ok(after < before - before / 20)
}

/// Cuts near the middle, before the path with the lowest hash. Unlike the exact middle, that place
/// seldom moves when a file is edited, added or removed, so the other packs stay as they are.
fn divide<'a>(files: &'a [Member<'a>], halvings: u32, groups: &mut Vec<&'a [Member<'a>]>) {
    let (count, bytes) = (files.len(), files.iter().map(|(_, file)| file.size).sum::<u64>());
    let is_too_large = bytes > LARGEST_PACK
        || (count > FILES_IN_A_PACK && halvings < MOST_HALVINGS_FOR_FILES)
        || (bytes > BYTES_IN_A_PACK && halvings < MOST_HALVINGS_FOR_BYTES);
    let middle = (count * 2 / 5).max(1)..(count * 3 / 5 + 1).min(count);
    let hash = |&at: &usize| Digest::of(files[at].0);
    match is_too_large.then(|| middle.min_by_key(hash)).flatten() {
        Some(at) => {
            [&files[..at], &files[at..]].iter().for_each(|it| divide(it, halvings + 1, groups))
        }
        None => groups.extend((count > 0).then_some(files)),
    }
}

fn write_pack(members: &[Member], listing: &Listing, out: &mut dyn Write) -> Result<()> {
    members.iter().try_for_each(|(_, file)| Ok(out.write_all(&listing.read(file)?)?))
}

/// `content` stands for what `write` would write, which is compressed only if the cache lacks it.
fn compressed(
    cache: &Cache,
    content: impl Serialize,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<PackedBlob> {
    let question = ("zstd", ZSTD_LEVEL, content);
    if let Some(known) = cache.recall(&question).and_then(|sha256| cache.get(&sha256)) {
        return Ok(known);
    }
    let made = cache.add(|file| {
        let mut encoder = zstd::Encoder::new(file, ZSTD_LEVEL)?;
        write(&mut encoder)?;
        Ok(encoder.finish().map(drop)?)
    })?;
    cache.remember(&question, &made.blob.sha256);
    Ok(made)
}

fn index_line(path: String, entry: &Entry) -> IndexLine {
    match *entry {
        Entry::Folder(mode) => IndexLine::Folder { path, mode },
        Entry::Link(ref target) => IndexLine::Link { path, target: target.clone() },
        Entry::File(mode, ListedFile { size, sha256, modified, .. }) => {
            IndexLine::File { path, mode, size, sha256, modified }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// Each pack as its first path and its number of files.
    fn packs_of(numbers: impl Iterator<Item = usize>, size: u64) -> HashSet<(String, usize)> {
        let paths: Vec<_> = numbers.map(|number| format!("{number:06}")).collect();
        let file = ListedFile { size, ..ListedFile::of_bytes(b"", Place::Nowhere) };
        let (files, mut groups): (Vec<Member>, _) =
            (paths.iter().map(|path| (path.as_str(), &file)).collect(), Vec::new());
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
