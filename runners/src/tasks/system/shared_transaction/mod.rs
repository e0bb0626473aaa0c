//! Installs the packages of neighbouring tasks and loop items in one transaction, where the result
//! is the same as that of one transaction each.
//!
//! The first of them downloads what all of them need, and [`grouping`] decides from those files.
//! Each later one still takes its turn and looks at the machine, so none can succeed on trust.

mod apt;
mod dnf;
mod downloaded_deb;
mod grouping;

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bootpack_bundle::task::{Operation, SystemOperation};
use bootpack_bundle::{Step, Task};

use self::grouping::NewPackage;
use crate::tasks::handlers::Owed;
use crate::tasks::only_on::is_for;
use crate::{StepContext, disk};

const MOST_INSTALLATIONS: usize = 64;

/// A step's id, and the number of an operation in its task.
type Position = (String, usize);

static THIS_RUN: Mutex<ThisRun> =
    Mutex::new(ThisRun { download: None, have_shared: BTreeSet::new() });

struct ThisRun {
    download: Option<Download>,
    have_shared: BTreeSet<Position>,
}

struct Download {
    /// The installations that it was made for.
    positions: Vec<Position>,
    /// The [`stamps`] of the package manager's settings at that time.
    settings: Vec<(PathBuf, [i64; 3])>,
    /// Empty if the installations must go one by one.
    packages: Vec<NewPackage>,
}

fn this_run() -> MutexGuard<'static, ThisRun> {
    THIS_RUN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A call of the module for apt, or of that for dnf.
pub trait PackageModule: Sized {
    /// The folders whose files decide what an installation does.
    const SETTINGS: &[&str];

    fn of(operation: &SystemOperation) -> Option<&Self>;

    /// The names that the machine lacks, if adding them as `first` would add them is all there is to do.
    fn names_to_add(&self, first: &Self, step: &StepContext) -> Result<Option<Vec<String>>>;

    /// Fetches all that these names need. Fails if they would do more than add packages.
    fn download(&self, names: &[String], step: &StepContext) -> Result<Vec<NewPackage>>;

    fn installed_names(step: &StepContext) -> Result<HashSet<String>>;

    /// Makes one attempt, and returns whether it succeeded.
    fn install(&self, targets: &[&str], step: &StepContext) -> Result<bool>;
}

/// An operation of a task, and what is certain to come after it unless something fails.
#[derive(Clone, Copy)]
pub struct Upcoming<'a> {
    pub task: &'a Task,
    /// The number of the operation in `task`.
    pub item: usize,
    pub later_steps: &'a [&'a Step],
}

struct Installation<'a> {
    position: Position,
    task: &'a Task,
    names: Vec<String>,
}

