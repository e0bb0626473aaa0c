//! What comes before and after the steps of a verified bundle.

mod ending;

use std::time::Instant;

use anyhow::Result;
use bootpack_bundle::report::attribute_name;
use bootpack_bundle::{BundleStage, Manifest, Verified};
use bootpack_runners::originals::Pass;
use bootpack_runners::{StepContext, Undone};

use super::progress::{self, Progress};
use super::reboot::{Reboot, RebootRequest};
use super::request::RunRequest;
use super::services::{Attempt, Services};
use super::session::Exit;
use super::steps::Steps;
use super::summary::{Summary, unfinished};
use super::{bake, install, notice, planning, preflight, recovery, undo};
use crate::applied::StateFile;
use crate::deadline::{Deadline, Task};
use crate::failure::Failure;
use crate::journal::{Began, Parent, Recorder, Run, records};
use crate::planner::{Decision, Selection};
use crate::platform::Reporter;
use crate::process::{self, OUTSIDE_STEPS, StepOutput};
use crate::{console, panic, signals, source};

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
    undone: Vec<Undone>,
}

impl<'a> BundleRun<'a> {
    /// The caller holds the lock of `began.name`. The steps in `due` are noted as that first of all.
    pub fn begin(
        bundle: &'a Verified,
        request: &'a RunRequest,
        services: impl FnOnce() -> Services,
        due: &[String],
        began: Began,
        start: Instant,
    ) -> Result<Self> {
        let (manifest, name) = (bundle.manifest(), began.name.clone());
        let previous = recovery::end_killed_run(&name)?;
        let (mut applied, journal) = recovery::open_state(&began, manifest)?;
        progress::record_due(due.iter().map(String::as_str), &mut applied)?;
        if began.report.stage == BundleStage::Boot {
            let noted = progress::record_version(request, Progress::Begun, &mut applied);
            // A boot goes on without it, since the step that frees the disk may be yet to come.
            if request.purpose.is_live() {
                noted.and_then(|()| applied.sync())?;
            }
        }
        let services = services();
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
            undone: Vec::new(),
        })
    }

    /// `on_end` is called once the end is recorded, and before any reboot.
    pub fn finish(mut self, on_end: &mut dyn FnMut(Summary)) -> Exit {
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
            Some(reboot) => self.reboot(&reboot, reporter, on_end),
            None => self.conclude(reporter, on_end),
        }
    }

    /// A run stands in for earlier ones that failed before they knew their bundle, and for those
    /// that were nested in its predecessor.
    fn forget_superseded_runs(&self) {
        let (request, name) = (self.request, &self.services.name);
        // An update may skip the step that started a nested run, whose result then still holds.
        let is_superseded = |parent: &Parent| {
            !request.purpose.is_live()
                || parent.run == *name && self.manifest.steps.iter().all(|it| it.id != parent.step)
        };
        records::forget_stub_failures(&request.store);
        records::forget(name, |run| {
            let parent = run.began.parent.as_ref();
            run.name().is_unverified()
                && run.began.store == request.store
                && parent == request.lineage.parent.as_ref()
                || request.selection == Selection::All
                    && parent.is_some_and(|it| it.outermost_run == *name && is_superseded(it))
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
        let plan = planning::plan(manifest, self.request, &self.services, self.applied.state())?;
        panic::if_asked("plan");
        let to_run =
            plan.steps.iter().filter(|planned| matches!(planned.decision, Decision::Run(_)));
        source::prefetch(&self.services.connections.source, to_run.map(|planned| planned.step));
        match stage {
            BundleStage::Image => bake::mark_baking()?,
            BundleStage::Boot if is_outermost => bake::unmark_baking()?,
            BundleStage::Boot => {}
        }
        planning::prepare(&plan, &self.services, &mut self.applied)?;
        if self.request.selection == Selection::All {
            let (applied, recorder) = (&mut self.applied, &mut self.recorder);
            self.undone =
                undo::carry_out(&plan, &self.services, applied, recorder, &mut self.output)?;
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
        let (baked, held, is_waiting) = (steps.baked, steps.held, steps.waits_for_reboot);
        self.outside_steps(bootpack_runners::keep_notes);
        let reboot = self.unless_put_off(reboot, is_waiting);
        let has_succeeded =
            self.failures.is_empty() && unfinished(self.recorder.run().report()).is_none();
        if has_succeeded && !plan.pruned.is_empty() {
            let late = self.outside_steps(|it| undo::put_back(&plan, Pass::AfterSteps, it))?;
            self.undone.extend(late);
        }
        if has_succeeded && stage == BundleStage::Boot {
            let noted =
                progress::record_version(self.request, Progress::Succeeded, &mut self.applied);
            self.recorder.tolerate(noted);
        }
        if stage == BundleStage::Image && reboot.is_none() && has_succeeded {
            let image =
                bake::Image { manifest, digest: self.request.pins.manifest, baked, is_outermost };
            image.seal(&self.services, &self.applied, &held, &mut self.output)?;
        }
        Ok(reboot)
    }
}
