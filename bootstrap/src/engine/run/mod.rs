//! What comes before and after the steps of a verified bundle.

mod ending;

use std::time::Instant;

use anyhow::Result;
use bootpack_bundle::report::attribute_name;
use bootpack_bundle::{BundleStage, Manifest, Verified, ensure_with};
use bootpack_runners::codes::CALLER_GONE;
use bootpack_runners::disk;
use bootpack_runners::undo::Undone;

use super::progress::{self, Progress};
use super::reboot::{Reboot, RebootRequest};
use super::request::RunRequest;
use super::services::{Attempt, Services};
use super::session::Exit;
use super::summary::{Summary, unfinished};
use super::walk::{Acting, Nested, Outset, Survey, Walk};
use super::{bake, downloads, install, notice, preflight, recovery};
use crate::applied::{Note, RunState};
use crate::deadline::{Deadline, Task};
use crate::failure::Failure;
use crate::journal::{Began, Parent, Recorder, Run, records};
use crate::migrations::Migration;
use crate::planner::{Decision, Selection};
use crate::platform::Reporter;
use crate::process::{self, OUTSIDE_STEPS, StepOutput};
use crate::purpose::Purpose;
use crate::{console, panic, paths, signals, source};

/// Is called once the end of a run on a machine in use is recorded, and before any reboot. It gets
/// back the survey that the run began with.
type OnEnd<'a> = &'a mut dyn FnMut(Summary, Option<Survey>);

pub struct BundleRun<'a> {
    manifest: &'a Manifest,
    earlier: Option<Manifest>,
    request: &'a RunRequest,
    services: Services,
    recorder: Recorder,
    state: RunState,
    migration: Option<Migration>,
    survey: Option<Survey>,
    /// The output of what happens outside any step.
    output: StepOutput,
    /// The last run of this name in this boot.
    previous: Option<Run>,
    /// Whether a kill or a power cut ended the last run of this name, in any boot.
    was_interrupted: bool,
    failures: Vec<Failure>,
    decisions: Vec<Decision>,
    undone: Vec<Undone>,
}

impl<'a> BundleRun<'a> {
    /// The caller holds the lock of `began.name`.
    pub fn begin(
        bundle: &'a Verified,
        request: &'a RunRequest,
        services: impl FnOnce() -> Services,
        began: Began,
        start: Instant,
    ) -> Result<Self> {
        let manifest = bundle.manifest();
        let name = began.name.clone();
        let previous = recovery::end_killed_run(&name)?;
        let recovery::Opened { state, migration, journal, was_interrupted } =
            recovery::open_state(&began, manifest)?;
        let earlier = recovery::earlier_manifest(&state.applied(), bundle.digest());
        if began.report.stage == BundleStage::Boot {
            let noted = progress::record_version(request, Progress::Begun, &state);
            // A boot goes on without it, since the step that frees the disk may be yet to come.
            if request.purpose.is_live() {
                noted.and_then(|()| state.sync())?;
            }
        }
        Ok(Self {
            manifest,
            earlier,
            request,
            services: services(),
            recorder: Recorder::begin(began, start, Some(journal))?,
            state,
            migration,
            survey: None,
            output: StepOutput::begin(&name, OUTSIDE_STEPS),
            previous,
            was_interrupted,
            failures: Vec::new(),
            decisions: Vec::new(),
            undone: Vec::new(),
        })
    }

    /// A run on a machine that is in use has looked at it first, and has that `survey`.
    pub fn finish(mut self, survey: Option<Survey>, on_end: OnEnd) -> Exit {
        let digest = self.request.pins.manifest;
        self.survey = survey;
        console::say(format!("running {} (bundle {})", self.manifest.bundle, digest.short()));
        self.forget_superseded_runs();
        let reporter = self.start_reporter();
        let housekeeping = self.start_housekeeping();
        let reboot = match panic::catch(|| self.take_steps()) {
            Ok((reboot, is_waiting)) => self.unless_put_off(reboot, is_waiting),
            Err(error) => {
                self.failures.push(error.into());
                None
            }
        };
        drop(self.services.downloads.take());
        self.failures.extend(self.require_caller().err().map(Failure::from));
        if let Err(error) = housekeeping.and_then(|task| task.finish(Deadline::NONE))
            && signals::stop_signal().is_none()
        {
            console::warn(format!("{error:#}"));
        }
        self.services.workspace.remove().iter().for_each(console::warn);
        self.services.connections.source.trim_cache(&digest);
        let _ = disk::known::store(&paths::known_files(&self.services.name));

        match reboot {
            Some(reboot) => self.reboot(&reboot, reporter, on_end),
            None => self.conclude(reporter, on_end),
        }
    }

