//! A runner's unknown keys. Most are warnings, because real blueprints carry stray ones. But to
//! ignore a misspelt `roles`, `stage` or `run` would run the runner where it was not meant to.

use super::validator::Validator;
use crate::spec::report::{Severity, quoted};
use crate::spec::value::{Entry, Node};
use crate::spec::{codes, keys};

impl Validator<'_> {
    pub(super) fn check_runner_keys(&mut self, runner: &Node) {
        for entry in runner.entries() {
            // `state: image` is refused as a value of `state`.
            let is_known = keys::find(keys::RUNNER, &entry.key).is_some();
            match meant_restriction(entry)
                .filter(|_| !is_known)
                .filter(|(key, _)| runner.get(key).is_none())
            {
                Some((key, consequence)) => {
                    let message =
                        format!("unknown runner key {}: {consequence}", quoted(&entry.key));
                    (self.report.error(codes::MISSPELT_RESTRICTION, entry.key_span, message))
                        .hint(format!("did you mean `{key}`? If not, remove it"));
                }
                None => self.check_key(entry, keys::RUNNER, Severity::Warning, "runner key"),
            }
        }
    }
}

/// The key that `entry` seems to be meant as, and what ignoring it would lead to. The value must
/// fit too, so that `stale: true` is not taken for `stage`.
fn meant_restriction(entry: &Entry) -> Option<(&'static str, &'static str)> {
    if entry.node.is_null() || entry.node.scalar() == Some("") || entry.key.len() > 20 {
        return None;
    }
    let key = entry.key.to_lowercase().replace(['_', '-', ' '], "");
    let key = key.trim_start_matches("bundle");
    let is_near = |known| strsim::damerau_levenshtein(key, known) <= 1;
    let value = entry.node.scalar().unwrap_or_default();
    if (is_near("roles") || is_near("role")) && !key.starts_with("rule") {
        Some(("roles", "the runner would be in the bundle of every role"))
    } else if is_near("stage") && matches!(value, "image" | "boot") {
        Some(("stage", "the runner would run both in an image build and at boot"))
    } else if (is_near("run") && value == "once")
        || (matches!(key, "once" | "runonce") && entry.node.flag() == Some(true))
    {
        Some(("run", "the runner would run at every boot"))
    } else if is_near("run") && value == "check" {
        Some(("run", "updates and `bootpack-vm health` would skip the check"))
    } else {
        None
    }
}
