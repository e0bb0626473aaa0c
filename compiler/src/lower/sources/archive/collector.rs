//! Gathers an archive's entries into a listing, and refuses those that have no place in a tree.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::files::{Member, Members};
use bootpack_bundle::{Hasher, Mode, PublicKey, limits};
use indicatif::HumanBytes;

use super::super::cache::Cache;
use super::super::listing::{Entry, ListedFile, Listing, Place};
use crate::{codes, spec};

/// Of all files together, unpacked.
pub const MOST_BYTES: u64 = 64 << 30;
pub const LONGEST_PATH: usize = 4095;
const LONGEST_NAME: usize = 255;
/// For a folder that the archive implies, but does not list.
const FOLDER_MODE: Mode = Mode::new(0o755);
const SET_ID_BITS: u32 = 0o6000;

#[derive(Default)]
pub struct Collected {
    pub listing: Listing,
    pub members: Members,
    /// What the folders that the destination stands for leave of [`FOLDER_MODE`], if not all.
    pub top_mode: Option<Mode>,
    pub signing_keys: Vec<PublicKey>,
}

impl Collected {
    /// As with `unzip`, a folder that exists then keeps its owner and mode, unless the task has some.
    pub fn only_imply_folders(&mut self) {
        let is_file_or_link = |path: &str| {
            let entry = self.listing.entries.get(Path::new(path));
            entry.is_some_and(|entry| !matches!(entry, Entry::Folder(_)))
        };
        let folders = self.members.listed.extract_if(.., |path, _| !is_file_or_link(path));
        self.members.tops.extend(folders.map(|(path, _)| path));
        self.members.top_mode = None;
    }
}

pub struct Collector<'a> {
    /// Without it, the files are only measured.
    spool: Option<Spool<'a>>,
    strip: usize,
    is_for_task: bool,
    entries: BTreeMap<PathBuf, Entry>,
    /// Those that `strip` leaves out, to which a hard link can still lead.
    stripped: HashMap<String, Entry>,
    /// What `strip` has taken from the names of `entries`.
    stripped_starts: BTreeSet<PathBuf>,
    members: Members,
    bytes: u64,
    count: usize,
    signing_keys: Vec<PublicKey>,
}

/// Where the files' bytes wait.
struct Spool<'a> {
    cache: &'a Cache,
    small_files: BufWriter<File>,
    length: u64,
}

impl<'a> Spool<'a> {
    fn new(cache: &'a Cache) -> Result<Self> {
        let small_files = BufWriter::with_capacity(256 << 10, cache.scratch_file()?);
        Ok(Self { cache, small_files, length: 0 })
    }

    fn add_small(&mut self, bytes: &[u8]) -> Result<Place> {
        let place = Place::Spooled(self.length);
        let written = self.small_files.write_all(bytes);
        written.with_code(codes::LOCAL_FILE, || self.cache.cannot_write())?;
        self.length += bytes.len() as u64;
        Ok(place)
    }

    fn finish(self) -> Result<File> {
        let file = self.small_files.into_inner().map_err(|error| error.into_error());
        file.with_code(codes::LOCAL_FILE, || self.cache.cannot_write())
    }
}

impl<'a> Collector<'a> {
    /// The files' bytes are kept only if there is a cache.
    pub fn new(cache: Option<&'a Cache>, strip: usize, is_for_task: bool) -> Result<Self> {
        let spool = cache.map(Spool::new).transpose()?;
        let (entries, stripped, signing_keys) = Default::default();
        Ok(Self {
            strip,
            is_for_task,
            entries,
            stripped,
            stripped_starts: BTreeSet::new(),
            members: Members::default(),
            spool,
            bytes: 0,
            count: 0,
            signing_keys,
        })
    }

    pub fn folder(&mut self, name: &str, member: Member, mode: Mode) -> Result<()> {
        if stripped(name, self.strip).is_some_and(|path| path.is_empty()) {
            self.members.top_mode = Some(mode);
        }
        self.insert(name, member, Entry::Folder(mode))
    }

    pub fn link(&mut self, name: &str, member: Member, target: &str) -> Result<()> {
        let is_possible = (1..=LONGEST_PATH).contains(&target.len()) && !target.contains('\0');
        ensure!(is_possible, "the link {name:?} has a target that Linux does not allow");
        self.insert(name, member, Entry::Link(target.to_owned()))
    }

