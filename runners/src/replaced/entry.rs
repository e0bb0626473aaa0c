//! What is known of one path, and what follows from that. Nothing here touches the disk.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bootpack_bundle::Digest;
use serde::{Deserialize, Serialize};

use crate::disk::{Found, Held};

/// A change that a step is about to make.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Edit {
    /// The path will hold this, whatever it holds now.
    Replace(Held),
    /// The file will have the bytes with this digest, which include some of its present ones.
    Amend(Digest),
    /// Only the mode or the owner changes.
    Attributes,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub path: PathBuf,
    /// `None` when a step may have written the path before `prune_removed` was set.
    pub original: Option<Found>,
    /// The ids of the steps that have changed it.
    pub holders: BTreeSet<String>,
    /// All that they have left there.
    pub written: BTreeSet<Held>,
    /// A step amended the file after someone else had changed it, so it holds the work of both.
    pub is_mixed: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    Restore(&'a Found),
    AsBefore,
    /// Someone has removed it, or its filesystem is not mounted.
    Missing,
    ChangedSince,
    OriginalUnknown,
}

impl Entry {
    pub fn new(path: PathBuf, original: Option<Found>) -> Self {
        Self { path, original, holders: BTreeSet::new(), written: BTreeSet::new(), is_mixed: false }
    }

    /// Enters an edit by the step `id` of a path that holds `now`.
    pub fn add(&mut self, id: &str, edit: &Edit, now: &Held) {
        let is_foreign =
            !(*now == Held::Absent || self.written.contains(now) || self.is_original(now));
        self.is_mixed = !matches!(edit, Edit::Replace(_)) && (self.is_mixed || is_foreign);
        self.holders.insert(id.to_owned());
        self.written.insert(edit.result(now));
    }

    pub fn is_original(&self, held: &Held) -> bool {
        self.original.as_ref().is_some_and(|original| original.held == *held)
    }

    pub fn verdict(&self, now: &Found) -> Verdict<'_> {
        let is_ours = self.written.contains(&now.held);
        match &self.original {
            _ if now.held == Held::Absent && !is_ours => Verdict::Missing,
            Some(original) if original == now || !is_ours && original.held == now.held => {
                Verdict::AsBefore
            }
            None => Verdict::OriginalUnknown,
            Some(_) if !is_ours || self.is_mixed => Verdict::ChangedSince,
            Some(original) => Verdict::Restore(original),
        }
    }
}

impl Edit {
    /// What a path that holds `now` will hold afterwards.
    pub fn result(&self, now: &Held) -> Held {
        match self {
            Self::Replace(held) => held.clone(),
            Self::Amend(digest) => Held::File(*digest),
            Self::Attributes => now.clone(),
        }
    }
}
