//! What a runner with `run: check` cannot be.

use bootpack_bundle::Destination;

use super::field::field;
use super::validator::Validator;
use crate::spec::codes;
use crate::spec::model::RunnerKind;
use crate::spec::value::Node;

impl Validator<'_> {
    pub(super) fn limit_check(
        &mut self,
        runner: &Node,
        kind: Option<RunnerKind>,
        destination: Option<&Destination>,
        reboots: bool,
    ) {
        let conflicts = [
            (
                "type",
                kind.is_some_and(|kind| kind != RunnerKind::Shell),
                "must be `shell`",
                "a check is a script; `bootpack-vm drift` compares files and compiled playbooks",
            ),
            (
                "destination",
                destination.is_some_and(|destination| !destination.is_temporary()),
                "must be a bare name",
                "a check leaves no file on the machine; write a name such as check-gpus.sh",
            ),
            ("reboot", reboots, "cannot be set", "a check only looks; remove `reboot`"),
            (
                "stage",
                runner.get("stage").and_then(Node::scalar) == Some("image"),
                "cannot be `image`",
                "a check is left out of every image build; remove `stage`",
            ),
            (
                "watch",
                !self.comma_list(runner, "watch").is_empty(),
                "cannot be set",
                "a check runs at every boot and update anyway; remove `watch`",
            ),
        ];
        for (key, is_wrong, problem, hint) in conflicts {
            if let Some(field) = field(runner, key).filter(|_| is_wrong) {
                let problem = format!("{problem} with `run: check`");
                self.reject::<()>(codes::CONFLICTING_KEYS, field, &problem, hint);
            }
        }
    }
}
