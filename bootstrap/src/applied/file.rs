//! The applied state on the disk: one update a line, so that each step costs one small write.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::state::{AppliedState, Update};
use crate::append_file::{self, AppendFile, Lines, to_line};
use crate::console;
use crate::identity::InstanceId;

/// The file is rewritten once it has this many lines that later ones have replaced.
const MOST_STALE_LINES: usize = 2000;

#[derive(Serialize, Deserialize)]
struct Line {
    instance: InstanceId,
    update: Update,
}

pub struct StateFile {
    state: AppliedState,
    /// `None` for a state that changes only in memory.
    file: Option<AppendFile>,
}

/// What else is known of the state.
pub struct Recovered<'a> {
    /// What the first release called this instance, where that differs.
    pub former_id: Option<InstanceId>,
    /// The updates that the file lacks. It is told whether the file is missing or damaged.
    pub updates: &'a dyn Fn(bool) -> Vec<(InstanceId, Update)>,
}

impl StateFile {
    pub fn open(path: PathBuf, instance: InstanceId, recovered: Recovered) -> Result<Self> {
        let (mut file, lines) = AppendFile::open::<Line>("the applied state", path)?;
        let is_damaged = lines.as_ref().is_some_and(|lines| lines.is_damaged);
        if is_damaged {
            console::warn(format!(
                "{} is damaged, and was rebuilt from the journal; a `once` step that neither knows of runs again",
                file.path().display()
            ));
        }
        let stored = lines.as_ref().map_or(0, |lines| lines.values.len());
        let (state, must_rewrite) = replay(lines, instance, recovered);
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
        Ok(Self { state, file: Some(file) })
    }

    /// The state that [`Self::open`] would give. It writes nothing.
    pub fn read(path: &Path, instance: InstanceId, recovered: Recovered) -> Result<AppliedState> {
        Ok(replay(append_file::read(path)?, instance, recovered).0)
    }

    pub fn in_memory(state: AppliedState) -> Self {
        Self { state, file: None }
    }

    pub fn state(&self) -> &AppliedState {
        &self.state
    }

    /// A power cut can lose the update until [`Self::sync`].
    pub fn write(&mut self, update: Update) -> Result<()> {
        let line = Line { instance: self.state.instance().clone(), update };
        self.with_file(|file| file.append(&to_line(&line)))?;
        self.state.update(&line.instance, line.update);
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.with_file(AppendFile::sync)
    }

    pub(crate) fn with_file(
        &mut self,
        act: impl FnOnce(&mut AppendFile) -> Result<()>,
    ) -> Result<()> {
        self.file.as_mut().map_or(Ok(()), act)
    }
}

/// Also returns whether the state holds more than the lines do.
fn replay(
    lines: Option<Lines<Line>>,
    instance: InstanceId,
    recovered: Recovered,
) -> (AppliedState, bool) {
    let is_damaged = lines.as_ref().is_some_and(|lines| lines.is_damaged);
    let is_lost = lines.is_none() || is_damaged;
    let imported = (recovered.updates)(is_lost);
    let has_more = is_damaged || !imported.is_empty();

    let mut state = AppliedState::new(instance.clone());
    let stored = lines.into_iter().flat_map(|lines| lines.values);
    for (by, update) in stored.map(|line| (line.instance, line.update)).chain(imported) {
        state.update(
            if recovered.former_id.as_ref() == Some(&by) { &instance } else { &by },
            update,
        );
    }
    (state, has_more)
}
