//! `install_ansible`, and the settings that say where and from what.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::{
    Attributes, Digest, Ensure, Mode, OsFamily, PackageSet, Packages, Probe, Step, Tree, TreeEntry,
    TreeNode,
};
use url::Url;

use super::builders::{base, ensure_step, package_set, packages_step, script, strings};
use crate::lower::packer::Packer;
use crate::spec::{Ansible, Options};
use crate::templates::template;

const PYPI: &str = "https://pypi.org/simple";
const PLAYBOOK_COMMAND: &str = "ansible-playbook";

pub fn steps(options: &Options, is_needed: bool, packer: &mut Packer) -> Result<Vec<Step>> {
    let ansible = &options.ansible;
    if !ansible.install.unwrap_or(is_needed) {
        return Ok(Vec::new());
    }
    let venv = &ansible.virtualenv_path;
    let wheels = ansible.wheels.as_deref().map(|folder| pack_wheels(folder, packer)).transpose()?;
    // The stamp file marks a finished installation. Its name depends on the version and the wheels,
    // so that a change to either installs again.
    let request = Digest::of(serde_json::to_vec(&(&ansible.version, &wheels))?);
    let stamp = format!("{venv}/.bootpack-ansible-{}", request.short());
    let goal = goal(ansible, &stamp);
    let copy_python = copy_python(venv, &stamp)?;

    let mut install = script(".install-ansible.sh", template!("ansible/install.sh").source)?;
    let index = options.package_mirrors.pip_index.as_deref().filter(|_| wheels.is_none());
    install.env = index_variables(index)?;
    install.env.extend([("VENV".to_owned(), venv.clone()), ("STAMP".to_owned(), stamp)]);
    install.env.extend(ansible.version.as_deref().map(|v| ("VERSION".to_owned(), pip_version(v))));

    let carries_pip =
        wheels.iter().flat_map(|tree| &tree.entries).any(|e| e.path.starts_with("pip-"));
    let has_pip = Probe::Exists(format!("{venv}/bin/pip"));
    let has_python = Probe::Exists(format!("{venv}/bin/python3"));
    let python = Packages {
        unless: Some(Probe::Any(vec![Probe::All(vec![has_python, has_pip]), goal.clone()])),
        sets: python_sets(carries_pip),
        ..Packages::default()
    };
    let fetches = Vec::from_iter(wheels.is_none().then(|| index.unwrap_or(PYPI).to_owned()));
    let install = Ensure { goal, script: install, inputs: wheels, fetches };
    Ok(vec![
        packages_step("ansible.python", python),
        ensure_step("ansible.install", install),
        ensure_step("ansible.copy-python", copy_python),
    ])
}

/// For an environment whose Python is a link, as earlier releases made it. This is a step of its
/// own so that an image with such an environment needs neither pip nor the wheels again.
fn copy_python(venv: &str, stamp: &str) -> Result<Ensure> {
    let mark = format!("{venv}/.bootpack-python-copied");
    let goal = Probe::Any(vec![Probe::Exists(mark.clone()), !Probe::Exists(stamp.to_owned())]);
    let mut script = script(".copy-python.sh", template!("ansible/copy-python.sh").source)?;
    script.env.extend([("VENV".to_owned(), venv.to_owned()), ("MARK".to_owned(), mark)]);
    Ok(Ensure { goal, script, inputs: None, fetches: Vec::new() })
}

/// What must hold for the installation to be skipped.
fn goal(ansible: &Ansible, stamp: &str) -> Probe {
    let venv = &ansible.virtualenv_path;
    let installed_by_bootpack = Probe::All(vec![
        Probe::Exists(stamp.to_owned()),
        Probe::Exists(format!("{venv}/bin/python3")),
        Probe::Program(PLAYBOOK_COMMAND.to_owned()),
    ]);
    let has_ansible_settings = ansible.install.is_some()
        || ansible.version.is_some()
        || ansible.wheels.is_some()
        || *venv != Ansible::default().virtualenv_path;
    if has_ansible_settings {
        return installed_by_bootpack;
    }
    // The author only wants playbooks to run, so the image's own Ansible will do.
    let on_the_image = Probe::All(vec![
        !Probe::Exists(format!("{venv}/.bootpack-unfinished")),
        Probe::Succeeds(strings(&[PLAYBOOK_COMMAND, "--version"])),
    ]);
    Probe::Any(vec![installed_by_bootpack, on_the_image])
}

fn python_sets(carries_pip: bool) -> Vec<PackageSet> {
    let set = |family, names: [&str; 2]| {
        package_set(family, &names[..if carries_pip { 1 } else { 2 }], Vec::new())
    };
    let el8 = set(OsFamily::Rhel, ["python3.12", "python3.12-pip"]);
    vec![
        set(OsFamily::Debian, ["python3", "python3-venv"]),
        PackageSet { base: Some(base("rhel", Some("8"))), ..el8 },
        set(OsFamily::Rhel, ["python3", "python3-pip"]),
    ]
}

/// `9` and `9.13` mean the newest release that starts so.
fn pip_version(version: &str) -> String {
    match version.split('.').count() {
        ..3 => format!("{version}.*"),
        _ => version.to_owned(),
    }
}

fn index_variables(index: Option<&str>) -> Result<BTreeMap<String, String>> {
    let Some(index) = index else { return Ok(BTreeMap::new()) };
    let url = Url::parse(index).context("package_mirrors.pip_index is not a URL")?;
    let mut variables = BTreeMap::from([("PIP_INDEX_URL".to_owned(), index.to_owned())]);
    // pip would ignore an index on plain HTTP, and say only that nothing was found.
    if let ("http", Some(host)) = (url.scheme(), url.host_str()) {
        variables.insert("PIP_TRUSTED_HOST".to_owned(), host.to_owned());
    }
    Ok(variables)
}

/// Only the wheels, with links followed and one mode, so that any copy of them packs the same.
fn pack_wheels(folder: &Path, packer: &mut Packer) -> Result<Tree> {
    let listing = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut entries = Vec::new();
    for entry in listing {
        let entry = entry?;
        if let Some(path) = entry.file_name().to_str().filter(|name| name.ends_with(".whl")) {
            let content = packer.file(&entry.path())?;
            let node = TreeNode::File { mode: Mode::new(0o644), content };
            entries.push(TreeEntry { path: path.to_owned(), node });
        }
    }
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    ensure!(
        entries.iter().any(|entry| entry.path.starts_with("ansible-")),
        "{} has no wheel of ansible: fill it with `pip download --only-binary :all: ansible pip`",
        folder.display()
    );
    Ok(Tree { destination: ".ansible-wheels".parse()?, attributes: Attributes::default(), entries })
}
