//! The quick way for the entries of a tree that replace nothing: they are made in a private
//! folder on several cores, synced all at once, and then moved into place.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, Chunk, PackedTree, TreeIndex, TreeNode};

use super::reader::{PackReader, unpack_part};
use super::times::set_time;
use crate::codes::FILE_NOT_WRITTEN;
use crate::disk::{self, Folder, Metadata, Staging};
use crate::{Downloads, StepContext};

/// Each takes two open files. What is new in further folders is written one file at a time.
const MOST_PARENTS: usize = 128;
/// A few small files are synced sooner one by one than with all else that waits on their filesystem.
const LEAST_ENTRIES: usize = 32;
const LEAST_BYTES: u64 = 32 << 20;

/// Where a new entry is made.
struct Place {
    /// The number of the nearest folder above it that exists.
    parent: usize,
    /// Relative to that folder.
    path: PathBuf,
}

/// What one blob is needed for.
enum Job {
    Pack(usize),
    /// A chunk of the large file at this position.
    Part(usize, Chunk),
}

struct NewEntries<'a> {
    index: &'a TreeIndex,
    top: &'a Path,
    metadata: Metadata,
    /// One for each entry of the tree.
    places: Vec<Option<Place>>,
    stagings: Vec<Staging<'a>>,
}

/// Returns, for each entry, whether it is now in place. `top_metadata` is for a `top` that is new.
pub fn place_new_entries(
    packed: &PackedTree,
    index: &TreeIndex,
    is_wanted: &[bool],
    top: &Path,
    top_metadata: &Metadata,
    step: &StepContext,
) -> Result<Vec<bool>> {
    let metadata = Metadata::resolve(&packed.attributes, disk::FILE_MODE)?;
    let is_top_new = is_missing(top);
    let (parents, mut places) = find_places(index, top, is_top_new);
    places
        .iter_mut()
        .zip(is_wanted)
        .for_each(|(place, is_wanted)| _ = place.take_if(|_| !is_wanted));
    let open = |path: &PathBuf| Folder::create(path, &metadata).ok();
    let wanted = index.tree.entries.iter().zip(&places).filter(|(_, place)| place.is_some());
    let bytes: u64 = wanted.clone().filter_map(|(entry, _)| Some(entry.blob()?.size)).sum();
    let is_worthwhile = wanted.count() >= LEAST_ENTRIES || bytes >= LEAST_BYTES;
    let parents: Option<Vec<_>> =
        is_worthwhile.then(|| parents.iter().map(open).collect()).flatten();
    let stagings = parents.as_ref().and_then(|parents| parents.iter().map(Staging::new).collect());
    // Whatever stands in the way is then reported by the ordinary merge.
    let Some(stagings) = stagings else { return Ok(Vec::new()) };
    let new = NewEntries { index, top, metadata, places, stagings };

    let new_top = top.file_name().map(Path::new).filter(|_| is_top_new);
    let in_top = |result: Result<()>| result.with_code(FILE_NOT_WRITTEN, || cannot_write(top));
    new_top.map_or(Ok(()), |name| in_top(new.stagings[0].make_folder(name)))?;
    new.each(|node| matches!(node, TreeNode::Folder { .. }))
        .try_for_each(|at| new.at(at, |staging, path| staging.make_folder(path)))?;
    new.write_files(packed, step.downloads)?;
    new.finish_entries()?;
    if let Some(name) = new_top {
        let metadata = top_metadata.with_mode(top_metadata.mode.unwrap_or(disk::FOLDER_MODE));
        in_top(new.stagings[0].finish_folder(name, &metadata))?;
    }
    new.move_into_place().with_code(FILE_NOT_WRITTEN, || cannot_write(top))
}

