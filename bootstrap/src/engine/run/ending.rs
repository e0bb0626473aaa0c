//! How a run ends: in success, in failure or in a reboot.

use std::process::ExitCode;

use bootpack_bundle::report::State;
use bootpack_runners::codes::{REBOOT_FAILED, REBOOT_OWED};

use super::{BundleRun, OnEnd};
use crate::applied::Update;
use crate::engine::lineage::Lineage;
use crate::engine::progress::{self, Progress};
use crate::engine::reboot::Reboot;
use crate::engine::services::Attempt;
use crate::engine::session::Exit;
use crate::engine::summary::{Summary, unfinished};
use crate::engine::{notice, walk};
use crate::failure::Failure;
use crate::identity::BootId;
use crate::journal::Ended;
use crate::platform::Reporter;
use crate::process::OUTSIDE_STEPS;
use crate::purpose::Purpose;
use crate::{clock, console, signals};

impl BundleRun<'_> {
    pub(super) fn reboot(mut self, reboot: &Reboot, reporter: Reporter, on_end: OnEnd) -> Exit {
        let failure = |error| Failure::of(&error, REBOOT_FAILED).at_step(reboot.step(), "failed");
        let platform = &*self.services.connections.platform;
        let allowed = reboot.check_allowed(platform, &self.state.applied(), self.request.purpose);
        if let Err(error) = allowed {
            self.failures.push(failure(error));
            return self.conclude(reporter, on_end);
        }
        let step = Some(reboot.step().to_owned());
        self.end(
            Ended { step, ..Ended::new(State::Rebooting, self.recorder.elapsed_ms()) },
            reporter,
            on_end,
        );
        let outermost = self.recorder.run().outermost().clone();
        let tools = self.services.tools(Attempt::unlimited(OUTSIDE_STEPS), &mut self.output);
        match reboot.carry_out(&outermost, &tools, &self.state) {
            Ok(signal) => signal.map_or(Exit::Code(ExitCode::SUCCESS), Exit::Shutdown),
            Err(error) => {
                self.failures.push(failure(error));
                // The report of the reboot closed the reporter, so start a new one for the failure.
                let reporter = self.start_reporter();
                self.conclude(reporter, &mut |_, _| {})
            }
        }
    }

    /// Returns the reboot if this run is to carry it out. An update that has failed never does.
    pub(super) fn unless_put_off(
        &mut self,
        reboot: Option<Reboot>,
        is_waiting: bool,
    ) -> Option<Reboot> {
        let has_failed = self.request.purpose.is_live() && !self.failures.is_empty();
        let is_put_off = !self.request.may_reboot || has_failed;
        let (Some(Reboot::For(step)), true) = (&reboot, is_put_off) else { return reboot };
        // Only a failure keeps the later steps of an enclosing update waiting.
        if is_waiting || self.request.lineage.parent.is_some() && Lineage::is_inside_update() {
            let advice = "the steps after it wait for that; reboot, then run the update again";
            let failure = Failure::new(REBOOT_OWED, advice.to_owned());
            self.failures.push(failure.at_step(step, "needs a reboot"));
        }
        None
    }

    pub(super) fn conclude(mut self, reporter: Reporter, on_end: OnEnd) -> Exit {
        let (failures, duration_ms) =
            (std::mem::take(&mut self.failures), self.recorder.elapsed_ms());
        // The last failure is the one that stopped the run, if any did.
        let failure = failures.last().cloned().or_else(|| unfinished(self.recorder.run().report()));
        let Some(failure) = failure else {
            self.end(Ended::new(State::Succeeded, duration_ms), reporter, on_end);
            console::say(format!(
                "{} succeeded in {}",
                self.manifest.bundle,
                clock::readable(self.recorder.elapsed_ms())
            ));
            return Exit::Code(ExitCode::SUCCESS);
        };
        self.end(Ended::failed(failure.clone(), duration_ms), reporter, on_end);
        if failures.is_empty() {
            // Only a `rerun` or a repair of some steps, all of which went well, gets here.
            console::say(format!("the run as a whole has not succeeded: {}", failure.message));
            return Exit::Code(ExitCode::SUCCESS);
        }
        failures.iter().for_each(|failure| console::error(failure.labelled()));
        Exit::Code(ExitCode::FAILURE)
    }

    fn end(&mut self, mut ended: Ended, reporter: Reporter, on_end: OnEnd) {
        ended.stopped = signals::stop_signal().is_some();
        let update =
            Update::at_end(ended.state, ended.step.clone(), ended.stopped, &BootId::current());
        if update != Update::Settled || !self.state.applied().is_settled() {
            let written = self.state.write(update).and_then(|()| self.state.sync());
            self.recorder.tolerate(written);
        }
        let has_failed = ended.state == State::Failed;
        self.recorder.end(ended);
        let purpose = self.request.purpose;
        if purpose == Purpose::Rollback && !has_failed {
            let noted = progress::record_version(self.request, Progress::Ended, &self.state);
            self.recorder.tolerate(noted);
        }
        if purpose.is_live() {
            let synced = self.state.sync();
            self.recorder.tolerate(synced);
        }
        if self.request.lineage.announces() {
            notice::update(Some(&self.recorder.run()));
        }
        reporter.finish();
        if purpose.is_live() {
            let summary = Summary {
                report: self.recorder.run().report().clone(),
                decisions: std::mem::take(&mut self.decisions),
                undone: std::mem::take(&mut self.undone),
                reboot_owed: walk::reboot_owed(&self.manifest.steps, &self.state),
            };
            on_end(summary, self.survey.take());
        }
    }
}
