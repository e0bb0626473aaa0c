//! From a tree of settings to a [`Spec`], reporting every problem on the way.

mod ansible;
mod body;
mod destination;
mod field;
mod invocation;
mod options;
mod proxy;
mod publishing;
mod requirements;
mod runner;

use std::path::Path;

use bootpack_bundle::{BundleKey, BundleStage};

use self::field::field;
use super::Spec;
use super::keys;
use super::report::{Report, Severity, nearest, quoted, suggest};
use super::value::{Node, Value};

/// What the settings are read for, which decides whether a gap in them is an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Check,
    Expand,
    Build,
    /// Building a bundle that goes to no bucket.
    BuildLocally,
    /// Finding what was published: runners and options are not read.
    Locate,
}

impl Purpose {
    pub fn open_value(self) -> Severity {
        if self == Self::Check { Severity::Warning } else { Severity::Error }
    }

    fn missing_file(self) -> Severity {
        match self {
            Self::Build | Self::BuildLocally => Severity::Error,
            _ => Severity::Warning,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Spec,
    /// The Toolkit reads the same file, and takes some scalars differently.
    Blueprint,
}

pub struct Validator<'a> {
    pub report: &'a mut Report,
    /// Where relative paths start.
    pub folder: &'a Path,
    pub purpose: Purpose,
    pub dialect: Dialect,
}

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
        let (base, constraints, options, runners) = Default::default();
        let mut spec = Spec { key, stage, publishing, base, constraints, options, runners };
        if self.purpose != Purpose::Locate {
            spec.options = self.options(settings);
            spec.base = self.base(settings, &spec.options);
            spec.constraints = self.constraints(settings, &spec.options);
            spec.runners = self.runners(settings, &spec);
            self.role_is_named(settings);
        }
        spec
    }

    fn setting_names(&mut self, settings: &Node) {
        if !matches!(settings.value, Value::Map(_) | Value::Invalid) {
            let found = if settings.is_null() { "empty" } else { settings.kind() };
            let message = format!("a spec is a mapping of settings, but this is {found}");
            self.report.error(settings.span, message).hint("start with `runners:`");
        }
        let names = || keys::SETTINGS.iter().map(|key| key.name);
        for entry in settings.entries().iter().filter(|e| names().all(|name| name != &*e.key)) {
            let key = &*entry.key;
            let (message, hint) = match keys::REMOVED.iter().find(|(name, _)| *name == key) {
                Some(_) if entry.node.is_null() => continue,
                Some((_, new)) => (format!("`{key}` was removed"), format!("use `{new}` instead")),
                // Editors look for the schema under this key.
                None if key == "$schema" => continue,
                None => {
                    let hint = match nearest(key, names()) {
                        Some(name) => format!("did you mean `{name}`?"),
                        None => "`bootpack schema` lists the settings".to_owned(),
                    };
                    (format!("unknown setting {}", quoted(key)), hint)
                }
            };
            self.report.error(entry.key_span, message).hint(hint);
        }
    }

    /// A misspelt role would leave out runners without a word.
    fn role_is_named(&mut self, settings: &Node) {
        let Some(chosen) = field(settings, "bundle_role") else { return };
        let named = named_roles(settings);
        if let Some(role) = chosen.node.scalar().filter(|r| !r.is_empty() && !named.contains(r)) {
            let message = format!(
                "no runner names the role {}, so the bundle has only the runners without a role",
                quoted(role)
            );
            let hint = match named[..] {
                [] => "give runners `roles`, or leave the role out".to_owned(),
                _ => suggest(role, &named),
            };
            self.report.warning(chosen.span(), message).hint(hint);
        }
    }
}

/// The roles that runners name, whether or not those runners are valid and complete.
pub fn named_roles(settings: &Node) -> Vec<&str> {
    let runners = settings.get("runners").map(Node::flattened).unwrap_or_default();
    let mut roles: Vec<_> = runners.into_iter().flat_map(roles_of).collect();
    roles.sort_unstable();
    roles.dedup();
    roles
}

fn roles_of(runner: &Node) -> Vec<&str> {
    let items = runner.get("roles").map(Node::flattened).unwrap_or_default();
    let roles = items.into_iter().filter_map(Node::scalar).flat_map(|text| text.split(','));
    roles.map(str::trim).filter(|role| !role.is_empty()).collect()
}

/// Whether `text` has only ASCII letters, digits and `others`.
fn is_made_of(text: &str, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// Whether `path` is a series of `COLLECTION/ID`, as Google names its resources.
fn is_resource(path: &str, collections: &[&str]) -> bool {
    let parts: Vec<_> = path.split('/').collect();
    let is_id = |id: &str| is_made_of(id, "-_.:") && !id.starts_with('.');
    parts.len() == 2 * collections.len()
        && parts.chunks(2).zip(collections).all(|(pair, name)| pair[0] == *name && is_id(pair[1]))
}
