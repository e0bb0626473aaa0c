//! The applied state on the disk: one update a line, so that each step costs one small write.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::import;
use super::state::{AppliedState, Update};
use crate::append_file::{self, AppendFile, Lines, to_line};
use crate::console;
use crate::identity::InstanceId;
use crate::journal::Event;

/// The file is rewritten once it has this many lines that later ones have replaced.
const MOST_STALE_LINES: usize = 2000;

#[derive(Serialize, Deserialize)]
struct Line {
    instance: InstanceId,
    update: Update,
}

pub struct StateFile {
    state: AppliedState,
    pub(crate) file: AppendFile,
}

impl StateFile {
    /// `former_id` is what the first release called this instance, where that differs.
    pub fn open(
        path: PathBuf,
        instance: InstanceId,
        former_id: Option<InstanceId>,
        journal: &[Event],
    ) -> Result<Self> {
        let (mut file, lines) = AppendFile::open::<Line>("the applied state", path)?;
        let is_damaged = lines.as_ref().is_some_and(|lines| lines.is_damaged);
        if is_damaged {
            console::warn(format!(
                "{} is damaged, and was rebuilt from the journal; a `once` step that neither knows of runs again",
                file.path().display()
            ));
        }
        let stored = lines.as_ref().map_or(0, |lines| lines.values.len());
        let (state, must_rewrite) = replay(lines, instance, former_id, journal);
        let all_lines = || {
            state
                .updates()
                .into_iter()
                .flat_map(|(instance, update)| to_line(&Line { instance, update }))
        };
        if must_rewrite {
            file.rewrite(&all_lines().collect::<Vec<_>>())?;
        } else if stored > state.ids().count() + MOST_STALE_LINES {
            let _ = file.rewrite(&all_lines().collect::<Vec<_>>());
        }
        Ok(Self { state, file })
    }

    /// The state that [`Self::open`] would give. It writes nothing.
    pub fn read(
        path: &Path,
        instance: InstanceId,
        former_id: Option<InstanceId>,
        journal: &[Event],
    ) -> Result<AppliedState> {
        Ok(replay(append_file::read(path)?, instance, former_id, journal).0)
    }

    pub fn state(&self) -> &AppliedState {
        &self.state
    }

    /// A power cut can lose the update until [`Self::sync`].
    pub fn write(&mut self, update: Update) -> Result<()> {
        let line = Line { instance: self.state.instance().clone(), update };
        self.file.append(&to_line(&line))?;
        self.state.update(&line.instance, line.update);
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.file.sync()
    }
}

/// Also returns whether the state holds more than the lines do.
fn replay(
    lines: Option<Lines<Line>>,
    instance: InstanceId,
    former_id: Option<InstanceId>,
    journal: &[Event],
) -> (AppliedState, bool) {
    let is_damaged = lines.as_ref().is_some_and(|lines| lines.is_damaged);
    let is_lost = lines.is_none() || is_damaged;
    let mut imported =
        import::updates(if is_lost { journal } else { import::unknown_to_state_file(journal) });
    imported.extend(import::versions(journal, is_lost));
    let has_more = is_damaged || !imported.is_empty();

    let mut state = AppliedState::new(instance.clone());
    let stored = lines.into_iter().flat_map(|lines| lines.values);
    for (by, update) in stored.map(|line| (line.instance, line.update)).chain(imported) {
        state.update(if former_id.as_ref() == Some(&by) { &instance } else { &by }, update);
    }
    (state, has_more)
}

#[cfg(test)]
mod tests;
