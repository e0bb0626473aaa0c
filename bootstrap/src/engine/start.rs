//! From the stub's pins to a verified bundle that this process alone is running.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result};
use bootpack_bundle::report::State;
use bootpack_bundle::{BundleKey, BundleStage, Location, Pins, Proxy, Verified};
use bootpack_runners::ProcessId;
use nix::sys::stat::{Mode, umask};

use super::bundle_run::BundleRun;
use super::lock::Lock;
use super::{Lineage, Selection, install, lineage, notice};
use crate::halt::{self, Deadline, Task};
use crate::journal::{Began, Ended, Recorder, records};
use crate::net::{Library, Metadata, Reporter};
use crate::process::Tail;
use crate::{console, mask};

/// Until its manifest is read, a run's record goes by this and its process.
pub const UNNAMED: &str = "starting=";

pub struct Order {
    pub store: Location,
    pub pins: Pins,
    pub proxy: Option<Proxy>,
    pub lineage: Lineage,
    pub selection: Selection,
}

#[derive(Clone)]
pub struct Services {
    pub metadata: Option<Arc<Metadata>>,
    pub library: Arc<Library>,
}

/// A bundle that may be run now.
pub struct Admitted {
    pub bundle: Verified,
    pub services: Services,
    pub lock: Lock,
    pub began: Began,
    pub start: Instant,
}

pub fn run(mut order: Order) -> Result<ExitCode> {
    let start = Instant::now();
    umask(Mode::from_bits_truncate(0o022));
    halt::catch_signals()?;
    hide_inherited_secrets(&order);
    let metadata = Metadata::for_store(&order.store);
    let library = Library::new(order.store.clone(), metadata.clone(), order.proxy.as_ref());
    let services = Services { metadata, library };
    let mut unnamed = Recorder::begin(unnamed_beginning(&order), start, None)
        .context("bootpack-vm must run as root")?;

    let (library, pins) = (services.library.clone(), order.pins.clone());
    let bundle = Task::start(move || library.bundle(&pins))?;
    let metadata = services.metadata.clone();
    let instance_id = Task::start(move || instance_id(metadata.as_deref()))?;
    if order.lineage.announces() {
        notice::running();
    }
    if let Err(error) = install::install_command() {
        console::warn(format!("{error:#}"));
    }
    let ready = instance_id.finish(Deadline::NONE).and_then(|id| {
        unnamed.run().0.report.instance_id = id;
        bundle.finish(Deadline::NONE)
    });
    let bundle = match ready {
        Ok(bundle) => bundle,
        Err(error) => return Ok(fail_early(&mut unnamed, &order, &services, &error)),
    };

    let key = &bundle.manifest().bundle;
    unnamed.run().0.report.bundle = key.clone();
    let lock = match Lock::acquire(key, &mut order.lineage) {
        Ok(lock) => lock,
        Err(error) => {
            // The run that has the lock, or that encloses this one, speaks for the machine.
            unnamed.remove_record();
            return Err(error);
        }
    };
    let began = named_beginning(unnamed.run().0.clone(), &lock, &bundle, &order.lineage);
    let admitted = Admitted { bundle, services: services.clone(), lock, began, start };
    match BundleRun::begin(&admitted, &order) {
        Ok(run) => {
            unnamed.remove_record();
            Ok(run.finish())
        }
        Err(error) => Ok(fail_early(&mut unnamed, &order, &services, &error)),
    }
}

fn hide_inherited_secrets(order: &Order) {
    let proxies = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]
        .into_iter()
        .filter_map(|name| env::var(name).ok());
    proxies
        .chain(order.proxy.iter().map(|proxy| proxy.url.clone()))
        .for_each(|url| mask::hide_password_in(&url));
    for name in env::var(lineage::MASKED).unwrap_or_default().split_whitespace() {
        mask::hide(env::var_os(name).unwrap_or_default().as_encoded_bytes());
    }
}

fn instance_id(metadata: Option<&Metadata>) -> Result<String> {
    let id = match metadata {
        Some(metadata) => metadata
            .get("instance/id", Deadline::NONE)?
            .context("the metadata server has no instance/id")?,
        None => fs::read_to_string("/etc/machine-id").unwrap_or_default(),
    };
    Ok(id.trim().to_owned())
}

/// A store's folder ends with the deployment and the name, which will do until the key is known.
fn unnamed_beginning(order: &Order) -> Began {
    let store = order.store.to_string();
    let mut parts = store.rsplit('/').map(str::to_owned);
    let (name, deployment) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let mut report =
        records::blank_report(BundleKey { deployment, name, role: None }, order.pins.manifest);
    let parent = order.lineage.parent.clone();
    report.parent = parent.as_ref().map(|parent| parent.step.clone());
    let (executor, signer) = (ProcessId::current().to_string(), order.pins.key.clone());
    Began { name: format!("{UNNAMED}{executor}"), report, store, signer, executor, parent }
}

fn named_beginning(mut began: Began, lock: &Lock, bundle: &Verified, lineage: &Lineage) -> Began {
    began.name = lock.name.clone();
    began.parent = lineage.parent.clone();
    began.report.parent = lineage.parent.as_ref().map(|parent| parent.step.clone());
    began.report.stage =
        if lineage.is_inside_bake { BundleStage::Image } else { bundle.manifest().stage };
    began.report.step_count = bundle.manifest().steps.len();
    began
}

fn fail_early(
    recorder: &mut Recorder,
    order: &Order,
    services: &Services,
    error: &anyhow::Error,
) -> ExitCode {
    let error = mask::text(&format!("{error:#}"));
    let (state, duration_ms) = (State::Failed, recorder.elapsed_ms());
    recorder.end(Ended {
        state,
        duration_ms,
        step: None,
        error: Some(error.clone()),
        log_tail: Vec::new(),
        stopped: false,
    });
    if order.lineage.announces() {
        let run = recorder.run();
        notice::ended(run.name(), run.report());
    }
    if let Some(metadata) = &services.metadata {
        Reporter::start(metadata.clone(), recorder.watch(Tail::default())).finish();
    }
    console::error(error);
    ExitCode::FAILURE
}
