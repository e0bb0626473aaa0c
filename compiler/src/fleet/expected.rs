//! Which bundles count as the one that is waited for.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::Result;
use bootpack_bundle::report::Report;
use bootpack_bundle::{BundleKey, Digest, Manifest, layout, limits};

use crate::lower::sources::Fetcher;
use crate::lower::{self, Packer};
use crate::spec::Spec;
use crate::store::Store;

pub struct Expected {
    /// For a spec without a role, this key matches every role.
    pub key: BundleKey,
    rule: Rule,
    accepted: Mutex<BTreeMap<Digest, bool>>,
}

enum Rule {
    Exactly(Digest),
    /// A deployment's bundles, with their names. A VM runs some of them, one inside another.
    AnyOf(BTreeMap<Digest, String>),
    /// Any bundle with the same steps, whoever signed it, so that a colleague without the key
    /// can wait too.
    DoesTheSameAs(Box<Spec>, Store),
}

impl Expected {
    pub fn bundle(key: BundleKey, digest: Digest) -> Self {
        Self::new(key, Rule::Exactly(digest))
    }

    /// `bundles` are of one deployment, and there is at least one.
    pub fn deployed(bundles: &[(BundleKey, Digest)]) -> Self {
        let mut key = bundles[0].0.clone();
        if bundles.iter().any(|(other, _)| other.name != key.name) {
            key.name = "*".to_owned();
        }
        let names = bundles.iter().map(|(key, digest)| (*digest, key.store_folder()));
        Self::new(key, Rule::AnyOf(names.collect()))
    }

    pub fn spec(spec: Spec, store: Store) -> Self {
        Self::new(spec.key.clone(), Rule::DoesTheSameAs(Box::new(spec), store))
    }

    fn new(key: BundleKey, rule: Rule) -> Self {
        Self { key, rule, accepted: Mutex::default() }
    }

    /// Whether the report is of some version of the bundle.
    pub(super) fn shares_key(&self, report: &Report) -> bool {
        if let Rule::AnyOf(names) = &self.rule {
            return names.values().any(|name| *name == report.bundle.store_folder());
        }
        let any_role = self.key.role.is_none() && !matches!(self.rule, Rule::Exactly(_));
        let role = if any_role { None } else { report.bundle.role.clone() };
        self.key == BundleKey { role, ..report.bundle.clone() }
    }

    /// Whether a VM is behind although another of its reports, `current`, is accepted: the bundle
    /// around that one may have changed.
    pub(super) fn is_behind(&self, other: &Report, current: &[&Report]) -> bool {
        matches!(self.rule, Rule::AnyOf(_))
            && self.shares_key(other)
            && current.iter().all(|report| report.bundle.name != other.bundle.name)
    }

    /// Goes by the digest alone: a VM that could not read the manifest does not know its role.
    pub(super) fn accepts(&self, report: &Report) -> Result<bool> {
        let mut accepted = self.accepted.lock().expect("no holder of the lock panics");
        if let Some(&is_accepted) = accepted.get(&report.digest) {
            return Ok(is_accepted);
        }
        let is_accepted = match &self.rule {
            Rule::Exactly(digest) => *digest == report.digest,
            Rule::AnyOf(names) => names.contains_key(&report.digest),
            Rule::DoesTheSameAs(spec, store) => does_the_same(spec, store, report.digest)?,
        };
        accepted.insert(report.digest, is_accepted);
        Ok(is_accepted)
    }
}

fn manifest(store: &Store, digest: Digest) -> Result<Option<Manifest>> {
    let bytes = store.get(&layout::manifest(&digest), limits::MANIFEST_BYTES)?;
    let genuine = bytes.filter(|bytes| Digest::of(bytes) == digest);
    Ok(genuine.and_then(|bytes| Manifest::parse(&bytes).ok()))
}

fn does_the_same(spec: &Spec, store: &Store, digest: Digest) -> Result<bool> {
    let Some(found) = manifest(store, digest)? else { return Ok(false) };
    let role = spec.key.role.clone().or(found.bundle.role.clone());
    let spec = Spec { key: BundleKey { role, ..spec.key.clone() }, ..spec.clone() };
    let fetcher = Fetcher::new(&spec, Some(store.location().clone()));
    Ok((&found.bundle, found.stage, &found.proxy) == (&spec.key, spec.stage, &spec.options.proxy)
        && (&found.base, &found.constraints) == (&spec.base, &spec.constraints)
        && found.prune_removed == spec.options.prune_removed
        && found.script_downloads == lower::script_downloads(&spec)
        && found.steps == lower::steps(&spec, &mut Packer::fetching(fetcher))?)
}
