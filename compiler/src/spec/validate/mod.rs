//! From a tree of settings to a [`Spec`], reporting every problem on the way.

mod ansible;
mod bash_syntax;
mod body;
mod carried_keys;
mod check;
mod destination;
mod downloads;
mod field;
mod folder;
mod invocation;
mod local_files;
mod mirrors;
mod options;
mod plain_downloads;
mod playbook;
mod proxy;
mod publishing;
mod requirements;
mod restrictions;
mod review;
mod roles;
mod runner;
mod script_text;
mod shell;
mod source;
mod validator;
mod watch;

use bootpack_bundle::{BundleKey, BundleStage};

pub use self::ansible::uses_ansible;
use self::carried_keys::KeySearch;
use self::field::field;
pub use self::roles::{named_roles, roles_of};
pub use self::validator::{Dialect, Purpose, Validator};
use super::keys;
use super::model::Spec;
use super::report::{nearest, quoted};
use super::value::{Node, Value};
use crate::spec::codes;

impl Validator<'_> {
    /// The result is whole only if no error was reported and no value is open.
    pub fn spec(&mut self, settings: &Node) -> Spec {
        self.setting_names(settings);
        // What only a bucket needs is still checked, but may be open.
        let purpose =
            if self.purpose == Purpose::BuildLocally { Purpose::Check } else { self.purpose };
        let publishing = Validator { report: self.report, purpose, ..*self }.publishing(settings);
        let mut name = |name| Some(self.line(field(settings, name)?)?.to_owned());
        let key = BundleKey {
            deployment: publishing.deployment_name.clone().unwrap_or_else(|| "default".to_owned()),
            name: name("bundle_name").unwrap_or_else(|| "default".to_owned()),
            role: name("bundle_role"),
        };
        let stage = field(settings, "bundle_stage");
        let stage = match stage.and_then(|stage| self.choice(stage, keys::BUNDLE_STAGES)) {
            Some("image") => BundleStage::Image,
            _ => BundleStage::Boot,
        };
        let (base, constraints, options, runners, carried_keys, pins, file, review) =
            Default::default();
        let mut spec = Spec {
            key,
            stage,
            publishing,
            base,
            constraints,
            options,
            runners,
            carried_keys,
            pins,
            file,
            review,
        };
        if self.purpose != Purpose::Locate {
            spec.options = self.options(settings);
            spec.base = self.base(settings, &spec.options);
            spec.constraints = self.constraints(settings, &spec.options);
            spec.pins = self.pins_file(settings).into();
            let mut keys = KeySearch { publishing: &spec.publishing, carried: Vec::new() };
            spec.runners = self.runners(settings, &spec, &mut keys);
            self.check_wheels(settings, &spec, &mut keys);
            if let Some(docker) = settings.get("docker") {
                self.search_values(docker, &mut keys);
            }
            spec.carried_keys = keys.carried;
            self.check_publishing_files(settings, &spec.publishing);
            self.check_chosen_role(settings);
            spec.review = self.review(settings);
        }
        spec
    }

    fn setting_names(&mut self, settings: &Node) {
        if !matches!(settings.value, Value::Map(_) | Value::Invalid) {
            let found = if settings.is_null() { "empty" } else { settings.kind() };
            let message = format!("a spec is a mapping of settings, but this is {found}");
            self.report
                .error(codes::WRONG_TYPE, settings.span, message)
                .hint("start with `runners:`");
        }
        let names = || keys::SETTINGS.iter().map(|key| key.name);
        for entry in settings.entries().iter().filter(|e| names().all(|name| name != &*e.key)) {
            let key = &*entry.key;
            let (code, message, hint) = match keys::REMOVED.iter().find(|(name, _)| *name == key) {
                Some(_) if entry.node.is_null() => continue,
                Some((_, new)) => (
                    codes::REMOVED_SETTING,
                    format!("`{key}` was removed"),
                    format!("use `{new}` instead"),
                ),
                // Editors look for the schema under this key.
                None if key == "$schema" => continue,
                None => {
                    let hint = match (runner_for(key), nearest(key, names())) {
                        (Some(runner), _) => format!("bootpack does that with runners: {runner}"),
                        (_, Some(name)) => format!("did you mean `{name}`?"),
                        _ => "`bootpack schema` lists the settings".to_owned(),
                    };
                    (codes::UNKNOWN_SETTING, format!("unknown setting {}", quoted(key)), hint)
                }
            };
            self.report.error(code, entry.key_span, message).hint(hint);
        }
    }
}

/// For the keys that people bring from cloud-init and similar tools.
fn runner_for(key: &str) -> Option<&'static str> {
    Some(match key {
        "packages" | "package" | "install_packages" | "apt" | "dnf" | "yum" => {
            "set `compile_playbooks: true`, and add the runner {type: ansible-local, destination: \
             packages.yml, content: '[{hosts: all, tasks: [{package: {name: [NAME]}}]}]'}"
        }
        "users" | "groups" | "mounts" | "services" | "sysctl" => {
            "write a playbook for a runner of `type: ansible-local`, and set `compile_playbooks: true`"
        }
        "files" | "write_files" => "add the runner {type: data, destination: /PATH, content: TEXT}",
        "runcmd" | "bootcmd" | "commands" | "script" | "scripts" => {
            "add the runner {type: shell, destination: NAME.sh, content: COMMANDS}"
        }
        _ => return None,
    })
}
