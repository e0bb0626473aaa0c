//! What identifies the work of a step.
//!
//! Nodes and images store fingerprints, so the encoding is frozen: that of an existing step must
//! never change. `tests/fingerprints.rs` holds it to the values of every earlier format.

use serde::Serialize;

use crate::{Action, Blob, Content, Digest, Hasher, Script, Step, Tree};

/// A script with a user or a folder of its own is encoded around the script without them.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Wrapped {
    ScriptAs {
        #[serde(skip_serializing_if = "Option::is_none")]
        user: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cwd: Option<String>,
        script: Script,
    },
}

impl Step {
    pub fn fingerprint(&self) -> Digest {
        let work = self.fingerprint_as_written.unwrap_or_else(|| self.action.fingerprint());
        if self.watched.is_empty() { work } else { digest_of(&(&self.watched, work)) }
    }
}

impl Action {
    /// It depends neither on where a task stands in its playbook nor on how the bytes are stored,
    /// except for the tree of a task.
    pub fn fingerprint(&self) -> Digest {
        match self {
            Self::PackedTree(tree) => tree.fingerprint,
            action => action.clone().into_fingerprint(),
        }
    }

    fn into_fingerprint(mut self) -> Digest {
        for content in self.contents_mut() {
            if let Some((sha256, size)) = content.measure() {
                *content = Content::Blob(Blob::unchunked(sha256, size));
            }
        }
        if let Self::Task(task) = &mut self {
            task.line = 0;
        }
        match self {
            Self::Script(mut script) if script.user.is_some() || script.cwd.is_some() => {
                let user = script.user.take();
                let cwd = script.cwd.take();
                digest_of(&Wrapped::ScriptAs { user, cwd, script })
            }
            action => digest_of(&action),
        }
    }
}

impl Tree {
    /// What [`crate::PackedTree::fingerprint`] must be for these entries.
    pub fn into_fingerprint(self) -> Digest {
        Action::Tree(self).into_fingerprint()
    }
}

fn digest_of(value: &impl Serialize) -> Digest {
    let mut hasher = Hasher::default();
    serde_json::to_writer(&mut hasher, value).expect("an action has only string keys");
    hasher.finish()
}
