//! What `inspect` and `diff` look at: a published bundle, or the one that a spec would give.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Arch, BundleKey, BundleStage, Digest, layout};

use super::Bundle;
use crate::codes::{self, or_code};
use crate::compile::compile_with;
use crate::console::warning;
use crate::deployment::{DeployedModule, Deployment};
use crate::files::TemporaryFolder;
use crate::lower::selected_runners;
use crate::lower::sources::Fetcher;
use crate::signing::Signer;
use crate::spec::{Body, Leaf, Owner, Placeholder, Runner, Spec, SpecArgs, SpecChoices};
use crate::store::target::Target;
use crate::store::{Store, parse_location, publish};
use crate::text::{listed, printable};

pub struct Subject {
    store: Store,
    origin: Origin,
    /// `--role` and `--stage` each leave the others out.
    choices: SpecChoices,
    /// The module of a deployment that it is.
    deployed: Option<DeployedModule>,
}

/// What a diff compares.
pub struct Sides {
    pub from: Vec<Subject>,
    pub to: Vec<Subject>,
    /// Whether an edit may change a script that only Terraform can work out.
    pub may_differ_elsewhere: bool,
}

/// One of the bundles that a spec gives.
#[derive(Clone, PartialEq, Eq)]
pub struct Variant {
    pub role: Option<String>,
    pub stage: BundleStage,
}

enum Origin {
    Published(Box<Target>),
    Compiled { spec: Box<Spec>, digest: Digest, _folder: TemporaryFolder },
}

impl Subject {
    /// A blueprint or a deployment gives one for each of its modules.
    pub fn all(argument: &str, choices: &SpecChoices) -> Result<Vec<Self>> {
        match Deployment::with_choices(argument, choices)? {
            Some(deployment) => Self::of_modules(deployment.chosen(choices)?, choices),
            None => Self::of_file_or_store(argument, choices),
        }
    }

    /// The two sides of a diff. A deployment fills in the open values of a blueprint.
    pub fn sides(arguments: [&str; 2], choices: &SpecChoices) -> Result<Sides> {
        let found = [Deployment::find(arguments[0])?, Deployment::find(arguments[1])?];
        let deployed = found.iter().flatten().find_map(Deployment::values);
        let with_values = SpecChoices { deployed, ..choices.clone() };
        let [from, to] = [0, 1].map(|side| match found[side] {
            Some(_) => Ok(Vec::new()),
            None => Self::of_file_or_store(arguments[side], &with_values),
        });
        let mut sides = [from?, to?];
        let as_deployed = (sides.iter().flatten().filter_map(Self::spec))
            .find(|spec| spec.review.module.is_some())
            .map(|of_blueprint| of_blueprint.review.modules_as_deployed.clone());
        let mut may_differ_elsewhere = false;
        for (side, deployment) in sides.iter_mut().zip(&found) {
            let Some(deployment) = deployment else { continue };
            let (called, own): (Vec<_>, Vec<_>) = (deployment.chosen(choices)?.into_iter())
                .partition(|module| as_deployed.is_some() && module.is_called());
            let mut edited = BTreeSet::from_iter(called.iter().map(|module| module.id()));
            edited.retain(|id| as_deployed.iter().flatten().all(|unchanged| unchanged != id));
            if !edited.is_empty() {
                may_differ_elsewhere = true;
                warning!(
                    "the edit may also change the scripts of these modules, which only Terraform \
                     can work out: {}",
                    listed(edited)
                );
            }
            *side = Self::of_modules(own, choices)?;
        }
        let [from, to] = sides;
        Ok(Sides { from, to, may_differ_elsewhere })
    }

