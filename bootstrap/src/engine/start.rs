//! From the stub's pins to a verified bundle that this process alone is running.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_bundle::report::attribute_name;
use bootpack_bundle::{BundleKey, BundleStage, Verified};
use bootpack_runners::{ProcessId, RunName};

use super::lineage::Lineage;
use super::live::LiveBundle;
use super::lock::Lock;
use super::reboot::is_pretended;
use super::request::RunRequest;
use super::run::BundleRun;
use super::services::{Connections, Services};
use super::session::{Exit, Session};
use super::walk::Goal;
use super::{install, notice};
use crate::deadline::{Deadline, Task};
use crate::failure::Failure;
use crate::journal::{Ended, Recorder, records};
use crate::platform::{self, Reporter};
use crate::{console, mask, panic, source};

/// When the bundle takes longer than this to arrive, the run reports its start without it.
const REPORT_WITHOUT_BUNDLE_AFTER: Duration = Duration::from_secs(1);

/// This forks, so it must be called before any thread has started.
pub fn run(mut request: RunRequest) -> Result<ExitCode> {
    let start = Instant::now();
    let session = Session::start(Some(&request))?;
    request.proxy.iter().for_each(|proxy| mask::hide_password_in(&proxy.url));

    let mut early = begin_unverified(&request, start)?;
    let platform = platform::detect(&request.store, is_pretended());
    let source = source::open(&request.store, platform.clone(), request.proxy.as_ref());
    let connections = Connections { platform, source };
    let exit = match panic::catch(|| fetch(&request, &connections, &mut early)) {
        Ok(bundle) => run_verified(&bundle, &mut request, connections, early, start)?,
        Err(error) => fail_early(early, &request, &connections, error),
    };
    Ok(session.end(exit))
}

/// A store's folder ends with the deployment and the name, which will do until the key is known.
fn begin_unverified(request: &RunRequest, start: Instant) -> Result<Recorder> {
    let store = request.store.to_string();
    let mut parts = store.rsplit('/').map(str::to_owned);
    let (name, deployment) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let key = BundleKey { deployment, name, role: None };
    let began = request.began(RunName::unverified(ProcessId::current()), key);
    Recorder::begin(began.clone(), start, None).or_else(|_| {
        // An earlier success must not outlast this run, and removing it may make room.
        records::forget(&began.name, |run| run.began.store == began.store);
        Recorder::begin(began, start, None)
    })
}

/// Fetches the bundle and the instance's id, and meanwhile does what needs neither.
fn fetch(
    request: &RunRequest,
    connections: &Connections,
    early: &mut Recorder,
) -> Result<Verified> {
    let (source, pins, platform) =
        (connections.source.clone(), request.pins.clone(), connections.platform.clone());
    let bundle = Task::start(move || source.bundle(&pins))?;
    let instance = Task::start(move || platform.instance_id())?;
    if request.lineage.announces() {
        notice::running();
    }
    install::install_command();
    early.run().began.report.instance_id = instance.finish(Deadline::NONE)?.0;
    // The guest attribute still tells of the boot before this one.
    let is_slow = bundle.ends_by(Deadline::after(REPORT_WITHOUT_BUNDLE_AFTER)).is_err();
    let _reporter = is_slow.then(|| early_reporter(early, request, connections));
    bundle.finish(Deadline::NONE)
}

fn run_verified(
    bundle: &Verified,
    request: &mut RunRequest,
    mut connections: Connections,
    early: Recorder,
    start: Instant,
) -> Result<Exit> {
    let manifest = bundle.manifest();
    early.run().began.report.bundle = manifest.bundle.clone();
    manifest.proxy.iter().for_each(|proxy| mask::hide_password_in(&proxy.url));
    if let Some(source) =
        source::reopen_for(manifest, &request.store, request.proxy.as_ref(), &connections.platform)
    {
        connections.source = source;
    }
    let enclosing = Lineage::enclosing_purpose().filter(|_| request.lineage.parent.is_some());
    if let Some(purpose) = enclosing.filter(|_| manifest.stage == BundleStage::Boot) {
        let request =
            RunRequest { purpose, runs_all: Lineage::is_asked_to_run_all(), ..request.clone() };
        let opened = LiveBundle::open(bundle, request, connections.clone());
        early.remove_record();
        let live = opened?;
        live.check_machine()?;
        let survey = live.survey(Goal::Prepare)?;
        return live.run(survey, &mut |_, _| {});
    }
    let lock = match Lock::acquire(&manifest.bundle, &mut request.lineage) {
        Ok(lock) => lock,
        // Another run has the lock or encloses this one, and `status` should show that run.
        Err(error) if Lock::is_due_to_another_run(&error) => {
            early.remove_record();
            if request.lineage.announces() {
                notice::update(None);
            }
            return Err(error);
        }
        Err(error) => return Ok(fail_early(early, request, &connections, error)),
    };
    let mut began = early.run().began.clone();
    (began.name, began.parent) = (lock.name.clone(), request.lineage.parent.clone());
    began.report.parent = began.parent.as_ref().map(|parent| parent.step.clone());
    began.report.stage =
        if request.lineage.is_inside_bake { BundleStage::Image } else { manifest.stage };
    began.report.step_count = manifest.steps.len();
    let (name, stage) = (began.name.clone(), began.report.stage);
    let services = || Services::new(name, stage, manifest, request, connections.clone());
    match panic::catch(|| BundleRun::begin(bundle, request, services, began, start)) {
        Ok(run) => {
            early.remove_record();
            Ok(run.finish(None, &mut |_, _| {}))
        }
        Err(error) => Ok(fail_early(early, request, &connections, error)),
    }
}

fn early_reporter(early: &Recorder, request: &RunRequest, connections: &Connections) -> Reporter {
    let name =
        request.attribute.clone().unwrap_or_else(|| attribute_name(&early.run().report().bundle));
    let origin = request.origin(early.run().name());
    Reporter::start(Arc::clone(&connections.platform), name, origin, early.watch())
}

fn fail_early(
    mut early: Recorder,
    request: &RunRequest,
    connections: &Connections,
    error: anyhow::Error,
) -> Exit {
    let failure = Failure::from(error);
    early.end(Ended::failed(failure.clone(), early.elapsed_ms()));
    if request.lineage.announces() {
        notice::update(Some(&early.run()));
    }
    early_reporter(&early, request, connections).finish();
    console::error(failure.labelled());
    Exit::Code(ExitCode::FAILURE)
}
