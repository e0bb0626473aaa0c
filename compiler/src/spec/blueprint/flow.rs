//! Which module of a blueprint hands its startup script to which.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::module::Module;
use crate::spec::value::Node;

/// The Toolkit's modules that put a script which they are given inside one of their own.
const WRAPPERS: &[&str] = &[
    "vm-instance",
    "batch-job-template",
    "batch-login-node",
    "chrome-remote-desktop",
    "htcondor-access-point",
    "htcondor-central-manager",
    "htcondor-execute-point",
];
/// Those that make a script, and no VM.
const INSTALLERS: &[&str] = &["spack-setup", "spack-execute", "ramble-setup", "ramble-execute"];

pub struct Handover<'a> {
    pub giver: &'a Module<'a>,
    pub taker: &'a Module<'a>,
    /// Whether the taker gets it in its `metadata` setting, which it passes on untouched.
    pub is_in_metadata: bool,
}

pub struct Flow<'a> {
    /// In the order of the takers.
    pub handovers: Vec<Handover<'a>>,
    pub folder: &'a Path,
}

impl Module<'_> {
    pub fn is_slurm(&self) -> bool {
        self.kind().starts_with("schedmd-slurm-gcp")
    }

    pub fn is_wrapper(&self) -> bool {
        WRAPPERS.contains(&self.kind())
    }

    pub fn only_makes_a_script(&self, folder: &Path) -> bool {
        INSTALLERS.contains(&self.kind()) || self.may_be_startup_script(folder)
    }
}

impl<'a> Flow<'a> {
    pub fn of(modules: &'a [Module<'a>], folder: &'a Path) -> Self {
        let gives =
            |it: &&Module| it.only_makes_a_script(folder) || it.kind() == "batch-job-template";
        let givers: HashMap<_, _> = modules.iter().filter(gives).map(|it| (it.id, it)).collect();
        let mut handovers = Vec::new();
        for taker in modules {
            let used = taker.uses().into_iter().filter_map(|used| givers.get(used.scalar()?));
            // The first module in `use` wins, and a module's own setting wins over all of them.
            let wired = used.copied().find(|giver| {
                wired_input(giver, taker, folder).is_some_and(|it| taker.setting(it).is_none())
            });
            let mut found = Vec::from_iter(wired.map(|giver| (giver, false)));
            for setting in taker.node.get("settings").map(Node::entries).unwrap_or_default() {
                let named = mentioned(&setting.node).into_iter().filter_map(|id| givers.get(id));
                found.extend(named.map(|giver| (*giver, &*setting.key == "metadata")));
            }
            let mut seen = HashSet::new();
            found.retain(|(giver, is_in_metadata)| seen.insert((giver.id, *is_in_metadata)));
            handovers.extend(found.into_iter().map(|(giver, is_in_metadata)| Handover {
                giver,
                taker,
                is_in_metadata,
            }));
        }
        Self { handovers, folder }
    }

    /// The modules whose machines run the script, also by way of those that nest it.
    pub fn receivers(&self, module: &Module) -> Vec<&'a Module<'a>> {
        let (mut givers, mut receivers) = (vec![module.id], Vec::new());
        let mut seen = HashSet::from([module.id]);
        while let Some(giver) = givers.pop() {
            for Handover { taker, .. } in self.handovers.iter().filter(|it| it.giver.id == giver) {
                if seen.insert(taker.id) {
                    givers.push(taker.id);
                    receivers.extend((!taker.only_makes_a_script(self.folder)).then_some(*taker));
                }
            }
        }
        receivers
    }
}

/// The taker's input that `use` would fill with the giver's script.
fn wired_input(giver: &Module, taker: &Module, folder: &Path) -> Option<&'static str> {
    let is_known = taker.is_wrapper() || taker.is_slurm() || taker.is_packer();
    match (giver.kind().split('-').next(), taker.kind()) {
        (Some("spack"), "spack-execute") => Some("spack_runner"),
        (Some("ramble"), "ramble-execute") => Some("ramble_runner"),
        _ if taker.only_makes_a_script(folder) => None,
        (_, kind) if taker.is_slurm() && kind.ends_with("-controller") => {
            Some("controller_startup_script")
        }
        // A startup-script module has nothing else to give.
        _ => (is_known || giver.may_be_startup_script(folder)).then_some("startup_script"),
    }
}

/// The ids of the modules whose script a value names.
fn mentioned(node: &Node) -> Vec<&str> {
    static OUTPUT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"([\w-]+)\.((compute_|controller_)?startup_script|(spack|ramble)_runner)")
            .expect("a fixed pattern")
    });
    let own = OUTPUT.captures_iter(node.scalar().unwrap_or_default());
    let own = own.filter_map(|found| Some(found.get(1)?.as_str()));
    own.chain(node.children().flat_map(mentioned)).collect()
}
