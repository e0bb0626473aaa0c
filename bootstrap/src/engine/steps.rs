//! Takes the steps in turn, and records how each one went.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use bootpack_bundle::report::{Outcome, StepReport};
use bootpack_bundle::{Action, BundleStage, OnFailure, Step};
use bootpack_runners::{Change, Host, Supervisor};

use super::host::RunHost;
use super::plan::{self, Plan, Verdict};
use super::reboot::{Debt, MOST_REBOOTS, Request};
use super::receipt::Baked;
use crate::journal::{Done, Event, Recorder};
use crate::net::Backoff;
use crate::{clock, console, halt, mask};

const SLOW_STEP_MS: u64 = 1000;

pub struct Failure {
    pub step: Option<String>,
    pub error: String,
    pub log_tail: Vec<String>,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self { step: None, error: mask::text(&format!("{error:#}")), log_tail: Vec::new() }
    }
}

pub enum Reboot {
    /// This step needs one.
    For(String),
    /// Another run has asked for one, during this step.
    During(String),
}

pub struct Steps<'a> {
    host: &'a mut RunHost,
    recorder: &'a mut Recorder,
    debt: &'a mut Debt,
    /// How the steps that a `rerun` leaves out went in this boot.
    earlier: HashMap<String, StepReport>,
    pub failures: Vec<Failure>,
    pub baked: Vec<(String, Baked)>,
    /// Skipped steps whose bare-name files are not in the temporary folder.
    left_out: Vec<Step>,
}

impl<'a> Steps<'a> {
    pub fn new(
        host: &'a mut RunHost,
        recorder: &'a mut Recorder,
        debt: &'a mut Debt,
        earlier: HashMap<String, StepReport>,
    ) -> Self {
        Self {
            host,
            recorder,
            debt,
            earlier,
            failures: Vec::new(),
            baked: Vec::new(),
            left_out: Vec::new(),
        }
    }

    pub fn take_all(&mut self, plan: &Plan) -> Option<Reboot> {
        for (number, &(step, verdict)) in (1..).zip(&plan.0) {
            let heading = format!("[{number}/{}] {}", plan.0.len(), step.id);
            let goes_on = match verdict {
                Verdict::Run => self.run(step, &heading),
                Verdict::Looping => self.refuse_loop(step),
                verdict => self.pass_over(step, verdict, &heading),
            };
            if verdict == Verdict::Run && Request::under_way().is_some() {
                return Some(Reboot::During(step.id.clone()));
            } else if !goes_on {
                break;
            } else if self.debt.is_owed_to(&step.id) {
                return Some(Reboot::For(step.id.clone()));
            }
        }
        None
    }

    fn pass_over(&mut self, step: &Step, verdict: Verdict, heading: &str) -> bool {
        let start_ms = self.recorder.elapsed_ms();
        let report = match verdict {
            Verdict::Done { why, .. } | Verdict::NotHere(why) => {
                console::say(format!("{heading}: skipped, {why}"));
                let (id, detail) = (step.id.clone(), Some(why.to_owned()));
                Some(StepReport { id, outcome: Outcome::Skipped, start_ms, duration_ms: 0, detail })
            }
            _ => self.earlier.remove(&step.id),
        };
        if let Some(report) = report {
            self.recorder.note(&Event::StepEnded(report));
        }
        if let Verdict::Done { rebooted, .. } = verdict {
            self.bake(step, rebooted);
        }
        if !matches!(verdict, Verdict::NotHere(_)) && plan::bare_name(step).is_some() {
            self.left_out.push(step.clone());
        }
        if let Some(Ok(value)) = plan::lasting_secret(step).map(|path| std::fs::read(path.as_str()))
        {
            mask::hide(&value);
        }
        true
    }

    fn refuse_loop(&mut self, step: &Step) -> bool {
        let detail = format!(
            "a shutdown cut it off in each of the last {MOST_REBOOTS} boots, which looks like a reboot loop; \
             if it reboots the machine itself, have it use `reboot: true` or $BOOTPACK_REBOOT_FILE"
        );
        let (id, start_ms, outcome) =
            (step.id.clone(), self.recorder.elapsed_ms(), Outcome::Failed);
        self.host.begin_step(step);
        self.recorder.note(&Event::StepEnded(StepReport {
            id,
            outcome,
            start_ms,
            duration_ms: 0,
            detail: Some(detail.clone()),
        }));
        self.fail(step, outcome, &detail)
    }

