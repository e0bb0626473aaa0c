//! One bundle's list on the disk: a JSON line for each change, of which a path's last one counts.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::Digest;
use bootpack_bundle::errors::WithCode;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use crate::codes::STATE_UNUSABLE;
use crate::disk::{self, Held, with_mode};
use crate::{Machine, RunName};

const FOLDER: &str = "/var/lib/bootpack/originals";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    EarlierSteps(BTreeSet<String>),
    Entry(Entry),
}

#[derive(Default)]
pub struct Contents {
    /// The steps that had run before `prune_removed` was set. What they find may be their own work.
    pub earlier_steps: BTreeSet<String>,
    pub entries: BTreeMap<PathBuf, Entry>,
}

/// The caller holds the run's lock.
pub struct Originals {
    prunes: bool,
    folder: PathBuf,
    run: RunName,
    /// Read at the first use.
    contents: RefCell<Option<Contents>>,
}

impl Originals {
    pub fn new(machine: &Machine, run: &RunName, prunes: bool) -> Self {
        Self {
            prunes,
            folder: machine.path(FOLDER),
            run: run.clone(),
            contents: RefCell::default(),
        }
    }

    /// Whether this run undoes the runners that its bundle no longer has.
    pub fn prunes(&self) -> bool {
        self.prunes
    }

    pub fn exists(&self) -> bool {
        self.file().exists()
    }

    /// Starts the list, on a machine that has run `earlier_steps` without one.
    pub fn start(&self, earlier_steps: BTreeSet<String>) -> Result<()> {
        self.contents()?.earlier_steps = earlier_steps;
        self.rewrite()
    }

    /// Removes the list and its copies, which would grow stale once nothing keeps them up.
    pub fn discard(&self) -> Result<()> {
        self.contents.replace(Some(Contents::default()));
        self.remove_unused_copies()?;
        disk::remove_file(&self.file()).map(drop)
    }

    /// Each path, with the ids of the steps that have changed it.
    pub fn holders(&self) -> Result<Vec<(PathBuf, BTreeSet<String>)>> {
        let contents = self.contents()?;
        Ok(contents.entries.values().map(|it| (it.path.clone(), it.holders.clone())).collect())
    }

    pub(crate) fn has_paths_of(&self, id: &str) -> Result<bool> {
        Ok(self.contents()?.entries.values().any(|entry| entry.holders.contains(id)))
    }

    pub(crate) fn contents(&self) -> Result<RefMut<'_, Contents>> {
        let mut contents = self.contents.borrow_mut();
        if contents.is_none() {
            *contents = Some(self.read()?);
        }
        Ok(RefMut::map(contents, Option::get_or_insert_default))
    }

    /// A line that a power cut tore is passed over: the change that it announced was never made.
    fn read(&self) -> Result<Contents> {
        let bytes = disk::read_if_present(&self.file())
            .with_code(STATE_UNUSABLE, || format!("cannot read {}", self.file().display()))?;
        let mut contents = Contents::default();
        for line in bytes.unwrap_or_default().split(|&byte| byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Line::EarlierSteps(ids)) => contents.earlier_steps = ids,
                Ok(Line::Entry(entry)) => _ = contents.entries.insert(entry.path.clone(), entry),
                Err(_) => {}
            }
        }
        Ok(contents)
    }

    /// Returns once the entries are on the disk.
    pub(crate) fn append(&self, entries: Vec<Entry>) -> Result<()> {
        if !self.exists() {
            self.make_folder()?;
            disk::write_bytes(&self.file(), b"", &with_mode(0o600))?;
        }
        let bytes = to_lines(entries.iter().cloned().map(Line::Entry))?;
        let append = || {
            let mut file = File::options().append(true).open(self.file())?;
            file.write_all(&bytes).and_then(|()| file.sync_data())
        };
        append().with_code(STATE_UNUSABLE, || format!("cannot write {}", self.file().display()))?;
        let mut contents = self.contents()?;
        entries.into_iter().for_each(|it| _ = contents.entries.insert(it.path.clone(), it));
        Ok(())
    }

    /// Stores the contents as they are now, in the fewest lines.
    pub(crate) fn rewrite(&self) -> Result<()> {
        let bytes = {
            let contents = self.contents()?;
            let entries = contents.entries.values().cloned().map(Line::Entry);
            let earlier = Line::EarlierSteps(contents.earlier_steps.clone());
            to_lines([earlier].into_iter().chain(entries))?
        };
        self.make_folder()?;
        disk::write_bytes(&self.file(), &bytes, &with_mode(0o600))?;
        self.remove_unused_copies()
    }

    pub(crate) fn make_folder(&self) -> Result<()> {
        disk::create_folder(&self.folder, &with_mode(0o700)).map(drop)
    }

    /// Where the bytes of an original file are kept.
    pub(crate) fn copy(&self, digest: &Digest) -> PathBuf {
        self.folder.join(format!("{}.{digest}", self.run))
    }

    fn remove_unused_copies(&self) -> Result<()> {
        let contents = self.contents()?;
        let used: BTreeSet<_> =
            contents.entries.values().filter_map(|it| Some(&it.original.as_ref()?.held)).collect();
        let digest_of = |path: &Path| -> Option<Digest> {
            path.extension()?.to_str()?.parse().ok().filter(|digest| self.copy(digest) == path)
        };
        for path in disk::entries(&self.folder) {
            if digest_of(&path).is_some_and(|digest| !used.contains(&Held::File(digest))) {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    fn file(&self) -> PathBuf {
        self.folder.join(format!("{}.jsonl", self.run))
    }
}

/// Each line starts with its line break, which also ends a torn line before it.
fn to_lines(lines: impl Iterator<Item = Line>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for line in lines {
        bytes.push(b'\n');
        bytes.extend(serde_json::to_vec(&line)?);
    }
    Ok(bytes)
}
