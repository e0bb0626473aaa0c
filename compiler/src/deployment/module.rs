//! One use of bootpack's Terraform module, as the last apply left it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BundleKey, Location, ensure_with};
use serde_json::{Map, Value};

use crate::codes;
use crate::spec::{self, Publishing, Spec, SpecArgs, SpecChoices};
use crate::store::target::Target;
use crate::text::{listed, printable};

#[derive(Clone)]
pub struct DeployedModule {
    /// The names of the modules that lead to it, with dots. The first is an id of the blueprint.
    pub(super) path: String,
    /// The folder that Terraform runs in, where the paths in `settings` start.
    pub(super) group: PathBuf,
    pub(super) settings: Map<String, Value>,
    /// The name's folder in the store.
    pub folder: Location,
    pub(super) main_stub: String,
    pub(super) stubs_by_role: BTreeMap<String, String>,
    pub(super) is_published: bool,
}

impl DeployedModule {
    /// The id of the blueprint's module that it is, or that calls it.
    pub fn id(&self) -> &str {
        self.path.split('.').next().unwrap_or_default()
    }

    /// Whether another module calls it, so that the blueprint does not hold its settings.
    pub fn is_called(&self) -> bool {
        self.path.contains('.')
    }

    /// Without a role.
    pub fn key(&self) -> BundleKey {
        let name = |setting| self.setting(setting).unwrap_or("default").to_owned();
        BundleKey { deployment: name("deployment_name"), name: name("bundle_name"), role: None }
    }

    pub fn project(&self) -> Option<&str> {
        self.setting("project_id")
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    /// The script of a role, or else the module's output `startup_script`.
    pub fn stub(&self, role: Option<&str>) -> Result<&str> {
        let id = printable(&self.path);
        ensure_with!(
            self.is_published,
            codes::NOT_DEPLOYED,
            "Terraform has not published the latest script of {id}: deploy again"
        );
        let Some(role) = role.filter(|role| Some(*role) != self.setting("bundle_role")) else {
            return Ok(&self.main_stub);
        };
        self.stubs_by_role
            .get(role)
            .map(String::as_str)
            .with_code(spec::codes::UNKNOWN_ROLE, || {
                format!("{id} has no role {role:?}; it has {}", listed(self.stubs_by_role.keys()))
            })
    }

    pub(super) fn has_role(&self, role: &str) -> bool {
        self.stubs_by_role.contains_key(role) || Some(role) == self.setting("bundle_role")
    }

    /// The bundle of a role, or else each of the module's bundles.
    pub(super) fn bundles(&self, role: Option<&str>) -> Result<Vec<Target>> {
        let mut stubs = vec![self.stub(role)?];
        for stub in self.stubs_by_role.values().filter(|_| role.is_none()) {
            if !stubs.contains(&stub.as_str()) {
                stubs.push(stub);
            }
        }
        stubs.into_iter().map(|stub| self.name().with_stub(stub)).collect()
    }

    /// The bundle of a role, or else the main one.
    pub fn bundle(&self, role: Option<&str>) -> Result<Target> {
        self.name().with_stub(self.stub(role)?)
    }

    /// The roles whose bundles are not the main one. Where no runner has a role, that is only the
    /// bundle for the boots of an image, which has none.
    pub fn other_roles(&self) -> Vec<Option<String>> {
        let others = self.stubs_by_role.iter().filter(|(_, stub)| **stub != self.main_stub);
        let mut roles =
            Vec::from_iter(others.map(|(role, _)| self.has_roles().then(|| role.clone())));
        roles.dedup();
        roles
    }

    /// The bundle that VMs of a role boot. The main one stands in for a role that the module lacks.
    pub fn boot_bundle(&self, role: Option<&str>) -> Result<Target> {
        let role = if self.has_roles() { role } else { Some("compute") };
        self.bundle(role.filter(|role| self.stubs_by_role.contains_key(*role)))
    }

    fn has_roles(&self) -> bool {
        let mut runners =
            self.settings.get("runners").and_then(Value::as_array).into_iter().flatten();
        runners.any(|runner| runner["roles"].as_str().is_some_and(|roles| !roles.trim().is_empty()))
    }

    pub fn viewers(&self) -> Vec<&str> {
        let viewers = self.settings.get("bucket_viewers").and_then(Value::as_array);
        viewers.into_iter().flatten().filter_map(Value::as_str).collect()
    }

    pub fn accepted_findings(&self) -> BTreeMap<String, String> {
        let accepted = self.settings.get("accepted_findings").cloned().unwrap_or_default();
        serde_json::from_value(accepted).unwrap_or_default()
    }

    /// The name's whole folder.
    pub fn name(&self) -> Target {
        let project_id = self.project().map(str::to_owned);
        let publishing = Publishing { project_id, ..Publishing::default() };
        Target::of_name(self.folder.clone(), self.key(), publishing)
    }

    pub fn spec_to_show(&self, choices: &SpecChoices) -> Result<Spec> {
        self.spec(choices, true)
    }

    pub(super) fn spec_to_run(&self, choices: &SpecChoices) -> Result<Spec> {
        self.spec(choices, false)
    }

    /// Has its name and nothing else.
    pub fn empty_spec(&self) -> Result<Spec> {
        let mut empty = self.clone();
        empty.settings.retain(|name, _| matches!(name.as_str(), "deployment_name" | "bundle_name"));
        empty.spec_to_show(&SpecChoices::default())
    }

    fn spec(&self, choices: &SpecChoices, is_shown: bool) -> Result<Spec> {
        let mut settings = self.settings.clone();
        // Only the machine that deploys needs the files that these two name.
        settings.retain(|name, _| !matches!(name.as_str(), "signing_key" | "debug_file"));
        let settings = serde_json::to_string_pretty(&settings)?;
        SpecArgs::load_deployed(&self.path, &settings, &self.group, choices, is_shown)
    }

    /// Its settings, with paths that no longer depend on Terraform's folder.
    pub(super) fn portable_settings(&self) -> Value {
        let mut settings = Value::Object(self.settings.clone());
        for runner in settings["runners"].as_array_mut().into_iter().flatten() {
            if let Some(source) = runner["source"].as_str().filter(|path| !spec::is_url(path)) {
                runner["source"] = self.group.join(source).to_string_lossy().into();
            }
        }
        settings
    }
}
