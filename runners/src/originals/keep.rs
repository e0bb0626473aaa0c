//! Noting a change, and copying what it replaces, before the change is made.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::{Digest, Step, Tree, TreeNode};

use crate::StepContext;
use crate::disk::{self, Found, Held, with_mode};
use crate::replaced::{Edit, Entry};

/// A larger file is not copied, and so cannot be put back.
const LARGEST_COPY: u64 = 64 << 20;

/// Call this before a runner changes `path`, which is absolute and is not followed if it is a link.
pub fn keep(step: &StepContext, path: &Path, edit: Edit) -> Result<()> {
    if is_wanted(step) { keep_all(step, vec![(path.to_owned(), edit)]) } else { Ok(()) }
}

/// [`keep`] for the destination and each entry of a tree.
pub fn keep_tree(step: &StepContext, tree: &Tree) -> Result<()> {
    if !is_wanted(step) || tree.destination.is_temporary() {
        return Ok(());
    }
    let top = Path::new(tree.destination.as_str());
    let mut edits = vec![(top.to_owned(), Edit::Replace(Held::Folder))];
    for entry in &tree.entries {
        let held = match &entry.node {
            TreeNode::Folder { .. } => Held::Folder,
            TreeNode::Link { target } => Held::Link(target.into()),
            TreeNode::File { content, .. } => Held::File(match content.measure() {
                Some((digest, _)) => digest,
                None => Digest::of(step.read(content)?),
            }),
        };
        edits.push((top.join(&entry.path), Edit::Replace(held)));
    }
    keep_all(step, edits)
}

fn is_wanted(step: &StepContext) -> bool {
    step.originals.prunes() && step.id.starts_with(Step::RUNNER_PREFIX)
}

fn keep_all(step: &StepContext, edits: Vec<(PathBuf, Edit)>) -> Result<()> {
    let mut changed = BTreeMap::new();
    for (path, edit) in edits {
        let makes_parents = edit != Edit::Replace(Held::Absent);
        let is_missing = |parent: &&Path| makes_parents && parent.symlink_metadata().is_err();
        let parents = path.ancestors().skip(1).take_while(is_missing);
        let parents = parents.map(|parent| (parent, Edit::Replace(Held::Folder)));
        for (path, edit) in parents.chain([(path.as_path(), edit)]) {
            if !changed.contains_key(path)
                && let Some(entry) = changed_entry(step, path, &edit)
                    .with_context(|| format!("cannot keep what {} holds", path.display()))?
            {
                changed.insert(path.to_owned(), entry);
            }
        }
    }
    if changed.is_empty() { Ok(()) } else { step.originals.append(changed.into_values().collect()) }
}

/// The path's entry with the edit in it, unless the list needs no change.
fn changed_entry(step: &StepContext, path: &Path, edit: &Edit) -> Result<Option<Entry>> {
    let (known, ran_earlier) = {
        let contents = step.originals.contents()?;
        (contents.entries.get(path).cloned(), contents.earlier_steps.contains(step.id))
    };
    let is_entered = |entry: &Entry| {
        matches!(edit, Edit::Replace(held) if entry.written.contains(held))
            && entry.holders.contains(step.id)
            && !entry.is_mixed
    };
    // Nothing changes where a step wants a folder and finds one, or wants nothing and finds nothing.
    let is_no_change = match edit {
        Edit::Replace(Held::Folder) => known.is_none() && path.is_dir(),
        Edit::Replace(Held::Absent) => path.symlink_metadata().is_err(),
        _ => false,
    };
    if is_no_change || known.as_ref().is_some_and(is_entered) {
        return Ok(None);
    }
    let (now, file) = disk::look(path)?;
    let is_trusted = |found: &Found| !ran_earlier || found.held == Held::Absent;
    let new = || Entry::new(path.to_owned(), Some(now.clone()).filter(is_trusted));
    let mut entry = known.clone().unwrap_or_else(new);
    if let (Held::File(digest), Some(file)) = (&now.held, file)
        && entry.is_original(&now.held)
        && edit.result(&now.held) != now.held
    {
        copy(step, file, digest)?;
    }
    entry.add(step.id, edit, &now.held);
    Ok((Some(&entry) != known.as_ref()).then_some(entry))
}

fn copy(step: &StepContext, mut file: File, digest: &Digest) -> Result<()> {
    if file.metadata()?.len() <= LARGEST_COPY {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(LARGEST_COPY).read_to_end(&mut bytes)?;
        step.originals.make_folder()?;
        disk::write_bytes(&step.originals.copy(digest), &bytes, &with_mode(0o600))?;
    }
    Ok(())
}