    fn of_modules(modules: Vec<&DeployedModule>, choices: &SpecChoices) -> Result<Vec<Self>> {
        let of_module = |module: &DeployedModule| {
            let target = module.bundle(choices.role.as_deref())?;
            let store = Store::open(&target.folder)?;
            // One that is there but damaged is an error later, and must not be passed over.
            let subject = match store.entry(&layout::manifest(&target.one_bundle(&store)?)) {
                Ok(Some(_)) => Self::published(target, choices)?,
                found => {
                    let cause =
                        found.err().map_or("it is missing".into(), |error| format!("{error:#}"));
                    warning!(
                        "the bundle in {} cannot be read, so it is built from the deployment's \
                         settings and present files: {}",
                        store.show(""),
                        printable(&cause)
                    );
                    Self::of_spec(module.spec_to_show(choices)?, choices)?
                }
            };
            Ok(Self { deployed: Some(module.clone()), ..subject })
        };
        modules.into_iter().map(of_module).collect()
    }

    fn published(target: Target, choices: &SpecChoices) -> Result<Self> {
        let store = Store::open(&target.folder)?;
        let origin = Origin::Published(target.into());
        Ok(Self { store, origin, choices: choices.clone(), deployed: None })
    }

    fn of_file_or_store(argument: &str, choices: &SpecChoices) -> Result<Vec<Self>> {
        if let Some(target) = Target::try_ref(argument, true)? {
            return Ok(vec![Self::published(target, choices)?]);
        }
        let args = SpecArgs { spec: argument.into(), choices: choices.clone() };
        args.load_to_review()?.into_iter().map(|spec| Self::of_spec(spec, choices)).collect()
    }

    /// The bundles of a spec that have a runner which this one lacks. The Terraform module
    /// publishes one for the boots of each role, whatever `bundle_role` and `bundle_stage` say.
    pub fn other_variants(&self) -> Vec<Variant> {
        let Some(spec) = self.spec() else {
            let module = self.deployed.iter().filter(|_| self.choices.role.is_none());
            let roles = module.flat_map(DeployedModule::other_roles);
            return roles.map(|role| Variant { role, stage: BundleStage::Boot }).collect();
        };
        let stage = if self.choices.stage.is_some() { spec.stage } else { BundleStage::Boot };
        let mut roles = BTreeSet::from([spec.key.role.clone()]);
        if self.choices.role.is_none() {
            roles.extend(spec.runners.iter().flat_map(|runner| &runner.roles).cloned().map(Some));
        }
        let own_count = selected_runners(spec).count();
        let adds_runners = |variant: &Variant| {
            variant.role != spec.key.role
                || selected_runners(&variant.applied_to(spec)).count() > own_count
        };
        roles.into_iter().map(|role| Variant { role, stage }).filter(adds_runners).collect()
    }

    /// Whether it stands for a module with all its roles, and not for one published bundle.
    pub fn is_module(&self) -> bool {
        self.spec().is_some() || self.deployed.is_some()
    }

    pub fn deployed(&self) -> Option<&DeployedModule> {
        self.deployed.as_ref()
    }

    pub fn accepted_findings(&self) -> BTreeMap<String, String> {
        let of_spec = self.spec().map(|spec| spec.review.accepted_findings.clone());
        of_spec.or(self.deployed().map(DeployedModule::accepted_findings)).unwrap_or_default()
    }

    /// Only a module has others.
    pub fn variant(&self, variant: &Variant) -> Result<Self> {
        if let (None, Some(module)) = (self.spec(), &self.deployed) {
            let bundle = match variant.stage {
                BundleStage::Boot => module.boot_bundle(variant.role.as_deref()),
                BundleStage::Image => module.bundle(None),
            };
            return Self::published(bundle?, &self.choices);
        }
        let spec = self.spec().context("a published bundle has only one role")?;
        Self::of_spec(variant.applied_to(spec), &self.choices)
    }

    /// Stands for a module that the other side of a diff lacks.
    pub fn without_steps(&self) -> Result<Self> {
        if let Some(module) = &self.deployed {
            return Self::of_spec(module.empty_spec()?, &self.choices);
        }
        let spec = self.spec().context("a published bundle is no module")?;
        let (runners, options, review) = Default::default();
        Self::of_spec(Spec { runners, options, review, ..spec.clone() }, &self.choices)
    }

