//! One executor for a bundle at a time.

use std::fs::{File, TryLockError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::{BundleKey, BundleStage, limits};

use super::Lineage;
use crate::halt::Deadline;
use crate::journal::{Parent, records};
use crate::{console, paths, process};

/// Bounded, since the first run may itself be waiting for this one, as when it upgrades a package
/// that restarts the start-up service.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const TRY_EVERY: Duration = Duration::from_millis(50);

/// Released by the kernel, however the process ends.
pub struct Lock {
    pub name: String,
    _file: File,
}

impl Lock {
    /// If the holder turns out to be an ancestor whose variables were dropped on the way, as by
    /// `sudo`, then `lineage` is corrected and the nested run's own lock is taken.
    pub fn acquire(key: &BundleKey, lineage: &mut Lineage) -> Result<Self> {
        let folder = paths::private_folder(paths::CONTROL)?;
        let deadline = Deadline::after(LONGEST_WAIT);
        let mut has_said = false;
        loop {
            let limit = limits::NESTING;
            ensure!(
                lineage.depth < limit,
                "start-up scripts are nested more than {limit} deep; does one run itself?"
            );
            let name = lineage.run_name(key);
            let path = folder.join(format!("{name}.lock"));
            let failed = || format!("cannot lock {}", path.display());
            let file = paths::append_private(&path).with_context(failed)?;
            match file.try_lock() {
                Ok(()) => return Ok(Self { name, _file: file }),
                Err(TryLockError::Error(error)) => return Err(error).with_context(failed),
                Err(TryLockError::WouldBlock) => {}
            }
            if let Some(nested) = under_holder(&name, lineage) {
                *lineage = nested;
                continue;
            }
            if !std::mem::replace(&mut has_said, true) {
                console::say(format!("waiting for another run of {key} to end"));
            }
            deadline
                .sleep(TRY_EVERY)
                .with_context(|| format!("gave up waiting for another run of {key}"))?;
        }
    }
}

fn under_holder(name: &str, lineage: &Lineage) -> Option<Lineage> {
    let holder = records::read(&records::record_path(name)).ok()??;
    holder
        .executor()
        .filter(|executor| executor.is_alive() && process::is_ancestor(executor.pid))?;
    let outermost_run = holder.outermost().to_owned();
    let parent =
        Parent { run: name.to_owned(), step: holder.running_step()?.id.clone(), outermost_run };
    let is_inside_bake = holder.report().stage == BundleStage::Image;
    Some(Lineage { depth: lineage.depth + 1, parent: Some(parent), is_inside_bake })
}
