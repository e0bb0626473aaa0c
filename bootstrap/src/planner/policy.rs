//! What follows from a step alone, whatever has been applied.

use bootpack_bundle::{Action, Content, Destination, Step};
use bootpack_runners::Workspace;

use crate::source::is_cacheable;

/// Where the step writes a secret that stays after the run.
pub fn lasting_secret(step: &Step) -> Option<&Destination> {
    let Action::File(file) = &step.action else { return None };
    (matches!(file.content, Content::Secret(_)) && !file.destination.is_temporary())
        .then_some(&file.destination)
}

/// Whether the bare-name file of a skipped step should be written again for the script `user`.
///
/// Small files always are. The large installer or the licence secret of baked software is not
/// fetched for a script that has nothing to do with it: a node may not even be allowed to read it.
pub fn may_need(user: &Step, skipped: &Step) -> bool {
    let (Some(script), Some(name)) = (user.action.script(), Workspace::bare_name(skipped)) else {
        return false;
    };
    let is_cheap = skipped.action.packed_tree().is_none()
        && skipped.action.contents().iter().all(|(_, content)| match content {
            Content::Text(_) => true,
            Content::Blob(blob) => is_cacheable(blob),
            Content::Secret(_) => false,
        });
    let is_named = || script.texts().any(|text| text.contains(name));
    let is_unread = !matches!(script.file.content, Content::Text(_));
    let runs_alike = user.policy.stage == skipped.policy.stage && (user.runs_once() || is_unread);
    user.is_runner() && (is_cheap || runs_alike || is_named())
}
