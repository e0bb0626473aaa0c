//! A folder that Terraform has deployed, resolved to the specs, stubs and targets that commands take.

mod backend;
mod module;
mod publisher;
mod slurm;
mod state;

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BundleKey, Digest, bail_with, ensure_with};
use serde_json::Value;

pub use self::module::DeployedModule;
pub use self::publisher::{refuse_folder, refuse_if_deployed};
pub use self::slurm::SlurmGroups;
use self::state::State;
use crate::codes;
use crate::spec::{self, Body, DeployedValues, Spec, SpecChoices};
use crate::store::target::{Target, TargetArgs};
use crate::text::{listed, printable};

/// Marks a folder that `gcluster` has made.
const EXPANDED_BLUEPRINT: &str = ".ghpc/artifacts/expanded_blueprint.yaml";

pub struct Deployment {
    folder: PathBuf,
    /// Never empty.
    modules: Vec<DeployedModule>,
    /// Those of each group's root module.
    outputs: BTreeMap<String, Value>,
    pub slurm_groups: SlurmGroups,
}

/// The names that a TARGET stands for: a deployment's, or else just one.
pub fn names(args: &TargetArgs) -> Result<Vec<Target>> {
    match Deployment::of_target(args)? {
        Some(deployment) => {
            Ok(deployment.chosen(&args.choices)?.into_iter().map(DeployedModule::name).collect())
        }
        None => Ok(vec![args.resolve()?]),
    }
}

impl Deployment {
    /// `None` for a path that is no deployment. It is an error if none of our modules is deployed there.
    pub fn find(path: impl AsRef<Path>) -> Result<Option<Self>> {
        let folder = path.as_ref();
        let Some(groups) = groups(folder) else { return Ok(None) };
        let mut modules = Vec::new();
        let mut outputs = BTreeMap::new();
        let mut slurm_groups = SlurmGroups::default();
        for group in groups {
            let mut read = || {
                let state = State::parse(&backend::read_state(&group)?.unwrap_or_default())?;
                modules.extend(state.modules(&path::absolute(&group)?)?);
                state.add_objects_to(&mut slurm_groups);
                outputs.extend(state.into_outputs());
                anyhow::Ok(())
            };
            read().with_code(codes::BAD_TARGET, || {
                format!("cannot read the Terraform state of {}", group.display())
            })?;
        }
        ensure_with!(
            !modules.is_empty(),
            codes::NOT_DEPLOYED,
            "the Terraform state of {} has no module of bootpack's: deploy first, or give the blueprint",
            folder.display()
        );
        Ok(Some(Self { folder: folder.to_owned(), modules, outputs, slurm_groups }))
    }

    /// Like [`Self::find`], where `choices` can be meant for nothing but this path.
    pub fn with_choices(path: impl AsRef<Path>, choices: &SpecChoices) -> Result<Option<Self>> {
        let SpecChoices { vars, set, outputs, deployment_file, .. } = choices;
        let has_values = vars.len() + set.len() + outputs.len() > 0 || deployment_file.is_some();
        let deployment = Self::find(path)?;
        ensure_with!(
            deployment.is_none() || !has_values,
            codes::WRONG_ARGUMENTS,
            "a deployment has all its values: leave out --vars, --deployment-file, --set and --outputs"
        );
        Ok(deployment)
    }

    pub fn of_target(args: &TargetArgs) -> Result<Option<Self>> {
        let deployment = Self::with_choices(&args.target, &args.choices)?;
        ensure_with!(
            deployment.is_none() || args.store.is_none() && args.choices.stage.is_none(),
            codes::WRONG_ARGUMENTS,
            "a deployment says where its bundles are: leave out --store and --stage"
        );
        Ok(deployment)
    }

    /// The modules that `--module` and `--role` leave. There is at least one.
    pub fn chosen(&self, choices: &SpecChoices) -> Result<Vec<&DeployedModule>> {
        let mut chosen = Vec::from_iter(&self.modules);
        if let Some(id) = &choices.module {
            chosen.retain(|module| module.id() == id || module.path == *id);
            ensure_with!(
                !chosen.is_empty(),
                spec::codes::UNKNOWN_MODULE,
                "no deployed module with a script has the id {:?}; there are: {}",
                printable(id),
                self.ids(&Vec::from_iter(&self.modules))
            );
        }
        let role = choices.role.as_deref();
        let has_role = |module: &&DeployedModule| role.is_none_or(|role| module.has_role(role));
        if chosen.iter().any(has_role) {
            chosen.retain(has_role);
        }
        Ok(chosen)
    }

