//! A verified bundle beside a running machine: to compare them, and to run what differs.

use std::time::Instant;

use anyhow::Result;
use bootpack_bundle::report::State;
use bootpack_bundle::{BundleStage, Manifest, Step, Verified, ensure_with};
use bootpack_runners::codes::INSIDE_A_RUN;
use bootpack_runners::{ProcessId, RunName, StepContext};

use super::fetch_ahead::FetchedAhead;
use super::lock::Lock;
use super::reboot::PendingReboot;
use super::request::RunRequest;
use super::run::BundleRun;
use super::services::{Connections, Services};
use super::session::Exit;
use super::summary::Summary;
use super::{fetch_ahead, install, notice, planning, preflight, recovery};
use crate::applied::{AppliedState, Update};
use crate::identity::{BootId, InstanceId};
use crate::journal::{Began, Parent, records};
use crate::planner::{self, Plan, Selection};
use crate::process::OUTSIDE_STEPS;
use crate::{mask, paths, source};

/// It holds the bundle's lock. Until [`Self::run`], only the cache is written to.
pub struct LiveBundle<'a> {
    bundle: &'a Verified,
    request: RunRequest,
    services: Services,
    state: AppliedState,
    /// The manifest that the machine ran last, if that is another one and the cache has it.
    earlier: Option<Manifest>,
    /// The steps that [`planner::uncovered`] makes due. `state` has them, and the disk not yet.
    due: Vec<String>,
    lock: Lock,
}

impl<'a> LiveBundle<'a> {
    pub fn open(
        bundle: &'a Verified,
        mut request: RunRequest,
        connections: Connections,
        instance: InstanceId,
    ) -> Result<Self> {
        let (manifest, parent) = (bundle.manifest(), request.lineage.parent.clone());
        let lock = Lock::acquire(&manifest.bundle, &mut request.lineage)?;
        ensure_with!(
            request.lineage.parent == parent,
            INSIDE_A_RUN,
            "{} is running this very command, which would have to wait for it to end",
            manifest.bundle
        );
        let mut state = recovery::read_state(&lock.name, &request.store, instance.clone())?;
        let last = state.history().current().map(|version| version.manifest);
        let earlier =
            last.filter(|it| *it != bundle.digest()).and_then(|it| source::cached_manifest(&it));
        let uncovered =
            earlier.iter().flat_map(|it| planner::uncovered(&it.steps, &manifest.steps));
        let due: Vec<_> = uncovered.map(|step| step.id.clone()).collect();
        due.iter().for_each(|id| state.update(&instance, Update::Due(id.clone())));
        let proxy = earlier.iter().flat_map(|it| &it.proxy);
        proxy.for_each(|proxy| mask::hide_password_in(&proxy.url));
        let services =
            Services::new(lock.name.clone(), BundleStage::Boot, manifest, &request, connections);
        Ok(Self { bundle, request, services, state, earlier, due, lock })
    }

    pub fn state(&self) -> &AppliedState {
        &self.state
    }

    /// Those of the bundle that the machine is leaving.
    pub fn earlier_steps(&self) -> &[Step] {
        self.earlier.as_ref().map_or(&[], |manifest| &manifest.steps)
    }

    pub fn select(&mut self, selection: Selection) {
        self.request.selection = selection;
    }

    pub fn plan(&self) -> Result<Plan<'a>> {
        planning::plan(self.bundle.manifest(), &self.request, &self.services, &self.state)
    }

    /// Gives `work` the context of the step `id`. It must change nothing.
    pub fn look<T>(&self, id: &str, work: impl FnOnce(&StepContext) -> T) -> T {
        self.services.look(id, work)
    }

    pub fn check_machine(&self) -> Result<()> {
        self.look(OUTSIDE_STEPS, |context| preflight::check(self.bundle.manifest(), context))
    }

    /// The step that needs a reboot which has not happened.
    pub fn reboot_owed(&self) -> Option<String> {
        PendingReboot::read(&self.lock.name).step_among(&self.bundle.manifest().steps)
    }

    /// Whether `status` already says that this very bundle has succeeded in this boot.
    pub fn is_reported_as_done(&self) -> bool {
        let last = records::read(&paths::record(&self.lock.name)).ok().flatten();
        last.as_ref().map(|run| run.report()).is_some_and(|report| {
            (report.state, report.digest) == (State::Succeeded, self.bundle.digest())
                && report.boot_id == BootId::current().0
        })
    }

    /// Whether, as a stub nested in an update, it runs only what differs. One that has not changed
    /// was started for another reason, such as `watch`, and runs as at a boot.
    pub fn moves_with_its_parent(&self) -> bool {
        let current = self.state.history().current();
        self.bundle.manifest().stage == BundleStage::Boot
            && current.is_none_or(|it| it.manifest != self.bundle.digest() || !it.has_succeeded)
    }

    pub fn name(&self) -> &RunName {
        &self.lock.name
    }

    /// What a stub finds as its parent when it is the step `id`.
    pub fn as_parent(&self, id: &str) -> Parent {
        let outermost = self.request.lineage.parent.as_ref().map(|it| &it.outermost_run);
        let outermost_run = outermost.unwrap_or(self.name()).clone();
        Parent { run: self.name().clone(), step: id.to_owned(), outermost_run }
    }

    /// What the cache cannot take stays on the disk until the result is dropped.
    pub fn fetch_ahead(&self, plan: &Plan) -> Result<FetchedAhead> {
        let fetched = FetchedAhead(self.services.workspace.fetched_ahead());
        fetch_ahead::fetch(plan, self.earlier_steps(), &self.services).map(|()| fetched)
    }

    /// `plan` is that of [`Self::plan`]. An error means that nothing has been changed.
    pub fn run(self, plan: &Plan, on_end: &mut dyn FnMut(Summary)) -> Result<Exit> {
        let (start, began) = (Instant::now(), self.began());
        let mut fetched = Some(self.fetch_ahead(plan)?);
        let services = || self.services;
        let run = BundleRun::begin(self.bundle, &self.request, services, &self.due, began, start)?;
        if self.request.lineage.announces() {
            notice::running();
        }
        install::install_command();
        Ok(run.finish(&mut |summary| {
            // A reboot may follow, which this process does not outlast.
            drop(fetched.take());
            on_end(summary)
        }))
    }

    fn began(&self) -> Began {
        let (manifest, parent) = (self.bundle.manifest(), self.request.lineage.parent.clone());
        let mut report = records::blank_report(manifest.bundle.clone(), self.bundle.digest());
        report.instance_id = self.state.instance().0.clone();
        report.step_count = manifest.steps.len();
        report.parent = parent.as_ref().map(|parent| parent.step.clone());
        Began {
            name: self.lock.name.clone(),
            report,
            store: self.request.store.clone(),
            signer: self.request.pins.key.clone(),
            executor: ProcessId::current(),
            parent,
            keeps_applied_state: true,
            purpose: Some(self.request.purpose),
        }
    }
}
