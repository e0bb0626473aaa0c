//! What all steps of a run share, and the small context that each of them is given.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::{Blob, BundleStage, Manifest, Proxy};
use bootpack_runners::originals::Originals;
use bootpack_runners::{
    Downloads, Finished, Machine, Program, RunName, StepContext, Supervisor, Workspace,
};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::lineage;
use super::request::RunRequest;
use crate::deadline::{Deadline, Task};
use crate::platform::{self, Platform};
use crate::process::{self, Environment, STEP_VARIABLE, StepOutput};
use crate::purpose::Purpose;
use crate::source::{self, VerifiedSource};
use crate::{console, mask, net, paths};

#[derive(Clone)]
pub struct Connections {
    pub platform: Arc<dyn Platform>,
    pub source: Arc<VerifiedSource>,
}

pub struct Services {
    pub name: RunName,
    pub stage: BundleStage,
    pub purpose: Purpose,
    pub machine: Machine,
    pub workspace: Workspace,
    pub originals: Originals,
    pub connections: Connections,
    /// A script creates this file to ask for a reboot.
    pub reboot_file: PathBuf,
    proxy: Option<Proxy>,
    depth: u32,
    environment: Environment,
    secrets: RefCell<HashMap<String, Vec<u8>>>,
}

/// One attempt at a step, or some work of the engine's own that runs programs.
pub struct Attempt<'a> {
    pub id: &'a str,
    /// The names of the variables in which the step gets secrets.
    pub secret_variables: Vec<&'a str>,
    pub deadline: Deadline,
}

impl<'a> Attempt<'a> {
    pub fn unlimited(id: &'a str) -> Self {
        Self { id, secret_variables: Vec::new(), deadline: Deadline::NONE }
    }
}

impl Services {
    pub fn new(
        name: RunName,
        stage: BundleStage,
        manifest: &Manifest,
        request: &RunRequest,
        connections: Connections,
    ) -> Self {
        let (machine, reboot_file) = (Machine::detect(), paths::control(&name, "reboot"));
        let mut environment = Environment::inherited(manifest.proxy.as_ref());
        request.lineage.pass_on(&name, stage, &mut environment);
        if request.purpose.is_live() {
            environment.set(lineage::UPDATING, "1");
            environment.set(lineage::PURPOSE, serde_json::json!(request.purpose).to_string());
        }
        // A rollback undoes the runners that the later bundle added, if that one kept their originals.
        let prunes = manifest.prune_removed
            || request.purpose == Purpose::Rollback
                && Originals::new(&machine, &name, true).exists();
        environment.set("BOOTPACK_REBOOT_FILE", &reboot_file);
        Self {
            workspace: Workspace::new(&machine, &name, &manifest.steps),
            originals: Originals::new(&machine, &name, prunes),
            name,
            stage,
            machine,
            connections,
            reboot_file,
            proxy: manifest.proxy.clone(),
            depth: request.lineage.depth,
            purpose: request.purpose,
            environment,
            secrets: RefCell::default(),
        }
    }

    /// Only verified bytes get this name, in a folder that only root can enter.
    pub fn fetched_ahead(&self, blob: &Blob) -> PathBuf {
        self.workspace.fetched_ahead().join(blob.sha256.to_string())
    }

    /// For work that changes nothing, and so leaves no log.
    pub fn look<T>(&self, id: &str, work: impl FnOnce(&StepContext) -> T) -> T {
        self.with_context(Attempt::unlimited(id), &mut StepOutput::unlogged(), work)
    }

    pub fn with_context<T>(
        &self,
        attempt: Attempt,
        output: &mut StepOutput,
        work: impl FnOnce(&StepContext) -> T,
    ) -> T {
        let mut environment = self.environment.clone();
        environment.set(STEP_VARIABLE, attempt.id);
        let inherited = std::env::var(lineage::MASKED).unwrap_or_default();
        environment
            .set(lineage::MASKED, [vec![&*inherited], attempt.secret_variables].concat().join(" "));
        let tools = StepTools {
            services: self,
            environment,
            deadline: attempt.deadline,
            output: RefCell::new(output),
        };
        work(&StepContext {
            id: attempt.id,
            run: &self.name,
            stage: self.stage,
            machine: &self.machine,
            workspace: &self.workspace,
            originals: &self.originals,
            supervisor: &tools,
            downloads: &tools,
        })
    }
}

struct StepTools<'a> {
    services: &'a Services,
    environment: Environment,
    deadline: Deadline,
    output: RefCell<&'a mut StepOutput>,
}

impl Supervisor for StepTools<'_> {
    fn log(&self, line: &str) {
        console::say(line);
        self.output.borrow_mut().note(line);
        self.output.borrow_mut().extend_tail(&[mask::text(line)]);
    }

    fn warn(&self, line: &str) {
        console::warn(line);
        self.output.borrow_mut().note(&format!("warning: {line}"));
    }

    fn run(&self, program: &Program) -> Result<Finished> {
        process::supervise(
            program,
            &self.environment,
            self.deadline,
            self.services.depth,
            &mut self.output.borrow_mut(),
        )
    }

    fn sleep(&self, duration: Duration) -> Result<()> {
        Ok(self.deadline.sleep(duration)?)
    }
}

impl Downloads for StepTools<'_> {
    fn blob(&self, blob: &Blob, mut file: &File) -> Result<()> {
        if self.services.purpose.is_live()
            && let Ok(mut fetched) = File::open(self.services.fetched_ahead(blob))
        {
            return Ok(io::copy(&mut fetched, &mut file).map(drop)?);
        }
        self.services.connections.source.fetch(blob, file, self.deadline)
    }

    fn small_blob(&self, blob: &Blob) -> Result<Vec<u8>> {
        let (mut file, mut bytes) =
            (File::from(memfd_create("content", MFdFlags::MFD_CLOEXEC)?), Vec::new());
        self.blob(blob, &file)?;
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn expect(&self, blobs: &[&Blob], bytes: u64) {
        source::prefetch_blobs(&self.services.connections.source, blobs, bytes);
    }

    fn secret(&self, version: &str) -> Result<Vec<u8>> {
        let Services { secrets, connections, proxy, .. } = self.services;
        if let Some(value) = secrets.borrow().get(version) {
            return Ok(value.clone());
        }
        let (platform, name, proxy, deadline) =
            (connections.platform.clone(), version.to_owned(), proxy.clone(), self.deadline);
        let fetch = Task::start(move || {
            platform::access_secret(&*platform, &name, proxy.as_ref(), deadline)
        })?;
        let value = fetch.finish(deadline)?;
        secrets.borrow_mut().insert(version.to_owned(), value.clone());
        Ok(value)
    }

    fn url(&self, url: &str) -> Result<Vec<u8>> {
        net::fetch_url(self, url, self.deadline)
    }

    fn earlier_manifests(&self) -> Vec<Manifest> {
        source::cached_manifests()
    }
}
