//! Which URLs a spec's bundles carry, in any role and stage. Nothing is downloaded to find out.

use std::collections::{BTreeSet, HashSet};
use std::ptr;

use anyhow::Result;
use bootpack_bundle::BundleStage;

use super::{Packer, playbooks, selected_runners};
use crate::spec::{Remote, RunnerKind, Spec};

pub fn remotes(spec: &Spec) -> Result<Vec<Remote>> {
    let of_runners = spec.runners.iter().filter_map(|runner| runner.body.remote().cloned());
    let of_tasks = remotes_of_tasks(spec)?.into_iter().map(|(_, remote)| remote);
    Ok(of_runners.chain(of_tasks).collect())
}

/// Those of compiled playbooks, each with its playbook's position among the spec's runners.
pub fn remotes_of_tasks(spec: &Spec) -> Result<Vec<(usize, Remote)>> {
    let mut found = Vec::new();
    let named = spec.runners.iter().flat_map(|runner| &runner.roles).cloned().map(Some);
    let roles: BTreeSet<_> = named.chain([None]).collect();
    // The runners before a playbook can give it other variables, and so other URLs.
    let mut compiled = HashSet::new();
    let mut variant = spec.clone();
    for role in roles {
        variant.key.role = role;
        for stage in [BundleStage::Boot, spec.stage] {
            variant.stage = stage;
            let runners: Vec<_> = selected_runners(&variant).collect();
            let positions: Vec<_> = (runners.iter())
                .filter_map(|&runner| {
                    variant.runners.iter().position(|other| ptr::eq(other, runner))
                })
                .collect();
            for (at, &runner) in runners.iter().enumerate() {
                if runner.kind == RunnerKind::AnsibleLocal
                    && compiled.insert(positions[..=at].to_vec())
                {
                    playbooks::check_apt_key(&variant, runner, &runners[..at])?;
                    if !spec.options.compile_playbooks {
                        continue;
                    }
                    let mut packer = Packer::default();
                    packer.pins = spec.pins.clone();
                    playbooks::verdict(&variant, runner, &runners[..at], &mut packer)?;
                    for remote in packer.remotes.into_iter().map(|remote| (positions[at], remote)) {
                        if !found.contains(&remote) {
                            found.push(remote);
                        }
                    }
                }
            }
        }
    }
    Ok(found)
}
