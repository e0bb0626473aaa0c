//! Puts marked text in place of what only Terraform knows, so that the rest can be looked at.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use crate::spec::codes;
use crate::spec::keys::STORE_SETTINGS;
use crate::spec::model::{Owner, Placeholder};
use crate::spec::report::{Report, quoted};
use crate::spec::value::{Entry, Node, Open, Span, Value};
use crate::spec::written::Reader;

/// What every placeholder starts with.
const MARK: &str = "__placeholder.";
const OF_A_SOURCE: [&str; 5] = ["source", "sha256", "mirror", "unpack", "strip"];

struct Filler<'a> {
    folder: &'a Path,
    report: &'a mut Report,
    /// Of the settings.
    span: Span,
    noted: Vec<Placeholder>,
    /// How many runners each placeholder has stood for, since their destinations must differ.
    uses: HashMap<String, usize>,
}

/// Returns each value that is not the real one.
pub fn fill_with_placeholders(
    settings: &mut Node,
    folder: &Path,
    report: &mut Report,
) -> Vec<Placeholder> {
    let span = settings.span;
    let mut filler = Filler { folder, report, span, noted: Vec::new(), uses: HashMap::new() };
    if let Value::Map(entries) = &mut settings.value {
        entries.retain_mut(|Entry { key, node, .. }| match &**key {
            "runners" => {
                let runners = node.flattened().into_iter().map(|it| filler.runner(it.clone()));
                *node = Value::List(runners.filter(|it| !it.is_null()).collect()).at(node.span);
                true
            }
            // A bundle that is only looked at goes nowhere.
            _ if STORE_SETTINGS.contains(&&**key) => first_open(node).is_none(),
            _ => filler.keeps(&Owner::Setting(key.to_string()), key, node),
        });
    }
    filler.noted
}

impl Filler<'_> {
    fn note(&mut self, owner: &Owner, what: &str, open: &Open, span: Span) -> &mut Placeholder {
        let sentence = format!("{what}: {}", open.reason);
        self.report.warning(codes::OPEN_VALUE, span, &sentence).hint(&open.remedy);
        let owner = owner.clone();
        self.noted.push(Placeholder { sentence, owner, is_whole: true, left_out: Vec::new() });
        self.noted.last_mut().expect("one was just added")
    }

    fn reader(&self) -> Reader<'_> {
        Reader { report: self.report, span: self.span }
    }

    /// Returns false for a value that must be left out, since no text could stand for it.
    fn keeps(&mut self, owner: &Owner, key: &str, node: &Node) -> bool {
        let Some((open, span)) = first_open(node) else { return true };
        let left_out = self.reader().leaves(key, node);
        self.note(owner, &format!("{} is left out", named(key, owner)), &open, span).left_out =
            left_out;
        false
    }

    fn runner(&mut self, mut runner: Node) -> Node {
        let span = runner.span;
        if let Value::Open(open) = &runner.value {
            let uses = self.uses.entry(open.placeholder.clone()).or_default();
            let name = format!("{}{}", open.placeholder, "_".repeat(*uses));
            *uses += 1;
            let owner = Owner::Runner(name.clone());
            self.note(&owner, "a placeholder stands for one or more runners", open, span);
            let content = whole_file(open, false);
            let entries = [("type", "shell"), ("destination", &name), ("content", &content)];
            return Value::Map(entries.map(|(key, text)| entry(key, text, span)).into()).at(span);
        }
        let name = match runner.get("destination").map(|it| &it.value) {
            Some(Value::Open(open)) => &open.placeholder,
            _ => runner.get("destination").and_then(Node::scalar).unwrap_or_default(),
        };
        let owner = Owner::Runner(name.to_owned());
        let is_playbook = runner.get("type").and_then(Node::scalar) == Some("ansible-local");
        let mut entries = runner.entries().to_vec();
        if let Some(source) = runner.get("source")
            && let Some(open) = self.unknown_source(source)
        {
            let mut left_out = self.reader().leaves_without(&runner, "content");
            left_out.retain(|leaf| OF_A_SOURCE.contains(&&*leaf.name));
            let what = format!("a placeholder stands for {}", named("source", &owner));
            self.note(&owner, &what, &open, source.span).left_out = left_out;
            entries.retain(|it| !OF_A_SOURCE.contains(&&*it.key));
            entries.push(entry("content", &whole_file(&open, is_playbook), source.span));
        }
        entries.retain_mut(|Entry { key, node, .. }| {
            let text = match (&**key, &node.value) {
                ("type", Value::Open(_)) => "shell".to_owned(),
                ("content", Value::Open(open))
                    if !open.placeholder.contains(char::is_whitespace) =>
                {
                    whole_file(open, is_playbook)
                }
                ("content" | "destination" | "args", Value::Open(open)) => open.placeholder.clone(),
                _ => return self.keeps(&owner, key, node),
            };
            let (open, span) = first_open(node).expect("the value is open");
            let what = format!("{} has a placeholder", named(key, &owner));
            self.note(&owner, &what, &open, span).is_whole = &**key == "content"
                && open.placeholder.lines().any(|line| line.trim_start().starts_with(MARK));
            node.value = Value::Text(text.into());
            true
        });
        if matches!(runner.value, Value::Map(_)) {
            runner.value = Value::Map(entries);
        }
        runner
    }

    /// A local file may be written by Terraform, or lie on the machine that deploys.
    fn unknown_source(&self, source: &Node) -> Option<Rc<Open>> {
        let Some(path) = source.scalar() else { return Some(first_open(source)?.0) };
        let path = Some(self.folder.join(path))
            .filter(|found| !path.contains("://") && !found.exists())?;
        let remedy = format!("a relative path starts at {:?}", self.folder);
        Some(Open::new("file", format!("{path:?} does not exist"), remedy).into())
    }
}

fn named(key: &str, owner: &Owner) -> String {
    match owner {
        Owner::Setting(_) => format!("`{key}`"),
        Owner::Runner(destination) => format!("`{key}` of {}", quoted(destination)),
    }
}

fn whole_file(open: &Open, is_playbook: bool) -> String {
    let mark = open.placeholder.replace(char::is_control, " ");
    format!("# {mark}\n{}", if is_playbook { "- hosts: all\n" } else { "" })
}

fn entry(key: &str, text: &str, span: Span) -> Entry {
    Entry { key: key.into(), key_span: span, node: Value::Text(text.into()).at(span) }
}

fn first_open(node: &Node) -> Option<(Rc<Open>, Span)> {
    match &node.value {
        Value::Open(open) => Some((open.clone(), node.span)),
        _ => node.children().find_map(first_open),
    }
}
