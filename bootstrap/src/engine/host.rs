//! What the engine lends to the steps of one run.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use bootpack_bundle::{Action, Blob, BundleStage, Content, Proxy, Step};
use bootpack_runners::{Finished, Host, Machine, Program, Supervisor};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::lineage::{self, Lineage};
use super::start::Services;
use super::workspace::Workspace;
use crate::halt::{Deadline, Task};
use crate::process::{self, Environment, OUTSIDE_STEPS, StepLog, Tail};
use crate::{console, mask, net, paths};

pub struct RunHost {
    pub name: String,
    pub services: Services,
    pub workspace: Workspace,
    pub tail: Tail,
    machine: Machine,
    stage: BundleStage,
    proxy: Option<Proxy>,
    depth: u32,
    environment: Environment,
    state_folder: PathBuf,
    reboot_file: PathBuf,
    secrets: RefCell<HashMap<String, Vec<u8>>>,
    log: RefCell<StepLog>,
    deadline: Deadline,
    wants_reboot: Cell<bool>,
    skip_reason: Cell<Option<String>>,
}

impl RunHost {
    pub fn new(
        name: &str,
        services: Services,
        lineage: &Lineage,
        stage: BundleStage,
        proxy: Option<Proxy>,
    ) -> Self {
        let workspace = Workspace::new(name);
        let reboot_file = PathBuf::from(format!("{}/{name}.reboot", paths::CONTROL));
        let mut environment = Environment::inherited(proxy.as_ref());
        lineage.pass_on(name, stage, &mut environment);
        environment.set(lineage::STEP, OUTSIDE_STEPS);
        environment.set("BOOTPACK_REBOOT_FILE", &reboot_file);
        environment.set("PWD", workspace.folder());
        Self {
            name: name.to_owned(),
            services,
            workspace,
            tail: Tail::default(),
            machine: Machine::detect(),
            stage,
            proxy,
            depth: lineage.depth,
            environment,
            state_folder: Path::new(paths::STEP_STATE).join(name),
            reboot_file,
            secrets: RefCell::default(),
            log: RefCell::new(StepLog::begin(process::log_path(name, OUTSIDE_STEPS))),
            deadline: Deadline::NONE,
            wants_reboot: Cell::new(false),
            skip_reason: Cell::new(None),
        }
    }

    pub fn create_folders(&self) -> Result<()> {
        // Without logs, the steps can still run.
        let _ = paths::private_folder(Path::new(paths::LOGS).join(&self.name));
        paths::private_folder(&self.state_folder)?;
        self.workspace.enter()
    }

    pub fn begin_step(&mut self, step: &Step) {
        self.tail.clear();
        self.log.replace(StepLog::begin(process::log_path(&self.name, &step.id)));
        self.environment.set(lineage::STEP, &step.id);
        let mut masked = std::env::var(lineage::MASKED).unwrap_or_default();
        if let Action::Script(script) = &step.action {
            masked.extend(script.secrets.keys().flat_map(|name| [" ", name]));
        }
        self.environment.set(lineage::MASKED, masked);
    }

    pub fn begin_attempt(&mut self, timeout: Option<Duration>) -> Result<()> {
        self.deadline = timeout.map_or(Deadline::NONE, Deadline::after);
        self.wants_reboot.set(false);
        self.skip_reason.set(None);
        let _ = fs::remove_file(&self.reboot_file);
        self.workspace.enter()
    }

    pub fn end_attempt(&mut self) {
        self.deadline = Deadline::NONE;
    }

    pub fn step_wants_reboot(&self) -> bool {
        self.wants_reboot.get()
    }

    pub fn script_wants_reboot(&self) -> bool {
        self.reboot_file.exists()
    }

    pub fn take_skip_reason(&self) -> Option<String> {
        self.skip_reason.take()
    }

    /// For the step's log alone.
    pub fn note(&self, line: &str) {
        self.log.borrow_mut().write(format!("bootpack: {}\n", mask::text(line)).as_bytes());
    }

    fn secret(&self, version: &str) -> Result<Vec<u8>> {
        if let Some(value) = self.secrets.borrow().get(version) {
            return Ok(value.clone());
        }
        let metadata = self.services.metadata.clone().with_context(|| {
            format!("cannot fetch the secret {version}: a bundle from a folder has no metadata server to give a token")
        })?;
        let (name, proxy, deadline) = (version.to_owned(), self.proxy.clone(), self.deadline);
        let fetch =
            Task::start(move || net::access_secret(&metadata, &name, proxy.as_ref(), deadline))?;
        let value = fetch.finish(deadline)?;
        self.secrets.borrow_mut().insert(version.to_owned(), value.clone());
        Ok(value)
    }
}

impl Supervisor for RunHost {
    fn log(&self, line: &str) {
        console::say(line);
        self.note(line);
        self.tail.extend(&[mask::text(line)]);
    }

    fn run(&self, program: &Program) -> Result<Finished> {
        let log = &mut self.log.borrow_mut();
        process::supervise(program, &self.environment, self.deadline, self.depth, log, &self.tail)
    }

    fn sleep(&self, duration: Duration) -> Result<()> {
        Ok(self.deadline.sleep(duration)?)
    }
}

impl Host for RunHost {
    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn stage(&self) -> BundleStage {
        self.stage
    }

    fn metadata(&self, path: &str) -> Result<Option<String>> {
        self.services
            .metadata
            .as_ref()
            .map_or(Ok(None), |metadata| metadata.get(path, self.deadline))
    }

    fn fetch_blob(&self, blob: &Blob, file: &File) -> Result<()> {
        self.services.library.fetch(blob, file, self.deadline)
    }

    fn read(&self, content: &Content) -> Result<Vec<u8>> {
        match content {
            Content::Text(text) => Ok(text.clone().into_bytes()),
            Content::Secret(version) => self.secret(version),
            Content::Blob(blob) => {
                let mut file = File::from(memfd_create("content", MFdFlags::MFD_CLOEXEC)?);
                self.fetch_blob(blob, &file)?;
                let mut bytes = Vec::new();
                file.rewind()?;
                file.read_to_end(&mut bytes)?;
                Ok(bytes)
            }
        }
    }

    fn fetch_url(&self, url: &str) -> Result<Vec<u8>> {
        net::fetch_url(self, url, self.deadline)
    }

    fn state_folder(&self) -> &Path {
        &self.state_folder
    }

    fn temporary_path(&self, name: &str, secret: bool) -> Result<PathBuf> {
        self.workspace.path(name, secret)
    }

    fn skip(&self, reason: &str) {
        self.skip_reason.set(Some(reason.to_owned()));
    }

    fn request_reboot(&self) {
        self.wants_reboot.set(true);
    }

    fn patience(&self, usual: Duration) -> Duration {
        net::patience(usual)
    }
}
