//! Gathers an archive's entries into a listing, and refuses those that have no place in a tree.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Digest, Mode, PublicKey, limits};
use indicatif::HumanBytes;

use super::super::cache::Cache;
use super::super::listing::{Entry, Listing, Place, SmallFile};
use crate::{codes, spec};

/// Of all files together, unpacked.
pub const MOST_BYTES: u64 = 64 << 30;
pub const LONGEST_PATH: usize = 4095;
const LONGEST_NAME: usize = 255;
/// For a folder that the archive implies, but does not list.
const FOLDER_MODE: Mode = Mode::new(0o755);

pub struct Collector<'a> {
    cache: &'a Cache,
    strip: usize,
    entries: BTreeMap<PathBuf, Entry>,
    /// Those that `strip` leaves out, to which a hard link can still lead.
    stripped: HashMap<String, Entry>,
    spool: BufWriter<File>,
    spooled: u64,
    bytes: u64,
    count: usize,
    signing_keys: Vec<PublicKey>,
}

impl<'a> Collector<'a> {
    pub fn new(cache: &'a Cache, strip: usize) -> Result<Self> {
        let spool = BufWriter::with_capacity(256 << 10, cache.scratch_file()?);
        let (entries, stripped, signing_keys) = Default::default();
        Ok(Self {
            cache,
            strip,
            entries,
            stripped,
            spool,
            spooled: 0,
            bytes: 0,
            count: 0,
            signing_keys,
        })
    }

    pub fn folder(&mut self, name: &str, mode: Mode) -> Result<()> {
        self.insert(name, Entry::Folder(mode))
    }

    pub fn link(&mut self, name: &str, target: &str) -> Result<()> {
        let is_possible = (1..=LONGEST_PATH).contains(&target.len()) && !target.contains('\0');
        ensure!(is_possible, "the link {name:?} has a target that Linux does not allow");
        self.insert(name, Entry::Link(target.to_owned()))
    }

    /// A tree has no hard links, so each name becomes a copy.
    pub fn hard_link(&mut self, name: &str, target: &str) -> Result<()> {
        let found = match self.path(target)? {
            Some(path) => self.entries.get(&path),
            None => self.stripped.get(target),
        };
        let entry = found.filter(|found| !matches!(found, Entry::Folder(_))).cloned();
        let entry = entry.with_context(|| {
            format!(
                "{name:?} is a hard link to {target:?}, which is no earlier file of the archive"
            )
        })?;
        self.count_bytes(match &entry {
            Entry::SmallFile(_, file) => file.size,
            Entry::LargeFile(_, file) => file.blob.size,
            Entry::Folder(_) | Entry::Link(_) => 0,
        })?;
        self.insert(name, entry)
    }

    pub fn file(&mut self, name: &str, mode: Mode, size: u64, content: impl Read) -> Result<()> {
        self.count_bytes(size)?;
        // One byte more is asked for, which finds a wrong size and makes zip check its CRC.
        let mut content = content.take(size + 1);
        let cannot_read = || format!("cannot read {name:?} in it");
        let check_size = |found: u64| {
            ensure!(
                found == size,
                "{name:?} is not of its stated size: the archive is cut short or damaged"
            );
            Ok(())
        };
        if size > limits::PACKED_FILE_BYTES {
            let copy = |file: &mut dyn Write| {
                check_size(io::copy(&mut content, file).with_context(cannot_read)?)
            };
            return self.insert(name, Entry::LargeFile(mode, Box::new(self.cache.add(copy)?)));
        }
        let mut bytes = Vec::with_capacity(size as usize + 1);
        check_size(content.read_to_end(&mut bytes).with_context(cannot_read)? as u64)?;
        self.signing_keys.extend(spec::signing_keys_in(&bytes));
        self.spool.write_all(&bytes).with_code(codes::LOCAL_FILE, || self.cache.cannot_write())?;
        let file =
            SmallFile { size, sha256: Digest::of(&bytes), place: Place::Spooled(self.spooled) };
        self.spooled += size;
        self.insert(name, Entry::SmallFile(mode, file))
    }

    pub fn finish(self) -> Result<(Listing, Vec<PublicKey>)> {
        match (self.entries.is_empty(), self.strip) {
            (true, 0) => bail!("it holds nothing"),
            (true, strip) => bail!("`strip: {strip}` leaves nothing of it"),
            (false, _) => {}
        }
        let spool = self.spool.into_inner().map_err(|error| error.into_error());
        let spool = spool.with_code(codes::LOCAL_FILE, || self.cache.cannot_write())?;
        Ok((Listing { entries: self.entries, spool: Some(spool) }, self.signing_keys))
    }

    fn count_bytes(&mut self, size: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        check_total(self.bytes)
    }

    /// `None` for a name of which nothing is left. As in tar, a leading `.` counts as a part.
    fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        let parts = || name.split('/').filter(|part| !part.is_empty());
        let escapes = name.starts_with('/') || parts().any(|part| part == "..");
        ensure!(!escapes, "the path {name:?} leads outside the destination");
        let is_too_long =
            name.len() > LONGEST_PATH || parts().any(|part| part.len() > LONGEST_NAME);
        ensure!(!is_too_long && !name.contains('\0'), "Linux does not allow the path {name:.300?}");
        let path: PathBuf = parts().skip(self.strip).filter(|part| *part != ".").collect();
        Ok((path != Path::new("")).then_some(path))
    }

    /// A later entry takes the place of an earlier one, as it does in tar.
    fn insert(&mut self, name: &str, entry: Entry) -> Result<()> {
        self.count += 1;
        let most = limits::TREE_ENTRIES;
        ensure!(
            self.count.max(self.entries.len()) < most,
            "it is over the limit of {most} entries"
        );
        let Some(path) = self.path(name)? else {
            self.stripped.insert(name.to_owned(), entry);
            return Ok(());
        };
        for parent in path.ancestors().skip(1).take_while(|parent| *parent != Path::new("")) {
            match self.entries.get(parent) {
                Some(Entry::Folder(_)) => break,
                Some(_) => bail!("{name:?} lies inside {parent:?}, which is a link or a file"),
                None => _ = self.entries.insert(parent.to_owned(), Entry::Folder(FOLDER_MODE)),
            }
        }
        let is_folder = |entry: &Entry| matches!(entry, Entry::Folder(_));
        let is_same_type =
            self.entries.get(&path).is_none_or(|it| is_folder(it) == is_folder(&entry));
        ensure!(is_same_type, "it has {path:?} both as a folder and as a file or link");
        self.entries.insert(path, entry);
        Ok(())
    }
}

pub fn check_total(bytes: u64) -> Result<()> {
    ensure!(bytes <= MOST_BYTES, "unpacked, it is over the limit of {}", HumanBytes(MOST_BYTES));
    Ok(())
}

pub fn utf8(name: &[u8]) -> Result<&str> {
    let shown = || String::from_utf8_lossy(name).into_owned();
    str::from_utf8(name).ok().with_context(|| format!("the name {:?} is not UTF-8", shown()))
}
