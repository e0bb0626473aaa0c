//! The bundles behind the module's outputs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BundleKey, BundleStage, Digest, Location, PublicKey};

use super::query::Query;
use crate::codes::{self, or_code};
use crate::compile::{Compiled, compile};
use crate::executables::ExecutableArgs;
use crate::signing::Signer;
use crate::spec::{self, Publishing, Spec};

/// The Toolkit's module has an output for each of these, whether or not a runner names it.
const TOOLKIT_ROLES: [&str; 2] = ["compute", "controller"];

pub struct Bundles {
    pub publishing: Publishing,
    pub signer: Signer,
    /// The key from the seed in the state, whether or not it is the one that signs now.
    seeded_key: PublicKey,
    /// The first is the one that `bundle_role` and `bundle_stage` choose.
    distinct: Vec<Compiled>,
    /// Indices into `distinct`.
    by_role: BTreeMap<String, usize>,
}

impl Bundles {
    pub fn compile(query: &Query, settings: &str) -> Result<Self> {
        let mut spec = spec::load_module_settings(settings)?;
        let seed = BASE64_STANDARD.decode(&query.seed).ok().and_then(|s| s.try_into().ok());
        let seed =
            seed.with_code(codes::MODULE_MISMATCH, || "the module's key seed is not 32 bytes")?;
        let seeded = Signer::from_seed(&seed);
        let seeded_key = seeded.public_key();
        let signer = match &spec.publishing.signing_key {
            Some(key) => Signer::open(Some(key))?,
            None => seeded,
        };
        let (store, key) = (
            query
                .store
                .parse::<Location>()
                .with_code(codes::BAD_TARGET, || "cannot use gcs_bucket_path")?,
            signer.public_key(),
        );
        let executables = ExecutableArgs { vm_binary: query.vm_binary.clone() }.load()?;
        let compile = |spec: &Spec| {
            compile(spec, &store, &key, &executables).map_err(or_code(codes::CANNOT_COMPILE))
        };
        let mut distinct = vec![compile(&spec)?];

        let mut by_role = BTreeMap::new();
        let has_roles = spec.runners.iter().any(|runner| !runner.roles.is_empty());
        spec.stage = BundleStage::Boot;
        for role in roles(&spec) {
            spec.key = BundleKey { role: has_roles.then(|| role.clone()), ..spec.key };
            let is_it =
                |it: &Compiled| it.manifest.bundle == spec.key && it.manifest.stage == spec.stage;
            let index = distinct.iter().position(is_it).unwrap_or(distinct.len());
            if index == distinct.len() {
                distinct.push(compile(&spec)?);
            }
            by_role.insert(role, index);
        }
        Ok(Self { publishing: spec.publishing, signer, seeded_key, distinct, by_role })
    }

    pub fn main(&self) -> &Compiled {
        &self.distinct[0]
    }

    pub fn distinct(&self) -> &[Compiled] {
        &self.distinct
    }

    pub fn stubs_by_role(&self) -> BTreeMap<&str, &str> {
        self.by_role.iter().map(|(role, &at)| (role.as_str(), &*self.distinct[at].stub)).collect()
    }

    /// A short digest of each step, by its id. With roles, the id follows its role.
    pub fn steps(&self) -> BTreeMap<String, String> {
        let mut steps = BTreeMap::new();
        for Compiled { manifest, .. } in &self.distinct {
            let role =
                manifest.bundle.role.as_ref().map(|role| format!("{role}: ")).unwrap_or_default();
            for step in &manifest.steps {
                let all = serde_json::json!([step.fingerprint(), step.when, step.policy]);
                steps.insert(format!("{role}{}", step.id), Digest::of(all.to_string()).short());
            }
            if let Some(downloads) = &manifest.script_downloads {
                let all = serde_json::json!(downloads).to_string();
                steps.insert(format!("{role}script_downloads"), Digest::of(all).short());
            }
        }
        steps
    }

    pub fn signer_fingerprints(&self) -> String {
        format!("{} {}", self.seeded_key.fingerprint(), self.signer.public_key().fingerprint())
    }

    pub fn digests(&self) -> String {
        self.distinct.iter().map(|it| it.digest.to_string()).collect::<Vec<_>>().join(" ")
    }
}

fn roles(spec: &Spec) -> BTreeSet<String> {
    let named = spec.runners.iter().flat_map(|runner| runner.roles.iter().cloned());
    named.chain(TOOLKIT_ROLES.map(str::to_owned)).collect()
}
