//! The part of a bundle's state that a reboot ends: which steps have run, and what is owed.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use bootpack_bundle::Digest;
use bootpack_bundle::errors::WithCode;
use bootpack_runners::RunName;
use bootpack_runners::codes::STATE_UNUSABLE;
use bootpack_runners::owed::Debt;
use serde::{Deserialize, Serialize};

use crate::append_file::{self, FORMAT_LINE, to_line};
use crate::files::BootFile;
use crate::identity::BootId;
use crate::paths;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ran {
    pub fingerprint: Digest,
    /// Of the values of its secrets, if it has any and they are known.
    pub secrets: Option<Digest>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// The first line. In a container, /run may outlast the kernel.
    Boot(BootId),
    /// A run has begun that is to take every step.
    Begun,
    /// The stub has begun a boot, so what ran before no longer counts.
    Booting,
    Started(String),
    Succeeded(String, Ran),
    Owed(Debt),
    Paid(Debt),
}

#[derive(Default)]
pub struct ThisBoot {
    pub has_begun: bool,
    pub ran: HashMap<String, Ran>,
    pub debts: BTreeSet<Debt>,
    /// `None` for notes that change only in memory.
    file: Option<BootFile>,
}

impl ThisBoot {
    /// For looking only.
    pub fn read(run: &RunName) -> Result<Self> {
        let lines = append_file::read(&paths::control(run, "notes"))?;
        let notes = lines.map(|lines| lines.values).unwrap_or_default();
        let mut this = Self::default();
        if matches!(notes.first(), Some(Note::Boot(boot)) if *boot == BootId::current()) {
            notes.into_iter().for_each(|note| this.note(note));
        }
        Ok(this)
    }

    /// The caller holds the run's lock.
    pub fn open(run: &RunName) -> Result<Self> {
        let this = Self::read(run)?;
        let start = [Note::Boot(BootId::current())]
            .into_iter()
            .chain(this.has_begun.then_some(Note::Begun));
        let ran = this.ran.iter().map(|(id, ran)| Note::Succeeded(id.clone(), *ran));
        let notes = start.chain(ran).chain(this.debts.iter().cloned().map(Note::Owed));
        let lines = FORMAT_LINE.iter().copied().chain(notes.flat_map(|note| to_line(&note)));
        let path = paths::control(run, "notes");
        let file = BootFile::create(path.clone(), lines.collect(), 0o600)
            .with_code(STATE_UNUSABLE, || format!("cannot write {}", path.display()))?;
        Ok(Self { file: Some(file), ..this })
    }

    pub fn note(&mut self, note: Note) {
        self.file.iter_mut().for_each(|file| file.append(&to_line(&note)));
        match note {
            Note::Boot(_) => {}
            Note::Begun => self.has_begun = true,
            Note::Booting => self.ran.clear(),
            Note::Started(id) => _ = self.ran.remove(&id),
            Note::Succeeded(id, ran) => _ = self.ran.insert(id, ran),
            Note::Owed(debt) => _ = self.debts.insert(debt),
            Note::Paid(debt) => _ = self.debts.remove(&debt),
        }
    }
}
