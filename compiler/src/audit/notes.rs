//! The signed notes that `publish --note` leaves beside a bundle.

use std::fmt;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::{envelope, layout, limits};
use serde::Serialize;

use super::Bundle;
use crate::store::Entry;
use crate::text::printable;

const MOST_NOTES: usize = 100;

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
pub enum Note {
    Signed(envelope::Note),
    /// What it says is not shown, since anyone who can write to the store may have put it there.
    Broken {
        problem: String,
    },
}

/// `objects` are from a listing that covers the bundle's folder. Oldest first, by the store's clock.
pub fn read(bundle: &Bundle, objects: &[Entry]) -> Vec<Note> {
    let folder = layout::bundle(&bundle.digest()) + "/";
    let is_note = |it: &&Entry| it.name.strip_prefix(&folder).is_some_and(layout::is_note_file);
    let mut stored: Vec<_> = objects.iter().filter(is_note).collect();
    stored.sort_by_key(|entry| entry.created);
    let mut notes = Vec::new();
    for entry in stored.iter().take(MOST_NOTES) {
        let broken = |error| Note::Broken { problem: format!("{}: {error:#}", entry.name) };
        let note = open(bundle, &entry.name).map_or_else(broken, Note::Signed);
        // Cloud KMS gives another signature each time, so the same note can be there twice.
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    notes
}

fn open(bundle: &Bundle, name: &str) -> Result<envelope::Note> {
    let bytes = bundle.store.get(name, limits::SIGNATURE_BYTES)?.context("it is gone")?;
    let (subjects, note) = envelope::open_note(&bytes, &bundle.manifest().signer)?;
    ensure!(subjects.manifest == bundle.digest(), "it is about another bundle");
    Ok(note)
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let note = match self {
            Self::Signed(note) => note,
            Self::Broken { problem } => return write!(f, "BROKEN: {}", printable(problem)),
        };
        f.write_str(&printable(&note.text))?;
        let changes = if note.uncommitted_changes { ", with uncommitted changes" } else { "" };
        note.commit.iter().try_for_each(|it| write!(f, " (commit {:.12}{changes})", printable(it)))
    }
}
