//! What comes before and after the steps of a verified bundle.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use bootpack_bundle::report::{Outcome, Report, State};
use bootpack_bundle::{BundleStage, Manifest};
use bootpack_runners::{Host, disk};

use super::host::RunHost;
use super::plan::{Circumstances, Plan, runs_once};
use super::reboot::{self, Debt, Request};
use super::receipt::{self, Baked, Receipt};
use super::start::{Admitted, UNNAMED};
use super::steps::{Failure, Reboot, Steps};
use super::{Order, Selection, install, lineage, notice, preflight};
use crate::halt::{self, Deadline, Task};
use crate::journal::{Ended, History, Journal, Recorder, Run, journal_path, records};
use crate::net::{Library, Reporter};
use crate::{clock, console, mask, paths, process};

pub struct BundleRun<'a> {
    manifest: &'a Manifest,
    order: &'a Order,
    host: RunHost,
    recorder: Recorder,
    history: History,
    /// The last run of this name in this boot.
    previous: Option<Run>,
    debt: Debt,
    failures: Vec<Failure>,
}

impl<'a> BundleRun<'a> {
    pub fn begin(admitted: &'a Admitted, order: &'a Order) -> Result<Self> {
        let (manifest, name) = (admitted.bundle.manifest(), &admitted.lock.name);
        let began = admitted.began.clone();
        let previous = records::read(&records::record_path(name))?;
        if let Some(step) = previous.as_ref().and_then(Run::running_step)
            && process::end_leftovers(&lineage::marks(name, &step.id))
        {
            console::say(format!(
                "ended the processes of {} that a killed run left behind",
                step.id
            ));
        }
        let previous = previous.map(Run::closed);

        paths::private_folder(paths::JOURNALS)?;
        let (mut journal, history) = Journal::open(journal_path(name), &began.report.instance_id)?;
        if let Some(run) =
            history.latest.as_ref().filter(|run| run.report().state == State::Running)
        {
            let _ = run.obituary().iter().try_for_each(|event| journal.append(&event.to_line()));
            console::say(format!(
                "the last run was interrupted{}",
                place_of_interruption(run, manifest)
            ));
        }

        let mut services = admitted.services.clone();
        if let Some(proxy) =
            manifest.proxy.as_ref().filter(|&proxy| Some(proxy) != order.proxy.as_ref())
        {
            mask::hide_password_in(&proxy.url);
            services.library =
                Library::new(order.store.clone(), services.metadata.clone(), Some(proxy));
        }
        let host = RunHost::new(
            name,
            services,
            &order.lineage,
            began.report.stage,
            manifest.proxy.clone(),
        );
        let recorder = Recorder::begin(began, admitted.start, Some(journal))?;
        let debt = Debt::read(name);
        Ok(Self { manifest, order, host, recorder, history, previous, debt, failures: Vec::new() })
    }

    pub fn finish(mut self) -> ExitCode {
        let digest = self.order.pins.manifest;
        console::say(format!("running {} (bundle {})", self.manifest.bundle, digest.short()));
        self.forget_superseded_runs();
        let mut reporter = self.start_reporter();
        let chores = self.start_chores();
        let mut reboot = self.take_steps().unwrap_or_else(|error| {
            self.failures.push(error.into());
            None
        });
        if let Err(error) = chores.and_then(|chores| chores.finish(Deadline::NONE))
            && halt::stop_signal().is_none()
        {
            console::warn(format!("{error:#}"));
        }
        self.host.workspace.remove();
        self.host.services.library.trim(&digest);

        if let Some(Reboot::For(step)) = &reboot
            && let Err(error) = reboot::check_allowed(
                self.host.services.metadata.as_deref(),
                self.history.reboots(step),
            )
        {
            self.fail_at(step, &error);
            reboot = None;
        }
        if let Some(reboot) = reboot {
            let (Reboot::For(step) | Reboot::During(step)) = &reboot;
            self.end(State::Rebooting, Some(step.clone()), None, reporter.take());
            match self.go_down(&reboot) {
                Ok(code) => return code,
                Err(error) => self.fail_at(step, &error),
            }
        }
        self.conclude(reporter)
    }