fn is_missing(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Returns the folders that get new entries, and each entry's place if it is new.
fn find_places(
    index: &TreeIndex,
    top: &Path,
    is_top_new: bool,
) -> (Vec<PathBuf>, Vec<Option<Place>>) {
    let entries = &index.tree.entries;
    if let Some((parent, name)) = top.parent().zip(top.file_name()).filter(|_| is_top_new) {
        let places = entries
            .iter()
            .map(|it| Some(Place { parent: 0, path: Path::new(name).join(&it.path) }));
        return (vec![parent.to_owned()], places.collect());
    }
    // For each real or new folder, the nearest one that exists. Links are left out.
    let mut existing = HashMap::from([("", "")]);
    let mut parents = Vec::new();
    let places = entries.iter().map(|entry| {
        let folder = entry.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let above = *existing.get(folder)?;
        let is_folder = matches!(entry.node, TreeNode::Folder { .. });
        if above == folder && !is_missing(&top.join(&entry.path)) {
            if is_folder && top.join(&entry.path).symlink_metadata().is_ok_and(|it| it.is_dir()) {
                existing.insert(&entry.path, &entry.path);
            }
            return None;
        }
        if !parents.contains(&above) && parents.len() < MOST_PARENTS {
            parents.push(above);
        }
        let parent = parents.iter().rposition(|parent| *parent == above)?;
        if is_folder {
            existing.insert(&entry.path, above);
        }
        Some(Place { parent, path: entry.path[above.len()..].trim_start_matches('/').into() })
    });
    let places = places.collect();
    (parents.into_iter().map(|parent| top.join(parent)).collect(), places)
}

impl NewEntries<'_> {
    /// The positions of the new entries of one type.
    fn each(&self, is_wanted: fn(&TreeNode) -> bool) -> impl DoubleEndedIterator<Item = usize> {
        let entries = &self.index.tree.entries;
        (0..entries.len())
            .filter(move |&at| self.places[at].is_some() && is_wanted(&entries[at].node))
    }

    /// Does nothing for an entry that is not new.
    fn at(&self, at: usize, act: impl FnOnce(&Staging, &Path) -> Result<()>) -> Result<()> {
        let Some(Place { parent, path }) = &self.places[at] else { return Ok(()) };
        act(&self.stagings[*parent], path).with_code(FILE_NOT_WRITTEN, || {
            cannot_write(&self.top.join(&self.index.tree.entries[at].path))
        })
    }

    fn write_file(&self, at: usize, bytes: &[u8]) -> Result<()> {
        let TreeNode::File { mode, .. } = self.index.tree.entries[at].node else { return Ok(()) };
        self.at(at, |staging, path| {
            let mut file = staging.create_file(path, mode.bits() & 0o777)?;
            file.write_all(bytes)?;
            self.finish_file(at, &file)
        })
    }

    fn finish_file(&self, at: usize, file: &File) -> Result<()> {
        let TreeNode::File { mode, .. } = self.index.tree.entries[at].node else { return Ok(()) };
        self.index.modified[at].map_or(Ok(()), |time| set_time(file, time))?;
        Ok(self.metadata.with_mode(mode).apply_to_new(file).map(drop)?)
    }

    /// The new files that are in no pack.
    fn large_files(&self) -> Vec<(usize, &Blob)> {
        let mut is_packed = vec![false; self.places.len()];
        self.index.packs.iter().flatten().for_each(|&at| is_packed[at] = true);
        let files =
            self.each(|node| matches!(node, TreeNode::File { .. })).filter(|&at| !is_packed[at]);
        files.filter_map(|at| Some((at, self.index.tree.entries[at].blob()?))).collect()
    }

    fn write_files(&self, packed: &PackedTree, downloads: &dyn Downloads) -> Result<()> {
        let has_new_file =
            |pack: &usize| self.index.packs[*pack].iter().any(|&at| self.places[at].is_some());
        let packs = (0..packed.packs.len()).filter(has_new_file);
        let (mut jobs, mut blobs): (Vec<_>, Vec<_>) =
            packs.map(|pack| (Job::Pack(pack), &packed.packs[pack])).unzip();
        let compressed = packed.compressed_files_by_digest();
        let large = self.large_files();
        // Of the files with one content, only the first is fetched.
        let mut firsts = HashMap::new();
        for &(at, blob) in &large {
            self.at(at, |staging, path| Ok(staging.create_file(path, 0o600).map(drop)?))?;
            let is_first = *firsts.entry(blob.sha256).or_insert(at) == at;
            let stored = compressed.get(&blob.sha256).filter(|_| is_first);
            for (chunk, part) in stored.into_iter().flat_map(|stored| stored.chunks()) {
                jobs.push(Job::Part(at, chunk));
                blobs.push(part);
            }
        }
        let as_they_are =
            packed.large_files.iter().filter(|file| firsts.contains_key(&file.sha256));
        downloads.expect(&Vec::from_iter(blobs.iter().copied().chain(as_they_are)), packed.bytes);

        downloads.each_blob(&blobs, &|number, stored| match &jobs[number] {
            Job::Pack(pack) => self.write_pack(*pack, PackReader::new(packed.compression, stored)?),
            Job::Part(at, chunk) => {
                self.with_file(*at, |file| unpack_part(packed.compression, stored, chunk, file))
            }
        })?;
        for &(at, blob) in &large {
            self.with_file(at, |mut file| match firsts[&blob.sha256] {
                first if first != at => self
                    .with_file(first, |mut first| Ok(io::copy(&mut first, &mut file).map(drop)?)),
                _ if compressed.contains_key(&blob.sha256) => Ok(()),
                _ => downloads.blob(blob, file),
            })?;
        }
        large.iter().try_for_each(|&(at, _)| self.with_file(at, |file| self.finish_file(at, file)))
    }

    fn with_file(&self, at: usize, act: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        self.at(at, |staging, path| act(&staging.open_file(path)?))
    }

    fn write_pack(&self, pack: usize, mut reader: PackReader) -> Result<()> {
        self.index
            .files_in(pack)
            .try_for_each(|(at, listed)| self.write_file(at, reader.next_file(listed)?))
    }

    /// Links come after all that could be written through one, and a folder gets its mode once it is full.
    fn finish_entries(&self) -> Result<()> {
        self.each(|node| !matches!(node, TreeNode::File { .. })).rev().try_for_each(|at| {
            self.at(at, |staging, path| match &self.index.tree.entries[at].node {
                TreeNode::Link { target } => {
                    staging.make_link(path, Path::new(target), &self.metadata)
                }
                &TreeNode::Folder { mode } => {
                    staging.finish_folder(path, &self.metadata.with_mode(mode))
                }
                TreeNode::File { .. } => Ok(()),
            })
        })
    }

    /// Another machine may have made an entry meanwhile, on a shared filesystem. That one is left
    /// to the ordinary merge.
    fn move_into_place(&self) -> Result<Vec<bool>> {
        Staging::label_and_sync(&self.stagings)?;
        disk::known::wait_for_the_clock();
        for (place, entry) in self.places.iter().zip(&self.index.tree.entries) {
            if let Some((Place { parent, path }, blob)) = place.as_ref().zip(entry.blob()) {
                self.stagings[*parent].vouch_for(path, blob);
            }
        }
        let mut moved = HashMap::new();
        let in_place = self.places.iter().map(|place| {
            let Some(Place { parent, path }) = place else { return false };
            let name = path.iter().next().unwrap_or_default();
            *moved
                .entry((*parent, name))
                .or_insert_with(|| self.stagings[*parent].move_out(name).is_ok())
        });
        let in_place = in_place.collect();
        self.stagings.iter().try_for_each(Staging::sync_parent)?;
        Ok(in_place)
    }
}
