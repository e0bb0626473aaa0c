//! What `bootpack migrate` needs to know of a blueprint.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::flow::Flow;
use super::machines::Machine;
use super::module::{Maker, Module, modules, uses_git_copy};
use super::scope::Blueprint;
use crate::spec::report::Report;
use crate::spec::value::{Entry, Node, Value};

pub struct Survey {
    pub modules: Vec<ScriptModule>,
    pub others: Vec<OtherModule>,
    pub machines: Vec<Machine>,
    /// The names of those that have a value.
    pub variables: HashSet<String>,
    /// Whether `toolkit_modules_url` leads to the git repository that bootpack 0.2 made.
    pub uses_git_copy: bool,
    /// The modules that make an image from a script which is no startup-script module's.
    pub unstaged_builders: Vec<String>,
}

/// A startup-script module, the Toolkit's or ours.
#[derive(Clone)]
pub struct ScriptModule {
    pub id: String,
    /// Where it is in the file, as a JSON pointer.
    pub pointer: String,
    pub maker: Maker,
    pub source: String,
    pub is_from_toolkit: bool,
    /// Its own settings, each with its text if it is a single value.
    pub settings: HashMap<String, Option<String>>,
    /// The ids of the Packer modules that run its script, and of the other modules that do.
    pub builders: Vec<String>,
    pub machines: Vec<String>,
    /// Values for `base`, where the image of each of those is known.
    pub systems: Option<Vec<String>>,
    /// Whether some script would no longer find the Ansible that the Toolkit installed here.
    pub needs_ansible: bool,
}

/// A module that may call the startup-script module.
pub struct OtherModule {
    pub id: String,
    pub pointer: String,
    pub maker: Maker,
    pub source: String,
    /// The name of its folder, such as `vm-instance`.
    pub kind: String,
    /// Where it comes from the Toolkit: its folder there, and the version that the blueprint asks for.
    pub path_in_toolkit: Option<String>,
    pub toolkit_version: Option<String>,
    /// The names of its own settings.
    pub settings: HashSet<String>,
    /// Whether it is known to make a script of its own.
    pub makes_script: bool,
}

impl Survey {
    /// Whether the module has the setting, of its own or from a variable.
    pub fn sets(&self, module: &ScriptModule, name: &str) -> bool {
        module.settings.contains_key(name) || self.variables.contains(name)
    }

    /// The report gets only the faults of the blueprint's structure. `given` are further variables.
    pub(in crate::spec) fn of(
        document: &Node,
        given: &[&Entry],
        folder: &Path,
        report: &mut Report,
    ) -> Self {
        let all = modules(document, report);
        let flow = Flow::of(&all, folder);
        let declared = document.get("vars").map(Node::entries).unwrap_or_default();
        let entries = || declared.iter().chain(given.iter().copied());
        let variables = entries().filter(|entry| !entry.node.is_null());
        // An image's name often holds a variable that is still blank, such as the deployment's name.
        let stand_in = |entry: &Entry| {
            let node = Value::Text(format!("<{}>", entry.key).into()).at(entry.node.span);
            if entry.node.is_null() { Entry { node, ..entry.clone() } } else { entry.clone() }
        };
        let filled: Vec<_> = entries().map(stand_in).collect();
        let mut blueprint = Blueprint {
            report: &mut report.with_sources_only(),
            folder,
            module_ids: all.iter().map(|module| module.id).collect(),
            variables: filled.iter().map(|entry| (&*entry.key, entry)).collect(),
            outputs: &[],
            state: Default::default(),
        };
        let (scripts, mut others): (Vec<_>, Vec<_>) =
            all.iter().partition(|module| module.may_be_startup_script(folder));
        // The Slurm controller's one call is for DAOS, and blueprints read files of the built-in one.
        others.retain(|module| !module.is_slurm() && !module.is_packer());
        let unstaged = (flow.handovers.iter())
            .filter(|handover| handover.taker.is_packer())
            .filter(|handover| !handover.giver.may_be_startup_script(folder));
        Self {
            modules: blueprint.script_modules(&scripts, &flow, &all),
            others: others.iter().map(|module| other_module(module, document, folder)).collect(),
            machines: blueprint.machines(&flow, &all),
            variables: variables.map(|entry| entry.key.to_string()).collect(),
            uses_git_copy: uses_git_copy(document),
            unstaged_builders: unstaged.map(|handover| handover.taker.id.to_owned()).collect(),
        }
    }
}

impl Blueprint<'_> {
    fn script_modules<'a>(
        &mut self,
        scripts: &[&Module],
        flow: &Flow<'a>,
        all: &'a [Module<'a>],
    ) -> Vec<ScriptModule> {
        let uses: Vec<_> = scripts.iter().map(|module| self.ansible_use(module)).collect();
        let someone_relies_on_another =
            uses.iter().any(|ansible| ansible.is_counted_on && !ansible.comes_unasked);
        let mut described = Vec::new();
        for (module, ansible) in scripts.iter().zip(uses) {
            let (builders, machines): (Vec<_>, Vec<_>) =
                flow.receivers(module).into_iter().partition(|receiver| receiver.is_packer());
            // Ansible reaches another module's script through an image, or by nesting.
            let is_nested = flow.handovers.iter().any(|handover| {
                handover.giver.id == module.id && handover.taker.may_be_startup_script(flow.folder)
            });
            let is_inherited = someone_relies_on_another && (is_nested || !builders.is_empty());
            let ids =
                |modules: Vec<&Module>| modules.iter().map(|module| module.id.into()).collect();
            let setting =
                |entry: &Entry| (entry.key.to_string(), entry.node.scalar().map(Into::into));
            described.push(ScriptModule {
                id: module.id.to_owned(),
                pointer: module.pointer(),
                maker: module.maker(flow.folder),
                source: module.source_path().to_owned(),
                is_from_toolkit: module.path_in_toolkit().is_some(),
                settings: own_settings(module).map(setting).collect(),
                builders: ids(builders),
                machines: ids(machines),
                systems: self.systems(&flow.machines(module, all), all),
                needs_ansible: ansible.comes_unasked && (ansible.is_counted_on || is_inherited),
            });
        }
        described
    }
}

fn other_module(module: &Module, document: &Node, folder: &Path) -> OtherModule {
    OtherModule {
        id: module.id.to_owned(),
        pointer: module.pointer(),
        maker: module.maker(folder),
        source: module.source_path().to_owned(),
        kind: module.kind().to_owned(),
        path_in_toolkit: module.path_in_toolkit().map(str::to_owned),
        toolkit_version: module.toolkit_version(document).map(str::to_owned),
        settings: own_settings(module).map(|entry| entry.key.to_string()).collect(),
        makes_script: module.is_wrapper() || module.only_makes_a_script(folder),
    }
}

fn own_settings<'a>(module: &Module<'a>) -> impl Iterator<Item = &'a Entry> {
    let entries = module.node.get("settings").map(Node::entries).unwrap_or_default();
    entries.iter().filter(|entry| !entry.node.is_null())
}
