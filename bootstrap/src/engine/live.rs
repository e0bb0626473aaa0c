//! A verified bundle beside a running machine: to compare them, and to run what differs.

use std::time::Instant;

use anyhow::{Context, Result};
use bootpack_bundle::report::State;
use bootpack_bundle::{BundleStage, Manifest, Step, Verified, ensure_with};
use bootpack_runners::RunName;
use bootpack_runners::codes::INSIDE_A_RUN;

use super::fetched::{Fetched, instance_id};
use super::lock::Lock;
use super::request::RunRequest;
use super::run::BundleRun;
use super::services::{Attempt, Connections, Services};
use super::session::Exit;
use super::summary::Summary;
use super::walk::{self, Checked, Goal, Nested, Outset, Survey};
use super::{install, notice, preflight, recovery};
use crate::applied::{AppliedState, RunState, StateFile, ThisBoot};
use crate::deadline::Deadline;
use crate::identity::BootId;
use crate::journal::{Parent, records};
use crate::migrations::Migration;
use crate::process::{OUTSIDE_STEPS, StepOutput};
use crate::{mask, paths, platform};

/// It holds the bundle's lock. Until [`Self::run`], only the cache is written to.
pub struct LiveBundle<'a> {
    bundle: &'a Verified,
    request: RunRequest,
    services: Services,
    state: AppliedState,
    migration: Option<Migration>,
    /// The manifest that the machine ran last, if that is another one and the cache has it.
    pub earlier: Option<Manifest>,
    lock: Lock,
}

impl<'a> LiveBundle<'a> {
    /// Takes the bundle's lock, waiting for a run that has it.
    pub fn open(
        bundle: &'a Verified,
        mut request: RunRequest,
        connections: Connections,
    ) -> Result<Self> {
        let manifest = bundle.manifest();
        let parent = request.lineage.parent.clone();
        let lock = Lock::acquire(&manifest.bundle, &mut request.lineage)?;
        ensure_with!(
            request.lineage.parent == parent,
            INSIDE_A_RUN,
            "{} is running this very command, which would have to wait for it to end",
            manifest.bundle
        );
        Self::with_lock(bundle, request, connections, lock)
    }

    /// `None` while another process has the bundle's lock.
    pub fn try_open(
        bundle: &'a Verified,
        request: RunRequest,
        connections: Connections,
    ) -> Result<Option<Self>> {
        let lock = Lock::try_acquire(&request.lineage.run_name(&bundle.manifest().bundle))?;
        lock.map(|lock| Self::with_lock(bundle, request, connections, lock)).transpose()
    }

    fn with_lock(
        bundle: &'a Verified,
        request: RunRequest,
        connections: Connections,
        lock: Lock,
    ) -> Result<Self> {
        let manifest = bundle.manifest();
        let instance = instance_id(&*connections.platform)?;
        let (state, migration) = recovery::read_state(&lock.name, &request.store, instance)?;
        let earlier = recovery::earlier_manifest(&state, bundle.digest());
        earlier
            .iter()
            .flat_map(|manifest| &manifest.proxy)
            .for_each(|proxy| mask::hide_password_in(&proxy.url));
        let services =
            Services::new(lock.name.clone(), BundleStage::Boot, manifest, &request, connections);
        Ok(Self { bundle, request, services, state, migration, earlier, lock })
    }

    pub fn state(&self) -> &AppliedState {
        &self.state
    }

    pub fn name(&self) -> &RunName {
        &self.lock.name
    }

