//! A machine in a temporary folder, on which the kinds of step are tested without root.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use bootpack_bundle::{Arch, Blob, BundleStage, Digest, Step};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

use crate::claims::{Claims, Member, Rules};
use crate::kinds::StepKind;
use crate::owed::{Debt, Owed};
use crate::undo::{self, Undone};
use crate::{Applied, Check, Pass};
use crate::{
    Downloads, Finished, Machine, Program, RunName, StepContext, Supervisor, Unsupervised,
    Workspace,
};
use std::collections::BTreeSet;
use std::fmt::Debug;

/// The only real programs that a test may start. Any other must be a [`TestMachine::program`].
const REAL_PROGRAMS: [&str; 3] = ["/bin/bash", "/bin/sh", "env"];

pub struct TestMachine {
    machine: Machine,
    /// The id of the step. What a step without the prefix of a runner does is always taken back.
    pub id: &'static str,
    /// Those of each run that [`Self::check`] or [`Self::apply`] makes.
    pub rules: Rules,
    pub workspace: Workspace,
    claims: RefCell<Claims>,
    pub debts: RefCell<BTreeSet<Debt>>,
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
        let (downloads, logged, commands, debts) = Default::default();
        let rules = Rules {
            run,
            inside: None,
            later_outer_parts: Default::default(),
            version: Digest::of(""),
            has_succeeded: false,
            prunes: false,
            is_rollback: false,
            last_version: None,
            returns_to: None,
            is_live: false,
            is_bake: false,
            only_looks: false,
        };
        let claims = Claims::open(&machine, rules.clone(), Vec::new(), None).unwrap().into();
        Self {
            machine,
            id: "runner:test",
            rules,
            workspace,
            claims,
            debts,
            downloads,
            logged,
            commands,
            _root: root,
        }
    }

    /// Looks at a bundle of this one step.
    pub fn check(&self, kind: &(impl StepKind + Debug)) -> Result<Check> {
        self.begin(vec![self.member(kind)], true)?;
        Ok(Pass::look(&self.step(), |pass| kind.converge(pass))?.check)
    }

    /// Runs a bundle of this one step.
    pub fn apply(&self, kind: &(impl StepKind + Debug)) -> Result<Applied> {
        self.begin(vec![self.member(kind)], false)?;
        let applied = Pass::act(&self.step(), &|_| Ok(()), |pass| kind.converge(pass))?;
        self.claims.borrow_mut().close().map(|()| applied)
    }

    /// Runs a bundle without steps.
    pub fn undo_all(&self) -> Vec<Undone> {
        self.begin(Vec::new(), false).unwrap()
    }

    fn begin(&self, members: Vec<Member>, only_looks: bool) -> Result<Vec<Undone>> {
        self.claims.replace(Claims::open(
            &self.machine,
            Rules { only_looks, ..self.rules.clone() },
            members,
            None,
        )?);
        undo::take_back(&self.step(), true, &mut |_, _| Ok(()))
    }

    fn member(&self, kind: &(impl StepKind + Debug)) -> Member {
        let id = self.id;
        Member {
            id: id.to_owned(),
            owner: id.to_owned(),
            fingerprint: Digest::of(format!("{kind:?}")),
            effects: kind.effects(&self.machine),
            runs_once: false,
            is_news: false,
            is_finished: false,
            will_run: true,
            stands_for_tasks: true,
        }
    }

    pub fn step(&self) -> StepContext<'_> {
        StepContext {
            id: self.id,
            turn: (0, 0),
            is_called_for: false,
            run: &self.rules.run,
            stage: BundleStage::Boot,
            machine: &self.machine,
            workspace: &self.workspace,
            claims: &self.claims,
            owed: self,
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
}

impl Owed for TestMachine {
    fn add(&self, debts: &[Debt]) -> Result<()> {
        self.debts.borrow_mut().extend(debts.iter().cloned());
        Ok(())
    }

    fn has(&self, debt: &Debt) -> bool {
        self.debts.borrow().contains(debt)
    }

    fn pay(&self, debt: &Debt) -> Result<()> {
        self.debts.borrow_mut().remove(debt);
        Ok(())
    }

    fn restarts(&self) -> Vec<String> {
        let unit =
            |debt: &Debt| if let Debt::Restart(unit) = debt { Some(unit.clone()) } else { None };
        self.debts.borrow().iter().filter_map(unit).collect()
    }
}
