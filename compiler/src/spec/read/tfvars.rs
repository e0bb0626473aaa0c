//! Terraform's `.tfvars` files.

use std::path::Path;

use hcl_edit::Span as _;
use hcl_edit::structure::Structure;

use super::SyntaxError;
use crate::spec::expression::{Evaluator, Place, Scope};
use crate::spec::report::Report;
use crate::spec::value::{Budget, Entry, Node, Span, Value};

/// Whether the first line that is no comment is an assignment, which YAML has no use for.
pub fn looks_like(text: &str) -> bool {
    let is_comment = |line: &str| line.is_empty() || line.starts_with(['#', '/']);
    let first = text.lines().map(str::trim).find(|line| !is_comment(line)).unwrap_or_default();
    let after_name = first.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    after_name.len() < first.len() && after_name.trim_start().starts_with('=')
}

pub fn parse(text: &str, file: Span, report: &mut Report) -> Result<Node, SyntaxError> {
    let body = hcl_edit::parser::parse_body(text).map_err(|error| {
        let at = error.location().offset();
        let message = match error.message() {
            message if message.contains("redefined") => format!("duplicate key: {message}"),
            message => format!("invalid HCL: {message}"),
        };
        let hint = "a .tfvars file has one `name = value` for each setting";
        SyntaxError { span: file.with(at..at + 1), message, hint }
    })?;
    let mut scope = Constants { report, budget: Budget::default() };
    let mut entries = Vec::new();
    for structure in &body {
        let span = structure.span().map_or(file, |range| file.with(range));
        let Structure::Attribute(attribute) = structure else {
            let message = "a .tfvars file cannot hold a block".to_owned();
            scope.fail(span, message, "write `name = { … }`, with the equals sign");
            continue;
        };
        let key = attribute.key.as_str();
        let node = Evaluator::new(&mut scope, Place::File(file)).evaluate(&attribute.value);
        let key_span = span.with(span.start..span.start + key.len());
        entries.push(Entry { key: key.into(), key_span, node });
    }
    Ok(if body.is_empty() { Value::Null } else { Value::Map(entries) }.at(file))
}

struct Constants<'a> {
    report: &'a mut Report,
    budget: Budget,
}

const ESCAPES: &str = "quote text; within it, write `$${` for `${` and `%%{` for `%{`";

impl Scope for Constants<'_> {
    fn report(&mut self) -> &mut Report {
        self.report
    }

    fn budget(&mut self) -> &mut Budget {
        &mut self.budget
    }

    fn folder(&self) -> &Path {
        Path::new("")
    }

    fn resolve(&mut self, names: &[&str], span: Span) -> (Node, usize) {
        let message = format!("a .tfvars file cannot refer to `{}`", names.join("."));
        (self.fail(span, message, ESCAPES), 1)
    }

    fn beyond_bootpack(&mut self, what: &str, span: Span) -> Node {
        self.fail(span, format!("a .tfvars file cannot use {what}"), ESCAPES)
    }
}