impl<'a> Upcoming<'a> {
    pub fn operation(self) -> &'a Operation {
        &self.task.operations[self.item]
    }

    /// Whether the operation lacked packages until a shared transaction. Says so only once.
    pub fn has_shared(self, step: &StepContext) -> bool {
        this_run().have_shared.remove(&(step.id.to_owned(), self.item))
    }

    /// Installs the packages of `first`, which is this operation, with those of its neighbours if it
    /// can. The caller then installs whatever `first` still lacks.
    pub(super) fn share<M: PackageModule>(self, first: &M, step: &StepContext) -> Result<()> {
        let installations = self.installations(first, step)?;
        if installations.len() < 2 || installations[0].position != (step.id.to_owned(), self.item) {
            return Ok(());
        }
        let packages = new_packages(first, &installations, step)?;
        let names = Vec::from_iter(installations.iter().map(|it| &it.names[..]));
        let sharing = &installations[..grouping::how_many_can_share(&names, &packages)];
        if sharing.len() < 2 {
            return Ok(());
        }
        for Installation { position, task, .. } in sharing {
            // After a crash the task would find its packages there, and notify nothing.
            let owed = Owed::of(task, step);
            let mut handlers = task.notify.iter().filter(|_| task.changed_when != Some(false));
            handlers.try_for_each(|handler| owed.add(handler))?;
            this_run().have_shared.insert(position.clone());
        }
        let names = Vec::from_iter(sharing.iter().flat_map(|it| &it.names).cloned());
        step.supervisor.log(&format!("one transaction installs {}", names.join(", ")));
        let asked = packages.iter().filter(|it| it.asked_as.iter().any(|it| names.contains(it)));
        if !first.install(&Vec::from_iter(asked.map(|it| it.target.as_str())), step)? {
            step.supervisor.log("that failed, so each task installs its own packages");
            this_run().download.iter_mut().for_each(|download| download.packages.clear());
        }
        Ok(())
    }

    /// The operations from this one on that add packages, up to the first that does anything else.
    fn installations<M: PackageModule>(
        self,
        first: &M,
        step: &StepContext,
    ) -> Result<Vec<Installation<'a>>> {
        let later = self.later_steps.iter().map_while(|it| Some((&*it.id, it.action.task()?, 0)));
        let mut found = Vec::new();
        for (id, task, skipped) in [(step.id, self.task, self.item)].into_iter().chain(later) {
            if !is_for(task, step.machine) {
                continue;
            }
            // After a failure, the packages of a later task must not be in the way of the rest.
            let differs = task.ignore_errors || task.environment != self.task.environment;
            if differs || id != step.id && (task.handler.is_some() || !task.node_facts.is_empty()) {
                break;
            }
            for (item, operation) in task.operations.iter().enumerate().skip(skipped) {
                let Operation::System(operation) = operation else { return Ok(found) };
                let names = M::of(operation).map(|it| it.names_to_add(first, step)).transpose()?;
                match names.flatten().filter(|_| found.len() < MOST_INSTALLATIONS) {
                    None => return Ok(found),
                    Some(names) if names.is_empty() => {}
                    Some(names) => {
                        found.push(Installation { position: (id.to_owned(), item), task, names })
                    }
                }
            }
        }
        Ok(found)
    }
}

/// What the installations would still add. One download serves them all, unless a package that was
/// installed since has changed the settings.
fn new_packages<M: PackageModule>(
    first: &M,
    installations: &[Installation],
    step: &StepContext,
) -> Result<Vec<NewPackage>> {
    let settings =
        || Vec::from_iter(M::SETTINGS.iter().flat_map(|it| stamps(step.machine.path(it))));
    let earlier = this_run().download.take();
    let earlier = earlier.filter(|it| {
        it.positions.contains(&installations[0].position) && it.settings == settings()
    });
    let download = earlier.unwrap_or_else(|| {
        let names = Vec::from_iter(installations.iter().flat_map(|it| &it.names).cloned());
        step.supervisor.log(&format!("downloading the packages for {}", names.join(", ")));
        // Whatever went wrong, the task that it concerns meets it again and reports it.
        let packages = first.download(&names, step).unwrap_or_else(|error| {
            step.supervisor.log(&format!("each task installs its own packages: {error:#}"));
            Vec::new()
        });
        let positions = installations.iter().map(|it| it.position.clone()).collect();
        Download { positions, settings: settings(), packages }
    });
    let mut packages = this_run().download.insert(download).packages.clone();
    let installed = M::installed_names(step)?;
    packages.retain(|package| !installed.contains(&package.name));
    Ok(packages)
}

/// Each file at or below `path`, with its size and the time of its last change.
fn stamps(path: PathBuf) -> Vec<(PathBuf, [i64; 3])> {
    if path.is_dir() && !path.is_symlink() {
        return BTreeSet::from_iter(disk::entries(path)).into_iter().flat_map(stamps).collect();
    }
    let stamp = path.metadata().map(|it| [it.len() as i64, it.mtime(), it.mtime_nsec()]);
    vec![(path, stamp.unwrap_or_default())]
}