    /// A run stands in for earlier ones that failed before they knew their bundle, and for those
    /// that were nested in its predecessor.
    fn forget_superseded_runs(&self) {
        let (store, name) = (self.order.store.to_string(), &self.host.name);
        let is_whole = matches!(self.order.selection, Selection::All);
        records::forget_stub_failures(&store);
        records::forget(name, |run| {
            let parent = run.0.parent.as_ref();
            run.name().starts_with(UNNAMED)
                && run.0.store == store
                && parent == self.order.lineage.parent.as_ref()
                || is_whole && parent.is_some_and(|parent| parent.outermost_run == *name)
        });
    }

    fn start_reporter(&self) -> Option<Reporter> {
        let metadata = self.host.services.metadata.clone()?;
        Some(Reporter::start(metadata, self.recorder.watch(self.host.tail.clone())))
    }

    /// What no step waits for.
    fn start_chores(&self) -> Result<Task<()>> {
        let announces = self.order.lineage.announces();
        let has_built_ins = self.manifest.steps.iter().any(|step| !step.is_runner());
        Task::start(move || {
            process::trim_logs();
            install::remove_abandoned_downloads();
            if has_built_ins {
                install::make_command_durable()?;
            }
            if announces { notice::install_profile_script() } else { Ok(()) }
        })
    }

    fn take_steps(&mut self) -> Result<Option<Reboot>> {
        let (manifest, stage) = (self.manifest, self.host.stage());
        let is_outermost = self.order.lineage.parent.is_none();
        let is_whole = matches!(self.order.selection, Selection::All);
        if is_outermost {
            Request::withdraw_if_abandoned();
        }
        self.host.create_folders()?;
        preflight::check(manifest, stage, self.host.machine(), &self.host)?;
        let receipt = Receipt::read()?;
        let given = Circumstances {
            machine: self.host.machine(),
            stage,
            history: &self.history,
            receipt: &receipt,
        };
        let plan = Plan::new(&manifest.steps, &self.order.selection, &given)?;
        self.host.services.library.prefetch(plan.blobs());
        match stage {
            BundleStage::Image => receipt::mark_baking()?,
            BundleStage::Boot if is_outermost => receipt::unmark_baking()?,
            BundleStage::Boot => {}
        }
        if is_whole {
            bootpack_runners::before_steps(&self.host, manifest)?;
        }

        let same_bundle = self
            .previous
            .take()
            .filter(|run| !is_whole && run.report().digest == self.order.pins.manifest);
        let earlier = same_bundle
            .into_iter()
            .flat_map(|run| run.0.report.steps)
            .map(|step| (step.id.clone(), step));
        let mut steps =
            Steps::new(&mut self.host, &mut self.recorder, &mut self.debt, earlier.collect());
        let reboot = steps.take_all(&plan);
        let baked = steps.baked;
        self.failures = steps.failures;
        if stage == BundleStage::Image
            && reboot.is_none()
            && shortfall(self.recorder.run().report()).is_none()
            && self.failures.is_empty()
        {
            self.seal_image(baked)?;
        }
        Ok(reboot)
    }

    /// Leaves the receipt and a warm cache, and nothing that speaks of this instance.
    fn seal_image(&mut self, baked: Vec<(String, Baked)>) -> Result<()> {
        self.host
            .services
            .library
            .warm(self.manifest.steps.iter().flat_map(|step| step.action.blobs()))?;
        self.recorder.sync_filesystem()?;
        Receipt::extend(baked)?;
        if self.order.lineage.parent.is_none() {
            disk::remove_file(Path::new(paths::BAKE_UNFINISHED))?;
        }
        let _ = fs::remove_dir_all(Path::new(paths::LOGS).join(&self.host.name));
        disk::remove_file(&journal_path(&self.host.name)).map(drop)
    }

