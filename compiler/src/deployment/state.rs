//! Takes from a Terraform state what it says of bootpack's modules.
//!
//! A state also holds each module's signing seed and a token. Neither leaves this file, and no
//! error quotes the state.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::module::DeployedModule;
use super::slurm::SlurmGroups;

#[derive(Default, Deserialize)]
pub struct State {
    version: u32,
    resources: Vec<Resource>,
    #[serde(default)]
    outputs: BTreeMap<String, Output>,
}

#[derive(Deserialize)]
struct Output {
    value: Value,
}

#[derive(Deserialize)]
struct Resource {
    /// Such as `module.vm.module.script`, and empty for the root module.
    #[serde(default)]
    module: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    instances: Vec<Value>,
}

impl State {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let state: Self = serde_json::from_slice(bytes).map_err(|error| {
            anyhow!("it is damaged, encrypted or no Terraform state (line {})", error.line())
        })?;
        ensure!(state.version == 4, "it has the unknown format {}", state.version);
        Ok(state)
    }

    /// The root module's.
    pub fn into_outputs(self) -> impl Iterator<Item = (String, Value)> {
        self.outputs.into_iter().map(|(name, output)| (name, output.value))
    }

    pub fn add_objects_to(&self, groups: &mut SlurmGroups) {
        let is_object = |resource: &&Resource| resource.kind == "google_storage_bucket_object";
        for object in self.resources.iter().filter(is_object).flat_map(|found| &found.instances) {
            let attribute = |name: &str| object["attributes"][name].as_str();
            groups.add_object(attribute("name").unwrap_or_default(), attribute("content"));
        }
    }

    /// `group` is the folder that Terraform runs in.
    pub fn modules(&self, group: &Path) -> Result<Vec<DeployedModule>> {
        let mut modules = Vec::new();
        for resource in self.resources.iter().filter(|resource| resource.is("external", "stubs")) {
            let attributes = resource.instances.first().map(|instance| &instance["attributes"]);
            if let Some(stubs) = attributes.filter(|stubs| stubs["program"][0] == "bootpack") {
                let module = self.module(&resource.module, stubs, group);
                modules.push(module.with_context(|| {
                    format!(
                        "{:?} is of a release of the module that this bootpack does not know",
                        resource.module
                    )
                })?);
            }
        }
        Ok(modules)
    }

    fn module(&self, address: &str, stubs: &Value, group: &Path) -> Option<DeployedModule> {
        let result = |name: &str| stubs["result"][name].as_str();
        Some(DeployedModule {
            path: address.trim_start_matches("module.").replace(".module.", "."),
            group: group.to_owned(),
            settings: serde_json::from_str(stubs["query"]["settings"].as_str()?).ok()?,
            folder: result("folder")?.parse().ok()?,
            main_stub: result("startup_script")?.to_owned(),
            stubs_by_role: serde_json::from_str(result("by_role")?).ok()?,
            is_published: self.has_published(address, &stubs["result"]),
        })
    }

    /// The stubs are worked out before the upload, so only the resource that uploads is proof of it.
    fn has_published(&self, address: &str, result: &Value) -> bool {
        let publishers = (self.resources.iter()).filter(|resource| {
            resource.module == address && resource.is("terraform_data", "publish")
        });
        publishers.flat_map(|resource| &resource.instances).any(|instance| {
            let reasons = &instance["attributes"]["triggers_replace"]["value"];
            instance["status"] != "tainted"
                && reasons["bundles"] == result["digests"]
                && reasons["folder"] == result["folder"]
        })
    }
}

impl Resource {
    fn is(&self, kind: &str, name: &str) -> bool {
        self.kind == kind && self.name == name
    }
}
