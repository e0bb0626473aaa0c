//! One executor for a bundle at a time.

use std::fs::{File, TryLockError};
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::errors::{ErrorCode, WithCode};
use bootpack_bundle::{BundleKey, BundleStage, ensure_with, limits};
use bootpack_runners::RunName;
use bootpack_runners::codes::{NESTED_TOO_DEEP, RUN_LOCKED, STATE_UNUSABLE};

use super::lineage::Lineage;
use crate::deadline::Deadline;
use crate::journal::{Parent, Run, records};
use crate::{console, files, paths, process};

/// Bounded, since the first run may itself be waiting for this one, as when it upgrades a package
/// that restarts the start-up service.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const TRY_EVERY: Duration = Duration::from_millis(50);

/// Released by the kernel, however the process ends.
pub struct Lock {
    pub name: RunName,
    _file: File,
}

impl Lock {
    /// If the holder turns out to be an ancestor whose variables were dropped on the way, as by
    /// `sudo`, then `lineage` is corrected and the nested run's own lock is taken.
    pub fn acquire(key: &BundleKey, lineage: &mut Lineage) -> Result<Self> {
        let deadline = Deadline::after(LONGEST_WAIT);
        let mut has_said = false;
        loop {
            let limit = limits::NESTING;
            ensure_with!(
                lineage.depth < limit,
                NESTED_TOO_DEEP,
                "start-up scripts are nested more than {limit} deep; does one run itself?"
            );
            let name = lineage.run_name(key);
            if let Some(lock) = Self::try_acquire(&name)? {
                return Ok(lock);
            }
            if let Some(nested) = under_holder(&name, lineage) {
                *lineage = nested;
                continue;
            }
            if !std::mem::replace(&mut has_said, true) {
                console::say(format!("waiting for another run of {key} to end"));
            }
            deadline.sleep(TRY_EVERY).map_err(|halt| {
                RUN_LOCKED.error(format!("gave up waiting for another run of {key}: {halt}"))
            })?;
        }
    }

    /// `None` when another process holds it.
    pub fn try_acquire(name: &RunName) -> Result<Option<Self>> {
        let path = paths::control(name, "lock");
        let failed = || format!("cannot lock {}", path.display());
        let file = files::append_private(&path).with_code(STATE_UNUSABLE, failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { name: name.clone(), _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_code(STATE_UNUSABLE, failed),
        }
    }

    /// Whether [`Self::acquire`] failed because of a run that holds the lock or encloses this one.
    pub fn is_due_to_another_run(error: &anyhow::Error) -> bool {
        ErrorCode::of(error).is_some_and(|code| [RUN_LOCKED, NESTED_TOO_DEEP].contains(&code))
    }
}

/// The lineage of this process if the lock's holder is among its ancestors.
fn under_holder(name: &RunName, lineage: &Lineage) -> Option<Lineage> {
    let is_ancestor = |holder: &Run| {
        holder.began.executor.is_alive() && process::is_ancestor(holder.began.executor.pid)
    };
    let holder = records::read(&paths::record(name)).ok()?.filter(is_ancestor)?;
    let outermost_run = holder.outermost().to_owned();
    let parent =
        Parent { run: name.to_owned(), step: holder.running_step()?.id.clone(), outermost_run };
    let is_inside_bake = holder.report().stage == BundleStage::Image;
    Some(Lineage {
        depth: lineage.depth + 1,
        parent: Some(parent),
        is_inside_bake,
        outer_bundle: None,
    })
}