    /// A tree has no hard links, so each name becomes a copy.
    pub fn hard_link(&mut self, name: &str, member: Member, target: &str) -> Result<()> {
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
            Entry::File(_, file) => file.size,
            Entry::Folder(_) | Entry::Link(_) => 0,
        })?;
        self.insert(name, Member { same_as: stripped(target, self.strip), ..member }, entry)
    }

    pub fn file(
        &mut self,
        name: &str,
        member: Member,
        mode: Mode,
        size: u64,
        content: impl Read,
    ) -> Result<()> {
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
            let mut copy = |out: &mut dyn Write| {
                check_size(io::copy(&mut content, out).with_context(cannot_read)?)
            };
            let file = match &self.spool {
                Some(spool) => ListedFile::alone(spool.cache.add(copy)?),
                None => {
                    let mut hasher = Hasher::default();
                    copy(&mut hasher)?;
                    let sha256 = hasher.finish();
                    ListedFile { size, sha256, modified: None, place: Place::Nowhere }
                }
            };
            return self.insert(name, member, Entry::File(mode, file));
        }
        let mut bytes = Vec::with_capacity(size as usize + 1);
        check_size(content.read_to_end(&mut bytes).with_context(cannot_read)? as u64)?;
        self.signing_keys.extend(spec::signing_keys_in(&bytes));
        let place = match &mut self.spool {
            Some(spool) => spool.add_small(&bytes)?,
            None => Place::Nowhere,
        };
        self.insert(name, member, Entry::File(mode, ListedFile::of_bytes(&bytes, place)))
    }

    pub fn finish(self) -> Result<Collected> {
        match (self.entries.is_empty(), self.strip) {
            (true, 0) => bail!("it holds nothing"),
            (true, strip) => bail!("`strip: {strip}` leaves nothing of it"),
            (false, _) => {}
        }
        let top_mode = Some(self.top_mode()).filter(|mode| *mode != FOLDER_MODE);
        let spool = self.spool.map(Spool::finish).transpose()?;
        let listing = Listing { entries: self.entries, spool };
        Ok(Collected { listing, members: self.members, top_mode, signing_keys: self.signing_keys })
    }

    /// A folder that kept others from the entries must do so too when it is `./` or is stripped.
    fn top_mode(&self) -> Mode {
        let mut bits = FOLDER_MODE.bits();
        for (name, entry) in &self.stripped {
            let folder = start_of(name, self.strip);
            let first_inside = self.stripped_starts.range(folder.clone()..).next();
            if let Entry::Folder(mode) = entry
                && first_inside.is_some_and(|start| start.starts_with(&folder))
            {
                bits &= mode.bits() | 0o700;
            }
        }
        Mode::new(bits)
    }

    fn count_bytes(&mut self, size: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        check_total(self.bytes)
    }

    /// `None` for a name of which nothing is left.
    fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        let escapes = name.starts_with('/') || parts(name).any(|part| part == "..");
        ensure!(!escapes, "the path {name:?} leads outside the destination");
        let is_too_long =
            name.len() > LONGEST_PATH || parts(name).any(|part| part.len() > LONGEST_NAME);
        ensure!(!is_too_long && !name.contains('\0'), "Linux does not allow the path {name:.300?}");
        Ok(stripped(name, self.strip).filter(|path| !path.is_empty()).map(PathBuf::from))
    }

    /// A later entry takes the place of an earlier one, as it does in tar.
    fn insert(&mut self, name: &str, member: Member, mut entry: Entry) -> Result<()> {
        self.count += 1;
        let most = limits::TREE_ENTRIES;
        ensure!(
            self.count.max(self.entries.len()) < most,
            "it is over the limit of {most} entries"
        );
        let top = parts(name).nth(self.strip).filter(|top| *top != ".");
        self.members.tops.insert(top.unwrap_or_default().to_owned());
        // A runner needs no more of a member than its time, and the owner of a program that runs as it.
        let mut needs_member = self.is_for_task;
        if let (Entry::File(mode, file), false) = (&mut entry, self.is_for_task) {
            file.modified = Some(member.modified);
            needs_member = mode.bits() & SET_ID_BITS != 0;
        }
        if needs_member {
            self.members.listed.extend(stripped(name, self.strip).map(|path| (path, member)));
        }
        let Some(path) = self.path(name)? else {
            self.stripped.insert(name.to_owned(), entry);
            return Ok(());
        };
        self.stripped_starts.insert(start_of(name, self.strip));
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

fn parts(name: &str) -> impl Iterator<Item = &str> {
    name.split('/').filter(|part| !part.is_empty())
}

/// Empty for the destination itself, and `None` if `strip` takes all of the name. As in tar, a
/// leading `.` counts as a part.
fn stripped(name: &str, strip: usize) -> Option<String> {
    let mut parts: Vec<_> = parts(name).skip(strip).collect();
    parts.first()?;
    parts.retain(|part| *part != ".");
    Some(parts.join("/"))
}

/// What `strip` takes from the name.
fn start_of(name: &str, strip: usize) -> PathBuf {
    parts(name).take(strip).filter(|part| *part != ".").collect()
}

pub fn check_total(bytes: u64) -> Result<()> {
    ensure!(bytes <= MOST_BYTES, "unpacked, it is over the limit of {}", HumanBytes(MOST_BYTES));
    Ok(())
}

pub fn utf8(name: &[u8]) -> Result<&str> {
    let shown = || String::from_utf8_lossy(name).into_owned();
    str::from_utf8(name).ok().with_context(|| format!("the name {:?} is not UTF-8", shown()))
}