    fn fail_at(&mut self, step: &str, error: &anyhow::Error) {
        let failure = Failure::from(anyhow!("{step} failed: {error:#}"));
        self.failures.push(Failure { step: Some(step.to_owned()), ..failure });
    }

    /// Returns only where the reboot is pretended or cannot be made.
    fn go_down(&mut self, reboot: &Reboot) -> Result<ExitCode> {
        if let Reboot::For(step) = reboot {
            Request::announce(self.recorder.run().outermost())?;
            if reboot::is_pretended() {
                self.debt.write_off();
                console::say(format!(
                    "{step} asks for a reboot; a VM would reboot now and then go on"
                ));
            } else {
                console::say(format!("rebooting for {step}; the run goes on at the next boot"));
                reboot::start(&self.host).inspect_err(|_| Request::withdraw())?;
            }
        }
        if reboot::is_pretended() { Ok(ExitCode::SUCCESS) } else { halt::await_shutdown() }
    }

    fn conclude(mut self, reporter: Option<Reporter>) -> ExitCode {
        let errors: Vec<_> = self.failures.iter().map(|failure| failure.error.clone()).collect();
        let unfinished = shortfall(self.recorder.run().report());
        // The last failure is the one that stopped the run, if any did.
        match self.failures.pop().or(unfinished) {
            None => {
                self.end(State::Succeeded, None, None, reporter);
                let took = clock::readable(self.recorder.elapsed_ms());
                console::say(format!("{} succeeded in {took}", self.manifest.bundle));
                ExitCode::SUCCESS
            }
            Some(failure) => {
                let remark = format!("the run as a whole has not succeeded: {}", failure.error);
                self.end(State::Failed, failure.step.clone(), Some(failure), reporter);
                if errors.is_empty() {
                    // Only a `rerun` of some steps, all of which went well, gets here.
                    console::say(remark);
                    return ExitCode::SUCCESS;
                }
                errors.iter().for_each(console::error);
                ExitCode::FAILURE
            }
        }
    }

    fn end(
        &mut self,
        state: State,
        step: Option<String>,
        failure: Option<Failure>,
        reporter: Option<Reporter>,
    ) {
        let (error, log_tail) =
            failure.map_or((None, Vec::new()), |failure| (Some(failure.error), failure.log_tail));
        let duration_ms = self.recorder.elapsed_ms();
        let stopped = halt::stop_signal().is_some();
        self.recorder.end(Ended { state, duration_ms, step, error, log_tail, stopped });
        self.recorder.sync();
        if self.order.lineage.announces() {
            let run = self.recorder.run();
            notice::ended(run.name(), run.report());
        }
        // Without one, the last was spent on a reboot that then failed.
        if let Some(reporter) = reporter.or_else(|| self.start_reporter()) {
            reporter.finish();
        }
    }
}

/// After a power cut, only the start of a `once` step is sure to be the journal's last line.
fn place_of_interruption(run: &Run, manifest: &Manifest) -> String {
    let Some(last) = run.report().steps.last() else { return String::new() };
    let is_sure = run.report().boot_id == clock::boot_id()
        || manifest.steps.iter().any(|step| step.id == last.id && runs_once(step));
    let relation = match last.outcome {
        Outcome::Running if is_sure => "during",
        Outcome::Running => "during or after",
        _ => "after",
    };
    format!(" {relation} {}", last.id)
}

/// What keeps a run from being a success although none of the steps it took has failed.
fn shortfall(report: &Report) -> Option<Failure> {
    let failed = report
        .steps
        .iter()
        .find(|step| matches!(step.outcome, Outcome::Failed | Outcome::Interrupted));
    let error = match (failed, report.step_count - report.steps.len()) {
        (Some(step), _) => {
            format!("{} failed: {}", step.id, step.detail.as_deref().unwrap_or_default())
        }
        (None, 0) => return None,
        (None, left) => {
            format!("{left} of its steps did not run in this boot; see `bootpack-vm rerun --from`")
        }
    };
    Some(Failure { step: failed.map(|step| step.id.clone()), error, log_tail: Vec::new() })
}
