//! What comes before and after the steps of a verified bundle.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use bootpack_bundle::report::{Outcome, Report, State, attribute_name};
use bootpack_bundle::{BundleStage, Manifest, Verified};
use bootpack_runners::codes::{REBOOT_FAILED, STEPS_NOT_RUN};
use bootpack_runners::{StepContext, kinds};
use nix::sys::signal::Signal;

use super::reboot::{Reboot, RebootRequest};
use super::request::RunRequest;
use super::services::{Attempt, Connections, Services};
use super::steps::Steps;
use super::{bake, install, notice, preflight, recovery, undo};
use crate::applied::{Receipt, StateFile, Update};
use crate::deadline::{Deadline, Task};
use crate::failure::Failure;
use crate::identity::BootId;
use crate::journal::{Began, Ended, Recorder, Run, records};
use crate::planner::{self, Decision, Intent, MachineFacts, Past, Plan, Selection};
use crate::platform::Reporter;
use crate::process::{self, OUTSIDE_STEPS, StepOutput};
use crate::{clock, console, panic, signals, source};

pub enum Exit {
    Code(ExitCode),
    /// The machine is going down for a reboot, so the stub must not return.
    Shutdown(Signal),
}

pub struct BundleRun<'a> {
    manifest: &'a Manifest,
    request: &'a RunRequest,
    services: Services,
    recorder: Recorder,
    applied: StateFile,
    /// The output of what happens outside any step.
    output: StepOutput,
    /// The last run of this name in this boot.
    previous: Option<Run>,
    failures: Vec<Failure>,
}

impl<'a> BundleRun<'a> {
    /// The caller holds the lock of `began.name`.
    pub fn begin(
        bundle: &'a Verified,
        request: &'a RunRequest,
        connections: Connections,
        began: Began,
        start: Instant,
    ) -> Result<Self> {
        let (manifest, name) = (bundle.manifest(), began.name.clone());
        let previous = recovery::end_killed_run(&name)?;
        let (applied, journal) = recovery::open_state(&began, manifest)?;
        let services = Services::new(
            name.clone(),
            began.report.stage,
            manifest,
            &request.lineage,
            connections,
        );
        let (recorder, output) = (
            Recorder::begin(began, start, Some(journal))?,
            StepOutput::begin(&name, OUTSIDE_STEPS),
        );
        Ok(Self {
            manifest,
            request,
            services,
            recorder,
            applied,
            output,
            previous,
            failures: Vec::new(),
        })
    }

    pub fn finish(mut self) -> Exit {
        let digest = self.request.pins.manifest;
        console::say(format!("running {} (bundle {})", self.manifest.bundle, digest.short()));
        self.forget_superseded_runs();
        let reporter = self.start_reporter();
        let housekeeping = self.start_housekeeping();
        let reboot = panic::catch(|| self.take_steps()).unwrap_or_else(|error| {
            self.failures.push(error.into());
            None
        });
        if let Err(error) = housekeeping.and_then(|task| task.finish(Deadline::NONE))
            && signals::stop_signal().is_none()
        {
            console::warn(format!("{error:#}"));
        }
        self.services.workspace.remove().iter().for_each(console::warn);
        self.services.connections.source.trim_cache(&digest);

        match reboot {
            Some(reboot) => self.reboot(&reboot, reporter),
            None => self.conclude(reporter),
        }
    }

    fn reboot(mut self, reboot: &Reboot, reporter: Reporter) -> Exit {
        let failure = |error| Failure::of(&error, REBOOT_FAILED).at_step(reboot.step(), "failed");
        if let Err(error) =
            reboot.check_allowed(&*self.services.connections.platform, self.applied.state())
        {
            self.failures.push(failure(error));
            return self.conclude(reporter);
        }
        let step = Some(reboot.step().to_owned());
        self.end(
            Ended { step, ..Ended::new(State::Rebooting, self.recorder.elapsed_ms()) },
            reporter,
        );
        let outermost = self.recorder.run().outermost().clone();
        match self.outside_steps(|context| reboot.carry_out(&outermost, context)) {
            Ok(signal) => signal.map_or(Exit::Code(ExitCode::SUCCESS), Exit::Shutdown),
            Err(error) => {
                self.failures.push(failure(error));
                // The report of the reboot closed the reporter, so start a new one for the failure.
                let reporter = self.start_reporter();
                self.conclude(reporter)
            }
        }
    }

    /// A run stands in for earlier ones that failed before they knew their bundle, and for those
    /// that were nested in its predecessor.
    fn forget_superseded_runs(&self) {
        let (request, name) = (self.request, &self.services.name);
        records::forget_stub_failures(&request.store);
        records::forget(name, |run| {
            let parent = run.began.parent.as_ref();
            run.name().is_unverified()
                && run.began.store == request.store
                && parent == request.lineage.parent.as_ref()
                || request.selection == Selection::All
                    && parent.is_some_and(|parent| parent.outermost_run == *name)
        });
    }

    fn start_reporter(&self) -> Reporter {
        let platform = self.services.connections.platform.clone();
        let mut origin = self.request.origin(&self.services.name);
        // A stub may hold only part of the hosts that are reached without the proxy.
        origin.proxy.clone_from(&self.manifest.proxy);
        Reporter::start(
            platform,
            attribute_name(&self.manifest.bundle),
            origin,
            self.recorder.watch(),
        )
    }