    pub fn one(&self, choices: &SpecChoices) -> Result<&DeployedModule> {
        match self.chosen(choices)?[..] {
            [only] => Ok(only),
            ref several => bail_with!(
                spec::codes::SEVERAL_MODULES,
                "the deployment has several scripts; pick one with --module: {}",
                self.ids(several)
            ),
        }
    }

    /// What `--module` takes for each.
    fn ids(&self, modules: &[&DeployedModule]) -> String {
        let uses = |id| self.modules.iter().filter(|module| module.id() == id).count();
        listed(modules.iter().map(|module| match uses(module.id()) {
            1 => module.id(),
            _ => &module.path,
        }))
    }

    /// Each bundle that the choices leave, with its stub.
    pub fn bundles(&self, choices: &SpecChoices) -> Result<Vec<Target>> {
        let modules = self.chosen(choices)?.into_iter();
        let bundles = modules.map(|module| module.bundles(choices.role.as_deref()));
        Ok(bundles.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The name and digest of each bundle that the choices leave. Needs no store.
    pub fn digests(&self, choices: &SpecChoices) -> Result<Vec<(BundleKey, Digest)>> {
        let pinned = |target: Target| Some((target.spec?.0, target.stub?.pins.manifest));
        Ok(self.bundles(choices)?.into_iter().filter_map(pinned).collect())
    }

    /// The chosen module's spec for a machine that cannot reach the store. A runner that is another
    /// module's stub gets the stub that `publish` returns for that module's spec.
    pub fn spec_with_nested(
        &self,
        choices: &SpecChoices,
        publish: &dyn Fn(Spec) -> Result<String>,
    ) -> Result<Spec> {
        self.nest(self.one(choices)?.spec_to_run(choices)?, publish, self.modules.len())
    }

    fn nest(
        &self,
        mut spec: Spec,
        publish: &dyn Fn(Spec) -> Result<String>,
        depth_left: usize,
    ) -> Result<Spec> {
        for runner in spec.runners.iter_mut().filter(|_| depth_left > 0) {
            let Body::Inline(content) = &mut runner.body else { continue };
            if let Some((inner, role)) = self.maker_of(content) {
                let stage = role.as_ref().map(|_| "boot".to_owned());
                let inner =
                    inner.spec_to_run(&SpecChoices { role, stage, ..Default::default() })?;
                *content = publish(self.nest(inner, publish, depth_left - 1)?)?.into();
            }
        }
        Ok(spec)
    }

    /// The module whose stub this is, with the role unless it is the main stub.
    fn maker_of(&self, content: &[u8]) -> Option<(&DeployedModule, Option<String>)> {
        let is_it = |stub: &str| stub.as_bytes().trim_ascii_end() == content.trim_ascii_end();
        self.modules.iter().find_map(|module| {
            if is_it(&module.main_stub) {
                return Some((module, None));
            }
            let (role, _) = module.stubs_by_role.iter().find(|(_, stub)| is_it(stub))?;
            Some((module, Some(role.clone())))
        })
    }

    /// What a later version of its blueprint can take from it. Only `gcluster` leaves enough for that.
    pub fn values(&self) -> Option<DeployedValues> {
        let own = self.modules.iter().filter(|module| !module.is_called());
        let expanded_blueprint = self.folder.join(EXPANDED_BLUEPRINT);
        expanded_blueprint.is_file().then(|| DeployedValues {
            expanded_blueprint,
            settings: own.map(|module| (module.path.clone(), module.portable_settings())).collect(),
            outputs: self.outputs.clone(),
        })
    }
}

/// The folders that Terraform runs in. `None` for what is no deployment.
fn groups(folder: &Path) -> Option<Vec<PathBuf>> {
    if !folder.join(EXPANDED_BLUEPRINT).is_file() {
        return backend::is_terraform_folder(folder).then(|| vec![folder.to_owned()]);
    }
    let mut groups = Vec::from_iter(folder.read_dir().ok()?.flatten().map(|entry| entry.path()));
    groups.retain(|group| backend::is_terraform_folder(group));
    groups.sort();
    Some(groups)
}
