//! Turns a manifest of format 1 or 2 into the form of format 3, which is all that the rest reads.
//!
//! Format 1 is a part of format 2. That wrapped an action in others to say what it watches, where it
//! came from, who runs it and that it is compiled, and it had a step for `prune_removed`.

use serde_json::{Value, json};

pub fn from_format_2(manifest: &[u8]) -> serde_json::Result<Vec<u8>> {
    let mut manifest: Value = serde_json::from_slice(manifest)?;
    if let Some(steps) = manifest.get_mut("steps").and_then(Value::as_array_mut) {
        let count = steps.len();
        steps.retain(|step| step["action"] != json!({"prune": {}}));
        steps.iter_mut().for_each(flatten);
        if steps.len() < count {
            manifest["prune_removed"] = true.into();
        }
    }
    serde_json::to_vec(&manifest)
}

/// What is malformed is left as it is, for the reader of format 3 to refuse.
fn flatten(step: &mut Value) {
    for (wrapper, field) in [("watching", "watched"), ("pinned", "origins")] {
        if let Some(mut wrapped) = take(step, wrapper) {
            step[field] = wrapped[field].take();
            step["action"] = wrapped["action"].take();
        }
    }
    if let Some(mut playbook) = take(step, "playbook") {
        step["is_compiled"] = true.into();
        step["action"] = json!({"script": playbook["script"].take()});
    }
    if let Some(mut wrapped) = take(step, "script_as") {
        let mut script = wrapped["script"].take();
        if script.is_object() {
            script["user"] = wrapped["user"].take();
            script["cwd"] = wrapped["cwd"].take();
        }
        step["action"] = json!({ "script": script });
    }
}

/// The fields of the step's action, if that is of this kind.
fn take(step: &mut Value, kind: &str) -> Option<Value> {
    step.get_mut("action")?.get_mut(kind).filter(|fields| fields.is_object()).map(Value::take)
}
