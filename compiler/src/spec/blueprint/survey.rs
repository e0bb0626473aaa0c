//! What `bootpack migrate` needs to know of a blueprint.

use std::collections::HashSet;
use std::path::Path;

use super::delivery::{Delivery, deliveries};
use super::flow::Flow;
use super::module::{Maker, Module, modules, uses_copy_of_toolkit};
use super::scope::Blueprint;
use crate::spec::keys;
use crate::spec::report::Report;
use crate::spec::value::{Entry, Node, Value};

pub struct Survey {
    pub modules: Vec<ScriptModule>,
    pub deliveries: Vec<Delivery>,
    /// The names of those that have a value.
    pub variables: HashSet<String>,
    /// Whether `toolkit_modules_url` leads to a copy that `bootpack migrate` has made.
    pub uses_copy: bool,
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
    /// The names of its own settings.
    pub settings: HashSet<String>,
    /// The ids of the Packer modules that run its script, and of the other modules that do.
    pub builders: Vec<String>,
    pub machines: Vec<String>,
    /// Values for `base`, where the image of each of those is known.
    pub systems: Option<Vec<String>>,
}

impl Survey {
    /// Whether the module has the setting, of its own or from a variable.
    pub fn sets(&self, module: &ScriptModule, name: &str) -> bool {
        module.settings.contains(name) || self.variables.contains(name)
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
        let variables = entries().filter(|it| !it.node.is_null()).map(|it| it.key.to_string());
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
        let describe = |module: &Module| {
            let receivers = flow.receivers(module);
            let ids = |is_packer| {
                let those = receivers.iter().filter(move |it| it.is_packer() == is_packer);
                those.map(|it| it.id.to_owned()).collect()
            };
            let [group, position] = module.position;
            let names = keys::SETTINGS.iter().map(|key| key.name);
            ScriptModule {
                id: module.id.to_owned(),
                pointer: format!("/deployment_groups/{group}/modules/{position}"),
                maker: module.maker(folder),
                source: module.source_path().to_owned(),
                settings: names.filter(|it| module.setting(it).is_some()).map(Into::into).collect(),
                builders: ids(true),
                machines: ids(false),
                systems: blueprint.systems(&receivers, &all),
            }
        };
        let unstaged = (flow.handovers.iter())
            .filter(|it| it.taker.is_packer() && !it.giver.may_be_startup_script(folder));
        Self {
            modules: all
                .iter()
                .filter(|it| it.may_be_startup_script(folder))
                .map(describe)
                .collect(),
            deliveries: deliveries(&flow),
            variables: variables.collect(),
            uses_copy: uses_copy_of_toolkit(document),
            unstaged_builders: unstaged.map(|it| it.taker.id.to_owned()).collect(),
        }
    }
}