    /// The bundle goes to a temporary folder, with a key that everyone has and no `bootpack-vm`.
    fn of_spec(mut spec: Spec, choices: &SpecChoices) -> Result<Self> {
        stand_in_for_unpinned(&mut spec)?;
        let folder = TemporaryFolder::new("bootpack-spec-")
            .with_code(codes::LOCAL_FILE, || "cannot make a temporary folder")?;
        let (signer, top) =
            (Signer::from_seed(&[0; 32]), parse_location(&folder.path().to_string_lossy())?);
        let executables = Arch::ALL.map(|arch| (arch, arch.to_string().into())).into();
        let bundle = compile_with(
            Fetcher::for_review(&spec),
            &spec,
            &top,
            &signer.public_key(),
            &executables,
        )
        .map_err(or_code(codes::CANNOT_COMPILE))?;
        let store = Store::open(&bundle.folder)?;
        publish::upload(&store, &bundle, &signer)?;
        Ok(Self {
            store,
            origin: Origin::Compiled { spec: spec.into(), digest: bundle.digest, _folder: folder },
            choices: choices.clone(),
            deployed: None,
        })
    }

    pub fn spec(&self) -> Option<&Spec> {
        if let Origin::Compiled { spec, .. } = &self.origin { Some(spec) } else { None }
    }

    pub fn open(&self) -> Result<Bundle<'_>> {
        match &self.origin {
            Origin::Published(target) => Bundle::of(target, &self.store),
            Origin::Compiled { spec, digest, .. } => {
                Ok(Bundle { spec: Some(spec), ..Bundle::open(&self.store, *digest, None)? })
            }
        }
    }
}

impl Variant {
    fn applied_to(&self, spec: &Spec) -> Spec {
        let key = BundleKey { role: self.role.clone(), ..spec.key.clone() };
        Spec { key, stage: self.stage, ..spec.clone() }
    }
}

fn stand_in_for_unpinned(spec: &mut Spec) -> Result<()> {
    for runner in &mut spec.runners {
        let remote = runner.body.remote();
        let unpinned = remote.filter(|it| it.sha256.is_none() && spec.pins.get(&it.url).is_none());
        if let Some(url) = unpinned.map(|remote| remote.parsed_url()).transpose()? {
            let sentence = format!("a placeholder stands for {url}, which is not pinned");
            warning!("{}", printable(&sentence));
            let owner = Owner::Runner(runner.destination.to_string());
            let left_out = of_the_source(runner);
            spec.review.placeholders.push(Placeholder {
                sentence,
                owner,
                is_whole: true,
                left_out,
            });
            runner.body = Body::Inline(format!("# __placeholder.download__ {url}\n").into());
        }
    }
    for (at, remote) in crate::lower::remotes_of_tasks(spec)? {
        if remote.sha256.is_none() && spec.pins.get(&remote.url).is_none() {
            let sentence =
                format!("a placeholder stands for {}, which is not pinned", remote.shown());
            warning!("{sentence}");
            let owner = Owner::Runner(spec.runners[at].destination.to_string());
            let value = crate::spec::pin_key(&remote.url);
            let left_out = vec![Leaf { name: "url".to_owned(), value, line: 0 }];
            spec.review.placeholders.push(Placeholder {
                sentence,
                owner,
                is_whole: true,
                left_out,
            });
        }
    }
    Ok(())
}

/// All that a runner says of its download, with the whole URL.
fn of_the_source(runner: &Runner) -> Vec<Leaf> {
    let leaf = |name: &str, value: String| Leaf { name: name.to_owned(), value, line: 0 };
    let mut leaves = Vec::new();
    if let Some(remote) = runner.body.remote() {
        leaves.push(leaf("source", remote.url.clone()));
        leaves.push(leaf("mirror", remote.mirror.to_string()));
    }
    if let Body::Archive { strip, .. } = runner.body {
        leaves.push(leaf("unpack", true.to_string()));
        leaves.push(leaf("strip", strip.to_string()));
    }
    leaves
}
