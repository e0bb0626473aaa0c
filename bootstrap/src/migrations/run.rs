//! Whether a run has something to take over, and the order in which it does.

use anyhow::Result;
use bootpack_bundle::Step;
use bootpack_runners::RunName;
use bootpack_runners::claims::Claims;

use super::{claims, debts};
use crate::applied::{AppliedState, RunState, Update};
use crate::journal::{Event, Run};

#[derive(Clone)]
pub struct Migration {
    /// The last run of an earlier release. An image has none.
    last_run: Option<Run>,
}

impl Migration {
    pub fn if_due(journal: &[Event], state: &AppliedState) -> Option<Self> {
        let runs = journal.chunk_by(|_, next| !matches!(next, Event::Began(_)));
        let is_earlier =
            |events: &&[Event]| matches!(&events[0], Event::Began(began) if !began.keeps_claims);
        let migration = Self { last_run: runs.rev().find(is_earlier).and_then(Run::latest) };
        state.migrated().is_none_or(|time| time < migration.time()).then_some(migration)
    }

    /// `is_unchanged` says whether a step is in the version that was applied last.
    pub fn carry_out(
        &self,
        run: &RunName,
        steps: &[Step],
        is_unchanged: &dyn Fn(&str) -> bool,
        state: &RunState,
        record: &mut Claims,
    ) -> Result<()> {
        let was_finished = |id: &str| state.applied().step(id).is_some_and(|last| last.once);
        let writes =
            claims::read(run, steps, is_unchanged, &was_finished, record, self.last_run.is_some());
        if writes.is_empty() && self.last_run.is_none() {
            return Ok(());
        }
        record.import(writes)?;
        debts::take_over(run, steps, self.last_run.as_ref(), state)?;
        state.write(Update::Migrated(self.time()))?;
        state.sync()
    }

    fn time(&self) -> u64 {
        self.last_run.as_ref().map_or(0, |run| run.report().started_at_ms)
    }
}
