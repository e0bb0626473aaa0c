//! A module's settings: its own, then what `use` wires in, then variables of the same name.

use super::module::{Module, mapping};
use super::scope::Blueprint;
use crate::spec::codes;
use crate::spec::keys;
use crate::spec::report::{quoted, suggest};
use crate::spec::validate::named_roles;
use crate::spec::value::{Entry, Node, Value, merge};

const MODULE_KEYS: &[&str] = &["id", "source", "kind", "use", "settings", "outputs"];

/// The Toolkit's modules that have an output named like one of our settings.
const MATCHING_OUTPUTS: &[(&str, &str)] = &[
    ("cloud-storage-bucket", "gcs_bucket_path"),
    ("spack-setup", "gcs_bucket_path"),
    ("spack-execute", "gcs_bucket_path"),
    ("ramble-setup", "gcs_bucket_path"),
    ("ramble-execute", "gcs_bucket_path"),
    ("new-project", "project_id"),
];

impl Blueprint<'_> {
    pub(super) fn module_settings(&mut self, module: &Module, modules: &[Module]) -> Node {
        for entry in module.node.entries().iter().filter(|e| !MODULE_KEYS.contains(&&*e.key)) {
            let hint = match keys::setting(&entry.key) {
                Some(_) => "indent it under `settings`".to_owned(),
                None => suggest(&entry.key, MODULE_KEYS),
            };
            let message = format!("unknown module key {}", quoted(&entry.key));
            self.report.error(codes::UNKNOWN_KEY, entry.key_span, message).hint(hint);
        }
        let own = mapping(module.node, "settings", self.report).map(|own| self.evaluate(own));
        let mut entries = match own.map(|own| own.value) {
            Some(Value::Map(entries)) => entries,
            _ => Vec::new(),
        };
        let wired = self.wired(module, modules);
        add_missing(&mut entries, wired);
        self.fill_from_variables(&mut entries);
        let node = Value::Text(module.id.into()).at(module.id_span);
        add_missing(&mut entries, [Entry { key: "bundle_name".into(), key_span: node.span, node }]);
        Value::Map(entries).at(module.node.span)
    }

    fn wired(&mut self, module: &Module, modules: &[Module]) -> Vec<Entry> {
        let mut wired: Vec<Entry> = Vec::new();
        for item in module.uses() {
            let id = item.scalar().unwrap_or_default();
            let Some(used) = modules.iter().find(|other| other.id == id) else {
                let message = format!("`use` names {}, which is no module", quoted(id));
                self.report
                    .error(codes::UNKNOWN_MODULE, item.span, message)
                    .hint(suggest(id, &self.module_ids));
                continue;
            };
            let outputs = keys::SETTINGS.iter().filter(|key| {
                MATCHING_OUTPUTS.contains(&(used.kind(), key.name))
                    || self.given_output(id, key.name).is_some()
            });
            let outputs: Vec<_> = outputs.collect();
            if outputs.is_empty() {
                let message = format!("bootpack cannot see the outputs of {}", quoted(id));
                let hint = format!("if one is named like a setting, pass `--set {id}.SETTING=…`");
                self.report.warning(codes::UNSEEN_OUTPUTS, item.span, message).hint(hint);
            }
            for key in outputs {
                let node = self.output(id, key.name, item.span);
                match wired.iter_mut().find(|entry| &*entry.key == key.name) {
                    // The Toolkit puts each later module's items in front.
                    Some(entry) if key.is_terraform_list() => {
                        let items = [&node, &entry.node].map(Node::flattened).concat();
                        entry.node =
                            Value::List(items.into_iter().cloned().collect()).at(item.span);
                    }
                    Some(_) => {}
                    None => wired.push(Entry { key: key.name.into(), key_span: item.span, node }),
                }
            }
        }
        wired
    }

    fn fill_from_variables(&mut self, entries: &mut Vec<Entry>) {
        let removed = keys::REMOVED.iter().map(|(name, _)| *name);
        for name in keys::SETTINGS.iter().map(|key| key.name).chain(removed) {
            let Some(&variable) = self.variables.get(name) else { continue };
            let key_span = variable.key_span;
            match entries.iter_mut().find(|entry| &*entry.key == name) {
                _ if name == "labels" && variable.node.is_null() => {}
                Some(own) if name == "labels" => {
                    own.node = merged(self.variable(name, key_span), &own.node);
                }
                Some(_) => {}
                None => {
                    let node = self.variable(name, key_span);
                    entries.push(Entry { key: name.into(), key_span, node });
                }
            }
        }
    }

    /// `use` hands over `startup_script`, which without `bundle_role` has no role's runners.
    pub(super) fn check_roles_reach_users(
        &mut self,
        module: &Module,
        settings: &Node,
        all: &[Module],
    ) {
        let roles = named_roles(settings);
        if roles.is_empty() || settings.get("bundle_role").is_some_and(|r| r.scalar() != Some("")) {
            return;
        }
        for user in all {
            for item in user.uses().into_iter().filter(|item| item.scalar() == Some(module.id)) {
                let message = format!(
                    "{} takes this script through `use`, which leaves out every runner with `roles`",
                    quoted(user.id)
                );
                let hint = format!(
                    "set `bundle_role` ({}), or pass $({}.compute_startup_script) or \
                     $({1}.controller_startup_script) as a setting",
                    roles.join(", "),
                    module.id
                );
                self.report.error(codes::ROLE_NOT_CHOSEN, item.span, message).hint(hint);
            }
        }
    }
}

fn add_missing(entries: &mut Vec<Entry>, more: impl IntoIterator<Item = Entry>) {
    for entry in more {
        if entries.iter().all(|present| present.key != entry.key) {
            entries.push(entry);
        }
    }
}

/// Whichever is not a mapping is passed on, for validation to report.
fn merged(mut shared: Node, own: &Node) -> Node {
    match (&mut shared.value, &own.value) {
        (Value::Map(all), Value::Map(own)) => *all = merge(all.iter().chain(own).cloned()),
        (Value::Map(_), Value::Null) => {}
        (Value::Map(_), _) => return own.clone(),
        _ => {}
    }
    shared
}