    /// Whether the run goes on.
    fn run(&mut self, step: &Step, heading: &str) -> bool {
        console::say(heading);
        let start_ms = self.recorder.elapsed_ms();
        self.host.begin_step(step);
        let result = self.carry_out(step, start_ms);
        let duration_ms = self.recorder.elapsed_ms() - start_ms;
        let (outcome, detail) = match result {
            Ok(Change::Changed) => (Outcome::Succeeded, None),
            Ok(Change::Unchanged) => match self.host.take_skip_reason() {
                Some(why) => (Outcome::Skipped, Some(why)),
                None => (Outcome::Unchanged, None),
            },
            Err(error) => {
                let was_cut_off = halt::stop_signal().is_some() || Request::under_way().is_some();
                let outcome = if was_cut_off { Outcome::Interrupted } else { Outcome::Failed };
                (outcome, Some(mask::text(&format!("{error:#}"))))
            }
        };
        let report = StepReport {
            id: step.id.clone(),
            outcome,
            start_ms,
            duration_ms,
            detail: detail.clone(),
        };
        self.recorder.note(&Event::StepEnded(report));
        let detail = detail.unwrap_or_default();
        match outcome {
            Outcome::Failed | Outcome::Interrupted => return self.fail(step, outcome, &detail),
            Outcome::Skipped => console::say(format!("{heading}: skipped, {detail}")),
            _ if duration_ms >= SLOW_STEP_MS => {
                console::say(format!("{heading}: took {}", clock::readable(duration_ms)))
            }
            _ => {}
        }
        true
    }

    fn fail(&mut self, step: &Step, outcome: Outcome, detail: &str) -> bool {
        let verb = if outcome == Outcome::Failed { "failed" } else { "was interrupted" };
        let error = format!("{} {verb}: {detail}", step.id);
        self.host.note(&error);
        let goes_on = outcome == Outcome::Failed && step.policy.on_failure == OnFailure::Continue;
        if goes_on {
            console::warn(format!("{error}; going on, as on_failure says"));
        }
        self.failures.push(Failure {
            step: Some(step.id.clone()),
            error,
            log_tail: self.host.tail.lines(),
        });
        goes_on
    }

    fn carry_out(&mut self, step: &Step, start_ms: u64) -> Result<Change> {
        let began = Event::StepBegan { id: step.id.clone(), start_ms };
        match plan::runs_once(step) {
            // Better not to start than to finish and be unable to say so.
            true => self.recorder.commit(&began)?,
            false => self.recorder.note(&began),
        }
        let change = self.attempts(step)?;
        let rebooted = step.policy.reboot || step.is_runner() && self.host.script_wants_reboot();
        if rebooted || self.host.step_wants_reboot() || self.host.script_wants_reboot() {
            self.debt.incur(&step.id)?;
        }
        if rebooted || plan::runs_once(step) {
            let instance_id = self.recorder.run().report().instance_id.clone();
            let done = Done {
                instance_id,
                id: step.id.clone(),
                fingerprint: step.fingerprint(),
                rebooted,
            };
            let syncs_itself = matches!(step.action, Action::File(_) | Action::Tree(_));
            self.recorder.mark_done(done, !syncs_itself)?;
        }
        self.bake(step, rebooted);
        Ok(change)
    }

    fn attempts(&mut self, step: &Step) -> Result<Change> {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
        let retries = step.policy.retries;
        for retry in 1..=retries {
            match self.attempt(step) {
                Err(error) if halt::stop_signal().is_none() && Request::under_way().is_none() => {
                    let pause = backoff.pause();
                    let after = clock::readable(clock::millis(pause));
                    self.host.log(&format!(
                        "{}: {error:#}; retry {retry} of {retries} in {after}",
                        step.id
                    ));
                    self.host.sleep(pause)?;
                }
                result => return result,
            }
        }
        self.attempt(step)
    }

    fn attempt(&mut self, step: &Step) -> Result<Change> {
        halt::Deadline::NONE.check()?;
        self.host.begin_attempt(step.policy.timeout_seconds.map(Duration::from_secs))?;
        let result =
            self.restore_bare_names(step).and_then(|()| bootpack_runners::apply(self.host, step));
        self.host.end_attempt();
        // Whatever the step's status, a stub nested in it has steps left for after the reboot.
        let is_ours = Request::under_way()
            .is_some_and(|request| request.outermost_run == self.recorder.run().outermost());
        anyhow::ensure!(!is_ours, "the machine is rebooting");
        result
    }

    fn restore_bare_names(&mut self, user: &Step) -> Result<()> {
        while let Some(at) = self.left_out.iter().rposition(|skipped| plan::may_need(user, skipped))
        {
            let skipped = &self.left_out[at];
            bootpack_runners::write_only(self.host, skipped)
                .with_context(|| format!("cannot restore the file of {}", skipped.id))?;
            self.left_out.remove(at);
        }
        Ok(())
    }

    fn bake(&mut self, step: &Step, rebooted: bool) {
        if self.host.stage() == BundleStage::Image && (step.is_runner() || plan::runs_once(step)) {
            self.baked.push((step.id.clone(), Baked { fingerprint: step.fingerprint(), rebooted }));
        }
    }
}
