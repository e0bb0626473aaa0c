//! `accepted_findings`.

use super::field::{Field, field};
use super::validator::Validator;
use crate::spec::codes;
use crate::spec::model::Review;
use crate::spec::value::{Node, Value};

impl Validator<'_> {
    pub(super) fn review(&mut self, settings: &Node) -> Review {
        let mut review = Review::default();
        let Some(accepted) = field(settings, "accepted_findings") else { return review };
        if !matches!(accepted.node.value, Value::Map(_)) {
            self.mismatch::<()>(accepted, "a mapping from findings to reasons");
        }
        for entry in accepted.node.entries() {
            let reason = Field { name: &entry.key, node: &entry.node };
            let text = if entry.node.is_null() { Some("") } else { self.text(reason) };
            match text.map(str::trim) {
                Some("") => {
                    let hint = "say why this finding is acceptable";
                    self.reject::<()>(
                        codes::INVALID_VALUE,
                        reason,
                        "is accepted with no reason",
                        hint,
                    );
                }
                text => review
                    .accepted_findings
                    .extend(text.map(|it| (entry.key.to_string(), it.into()))),
            }
        }
        review
    }
}
