//! What all steps of a run share, and the tools that each of them is given.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::recording::{DownloadMode, Recording};
use bootpack_bundle::{Blob, BundleStage, Manifest, Proxy};
use bootpack_proxy::tools::APT_LISTS_VARIABLE;
use bootpack_runners::claims::StoredClaims;
use bootpack_runners::{
    Downloads, Finished, Machine, Program, RunName, Supervisor, TakeBlob, Workspace, disk,
};

use super::lineage;
use super::request::RunRequest;
use super::secrets::Secrets;
use crate::deadline::Deadline;
use crate::downloads::{self, Session};
use crate::platform::Platform;
use crate::process::{self, DOWNLOADS_VARIABLE, Environment, STEP_VARIABLE, StepOutput};
use crate::purpose::Purpose;
use crate::source::{self, Blobs, VerifiedSource};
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
    pub connections: Connections,
    /// A script creates this file to ask for a reboot.
    pub reboot_file: PathBuf,
    depth: u32,
    environment: Environment,
    pub secrets: Secrets,
    /// The proxy of `script_downloads`, while the steps are being taken.
    pub downloads: RefCell<Option<Session>>,
    /// What one walk has read and left unchanged, so that the next need not read it again.
    pub stored_claims: Cell<Option<StoredClaims>>,
    recordings: Vec<Recording>,
    site_proxy: Option<Proxy>,
}

/// One attempt at a step, or some work of the engine's own that runs programs.
pub struct Attempt<'a> {
    pub id: &'a str,
    /// The names of the variables in which the step gets secrets.
    pub secret_variables: Vec<&'a str>,
    pub deadline: Deadline,
    /// Whether a stub that it runs in an update is to run its unchanged scripts too.
    pub runs_all: bool,
    /// A recorded reply would say nothing of the machine's health, so a check gets none.
    pub is_check: bool,
}

impl<'a> Attempt<'a> {
    pub fn unlimited(id: &'a str) -> Self {
        Self {
            id,
            secret_variables: Vec::new(),
            deadline: Deadline::NONE,
            runs_all: false,
            is_check: false,
        }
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
        let machine = Machine::detect();
        let workspace = Workspace::new(&machine, &name, &manifest.steps);
        let mut environment = Environment::inherited(manifest.proxy.as_ref());
        request.lineage.pass_on(&name, stage, &mut environment);
        if request.purpose.is_live() {
            environment.set(lineage::UPDATING, "1");
            environment.set(lineage::PURPOSE, serde_json::json!(request.purpose).to_string());
        }
        // `drift`, its repair and `update --all` read every byte.
        if request.purpose != Purpose::Repair && !request.runs_all {
            disk::known::recall(&paths::known_files(&name));
        }
        let reboot_file = workspace.reboot_file();
        environment.set("BOOTPACK_REBOOT_FILE", &reboot_file);
        let pinned = manifest.script_downloads.as_ref();
        let pinned = pinned.filter(|downloads| downloads.mode == DownloadMode::Pinned);
        for (variable, path) in pinned.iter().flat_map(|_| downloads::variables_to_look(&name)) {
            environment.set(variable, path);
        }
        Self {
            downloads: RefCell::default(),
            stored_claims: Cell::default(),
            recordings: pinned.map(|pinned| pinned.recordings.clone()).unwrap_or_default(),
            site_proxy: manifest.proxy.clone(),
            secrets: Secrets::new(connections.platform.clone(), manifest.proxy.clone()),
            workspace,
            name,
            stage,
            machine,
            connections,
            reboot_file,
            depth: request.lineage.depth,
            purpose: request.purpose,
            environment,
        }
    }

    pub fn has_asked_for_reboot(&self) -> bool {
        self.reboot_file.symlink_metadata().is_ok()
    }

    pub fn blobs(&self, deadline: Deadline) -> Blobs {
        let fetched_ahead = self.purpose.is_live().then(|| self.workspace.fetched_ahead());
        Blobs { source: self.connections.source.clone(), fetched_ahead, deadline }
    }

    pub fn tools<'a>(&'a self, attempt: Attempt, output: &'a mut StepOutput) -> StepTools<'a> {
        let mut environment = self.environment.clone();
        if !attempt.is_check {
            for (name, value) in
                self.downloads.borrow().iter().flat_map(|session| &session.variables)
            {
                environment.set(name, value);
            }
        } else if std::env::var_os(DOWNLOADS_VARIABLE).is_some() {
            downloads::routing::leave_out(&mut environment);
            environment.use_proxy(self.site_proxy.as_ref());
        }
        environment.set(STEP_VARIABLE, attempt.id);
        let inherited = std::env::var(lineage::MASKED).unwrap_or_default();
        environment
            .set(lineage::MASKED, [vec![&*inherited], attempt.secret_variables].concat().join(" "));
        if self.purpose.is_live() {
            environment.set(lineage::RUNS_ALL, if attempt.runs_all { "1" } else { "0" });
        }
        StepTools {
            services: self,
            environment,
            deadline: attempt.deadline,
            output: RefCell::new(output),
        }
    }
}

pub struct StepTools<'a> {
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
    fn blob(&self, blob: &Blob, file: &File) -> Result<()> {
        self.services.blobs(self.deadline).fill(blob, file)
    }

    fn small_blob(&self, blob: &Blob) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.services.blobs(self.deadline).in_memory(blob)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn each_blob(&self, blobs: &[&Blob], take: TakeBlob) -> Result<()> {
        let supply = self.services.blobs(self.deadline);
        source::several_at_a_time(blobs.len(), |number| {
            take(number, &mut supply.in_memory(blobs[number])?)
        })
    }

    fn expect(&self, blobs: &[&Blob], bytes: u64) {
        source::prefetch_blobs(&self.services.connections.source, blobs, bytes);
    }

    fn secret(&self, version: &str) -> Result<Vec<u8>> {
        self.services.secrets.get(version, self.deadline)
    }

    fn recordings(&self) -> &[Recording] {
        &self.services.recordings
    }

    fn apt_lists(&self) -> Option<PathBuf> {
        self.environment.get(APT_LISTS_VARIABLE).map(PathBuf::from)
    }

    fn leftover_packages(&self) -> Vec<String> {
        let session = self.services.downloads.borrow();
        session.iter().flat_map(|session| session.leftovers.clone()).collect()
    }

    fn url(&self, url: &str) -> Result<Vec<u8>> {
        net::fetch_url(self, url, self.deadline)
    }
}
