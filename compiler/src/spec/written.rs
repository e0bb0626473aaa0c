//! What a spec says and on which line, for reports that point into it or compare two.

use std::path::Path;

use super::model::{Leaf, WrittenRunner, WrittenText};
use super::report::Report;
use super::validate::roles_of;
use super::value::{Node, Span, Value};

/// Reads the settings of one module.
pub(super) struct Reader<'a> {
    pub report: &'a Report,
    /// Of the settings. It stands in for a value that comes from a flag or from another file.
    pub span: Span,
}

impl Reader<'_> {
    /// The leaves of a mapping, less those of one key.
    pub fn leaves_without(&self, mapping: &Node, left_out: &str) -> Vec<Leaf> {
        let entries = mapping.entries().iter().filter(|entry| &*entry.key != left_out);
        entries.flat_map(|entry| self.leaves(&entry.key, &entry.node)).collect()
    }

    pub fn leaves(&self, name: &str, node: &Node) -> Vec<Leaf> {
        let leaf = |value: &str| {
            vec![Leaf {
                name: name.to_owned(),
                value: value.to_owned(),
                line: self.line(node.span),
            }]
        };
        match &node.value {
            Value::Null | Value::Invalid => Vec::new(),
            Value::Bare(text) | Value::Text(text) => leaf(text),
            Value::Open(open) => leaf(&open.placeholder),
            Value::List(items) => items.iter().flat_map(|item| self.leaves(name, item)).collect(),
            Value::Map(entries) => (entries.iter())
                .flat_map(|entry| self.leaves(&format!("{name}.{}", entry.key), &entry.node))
                .collect(),
        }
    }

    /// `folder` is where relative paths start.
    pub fn runners(&self, settings: &Node, folder: &Path) -> Vec<WrittenRunner> {
        let runners = settings.get("runners").map(Node::flattened).unwrap_or_default();
        let read = |runner: &Node| {
            Some(WrittenRunner {
                destination: runner.get("destination")?.scalar()?.to_owned(),
                roles: roles_of(runner).into_iter().map(str::to_owned).collect(),
                line: self.line(runner.span),
                leaves: self.leaves_without(runner, "content"),
                text: self.text(runner, folder),
            })
        };
        runners.into_iter().filter_map(read).collect()
    }

    fn text(&self, runner: &Node, folder: &Path) -> WrittenText {
        let source = runner.get("source");
        if let Some(path) = source.and_then(Node::scalar).filter(|path| !path.contains("://")) {
            return WrittenText::Source(folder.join(path));
        }
        let span = runner.get("content").or(source).unwrap_or(runner).span;
        let first = self.line(span);
        let file = self.report.source_text(span);
        let written = file.get(span.start..span.end).unwrap_or_default();
        let is_block = written.starts_with('|') || written.starts_with("<<");
        let count = written.lines().count();
        match is_block && count > 1 && span.source == self.span.source {
            true => WrittenText::Lines(first + 1..=first + count - 1),
            false => WrittenText::Lines(first..=first),
        }
    }

    fn line(&self, span: Span) -> usize {
        self.report.line_of(if span.source == self.span.source { span } else { self.span })
    }
}
