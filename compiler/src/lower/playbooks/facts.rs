//! The variables that Ansible defines itself. Most come from `base`; a few only the node knows.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use anyhow::Result;
use bootpack_bundle::task::NodeFact;
use bootpack_bundle::{Arch, Base, Destination, OsFamily};

use super::dialect::{Dialect, Reading};
use super::needs_ansible::{leave, needs_ansible};
use super::value::{OMIT, Value};

/// Each id of os-release, with Ansible's name for it.
const DISTRIBUTIONS: [(&str, &str, OsFamily); 6] = [
    ("debian", "Debian", OsFamily::Debian),
    ("ubuntu", "Ubuntu", OsFamily::Debian),
    ("rocky", "Rocky", OsFamily::Rhel),
    ("rhel", "RedHat", OsFamily::Rhel),
    ("almalinux", "AlmaLinux", OsFamily::Rhel),
    ("centos", "CentOS", OsFamily::Rhel),
];
const RELEASES: [(&str, &str, &str); 11] = [
    ("debian", "11", "bullseye"),
    ("debian", "12", "bookworm"),
    ("debian", "13", "trixie"),
    ("ubuntu", "20.04", "focal"),
    ("ubuntu", "22.04", "jammy"),
    ("ubuntu", "24.04", "noble"),
    ("ubuntu", "26.04", "resolute"),
    ("rocky", "8", "Green Obsidian"),
    ("rocky", "9", "Blue Onyx"),
    ("rhel", "8", "Ootpa"),
    ("rhel", "9", "Plow"),
];
const RESERVED_PREFIXES: [&str; 5] = ["ansible_", "facter_", "inventory_", "ohai_", "role_"];
const RESERVED_NAMES: &str = "cycler dict discovered_interpreter_python environment gather_subset \
    group_names groups hostvars joiner lipsum lookup module_setup namespace now omit play_hosts \
    playbook_dir q query range self template_destpath template_fullpath template_host \
    template_mtime template_path template_run_date template_uid undef vars";

pub struct Facts<'a> {
    pub base: Option<&'a Base>,
    arch: Arch,
    playbook: &'a Destination,
    pub reading: Reading,
    /// The last time that a play has gathered facts, so far.
    pub gathering: Cell<Option<Gathering>>,
    /// Whether the playbook has asked for the architecture, and so may differ on another.
    pub has_given_arch: Cell<bool>,
    pub given_node_facts: RefCell<BTreeSet<NodeFact>>,
}

#[derive(Clone, Copy)]
pub struct Gathering {
    pub is_as_root: bool,
    /// The node looks at itself only before a playbook's first task.
    pub follows_changes: bool,
}

/// Whether Ansible may define this name, or change its own behaviour if a playbook does.
pub fn is_reserved(name: &str) -> bool {
    RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || RESERVED_NAMES.split_whitespace().any(|reserved| reserved == name)
}

pub fn os_family(base: &Base) -> Option<OsFamily> {
    DISTRIBUTIONS.iter().find(|(id, ..)| *id == base.id).map(|&(.., family)| family)
}

impl<'a> Facts<'a> {
    pub fn new(
        base: Option<&'a Base>,
        arch: Arch,
        playbook: &'a Destination,
        dialect: Dialect,
    ) -> Self {
        Self {
            base,
            arch,
            playbook,
            reading: Reading::new(dialect),
            gathering: Cell::default(),
            has_given_arch: Cell::default(),
            given_node_facts: RefCell::default(),
        }
    }

    /// The value of a reserved name.
    pub fn get(&self, name: &str) -> Result<Value> {
        let folder = self.playbook.as_str().rsplit_once('/').map(|(folder, _)| folder);
        let text = match (name, folder) {
            ("omit", _) => OMIT,
            ("inventory_hostname" | "inventory_hostname_short", _) => "localhost",
            ("playbook_dir", Some("")) => "/",
            ("playbook_dir", Some(folder)) => folder,
            ("ansible_managed", _) => leave!("`{name}` is compiled only in the file of a template"),
            _ => {
                let fact = self.gathered(name)?;
                let Some(gathering) = self.gathering.get() else {
                    leave!("`{name}` is not defined, since no play has gathered facts yet");
                };
                let can_change = fact.starts_with(NodeFact::MARK) && name != "ansible_kernel";
                if can_change && gathering.follows_changes {
                    leave!("`{name}` is gathered again, after tasks that may have changed it");
                } else if name == "ansible_user_id" && !gathering.is_as_root {
                    leave!("`{name}` is not compiled for a play with `become_user`");
                }
                fact
            }
        };
        Ok(Value::Text(text.to_owned()))
    }

    pub fn major_version(&self) -> Option<&'a str> {
        self.base?.version.as_deref()?.split('.').next()
    }

    fn gathered(&self, name: &str) -> Result<&str> {
        Ok(match name.strip_prefix("ansible_").unwrap_or_default() {
            "kernel" => self.on_node(NodeFact::Kernel),
            "hostname" => self.on_node(NodeFact::Hostname),
            "nodename" => self.on_node(NodeFact::Nodename),
            "system" => "Linux",
            "user_id" => "root",
            "architecture" | "machine" => {
                self.has_given_arch.set(true);
                self.arch.machine()
            }
            fact @ ("distribution"
            | "distribution_major_version"
            | "distribution_release"
            | "distribution_version"
            | "os_family"
            | "pkg_mgr") => {
                let Some(base) = self.base else {
                    leave!("`{name}` comes from the setting `base`, which is not set");
                };
                let unknown = || needs_ansible(format!("the base {base} does not tell `{name}`"));
                self.of_base(base, fact).ok_or_else(unknown)?
            }
            _ => leave!("`{name}` is not compiled"),
        })
    }

    fn of_base(&self, base: &'a Base, fact: &str) -> Option<&'a str> {
        let &(id, distribution, family) = DISTRIBUTIONS.iter().find(|(id, ..)| *id == base.id)?;
        let version = base.version.as_deref().unwrap_or_default();
        match (fact, family) {
            ("distribution", _) => Some(distribution),
            ("os_family", OsFamily::Debian) => Some("Debian"),
            ("os_family", OsFamily::Rhel) => Some("RedHat"),
            ("pkg_mgr", OsFamily::Debian) => Some("apt"),
            ("pkg_mgr", OsFamily::Rhel) => {
                matches!(self.major_version()?, "8" | "9").then_some("dnf")
            }
            ("distribution_major_version", _) => self.major_version(),
            ("distribution_release", _) => {
                let is_it = |&&(of, number, _): &&(&str, &str, &str)| {
                    Base { id: of.to_owned(), version: Some(number.to_owned()) }
                        .matches(id, version)
                };
                RELEASES.iter().find(is_it).map(|&(.., release)| release)
            }
            // CentOS has its minor version in a file of its own.
            _ if id == "centos" => None,
            _ if version.contains('.') => Some(version),
            _ => Some(self.on_node(NodeFact::DistributionVersion)),
        }
    }

    fn on_node(&self, fact: NodeFact) -> &'static str {
        self.given_node_facts.borrow_mut().insert(fact);
        fact.placeholder()
    }
}