    /// Starts the work that no step waits for.
    fn start_housekeeping(&self) -> Result<Task<()>> {
        let announces = self.request.lineage.announces();
        let has_built_ins = self.manifest.steps.iter().any(|step| !step.is_runner());
        Task::start(move || {
            process::trim_logs();
            if has_built_ins {
                install::make_command_durable()?;
            }
            if announces { notice::install_profile_script() } else { Ok(()) }
        })
    }

    fn outside_steps<T>(&mut self, work: impl FnOnce(&StepContext) -> T) -> T {
        self.services.with_context(Attempt::unlimited(OUTSIDE_STEPS), &mut self.output, work)
    }

    fn take_steps(&mut self) -> Result<Option<Reboot>> {
        let (manifest, stage) = (self.manifest, self.services.stage);
        let is_outermost = self.request.lineage.parent.is_none();
        if is_outermost {
            RebootRequest::withdraw_if_abandoned();
        }
        self.outside_steps(|context| preflight::check(manifest, context))?;
        let plan = self.plan()?;
        panic::if_asked("plan");
        let to_run =
            plan.steps.iter().filter(|planned| matches!(planned.decision, Decision::Run(_)));
        source::prefetch(&self.services.connections.source, to_run.map(|planned| planned.step));
        match stage {
            BundleStage::Image => bake::mark_baking()?,
            BundleStage::Boot if is_outermost => bake::unmark_baking()?,
            BundleStage::Boot => {}
        }
        if self.request.selection == Selection::All {
            undo::carry_out(
                &plan,
                &self.services,
                &mut self.applied,
                &mut self.recorder,
                &mut self.output,
            )?;
        }

        let same_bundle =
            self.previous.take().filter(|run| run.report().digest == self.request.pins.manifest);
        let earlier = same_bundle.map(|run| run.began.report.steps).unwrap_or_default();
        let mut steps = Steps::new(
            &self.services,
            &mut self.recorder,
            &mut self.applied,
            &mut self.failures,
            earlier,
        );
        let reboot = steps.take_all(&plan.steps);
        let (baked, held) = (steps.baked, steps.held);
        let has_succeeded =
            self.failures.is_empty() && unfinished(self.recorder.run().report()).is_none();
        if stage == BundleStage::Image && reboot.is_none() && has_succeeded {
            let image =
                bake::Image { manifest, digest: self.request.pins.manifest, baked, is_outermost };
            image.seal(&self.services, &self.applied, &held, &mut self.output)?;
        }
        Ok(reboot)
    }

    fn plan(&mut self) -> Result<Plan<'a>> {
        let (receipt, ledger) = (Receipt::read()?, self.outside_steps(kinds::recorded_in_ledger)?);
        let Services { name, machine, stage, .. } = &self.services;
        let past =
            Past { run: name, state: self.applied.state(), receipt: &receipt, ledger: &ledger };
        let facts = MachineFacts {
            os_family: machine.os_family(),
            arch: machine.arch,
            boot: BootId::current(),
        };
        let intent = Intent { stage: *stage, selection: self.request.selection.clone() };
        planner::plan(&self.manifest.steps, &past, &facts, &intent)
    }

    fn conclude(mut self, reporter: Reporter) -> Exit {
        let (failures, duration_ms) =
            (std::mem::take(&mut self.failures), self.recorder.elapsed_ms());
        // The last failure is the one that stopped the run, if any did.
        let failure = failures.last().cloned().or_else(|| unfinished(self.recorder.run().report()));
        let Some(failure) = failure else {
            self.end(Ended::new(State::Succeeded, duration_ms), reporter);
            console::say(format!(
                "{} succeeded in {}",
                self.manifest.bundle,
                clock::readable(self.recorder.elapsed_ms())
            ));
            return Exit::Code(ExitCode::SUCCESS);
        };
        self.end(Ended::failed(failure.clone(), duration_ms), reporter);
        if failures.is_empty() {
            // Only a `rerun` of some steps, all of which went well, gets here.
            console::say(format!("the run as a whole has not succeeded: {}", failure.message));
            return Exit::Code(ExitCode::SUCCESS);
        }
        failures.iter().for_each(|failure| console::error(failure.labelled()));
        Exit::Code(ExitCode::FAILURE)
    }

    fn end(&mut self, mut ended: Ended, reporter: Reporter) {
        ended.stopped = signals::stop_signal().is_some();
        let update =
            Update::at_end(ended.state, ended.step.clone(), ended.stopped, &BootId::current());
        if update != Update::Settled || !self.applied.state().is_settled() {
            let written = self.applied.write(update).and_then(|()| self.applied.sync());
            self.recorder.tolerate(written);
        }
        self.recorder.end(ended);
        if self.request.lineage.announces() {
            notice::update(Some(&self.recorder.run()));
        }
        reporter.finish();
    }
}

/// What keeps a run from being a success although none of the steps that it took has failed.
fn unfinished(report: &Report) -> Option<Failure> {
    let failed = report
        .steps
        .iter()
        .find(|step| matches!(step.outcome, Outcome::Failed | Outcome::Interrupted));
    match (failed, report.step_count - report.steps.len()) {
        (Some(step), _) => Some(
            Failure::new(STEPS_NOT_RUN, step.detail.clone().unwrap_or_default())
                .at_step(&step.id, "failed"),
        ),
        (None, 0) => None,
        (None, left) => {
            let message = format!(
                "{left} of its steps did not run in this boot; see `bootpack-vm rerun --from`"
            );
            Some(Failure::new(STEPS_NOT_RUN, message))
        }
    }
}