    /// At its timeout, Slurm kills only the shell that it started, and fails the node.
    fn require_caller(&self) -> Result<()> {
        let is_under_slurm = || {
            let role =
                self.services.connections.platform.attribute("slurm_instance_role", Deadline::NONE);
            role.is_ok_and(|role| role.is_some())
        };
        let is_awaited =
            self.request.purpose == Purpose::Boot && self.request.selection == Selection::All;
        ensure_with!(
            !(is_awaited
                && self.failures.is_empty()
                && process::has_lost_a_caller()
                && is_under_slurm()),
            CALLER_GONE,
            "Slurm stopped waiting for the start-up script before that had finished, and so has failed the node"
        );
        Ok(())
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

    /// Returns the reboot that a step needs, and whether later steps wait for it.
    fn take_steps(&mut self) -> Result<(Option<Reboot>, bool)> {
        let Self { manifest, request, .. } = *self;
        let services = &self.services;
        let is_outermost = request.lineage.parent.is_none();
        if is_outermost {
            RebootRequest::withdraw_if_abandoned();
        }
        let tools = services.tools(Attempt::unlimited(OUTSIDE_STEPS), &mut self.output);
        preflight::refuse(preflight::unmet(manifest, services.stage, &services.machine, &tools)?)?;
        let outset = Outset {
            manifest,
            earlier: self.earlier.as_ref(),
            request,
            services,
            migration: self.migration.as_ref(),
        };
        let none = Nested::new();
        let nested = self.survey.as_ref().map_or(&none, |survey| &survey.nested);
        let walk = Walk::new(outset, &self.state, nested, self.survey.as_ref(), false)?;
        panic::if_asked("plan");
        if self.was_interrupted {
            walk.claims.borrow_mut().remove_abandoned_drafts();
        }
        if request.purpose != Purpose::Repair {
            self.state.note(Note::Begun);
        }
        if request.purpose == Purpose::Boot && request.selection == Selection::All {
            self.state.note(Note::Booting);
        }
        if request.purpose == Purpose::Boot {
            let to_run = walk.plan.iter().filter(|planned| planned.decision.has_work());
            source::prefetch(&services.connections.source, to_run.map(|planned| planned.step));
        }
        match services.stage {
            BundleStage::Image => bake::mark_baking()?,
            BundleStage::Boot if is_outermost => bake::unmark_baking()?,
            BundleStage::Boot => {}
        }

        downloads::start(&walk, &mut self.output)?;
        let same_bundle =
            self.previous.take().filter(|run| run.report().digest == request.pins.manifest);
        let earlier = same_bundle.map(|run| run.began.report.steps).unwrap_or_default();
        let report = self.recorder.watch();
        let mut acting = Acting::new(&walk, &mut self.recorder, &mut self.output, earlier);
        let mut result = acting.take_all();
        let has_succeeded =
            result.is_ok() && acting.failures.is_empty() && unfinished(&report()).is_none();
        let is_image = services.stage == BundleStage::Image && acting.reboot.is_none();
        if has_succeeded {
            result = acting.conclude();
        }
        if has_succeeded && acting.reboot.is_none() && result.is_ok() {
            result = downloads::conclude(&walk);
        }
        if has_succeeded && is_image && result.is_ok() {
            result = bake::seal(&walk, &mut acting);
        }
        let Acting { failures, decisions, undone, held, reboot, waits_for_reboot, .. } = acting;
        self.failures = failures;
        self.decisions = decisions;
        self.undone = undone;
        let mut claims = walk.claims.borrow_mut();
        if has_succeeded && result.is_ok() && services.stage == BundleStage::Boot {
            self.recorder.tolerate(progress::record_version(
                request,
                Progress::Succeeded,
                &self.state,
            ));
            let kept = claims.discard_copies(&self.state.applied().history().superseded());
            kept.iter().for_each(console::warn);
            self.undone.extend(kept.into_iter().map(Undone::Kept));
        }
        self.recorder
            .tolerate(claims.close().and_then(|()| held.copy_below_mounts(&claims.file())));
        result.map(|()| (reboot, waits_for_reboot))
    }
}
