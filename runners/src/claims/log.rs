//! The record on the disk: lines of JSON, of which the last one for a subject counts.
//!
//! Nested and parallel runs share the file. Each adds to it under a lock, after reading what the
//! others have added.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Digest, ensure_with};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::layer::{Layer, Snapshot, Subject, Writer, WriterId};
use crate::codes::{NEWER_FORMAT, STATE_UNUSABLE};
use crate::disk;

/// Holds the record, and the copies of originals.
pub const FOLDER: &str = "/var/lib/bootpack/claims";
const FILE_NAME: &str = "claims.jsonl";
const FORMAT: u32 = 1;
/// The file is rewritten once later lines have replaced this many, and a quarter of all.
const MOST_STALE_LINES: usize = 500;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<'a> {
    Format(u32),
    Writer(WriterId, Cow<'a, Writer>),
    /// Without layers, the subject has no claim any more.
    Claim(Cow<'a, Subject>, Cow<'a, [Layer]>, #[serde(default)] Cow<'a, [Snapshot]>),
}

#[derive(Default)]
pub struct Log {
    pub folder: PathBuf,
    pub claims: HashMap<Rc<Subject>, Vec<Layer>>,
    /// The oldest comes first.
    pub snapshots: HashMap<Rc<Subject>, Vec<Snapshot>>,
    pub writers: HashMap<WriterId, Writer>,
    stored_writers: HashSet<WriterId>,
    unsaved: HashSet<Rc<Subject>>,
    is_unsynced: bool,
    /// The device and inode of the file, and how many of its bytes and lines have been read.
    identity: (u64, u64),
    offset: u64,
    lines: usize,
}

impl Log {
    /// It has read nothing yet.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn add_writer(&mut self, writer: Writer) -> WriterId {
        let digest = Digest::of(serde_json::to_vec(&writer).expect("a writer has no map"));
        let id = WriterId::from_str_radix(&digest.short(), 16).expect("a digest is hexadecimal");
        self.writers.insert(id, writer);
        id
    }

    pub fn layers(&self, subject: &Subject) -> &[Layer] {
        self.claims.get(subject).map_or(&[], Vec::as_slice)
    }

    pub fn set(&mut self, subject: &Rc<Subject>, layers: Vec<Layer>) {
        self.unsaved.insert(subject.clone());
        store(&mut self.claims, subject, layers);
    }

    pub fn snapshots(&self, subject: &Subject) -> &[Snapshot] {
        self.snapshots.get(subject).map_or(&[], Vec::as_slice)
    }

    pub fn set_snapshots(&mut self, subject: &Rc<Subject>, snapshots: Vec<Snapshot>) {
        self.unsaved.insert(subject.clone());
        store(&mut self.snapshots, subject, snapshots);
    }

    /// Reads what other runs have added.
    pub fn catch_up(&mut self) -> Result<()> {
        let path = self.file();
        self.read(&path).with_code(STATE_UNUSABLE, || format!("cannot read {}", path.display()))
    }

    /// With `is_urgent`, it returns once all that this run has saved would outlast a power cut.
    pub fn save(&mut self, is_urgent: bool) -> Result<()> {
        if self.unsaved.is_empty() && !(is_urgent && self.is_unsynced) {
            return Ok(());
        }
        self.locked(|log, path| {
            let file = File::options().create(true).append(true).mode(0o600).open(path)?;
            let is_new = log.offset == 0;
            let subjects = Vec::from_iter(log.unsaved.iter().cloned());
            log.write(&file, &subjects)?;
            if is_urgent {
                file.sync_data()?;
            }
            log.is_unsynced = !is_urgent;
            if is_new { File::open(&log.folder)?.sync_all() } else { Ok(()) }
        })
    }

    /// Rewrites the file without the lines that no longer count, if those are many.
    pub fn shorten(&mut self) -> Result<()> {
        let stale = self.lines.saturating_sub(self.claims.len() + self.stored_writers.len());
        if stale < MOST_STALE_LINES.max(self.lines / 4) {
            return Ok(());
        }
        self.locked(|log, path| {
            let draft = path.with_extension("new");
            let mut options = File::options();
            let file = options.create(true).write(true).truncate(true).mode(0o600).open(&draft)?;
            log.start_over();
            log.write(&file, &log.subjects())?;
            file.sync_data()?;
            fs::rename(draft, path)
        })
    }

    pub fn file(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }

    pub fn make_folder(&self) -> Result<()> {
        disk::create_folder(&self.folder, &disk::with_mode(0o700)).map(drop)
    }

    fn locked(&mut self, work: impl FnOnce(&mut Self, &Path) -> io::Result<()>) -> Result<()> {
        let path = self.file();
        let attempt = || {
            let lock = File::open(&self.folder).or_else(|_| {
                self.make_folder()?;
                anyhow::Ok(File::open(&self.folder)?)
            })?;
            lock.lock()?;
            self.read(&path)?;
            anyhow::Ok(work(self, &path)?)
        };
        attempt().with_code(STATE_UNUSABLE, || format!("cannot write {}", path.display()))
    }

    fn subjects(&self) -> Vec<Rc<Subject>> {
        let others = self.snapshots.keys().filter(|subject| !self.claims.contains_key(*subject));
        self.claims.keys().chain(others).cloned().collect()
    }

    fn start_over(&mut self) {
        self.stored_writers.clear();
        self.offset = 0;
        self.lines = 0;
    }

    fn read(&mut self, path: &Path) -> Result<()> {
        let status = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.start_over();
                self.unsaved.extend(self.subjects());
                return Ok(());
            }
            status => status?,
        };
        let mut replaced = HashMap::default();
        if (status.dev(), status.ino()) != self.identity || status.len() < self.offset {
            self.start_over();
            replaced.extend(self.claims.extract_if(|subject, _| !self.unsaved.contains(subject)));
            self.snapshots.retain(|subject, _| self.unsaved.contains(subject));
        } else if status.len() == self.offset {
            return Ok(());
        }
        let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
        self.identity = file.get_ref().metadata().map(|opened| (opened.dev(), opened.ino()))?;
        file.seek(SeekFrom::Start(self.offset))?;
        let mut line = Vec::new();
        // A line that a power cut tore is passed over: the change that it announced was never made.
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            self.offset += line.len() as u64;
            self.lines += 1;
            if let Ok(line) = serde_json::from_slice(&line) {
                self.take_in(line, &replaced)?;
            }
            line.clear();
        }
        Ok(())
    }

    fn take_in(&mut self, line: Line, replaced: &HashMap<Rc<Subject>, Vec<Layer>>) -> Result<()> {
        match line {
            Line::Format(format) => {
                ensure_with!(
                    format <= FORMAT,
                    NEWER_FORMAT,
                    "it has format {format}, from a newer bootpack"
                );
            }
            Line::Writer(id, writer) => {
                self.writers.insert(id, writer.into_owned());
                self.stored_writers.insert(id);
            }
            Line::Claim(subject, ..) if self.unsaved.contains(&*subject) => {}
            Line::Claim(subject, layers, snapshots) => {
                let subject = Rc::new(subject.into_owned());
                let is_known = |layer: &Layer| self.writers.contains_key(&layer.writer);
                let mut layers = layers.into_owned();
                layers.retain(is_known);
                let mut snapshots = snapshots.into_owned();
                snapshots.retain(|snapshot| snapshot.layers.iter().all(is_known));
                for old in
                    self.claims.get(&subject).or(replaced.get(&subject)).into_iter().flatten()
                {
                    let same = layers.iter_mut().filter(|layer| layer.writer == old.writer);
                    same.for_each(|layer| layer.heir = old.heir);
                }
                store(&mut self.claims, &subject, layers);
                store(&mut self.snapshots, &subject, snapshots);
            }
        }
        Ok(())
    }

    fn write(&mut self, file: &File, subjects: &[Rc<Subject>]) -> io::Result<()> {
        let mut output = BufWriter::with_capacity(1 << 16, file);
        if file.metadata()?.len() > self.offset {
            output.write_all(b"\n")?;
        }
        let mut count = 0;
        let mut add = |line: Line| {
            count += 1;
            serde_json::to_writer(&mut output, &line)?;
            output.write_all(b"\n")
        };
        if self.offset == 0 {
            add(Line::Format(FORMAT))?;
        }
        let mut stored_writers = HashSet::default();
        for subject in subjects {
            let layers = self.layers(subject);
            let snapshots = self.snapshots(subject);
            let earlier = snapshots.iter().flat_map(|snapshot| &snapshot.layers);
            for Layer { writer, .. } in layers.iter().chain(earlier) {
                if !self.stored_writers.contains(writer) && stored_writers.insert(*writer) {
                    add(Line::Writer(*writer, Cow::Borrowed(&self.writers[writer])))?;
                }
            }
            add(Line::Claim(Cow::Borrowed(subject), layers.into(), snapshots.into()))?;
        }
        output.flush()?;
        let status = file.metadata()?;
        self.identity = (status.dev(), status.ino());
        self.offset = status.len();
        self.lines += count;
        self.stored_writers.extend(stored_writers);
        self.unsaved = HashSet::default();
        Ok(())
    }
}

/// An empty list takes no room, and another no more than it needs.
fn store<T>(map: &mut HashMap<Rc<Subject>, Vec<T>>, subject: &Rc<Subject>, mut list: Vec<T>) {
    list.shrink_to_fit();
    match list.is_empty() {
        true => map.remove(subject),
        false => map.insert(subject.clone(), list),
    };
}
