//! The findings that only a spec can show, since its manifest has no trace of them.

use bootpack_bundle::Step;

use super::findings::{Finding, Kind, Unread};
use crate::spec::{Leaf, Owner, Placeholder, Spec};

pub const VIEWERS: &str = "bucket_viewers";

/// Those of `steps`. With `is_main`, also those that belong to no runner of any role.
pub fn of(spec: &Spec, steps: &[&Step], is_main: bool) -> Vec<Finding> {
    let of_placeholder = |placeholder: &Placeholder| {
        let why = if placeholder.is_whole { Unread::Placeholder } else { Unread::OpenWord };
        match &placeholder.owner {
            Owner::Setting(name) => {
                is_main.then(|| Finding::of_setting(Kind::NotSearched, name).because(why))
            }
            Owner::Runner(destination) => {
                let id = format!("{}{destination}", Step::RUNNER_PREFIX);
                let is_known =
                    spec.runners.iter().any(|runner| runner.destination.as_str() == destination);
                let is_here = steps.iter().any(|step| step.id == id);
                (is_here || is_main && !is_known).then(|| Finding::unread(why, &id, None))
            }
        }
    };
    let mut findings: Vec<_> = spec.review.placeholders.iter().filter_map(of_placeholder).collect();
    if is_main && spec.review.settings.iter().any(makes_public) {
        findings.push(Finding::of_setting(Kind::PublicBucket, VIEWERS));
    }
    findings
}

pub fn makes_public(leaf: &Leaf) -> bool {
    let is_everyone = |member: &str| matches!(member.trim(), "allUsers" | "allAuthenticatedUsers");
    leaf.name == VIEWERS && leaf.value.split(',').any(is_everyone)
}
