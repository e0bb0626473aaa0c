//! Manifests, signatures and small blobs that earlier runs fetched.
//!
//! An entry is checked whenever it is used, so none needs a sync or can do harm.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bootpack_bundle::{Blob, Digest, Manifest, limits};
use bootpack_runners::disk;
use nix::sys::statvfs::statvfs;

use crate::net::{Fault, Kind};
use crate::{files, paths};

pub const MANIFEST: &str = "manifest";
pub const SIGNATURE: &str = "signature";
pub const BLOB: &str = "blob";
const DRAFT: &str = "part";

const LARGEST_BLOB: u64 = 16 << 20;
const BUDGET: u64 = 512 << 20;
/// The cache leaves this much of its disk free, besides what the bundle's files need.
const SPARE_BYTES: u64 = 256 << 20;
/// Each is a few MiB, and an older stub may still be in use.
const BINARIES_BUDGET: u64 = 32 << 20;

pub fn is_cacheable(blob: &Blob) -> bool {
    blob.size <= LARGEST_BLOB
}

pub fn entry(digest: &Digest, kind: &str) -> PathBuf {
    format!("{}/{digest}.{kind}", paths::CACHE).into()
}

pub fn read(entry: &Path, limit: u64) -> Option<Vec<u8>> {
    let file = File::open(entry).ok()?;
    let size = file.metadata().ok()?.len();
    let mut bytes = Vec::with_capacity(size.min(limit) as usize + 1);
    (&file).take(limit + 1).read_to_end(&mut bytes).ok()?;
    let _ = file.set_modified(SystemTime::now());
    Some(bytes)
}

/// What the stub fetched beside this program. It may be missing, cut short or the text of an error.
pub fn take_from_stub(entry: &Path, limit: u64) -> Option<Vec<u8>> {
    let draft = entry.with_added_extension(DRAFT);
    read(&draft, limit).inspect(|_| drop(fs::remove_file(&draft)))
}

pub fn blob(blob: &Blob) -> Option<Vec<u8>> {
    let bytes = is_cacheable(blob).then(|| read(&entry(&blob.sha256, BLOB), blob.size))??;
    (Digest::of(&bytes) == blob.sha256).then_some(bytes)
}

pub fn is_cached(wanted: &Blob) -> bool {
    blob(wanted).is_some()
}

/// For looking at, not for running: only its digest is checked.
pub fn cached_manifest(digest: &Digest) -> Option<Manifest> {
    let bytes = read(&entry(digest, MANIFEST), limits::MANIFEST_BYTES)?;
    Manifest::parse(&bytes).ok().filter(|_| Digest::of(&bytes) == *digest)
}

pub fn cached_manifests() -> Vec<Manifest> {
    entries(&[MANIFEST]).filter_map(|path| cached_manifest(&digest_of(&path)?)).collect()
}

pub fn remove_manifest(digest: &Digest) {
    files::remove_all([MANIFEST, SIGNATURE].map(|kind| entry(digest, kind)));
}

pub fn write(entry: &Path, fill: impl FnOnce(&File) -> Result<(), Fault>) -> Result<(), Fault> {
    let local = |error| Kind::Local.because(error);
    let draft = entry.with_extension(format!("{:x}.{DRAFT}", fastrand::u64(..)));
    let _ = files::private_folder(paths::CACHE);
    let file = File::create_new(&draft).map_err(local)?;
    let kept = fill(&file).and_then(|()| fs::rename(&draft, entry).map_err(local));
    kept.inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// The blobs that may be added, in order.
pub struct Choice<'a> {
    /// These leave half of the cache to other bundles.
    pub lasting: Vec<&'a Blob>,
    /// These may only wait there for their step.
    pub passing: Vec<&'a Blob>,
}

/// Chooses the first small blobs, as far as the disk has room after `needed` bytes of files. On a
/// tight disk, the blobs that are not among `blobs` go.
pub fn choose<'a>(blobs: &[&'a Blob], needed: u64) -> Choice<'a> {
    let room = || {
        let free =
            statvfs(paths::CACHE).map_or(0, |disk| disk.blocks_available() * disk.fragment_size());
        free.checked_sub(needed.saturating_add(SPARE_BYTES))
    };
    if room().is_none() {
        let wanted: HashSet<_> = blobs.iter().map(|blob| blob.sha256).collect();
        files::remove_all(
            entries(&[BLOB]).filter(|path| digest_of(path).is_some_and(|it| !wanted.contains(&it))),
        );
    }
    let room = room().unwrap_or(0);
    let mut choice = Choice { lasting: Vec::new(), passing: Vec::new() };
    let mut seen = HashSet::new();
    let mut total = 0;
    for blob in blobs.iter().filter(|blob| is_cacheable(blob) && seen.insert(blob.sha256)) {
        total += blob.size;
        if total <= room.min(BUDGET / 2) {
            choice.lasting.push(blob);
        } else if total <= room / 2 {
            choice.passing.push(blob);
        }
    }
    choice
}

/// Removes the entries and executables that were used longest ago.
pub fn trim(in_use: &Digest) {
    for kind in [MANIFEST, SIGNATURE] {
        let _ =
            File::open(entry(in_use, kind)).and_then(|file| file.set_modified(SystemTime::now()));
    }
    files::remove_all(files::oldest_beyond(BUDGET, entries(&[MANIFEST, SIGNATURE, BLOB, DRAFT])));
    let own = std::env::current_exe().ok();
    let is_another = |path: &PathBuf| digest_of(path).is_some() && Some(path) != own.as_ref();
    let others = paths::BINARIES.into_iter().flat_map(disk::entries).filter(is_another);
    files::remove_all(files::oldest_beyond(BINARIES_BUDGET, others));
}

/// Only files with our own kind of name, in case the folder is a link or a mount to someone's data.
fn entries(kinds: &[&str]) -> impl Iterator<Item = PathBuf> {
    disk::entries(paths::CACHE).filter(|path| files::has_extension(path, kinds))
}

fn digest_of(path: &Path) -> Option<Digest> {
    path.file_stem()?.to_str()?.parse().ok()
}
