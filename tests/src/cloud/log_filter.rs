//! The part of Cloud Logging's query language that the fake understands. It refuses the rest.
//!
//! Terms are joined by `AND`. Each is `log_id("ID")`, `timestamp>="TIME"`, `FIELD="TEXT"` or
//! `FIELD=("TEXT" OR "TEXT")`.

use jiff::Timestamp;
use serde_json::{Deserializer, Value};

const LONGEST: usize = 20_000;

pub(super) struct Filter(Vec<Term>);

enum Term {
    LogId(String),
    Since(Timestamp),
    OneOf { field: String, texts: Vec<String> },
}

impl Filter {
    pub fn parse(mut rest: &str) -> Option<Self> {
        let mut terms = Vec::new();
        while !rest.is_empty() {
            let is_joined = terms.is_empty() || skip(&mut rest, " AND ");
            (is_joined && rest.len() <= LONGEST).then_some(())?;
            terms.push(term(&mut rest)?);
        }
        Some(Self(terms))
    }

    pub fn matches(&self, entry: &Value) -> bool {
        let text = |field: &str| field.split('.').fold(entry, |value, name| &value[name]).as_str();
        self.0.iter().all(|term| match term {
            Term::LogId(id) => {
                text("logName").is_some_and(|it| it.ends_with(&format!("/logs/{id}")))
            }
            Term::Since(time) => text("timestamp").and_then(|it| it.parse().ok()) >= Some(*time),
            Term::OneOf { field, texts } => texts.iter().any(|it| text(field) == Some(it)),
        })
    }
}

fn term(rest: &mut &str) -> Option<Term> {
    if skip(rest, "log_id(") {
        let id = quoted(rest)?;
        return skip(rest, ")").then_some(Term::LogId(id));
    } else if skip(rest, "timestamp>=") {
        return quoted(rest)?.parse().ok().map(Term::Since);
    }
    let (field, after) = rest.split_once('=')?;
    field.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c)).then_some(())?;
    *rest = after;
    let is_list = skip(rest, "(");
    let mut texts = vec![quoted(rest)?];
    while is_list && skip(rest, " OR ") {
        texts.push(quoted(rest)?);
    }
    (!is_list || skip(rest, ")")).then(|| Term::OneOf { field: field.to_owned(), texts })
}

fn skip(rest: &mut &str, word: &str) -> bool {
    rest.strip_prefix(word).map(|after| *rest = after).is_some()
}

fn quoted(rest: &mut &str) -> Option<String> {
    let mut strings = Deserializer::from_str(rest).into_iter();
    let text = strings.next()?.ok()?;
    *rest = &rest[strings.byte_offset()..];
    Some(text)
}
