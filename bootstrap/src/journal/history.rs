//! The journal on disk, and what it says of earlier runs.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::report::State;
use bootpack_bundle::{Attributes, Mode};
use bootpack_runners::disk;

use super::event::{self, FORMAT};
use super::{Done, Event, Run};
use crate::{clock, paths};

/// Past this size, a journal is rewritten with only what is still needed.
const COMPACT_AT_BYTES: usize = 512 << 10;

pub fn journal_path(name: &str) -> PathBuf {
    format!("{}/{name}.jsonl", paths::JOURNALS).into()
}

/// The last run in each journal, of whichever boot, oldest first.
pub fn latest_runs() -> Vec<Run> {
    let read = |path| Run::latest(&event::parse(&fs::read(path).ok()?).ok()?);
    let mut runs: Vec<_> = paths::entries(paths::JOURNALS).filter_map(read).collect();
    runs.sort_by_cached_key(|run| run.report().started_at_ms);
    runs
}

/// What one instance did before. A cloned disk has another id, and so no history.
#[derive(Debug, Default)]
pub struct History {
    done: HashMap<String, Vec<Done>>,
    /// By step, since the last run that ended in any other way.
    reboots: HashMap<String, u32>,
    /// The same for steps that a signal cut off: the boots in which one did.
    stops: HashMap<String, HashSet<String>>,
    pub latest: Option<Run>,
}

impl History {
    fn of(events: &[Event], instance_id: &str) -> Self {
        let mut history = Self::default();
        let (mut is_ours, mut boot_id) = (false, "");
        for event in events {
            match event {
                Event::Began(began) => {
                    is_ours = began.report.instance_id == instance_id;
                    boot_id = &began.report.boot_id;
                }
                Event::Done(done) if done.instance_id == instance_id => {
                    let known = history.done.entry(done.id.clone()).or_default();
                    known.retain(|earlier| earlier.fingerprint != done.fingerprint);
                    known.push(done.clone());
                }
                Event::Ended(ended) if is_ours => match (&ended.step, ended.state) {
                    (Some(step), State::Rebooting) => {
                        *history.reboots.entry(step.clone()).or_default() += 1
                    }
                    (Some(step), _) if ended.stopped => {
                        history.stops.entry(step.clone()).or_default().insert(boot_id.to_owned());
                    }
                    _ => (history.reboots, history.stops) = Default::default(),
                },
                _ => {}
            }
        }
        Self { latest: Run::latest(events).filter(|_| is_ours), ..history }
    }

    /// One entry for each fingerprint with which the step has finished.
    pub fn done(&self, id: &str) -> &[Done] {
        self.done.get(id).map_or(&[], Vec::as_slice)
    }

    /// How many boots before this one ended by cutting the step off.
    pub fn shutdowns(&self, id: &str) -> usize {
        self.stops
            .get(id)
            .map_or(0, |boots| boots.len() - usize::from(boots.contains(&clock::boot_id())))
    }

    pub fn reboots(&self, id: &str) -> u32 {
        self.reboots.get(id).copied().unwrap_or(0)
    }
}

pub struct Journal {
    path: PathBuf,
    file: File,
    /// What must come before the next event: a new file's format, or the end of a torn line.
    prefix: Vec<u8>,
    name_is_durable: bool,
}

impl Journal {
    /// The caller holds the run's lock.
    pub fn open(path: PathBuf, instance_id: &str) -> Result<(Self, History)> {
        let context = format!("cannot use the journal {}", path.display());
        Self::try_open(path, instance_id).context(context)
    }

    fn try_open(path: PathBuf, instance_id: &str) -> Result<(Self, History)> {
        let mut file = paths::append_private(&path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let events = event::parse(&bytes)?;
        let history = History::of(&events, instance_id);
        let mut prefix = Vec::new();
        if bytes.last().is_some_and(|&last| last != b'\n') {
            prefix.push(b'\n');
        }
        if !events.iter().any(|event| matches!(event, Event::Format(_))) {
            prefix.extend(Event::Format(FORMAT).to_line());
        }
        let is_settled = history.reboots.is_empty()
            && history.stops.is_empty()
            && history.latest.as_ref().is_none_or(|run| run.report().state != State::Running);
        if bytes.len() > COMPACT_AT_BYTES && is_settled && compact(&path, &history).is_ok() {
            file = paths::append_private(&path)?;
        }
        let name_is_durable =
            history.latest.as_ref().is_some_and(|run| run.report().boot_id != clock::boot_id());
        Ok((Self { path, file, prefix, name_is_durable }, history))
    }

    pub fn append(&mut self, line: &[u8]) -> Result<()> {
        self.prefix.extend(line);
        let written = self.file.write_all(&self.prefix);
        self.prefix = if written.is_ok() { Vec::new() } else { vec![b'\n'] };
        written.with_context(|| format!("cannot write the journal {}", self.path.display()))
    }

    pub fn sync(&mut self) -> Result<()> {
        let mut sync = || {
            self.file.sync_data()?;
            if !self.name_is_durable {
                // Any of the folders may be new too.
                for folder in self.path.ancestors().skip(1).take(3) {
                    File::open(folder)?.sync_all()?;
                }
                self.name_is_durable = true;
            }
            io::Result::Ok(())
        };
        sync().with_context(|| format!("cannot sync the journal {}", self.path.display()))
    }

    /// Syncs all that has been written to the journal's filesystem, by anyone.
    pub fn sync_filesystem(&self) -> Result<()> {
        nix::unistd::syncfs(&self.file)
            .map_err(io::Error::from)
            .context("cannot sync the boot disk")
    }
}

fn compact(path: &Path, history: &History) -> Result<()> {
    let done = history.done.values().flatten().cloned().map(Event::Done);
    let lines: Vec<u8> =
        [Event::Format(FORMAT)].into_iter().chain(done).flat_map(|event| event.to_line()).collect();
    let private = Attributes { mode: Some(Mode::new(0o600)), ..Attributes::default() };
    disk::write_bytes(path, &lines, &private).map(drop)
}

#[cfg(test)]
mod tests;
