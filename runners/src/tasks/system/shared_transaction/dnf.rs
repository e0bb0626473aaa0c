//! What dnf would add for several installations, read from the packages themselves.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use bootpack_bundle::task::SystemOperation;
use bootpack_bundle::task::system::{Dnf, PackageState};

use super::PackageModule;
use super::grouping::NewPackage;
use crate::packages::locks;
use crate::packages::versions::has_wildcard;
use crate::tasks::system::dnf_program::program;
use crate::tasks::system::rpm::{self, Package};
use crate::{Program, StepContext, disk};

const CACHE: &str = "/var/cache/dnf";
const MANAGERS_FILES: [&str; 6] =
    ["/etc/dnf/", "/etc/yum", "/etc/rpm/", "/usr/lib/rpm/", "/dnf-plugins/", "/etc/pki/rpm-gpg/"];
/// Follows [`rpm::FORMAT`], with a line for each fact. A package acts if it has a script, or if it
/// supplements another, which makes dnf add it unasked.
const FACTS: &str = "\n[provides %{providename}\n][provides %{filenames}\n]\
    [needs %{requirename}\n][needs %{recommendname}\n][obsoletes %{obsoletename}\n]\
    %|pretransprog?{acts\n}|%|preinprog?{acts\n}|%|postinprog?{acts\n}|%|posttransprog?{acts\n}|\
    %|triggername?{acts\n}|%|filetriggername?{acts\n}|%|transfiletriggername?{acts\n}|\
    %|supplementname?{acts\n}|\n";

impl PackageModule for Dnf {
    const SETTINGS: &[&str] = &["/etc/dnf", "/etc/yum.repos.d"];

    fn of(operation: &SystemOperation) -> Option<&Self> {
        match operation {
            SystemOperation::Dnf(it) | SystemOperation::AptOrDnf(_, it) => Some(it),
            _ => None,
        }
    }

    fn names_to_add(&self, first: &Self, step: &StepContext) -> Result<Option<Vec<String>>> {
        let does_more = self.state != PackageState::Present
            || !self.files.is_empty()
            || self.options.iter().any(|option| option == "--allowerasing")
            || self.names.iter().any(|name| has_wildcard(name) || name.starts_with('@'));
        if does_more || self.options != first.options {
            return Ok(None);
        }
        let installed = rpm::installed(step)?;
        let names =
            self.names.iter().filter(|name| !installed.iter().any(|it| it.is_named_by(name)));
        let is_new = |name: &String| !installed.iter().any(|it| it.is_related_to(name, true));
        Ok(names.map(|name| is_new(name).then(|| name.clone())).collect())
    }

    fn download(&self, names: &[String], step: &StepContext) -> Result<Vec<NewPackage>> {
        // Otherwise the first transaction would also remove the files of those after it.
        let download = installing(self, step)?.args(["--downloadonly", "--setopt=keepcache=True"]);
        let output = step.supervisor.run_checked(&download.args(names).captured())?.stdout_text();
        let repositories = disk::entries(step.machine.path(CACHE));
        let files = Vec::from_iter(repositories.flat_map(|it| disk::entries(it.join("packages"))));
        ensure!(!files.is_empty(), "dnf has no copy of them in {CACHE}");
        let headers = rpm::query_files(&format!("{}{FACTS}", rpm::FORMAT), &files, step)?;
        // The cache may also hold files from earlier transactions.
        let mentioned: HashSet<_> = output.split_whitespace().collect();
        let parse = |header| Some((Package::parse(str::lines(header).next()?)?, header));
        let new = headers.split("\n\n").filter_map(parse);
        let new = Vec::from_iter(new.filter(|(it, _)| mentioned.contains(it.name.as_str())));
        let installed = Self::installed_names(step)?;
        ensure!(
            !new.iter().any(|(it, _)| installed.contains(&it.name)),
            "dnf would also change packages that are installed"
        );
        let is_around = |name: &str| installed.contains(name) || mentioned.contains(name);
        Ok(new.iter().map(|(it, header)| describe(it, header, names, is_around)).collect())
    }

    fn installed_names(step: &StepContext) -> Result<HashSet<String>> {
        Ok(rpm::installed(step)?.into_iter().map(|package| package.name).collect())
    }

    fn install(&self, targets: &[&str], step: &StepContext) -> Result<bool> {
        Ok(step.supervisor.run(&installing(self, step)?.args(targets))?.succeeded())
    }
}

fn installing(task: &Dnf, step: &StepContext) -> Result<Program> {
    locks::wait_for(step, &locks::DNF)?;
    Ok(program(task, step).args(["--setopt=exit_on_lock=True", "install"]))
}

/// `is_around` says whether a package of that name is installed, or is about to be.
fn describe(
    package: &Package,
    header: &str,
    asked: &[String],
    is_around: impl Fn(&str) -> bool,
) -> NewPackage {
    let mut new = NewPackage {
        name: package.name.clone(),
        target: package.full_name(),
        asked_as: asked.iter().filter(|name| package.is_named_by(name)).cloned().collect(),
        ..NewPackage::default()
    };
    for line in header.lines().skip(1) {
        match line.split_once(' ') {
            Some(("provides", name)) if !MANAGERS_FILES.iter().any(|it| name.contains(it)) => {
                new.provides.push(name.to_owned())
            }
            Some(("needs", name)) if !name.starts_with('(') => {
                new.needs.push(vec![name.to_owned()])
            }
            Some(("obsoletes", name)) if name == package.name || !is_around(name) => {}
            // This includes a dependency with conditions, such as `(a if b)`.
            _ => new.depends_on_order = true,
        }
    }
    new
}