    pub fn steps(&self) -> &'a [Step] {
        &self.bundle.manifest().steps
    }

    pub fn check_machine(&self) -> Result<()> {
        preflight::refuse(self.unmet_constraints()?)
    }

    /// How the machine falls short of the bundle's `base` and `constraints`, if it does.
    pub fn unmet_constraints(&self) -> Result<Option<String>> {
        let output = &mut StepOutput::unlogged();
        let tools = self.services.tools(Attempt::unlimited(OUTSIDE_STEPS), output);
        preflight::unmet(self.bundle.manifest(), BundleStage::Boot, &self.services.machine, &tools)
    }

    /// Works out what a run would do, also in the nested bundles.
    pub fn survey(&self, goal: Goal) -> Result<Survey> {
        let unmet = if goal == Goal::Compare { self.unmet_constraints()? } else { None };
        let nested = self.survey_nested(goal)?;
        let survey = walk::look(self.outset(), &|| self.copy_of_state(), nested, goal);
        self.services.workspace.remove();
        let mut survey = survey?;
        survey.unmet = unmet;
        Ok(survey)
    }

    /// Runs this bundle's checks, but not those of nested ones.
    pub fn run_checks(&self, deadline: Deadline) -> Result<Vec<Checked>> {
        let checked = walk::run_checks(self.outset(), &self.copy_of_state()?, deadline);
        self.services.workspace.remove();
        checked
    }

    fn outset(&self) -> Outset<'_> {
        Outset {
            manifest: self.bundle.manifest(),
            earlier: self.earlier.as_ref(),
            request: &self.request,
            services: &self.services,
            migration: self.migration.as_ref(),
        }
    }

    fn copy_of_state(&self) -> Result<RunState> {
        Ok(RunState::new(StateFile::in_memory(self.state.clone()), ThisBoot::read(self.name())?))
    }

    /// Whether `status` already says that this very bundle has succeeded in this boot.
    pub fn is_reported_as_done(&self) -> bool {
        let last = records::read(&paths::record(self.name())).ok().flatten();
        last.as_ref().map(|run| run.report()).is_some_and(|report| {
            report.state == State::Succeeded
                && report.digest == self.bundle.digest()
                && report.boot_id == BootId::current().0
        })
    }

    /// Whether a rollback has begun and not ended.
    pub fn is_rolling_back(&self) -> bool {
        self.state.history().current().is_some_and(|version| version.is_rolling_back)
    }

    /// `survey` is that of [`Goal::Prepare`]. An error means that nothing has been changed.
    pub fn run(
        self,
        survey: Survey,
        on_end: &mut dyn FnMut(Summary, Option<Survey>),
    ) -> Result<Exit> {
        let start = Instant::now();
        let mut began =
            self.request.began(self.name().clone(), self.bundle.manifest().bundle.clone());
        began.report.instance_id = self.state.instance().0.clone();
        began.report.step_count = self.steps().len();
        let run = BundleRun::begin(self.bundle, &self.request, || self.services, began, start)?;
        if self.request.lineage.announces() {
            notice::running();
        }
        install::install_command();
        Ok(run.finish(Some(survey), on_end))
    }

    /// Each nested stub updates itself when its step runs. A look at them beforehand shows their steps
    /// in a dry run and in `drift`, and fetches what they need before the first change.
    fn survey_nested(&self, goal: Goal) -> Result<Nested> {
        let mut nested = Nested::new();
        for step in self.steps() {
            // Only the executable that a stub pins is sure to read its bundle, so others are left to it.
            let is_ours = |stub: &bootpack_bundle::stub::Stub| {
                stub.executable(self.services.machine.arch)
                    .is_some_and(|pinned| install::is_running(&pinned))
            };
            let is_finished = || {
                self.state
                    .step(&step.id)
                    .is_some_and(|last| last.once && last.fingerprint == step.fingerprint())
            };
            let Some(stub) = step.nested_stub().filter(|stub| is_ours(stub) && !is_finished())
            else {
                continue;
            };
            let mut follow = || {
                let fetched = Fetched::of_stub(&stub, platform::detect(&stub.store, false))?
                    .inside(Some(self.as_parent(&step.id)));
                if fetched.bundle.manifest().stage == BundleStage::Boot {
                    let mut request = RunRequest {
                        runs_all: self.request.runs_all,
                        ..fetched.request(self.request.purpose)
                    };
                    request.lineage.outer_bundle = Some(self.bundle.digest());
                    request.lineage.depth = self.request.lineage.depth + 1;
                    let live =
                        LiveBundle::open(&fetched.bundle, request, fetched.connections.clone())?;
                    if goal != Goal::Compare {
                        live.check_machine()?;
                    }
                    nested.insert(step.id.clone(), live.survey(goal)?);
                }
                anyhow::Ok(())
            };
            follow().with_context(|| format!("cannot prepare the bundle that {} runs", step.id))?;
        }
        Ok(nested)
    }

    /// What a stub finds as its parent when it is the step `id`.
    fn as_parent(&self, id: &str) -> Parent {
        let outermost = self.request.lineage.parent.as_ref().map(|parent| &parent.outermost_run);
        let outermost_run = outermost.unwrap_or(self.name()).clone();
        Parent { run: self.name().clone(), step: id.to_owned(), outermost_run }
    }
}
