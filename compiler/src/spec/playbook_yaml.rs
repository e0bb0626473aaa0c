//! The reader of specs, lent to the compiler of playbooks. Scalars stay as they were typed.

use super::read::yaml;
use super::report::{Report, Severity};
pub use super::value::{Entry, Node, Span, Value};

/// An error has the offset of the problem and its description.
pub fn parse(text: &str) -> Result<Node, (usize, String)> {
    let mut report = Report::default();
    let whole = report.add_source("playbook", text);
    let node =
        yaml::parse(text, whole, &mut report).map_err(|error| (error.span.start, error.message))?;
    match report.first(Severity::Error) {
        Some((span, message)) => Err((span.start, message.to_owned())),
        None => Ok(node),
    }
}
