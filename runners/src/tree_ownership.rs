//! Which entries below a tree's destination bootpack made, and so may change in every way.
//!
//! A tree is merged into a folder that holds other people's things too. A later version of the tree
//! may change what an earlier one made, but must leave the others' folders, modes and links alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::{Action, Destination, Digest, Mode, Tree, TreeEntry, TreeNode};
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use crate::StepContext;
use crate::disk::{self, Metadata};

const RECORDS: &str = "/var/lib/bootpack/trees";
const STICKY: u32 = 0o1000;
/// The kernel stamps files from a clock that moves in steps of this size at most.
const FILE_TIME_LAG: Duration = Duration::from_millis(10);

/// Paths are relative to the destination, whose own is empty.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    folders: BTreeSet<String>,
    files: BTreeSet<String>,
    /// Each with its target.
    links: BTreeMap<String, String>,
}

pub struct TreeOwnership<'a> {
    tree: &'a Tree,
    step: &'a StepContext<'a>,
    top: PathBuf,
    metadata: Metadata,
    record_file: PathBuf,
    stored: Record,
    /// The stored record, and what this version of the tree is about to make.
    record: Record,
}

impl<'a> TreeOwnership<'a> {
    /// When the stored record is lost, nothing counts as ours, and so less is changed.
    pub fn find(tree: &'a Tree, step: &'a StepContext, top: PathBuf, metadata: Metadata) -> Self {
        let record_file = record_file(&tree.destination, step);
        let stored: Record =
            serde_json::from_slice(&fs::read(&record_file).unwrap_or_default()).unwrap_or_default();
        let mut this =
            Self { tree, step, top, metadata, record_file, record: stored.clone(), stored };
        this.claim_new_entries();
        this
    }

    /// For a tree that is being undone: what appears at its paths later is someone else's.
    pub fn forget(destination: &Destination, step: &StepContext) -> Result<()> {
        disk::remove_file(&record_file(destination, step)).map(drop)
    }

    pub fn is_saved(&self) -> bool {
        self.record == self.stored || self.tree.destination.is_temporary()
    }

    /// Call this before the entries are made, so that a kill cannot leave one unrecorded.
    pub fn save(&self) -> Result<()> {
        if !self.is_saved() {
            disk::write_bytes(
                &self.record_file,
                &serde_json::to_vec(&self.record)?,
                &disk::with_mode(0o600),
            )?;
        }
        Ok(())
    }

    /// Once a link has become something else, a link that appears there later is not ours.
    pub fn forget_replaced_entries(&mut self) -> Result<()> {
        self.stored = self.record.clone();
        self.record.links.retain(|path, _| self.top.join(path).is_symlink());
        self.save()
    }

    pub fn made_file(&self, path: &str) -> bool {
        self.stored.files.contains(path)
    }

    pub fn made_folder(&self, path: &str) -> bool {
        self.stored.folders.contains(path)
    }

    fn claim_new_entries(&mut self) {
        // An empty folder that an earlier runner has just made or formatted is meant for this tree.
        let is_waiting = |found: fs::Metadata| {
            let is_new = |time| time + FILE_TIME_LAG >= self.step.machine.detected_at;
            found.uid() == geteuid().as_raw()
                && found.mode() & STICKY == 0
                && found.created().is_ok_and(is_new)
                && disk::entries(&self.top).all(|entry| entry.ends_with("lost+found"))
        };
        let top = self.top.metadata().ok();
        let is_top_new = top.is_none();
        if top.is_none_or(is_waiting) {
            self.record.folders.insert(String::new());
        }
        let mut new_folders = Vec::<&str>::new();
        for TreeEntry { path, node } in &self.tree.entries {
            let is_new =
                is_top_new || new_folders.iter().any(|folder| Path::new(path).starts_with(folder));
            let found = (!is_new).then(|| self.top.join(path).symlink_metadata().ok()).flatten();
            match node {
                TreeNode::Link { target } => {
                    _ = self.record.links.insert(path.clone(), target.clone())
                }
                TreeNode::File { mode, .. } => {
                    if found
                        .is_none_or(|found| !found.is_file() || Mode::new(found.mode()) == *mode)
                    {
                        self.record.files.insert(path.clone());
                    }
                }
                TreeNode::Folder { .. } => {
                    // What seems to be inside is in the link's target, and stays there.
                    let replaces_link = found.as_ref().is_some_and(|found| found.is_symlink())
                        && self.is_our_link(path);
                    new_folders.extend(replaces_link.then_some(path.as_str()));
                    if found.is_none() || replaces_link {
                        self.record.folders.insert(path.clone());
                    }
                }
            }
        }
    }

    /// The first release kept no record, so the manifests that it cached are asked too.
    pub fn is_our_link(&self, path: &str) -> bool {
        let Ok(found) = fs::read_link(self.top.join(path)) else { return false };
        let makes_it = |entry: &TreeEntry| {
            entry.path == path
                && matches!(&entry.node, TreeNode::Link { target } if found == Path::new(target))
        };
        let is_in_earlier_bundle = || {
            let mut steps =
                self.step.downloads.earlier_manifests().into_iter().flat_map(|it| it.steps);
            steps.any(|step| {
                matches!(&step.action, Action::Tree(tree)
                    if tree.destination == self.tree.destination && tree.entries.iter().any(makes_it))
            })
        };
        self.stored.links.get(path).is_some_and(|target| found == Path::new(target))
            || is_in_earlier_bundle()
    }

    /// A folder that was there before keeps its owner. It keeps its mode too, unless the runner
    /// sets one for a destination that is neither shared nor another user's.
    pub fn top_metadata(&self) -> Metadata {
        if self.record.folders.contains("") {
            return self.metadata;
        }
        let may_set_mode = self.top.metadata().is_ok_and(|found| {
            found.mode() & STICKY == 0
                && [Some(geteuid().as_raw()), self.metadata.owner].contains(&Some(found.uid()))
        });
        self.metadata
            .mode
            .filter(|_| may_set_mode)
            .map_or(Metadata::UNSET, |mode| Metadata::UNSET.with_mode(mode))
    }

    pub fn folder_metadata(&self, path: &str, mode: Mode) -> Metadata {
        if self.record.folders.contains(path) {
            self.metadata.with_mode(mode)
        } else {
            Metadata::UNSET
        }
    }

    /// Someone else's file is replaced by one that gives its group and others no more than before.
    pub fn file_metadata(&self, path: &str, mode: Mode) -> Metadata {
        let theirs = (!self.record.files.contains(path))
            .then(|| self.top.join(path).metadata().ok())
            .flatten();
        self.metadata
            .with_mode(Mode::new(mode.bits() & theirs.map_or(!0, |found| found.mode() | 0o700)))
    }
}

fn record_file(destination: &Destination, step: &StepContext) -> PathBuf {
    step.machine.path(RECORDS).join(format!("{}.json", Digest::of(destination.as_str()).short()))
}
