//! A runner's `watch`.

use bootpack_bundle::Destination;

use super::destination::DestinationUses;
use super::field::Field;
use super::validator::Validator;
use crate::spec::codes;
use crate::spec::names::normalised;
use crate::spec::report::{nearest, quoted};
use crate::spec::value::Node;

impl Validator<'_> {
    /// `earlier` holds the destinations of the runners before this one.
    pub(super) fn watch(&mut self, runner: &Node, earlier: &DestinationUses) -> Vec<Destination> {
        let mut watched = Vec::new();
        for node in &self.comma_list(runner, "watch") {
            let (field, text) = (Field { name: "watch", node }, node.scalar().unwrap_or_default());
            let parts = normalised(text).unwrap_or_default();
            let is_bare = !text.starts_with('/') && !parts.contains('/');
            let path = if is_bare { parts } else { format!("/{parts}") };
            // A path inside a folder that a runner copies would look right, and watch nothing.
            let folder = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
            let folder = folder.into_iter().find(|folder| earlier.contains_key(*folder));
            if let Some(uses) = earlier.get(&path) {
                if uses.iter().all(|used| used.is_check) {
                    let problem = format!("names the check {}", quoted(text));
                    let hint = "a check changes nothing, so there is nothing to watch";
                    self.reject::<()>(codes::INVALID_VALUE, field, &problem, hint);
                }
                watched.extend(path.parse::<Destination>());
                continue;
            }
            let hint = match folder.or_else(|| nearest(&path, earlier.keys().map(String::as_str))) {
                Some(meant) => format!("did you mean {}?", quoted(meant)),
                None => "write the `destination` of a runner above this one".to_owned(),
            };
            let problem =
                format!("names {}, which no earlier runner has as its destination", quoted(text));
            self.reject::<()>(codes::INVALID_VALUE, field, &problem, &hint);
        }
        watched
    }
}
