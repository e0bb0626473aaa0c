//! Fetches all that an update needs before its first change, so that a store which is down or
//! damaged leaves the machine as it was.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, Content};
use bootpack_runners::codes::STATE_UNUSABLE;
use bootpack_runners::{Downloads, disk};
use nix::sys::statvfs::statvfs;

use super::setting_out::Walk;
use super::survey::{FetchedAhead, StepSurvey};
use crate::deadline::Deadline;
use crate::engine::services::Attempt;
use crate::process::{OUTSIDE_STEPS, StepOutput};
use crate::source::Blobs;
use crate::{console, files, planner, source};

/// Left free beside a fetched file and the copy of it that its step makes.
const SPARE_BYTES: u64 = 256 << 20;

/// `tree_blobs` has, for each step, the blobs of its packed tree that it is known to need.
pub fn fetch(
    walk: &Walk,
    steps: &[StepSurvey],
    tree_blobs: &[Option<Vec<Blob>>],
) -> Result<FetchedAhead> {
    let services = walk.outset.services;
    let fetched = FetchedAhead(services.workspace.fetched_ahead());
    let mut blobs = Vec::new();
    let mut secrets = Vec::new();
    for at in steps_to_write(walk, steps) {
        let action = &walk.plan[at].step.action;
        for (path, content) in action.contents() {
            let is_there = |blob| path.starts_with('/') && disk::has_blob(Path::new(&path), blob);
            blobs.extend(if let Content::Blob(blob) = content {
                Some(blob).filter(|blob| !is_there(blob))
            } else {
                None
            });
        }
        match (&tree_blobs[at], action.packed_tree()) {
            (Some(needed), _) => blobs.extend(needed),
            (None, tree) => blobs.extend(tree.into_iter().flat_map(|tree| tree.blobs())),
        }
        if steps[at].will_run || action.script().is_none() {
            secrets.extend(walk.effects(at).secrets.clone());
        }
    }
    // The prefetch works on several at a time, and `warm` waits for each and reports what failed.
    let source = &services.connections.source;
    source::prefetch_blobs(source, &blobs, blobs.iter().map(|blob| blob.size).sum());
    source.warm(&blobs)?;
    let output = &mut StepOutput::unlogged();
    let tools = services.tools(Attempt::unlimited(OUTSIDE_STEPS), output);
    // The services keep each value for its step.
    secrets.iter().try_for_each(|version| tools.secret(version).map(drop))?;
    let mut seen = HashSet::new();
    blobs.retain(|blob| seen.insert(blob.sha256) && !source::is_cached(blob));
    // A large blob is fetched over all connections by itself.
    let (small, large): (Vec<_>, Vec<_>) =
        blobs.into_iter().partition(|blob| blob.chunks().len() == 1);
    let supply = services.blobs(Deadline::NONE);
    source::several_at_a_time(small.len(), |at| fetch_to_disk(small[at], &fetched.0, &supply))?;
    large.iter().try_for_each(|blob| fetch_to_disk(blob, &fetched.0, &supply))?;
    Ok(fetched)
}

/// The positions of the steps that will run, and of the skipped ones whose files those get.
fn steps_to_write(walk: &Walk, steps: &[StepSurvey]) -> Vec<usize> {
    let roster = &walk.claims.borrow().roster;
    let running = (0..steps.len()).filter(|at| steps[*at].will_run);
    let mut owners =
        Vec::from_iter(running.filter_map(|at| roster.position(&roster.members[at].owner)));
    owners.dedup();
    let is_needed = |at: &usize| {
        let mut later = owners.iter().filter(|owner| *owner > at);
        steps[*at].will_run
            || owners.binary_search(at).is_ok()
            || later.any(|owner| planner::may_need(walk.plan[*owner].step, walk.plan[*at].step))
    };
    (0..steps.len()).filter(is_needed).collect()
}

fn fetch_to_disk(blob: &Blob, folder: &Path, supply: &Blobs) -> Result<()> {
    let path = Blobs::place_in(folder, blob);
    if path.exists() {
        return Ok(());
    }
    files::private_folder(folder)?;
    let free = statvfs(folder).map_or(0, |disk| disk.blocks_available() * disk.fragment_size());
    if free < blob.size.saturating_mul(2).saturating_add(SPARE_BYTES) {
        console::warn(format!(
            "the disk has no room to fetch a file of {} MiB beforehand, so its step fetches it",
            blob.size.div_ceil(1 << 20)
        ));
        return Ok(());
    }
    let (draft, failed) =
        (path.with_extension("part"), || format!("cannot write {}", path.display()));
    supply.fill(blob, &File::create_new(&draft).with_code(STATE_UNUSABLE, failed)?)?;
    fs::rename(&draft, &path).with_code(STATE_UNUSABLE, failed)
}
