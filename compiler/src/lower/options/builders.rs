//! Short ways to build the steps, files and package sets that the options are made of.

use anyhow::Result;
use bootpack_bundle::{
    Action, Attributes, Base, Config, Content, Ensure, File, Interpreter, Mode, OsFamily,
    PackageSet, Packages, Repository, Scope, Script, Step, Units,
};

/// An installer that hangs, or a unit that never comes up, must not hold the boot for ever.
const INSTALL_TIMEOUT_SECONDS: u64 = 3600;
const UNIT_TIMEOUT_SECONDS: u64 = 600;

/// A whole file that everyone can read.
pub fn config(path: &str, text: impl Into<String>) -> Result<Config> {
    whole_file(path, text.into(), 0o644)
}

/// A whole file that everyone can run.
pub fn executable(path: &str, text: impl Into<String>) -> Result<Config> {
    whole_file(path, text.into(), 0o755)
}

/// Some lines of a file, which keeps its mode.
pub fn lines(path: &str, scope: Scope, text: impl Into<String>) -> Result<Config> {
    let file = text_file(path, text.into(), None)?;
    Ok(Config { scope, file, check: None, restarts: Vec::new() })
}

/// A script in the run's temporary folder.
pub fn script(name: &str, text: &str) -> Result<Script> {
    Ok(Script {
        user: None,
        cwd: None,
        interpreter: Interpreter::Shell,
        args: Vec::new(),
        env: Default::default(),
        secrets: Default::default(),
        file: text_file(name, text.to_owned(), None)?,
    })
}

pub fn config_step(id: &str, config: Config) -> Step {
    Step::new(id, Action::Config(config))
}

/// Enables the units, and with `start` also starts them.
pub fn units_step(id: &str, names: &[&str], start: bool) -> Step {
    let units = Units { names: strings(names), start };
    with_timeout(UNIT_TIMEOUT_SECONDS, Step::new(id, Action::Units(units)))
}

pub fn packages_step(id: &str, packages: Packages) -> Step {
    with_timeout(INSTALL_TIMEOUT_SECONDS, Step::new(id, Action::Packages(packages)))
}

pub fn ensure_step(id: &str, ensure: Ensure) -> Step {
    with_timeout(INSTALL_TIMEOUT_SECONDS, Step::new(id, Action::Ensure(ensure)))
}

pub fn only_on(family: OsFamily, mut step: Step) -> Step {
    step.when.os_family = Some(family);
    step
}

pub fn package_set(family: OsFamily, names: &[&str], repositories: Vec<Repository>) -> PackageSet {
    PackageSet { os_family: family, base: None, names: strings(names), repositories }
}

pub fn base(id: &str, version: Option<&str>) -> Base {
    Base { id: id.to_owned(), version: version.map(str::to_owned) }
}

pub fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

fn with_timeout(seconds: u64, mut step: Step) -> Step {
    step.policy.timeout_seconds = Some(seconds);
    step
}

fn whole_file(path: &str, text: String, mode: u32) -> Result<Config> {
    let file = text_file(path, text, Some(Mode::new(mode)))?;
    Ok(Config { scope: Scope::File, file, check: None, restarts: Vec::new() })
}

fn text_file(path: &str, text: String, mode: Option<Mode>) -> Result<File> {
    let attributes = Attributes { mode, ..Attributes::default() };
    Ok(File { destination: path.parse()?, attributes, content: Content::Text(text) })
}
