//! What rpm has installed. The list is noted, and rpm is asked again only when its database changes.

use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use bootpack_bundle::locked;
use bootpack_bundle::task::system::InputFile;

use super::Presence;
use super::input_file::{Header, LocalFile};
use crate::step::note::Note;
use crate::system::packages::versions::matches;
use crate::{Finished, Program, StepContext};

/// The line that [`Package::parse`] reads, as rpm and dnf are asked for it.
pub const FORMAT: &str = "%{name} %{epoch} %{version} %{release} %{arch}";
const DATABASE_FILES: [&str; 3] = ["Packages", "Packages.db", "rpmdb.sqlite"];
/// Readers touch this file too, so only its size counts.
const DATABASE_JOURNAL: &str = "rpmdb.sqlite-wal";

#[derive(Debug, Clone, PartialEq)]
pub struct Package {
    pub name: String,
    /// `EPOCH:VERSION-RELEASE`.
    pub version: String,
    pub arch: String,
    provides: Vec<String>,
}

impl Package {
    pub fn parse(line: &str) -> Option<Self> {
        let words: Vec<_> = line.split_whitespace().collect();
        let [name, epoch, version, release, arch, provides @ ..] = &words[..] else { return None };
        Some(Self {
            name: (*name).to_owned(),
            version: format!("{}:{version}-{release}", epoch.parse().unwrap_or(0_u64)),
            arch: (*arch).to_owned(),
            provides: provides.iter().map(|&name| name.to_owned()).collect(),
        })
    }

    pub fn full_name(&self) -> String {
        format!("{}-{}.{}", self.name, self.version, self.arch)
    }

    /// Whether `pattern` fits the name, alone or with the version, release or architecture.
    pub fn is_named_by(&self, pattern: &str) -> bool {
        let Self { name, version, arch, .. } = self;
        let fixed_start = pattern.split(['*', '?']).next().unwrap_or_default();
        if !fixed_start.starts_with(name) && !name.starts_with(fixed_start) {
            return false;
        }
        let mut forms = vec![name.clone(), format!("{name}.{arch}")];
        for full in [version.as_str(), version.split_once(':').map_or("", |(_, rest)| rest)] {
            let short = full.rsplit_once('-').map_or(full, |(short, _)| short);
            forms.extend([short, full, &format!("{full}.{arch}")].map(|it| format!("{name}-{it}")));
        }
        forms.iter().any(|form| matches(pattern, form))
    }

    pub fn provides(&self, name: &str) -> bool {
        self.provides.iter().any(|provided| provided == name)
    }
}

pub fn installed(step: &StepContext) -> Result<Vec<Package>> {
    Ok(listing(step)?.lines().skip(2).filter_map(Package::parse).collect())
}

/// Asks for these names alone, which is much quicker than making the list.
pub fn presence(step: &StepContext, names: &[String]) -> Result<Vec<Presence>> {
    let query = Program::new("rpm").args(["--query", "--queryformat", "%{NAME}\\n", "--"]);
    let listed = checked(step.supervisor.run(&query.args(names).env("LC_ALL", "C").captured())?)?;
    let is_listed = |name: &String| listed.lines().any(|line| line == name);
    Ok(names
        .iter()
        .map(|name| if is_listed(name) { Presence::Installed } else { Presence::Absent })
        .collect())
}

/// Notes the list for the next boot, if this run has needed it. A check must not write, so this
/// comes after the steps, when scripts have changed the database too.
pub fn keep_list(step: &StepContext) -> Result<()> {
    if last_listing().is_none() {
        return Ok(());
    }
    Note::about(step, "rpm", "").write(&listing(step)?)
}

fn last_listing() -> MutexGuard<'static, Option<String>> {
    static LAST: Mutex<Option<String>> = Mutex::new(None);
    locked(&LAST)
}

/// A line with the database's folder, one with its [`stamp`], and one for each package.
fn listing(step: &StepContext) -> Result<String> {
    let is_current = |text: &String| {
        let mut lines = text.lines();
        let now = lines.next().and_then(|folder| stamp(folder, step));
        now.is_some() && now.as_deref() == lines.next()
    };
    let mut last = last_listing();
    let known = last.take().or_else(|| Note::about(step, "rpm", "").read());
    Ok(last.insert(known.filter(is_current).map_or_else(|| ask_rpm(step), Ok)?).clone())
}

fn ask_rpm(step: &StepContext) -> Result<String> {
    let folder = run(["--eval", "%_dbpath"], step)?;
    let stamp = stamp(folder.trim(), step).unwrap_or_default();
    let format = format!("{FORMAT}[ %{{providename}}]\\n");
    let full_list = run(["--query", "--all", "--queryformat", &format], step)?;
    // Names such as `libc.so.6()(64bit)` are most of the list, and no task can ask for them.
    let shorten = |line: &str| {
        let words = line.split(' ').filter(|word| !word.contains('(') || *word == "(none)");
        words.collect::<Vec<_>>().join(" ") + "\n"
    };
    let list: String = full_list.lines().map(shorten).collect();
    Ok(format!("{}\n{stamp}\n{list}", folder.trim()))
}

/// The package in a file, if this machine has looked into the file before.
pub fn noted_package(file: &InputFile, step: &StepContext) -> Option<Package> {
    Package::parse(&Header::of(file, step).noted()?)
}

pub fn open(input: &InputFile, step: &StepContext) -> Result<(LocalFile, Package)> {
    let file = LocalFile::of(input, "rpm", step)?;
    let path = file.path.to_string_lossy();
    // dnf checks the signature. Without --nomanifest, rpm reads a text file as a list of packages.
    let query = ["--query", "--nosignature", "--nomanifest", "--queryformat", FORMAT, "-p", &path];
    let line = run(query, step)?;
    let package = Package::parse(&line).with_context(|| format!("{} is no package", input.name))?;
    Header::of(input, step).note(&line)?;
    Ok((file, package))
}

/// Text that changes whenever the database does. `None` for a database of an unknown kind.
fn stamp(folder: &str, step: &StepContext) -> Option<String> {
    let file = |name| step.machine.path(folder).join(name).metadata().ok();
    let describe =
        |it: std::fs::Metadata| format!("{} {}.{}", it.len(), it.mtime(), it.mtime_nsec());
    let files: Vec<_> = DATABASE_FILES.into_iter().filter_map(file).map(describe).collect();
    let is_settled = file(DATABASE_JOURNAL).is_none_or(|journal| journal.len() == 0);
    (is_settled && !files.is_empty()).then(|| files.join(" "))
}

fn run<const N: usize>(args: [&str; N], step: &StepContext) -> Result<String> {
    let rpm = Program::new("rpm").args(args).env("LC_ALL", "C").captured();
    checked(step.supervisor.run_checked(&rpm)?)
}

/// A database that cannot be opened would otherwise look like an empty one.
fn checked(finished: Finished) -> Result<String> {
    let errors = String::from_utf8_lossy(&finished.stderr);
    anyhow::ensure!(!errors.contains("error:"), "rpm said: {}", errors.trim());
    Ok(finished.stdout_text())
}
