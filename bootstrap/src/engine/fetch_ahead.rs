//! Fetches all that an update needs before its first change, so that a store which is down or
//! damaged leaves the machine as it was.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, Content, Step, Task};
use bootpack_runners::codes::STATE_UNUSABLE;
use bootpack_runners::{StepContext, disk};
use nix::sys::statvfs::statvfs;

use super::services::Services;
use crate::planner::{self, Plan};
use crate::process::OUTSIDE_STEPS;
use crate::{console, files, source};

/// Left free beside a fetched file and the copy of it that its step makes.
const SPARE_BYTES: u64 = 256 << 20;

/// The folder with the files that were too large for the cache. Dropping this removes it.
pub struct FetchedAhead(pub(super) PathBuf);

impl Drop for FetchedAhead {
    fn drop(&mut self) {
        let _ = disk::remove_tree(&self.0);
    }
}

/// `earlier` are the steps of the bundle that the machine is leaving.
pub fn fetch(plan: &Plan, earlier: &[Step], services: &Services) -> Result<()> {
    let steps = steps_to_write(plan);
    let unpacked: HashSet<_> = (earlier.iter().filter_map(|step| step.action.packed_tree()))
        .flat_map(|tree| tree.packs.iter().chain(&tree.large_files))
        .map(|blob| blob.sha256)
        .collect();
    let (mut blobs, mut secrets) = (Vec::new(), Vec::new());
    for step in &steps {
        for (path, content) in step.action.contents() {
            let is_there = |blob| path.starts_with('/') && disk::has_blob(Path::new(&path), blob);
            match content {
                Content::Blob(blob) if !is_there(blob) => blobs.push(blob),
                Content::Secret(version) => secrets.push(version),
                Content::Blob(_) | Content::Text(_) => {}
            }
        }
        if let Some(tree) = step.action.packed_tree() {
            let is_there =
                |blob: &Blob| !tree.destination.is_temporary() && unpacked.contains(&blob.sha256);
            blobs.extend(tree.blobs().filter(|blob| !is_there(blob)));
        }
        secrets.extend(step.action.script().into_iter().flat_map(|script| script.secrets.values()));
    }
    // The prefetch works on several at a time, and `warm` waits for each and reports what failed.
    let source = &services.connections.source;
    source::prefetch(source, steps.iter().copied());
    source.warm(&blobs)?;
    services.look(OUTSIDE_STEPS, |context| {
        // The services keep each value for its step.
        secrets.into_iter().try_for_each(|version| context.downloads.secret(version).map(drop))?;
        let mut uncached = blobs.into_iter().filter(|blob| !source::is_cached(blob));
        uncached.try_for_each(|blob| fetch_to_disk(blob, services, context))
    })
}

/// The steps that may run, and the skipped ones whose bare-name files those get.
fn steps_to_write<'a>(plan: &Plan<'a>) -> Vec<&'a Step> {
    let mut may_run: Vec<_> = plan.steps.iter().map(|it| it.decision.has_work()).collect();
    let working = plan.steps.iter().filter(|it| it.decision.has_work());
    working.flat_map(|it| &it.watchers).for_each(|&at| may_run[at] = true);
    let tasks = plan
        .steps
        .iter()
        .zip(&may_run)
        .filter_map(|(it, &runs)| it.step.action.task().filter(|_| runs));
    let playbooks: HashSet<_> = tasks.map(Task::playbook_step).collect();
    let goes_with_tasks = |step: &Step| match step.action.task() {
        Some(task) => task.handler.is_some() && playbooks.contains(&task.playbook_step()),
        None => playbooks.contains(&step.id),
    };
    let (mut steps, mut scripts) = (Vec::new(), Vec::<&Step>::new());
    for (planned, may_run) in plan.steps.iter().zip(may_run).rev() {
        let may_run = may_run || goes_with_tasks(planned.step);
        let is_needed = || scripts.iter().any(|script| planner::may_need(script, planned.step));
        if may_run || planned.decision.is_finished() && is_needed() {
            steps.push(planned.step);
        }
        scripts.extend((may_run && planned.step.action.script().is_some()).then_some(planned.step));
    }
    steps.reverse();
    steps
}

fn fetch_to_disk(blob: &Blob, services: &Services, context: &StepContext) -> Result<()> {
    let (folder, path) = (services.workspace.fetched_ahead(), services.fetched_ahead(blob));
    if path.exists() {
        return Ok(());
    }
    files::private_folder(&folder)?;
    let free = statvfs(&folder).map_or(0, |disk| disk.blocks_available() * disk.fragment_size());
    if free < blob.size.saturating_mul(2).saturating_add(SPARE_BYTES) {
        console::warn(format!(
            "the disk has no room to fetch a file of {} MiB beforehand, so its step fetches it",
            blob.size.div_ceil(1 << 20)
        ));
        return Ok(());
    }
    let (draft, failed) =
        (path.with_extension("part"), || format!("cannot write {}", path.display()));
    context.downloads.blob(blob, &File::create_new(&draft).with_code(STATE_UNUSABLE, failed)?)?;
    fs::rename(&draft, &path).with_code(STATE_UNUSABLE, failed)
}
