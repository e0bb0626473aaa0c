//! A machine in a temporary folder, on which the kinds of step are tested without root.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use bootpack_bundle::{Arch, Blob, BundleStage, Digest, Manifest, Step};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

use crate::replaced::Originals;
use crate::{
    Downloads, Finished, Machine, Program, RunName, StepContext, Supervisor, Unsupervised,
    Workspace,
};

/// The only real programs that a test may start. Any other must be a [`TestMachine::program`].
const REAL_PROGRAMS: [&str; 3] = ["/bin/bash", "/bin/sh", "env"];

pub struct TestMachine {
    machine: Machine,
    run: RunName,
    pub workspace: Workspace,
    originals: Originals,
    /// Blobs by their digest, secrets by their version and files by their URL.
    pub downloads: RefCell<HashMap<String, Vec<u8>>>,
    pub logged: RefCell<Vec<String>>,
    commands: RefCell<Vec<String>>,
    _root: TempDir,
}

pub fn parse<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

impl TestMachine {
    /// A Debian 12 with no files.
    pub fn new() -> Self {
        Self::with("ID=debian\nVERSION_ID=12\nVERSION_CODENAME=bookworm\n", &[])
    }

    pub fn with(os_release: &str, steps: &[Step]) -> Self {
        let root = TempDir::new().unwrap();
        let machine =
            Machine::new(Arch::Amd64, os_release).with_root(root.path().canonicalize().unwrap());
        let run = RunName::inherited("site+default".to_owned());
        let workspace = Workspace::new(&machine, &run, steps);
        let (downloads, logged, commands) = Default::default();
        let originals = Originals::new(&machine, &run, false);
        Self { machine, run, workspace, originals, downloads, logged, commands, _root: root }
    }

    /// Starts a run of a bundle with `prune_removed`.
    pub fn prune_removed(&mut self) {
        self.originals = Originals::new(&self.machine, &self.run, true);
    }

    pub fn step(&self) -> StepContext<'_> {
        StepContext {
            id: "runner:test",
            run: &self.run,
            stage: BundleStage::Boot,
            machine: &self.machine,
            workspace: &self.workspace,
            originals: &self.originals,
            supervisor: self,
            downloads: self,
        }
    }

    pub fn path(&self, absolute: &str) -> PathBuf {
        self.machine.path(absolute)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn chmod(&self, path: &str, mode: u32) {
        fs::set_permissions(self.path(path), Permissions::from_mode(mode)).unwrap();
    }

    pub fn mode(&self, path: &str) -> u32 {
        self.path(path).metadata().unwrap().mode() & 0o7777
    }

    /// Installs a shell script that stands in for a program. `$ROOT` is this machine's root.
    pub fn program(&self, name: &str, script: &str) {
        self.write(&format!("/usr/bin/{name}"), script);
        self.chmod(&format!("/usr/bin/{name}"), 0o755);
    }

    /// Stores a blob, and returns it as a manifest's content.
    pub fn blob(&self, bytes: &[u8]) -> Value {
        self.downloads.borrow_mut().insert(Digest::of(bytes).to_string(), bytes.to_vec());
        serde_json::json!({"blob": Blob::of(bytes)})
    }

    /// The calls of stand-in programs since the last call of this.
    pub fn commands(&self) -> Vec<String> {
        self.commands.take()
    }

    fn download(&self, name: &str) -> Result<Vec<u8>> {
        self.downloads.borrow().get(name).cloned().with_context(|| format!("there is no {name}"))
    }
}

impl Supervisor for TestMachine {
    fn log(&self, line: &str) {
        self.logged.borrow_mut().push(line.to_owned());
    }

    fn run(&self, program: &Program) -> Result<Finished> {
        let mut real = program.clone().env("ROOT", self.path("/")).captured();
        if !REAL_PROGRAMS.contains(&program.name().as_str()) {
            let words = program.args.iter().map(|word| word.to_string_lossy());
            self.commands
                .borrow_mut()
                .push(words.fold(program.name(), |line, word| line + " " + &word));
            let script = self.machine.find_program(&program.name());
            real.args.insert(
                0,
                script.with_context(|| format!("cannot start {}", program.name()))?.into(),
            );
            real.path = "/bin/bash".into();
        }
        Unsupervised.run(&real)
    }

    fn sleep(&self, _: Duration) -> Result<()> {
        Ok(())
    }
}

impl Downloads for TestMachine {
    fn blob(&self, blob: &Blob, mut file: &File) -> Result<()> {
        Ok(file.write_all(&self.small_blob(blob)?)?)
    }

    fn small_blob(&self, blob: &Blob) -> Result<Vec<u8>> {
        self.download(&blob.sha256.to_string())
    }

    fn secret(&self, version: &str) -> Result<Vec<u8>> {
        self.download(version)
    }

    fn url(&self, url: &str) -> Result<Vec<u8>> {
        self.download(url)
    }

    fn earlier_manifests(&self) -> Vec<Manifest> {
        Vec::new()
    }
}
