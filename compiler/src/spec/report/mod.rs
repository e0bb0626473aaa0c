//! Collects every problem of a run, with the place in the author's files where it lies.

mod redact;
mod render;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::rc::Rc;

use bootpack_bundle::errors::ErrorCode;
use serde::Serialize;

use super::limits;
use super::value::{Node, Span};
use crate::spec::codes;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug)]
pub struct Diagnostic {
    code: &'static ErrorCode,
    severity: Severity,
    message: String,
    hint: Option<String>,
    span: Span,
    subject: Subject,
}

impl Diagnostic {
    pub fn hint(&mut self, hint: impl Into<String>) {
        self.hint = Some(hint.into());
    }
}

/// What is being read, to name in each problem found there.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    pub module: Option<Rc<str>>,
    pub runner: Option<Rc<str>>,
}

#[derive(Clone)]
struct Source {
    name: String,
    text: Rc<str>,
    line_starts: OnceCell<Vec<usize>>,
}

#[derive(Default)]
pub struct Report {
    sources: Vec<Source>,
    diagnostics: Vec<Diagnostic>,
    /// How many of each severity were added, kept or not.
    added: [usize; 2],
    /// Takes the hint of a problem that is over the limit.
    last_dropped: Option<Diagnostic>,
    passwords: Vec<String>,
    pub(super) subject: Subject,
}

impl Report {
    /// Keeps a text to quote from, and returns the span of the whole text.
    pub(super) fn add_source(&mut self, name: &str, text: &str) -> Span {
        let (name, line_starts) = (name.to_owned(), OnceCell::new());
        self.sources.push(Source { name, text: text.into(), line_starts });
        Span { source: self.sources.len() - 1, start: 0, end: text.len() }
    }

    /// The whole source that `span` lies in.
    /// For an evaluation whose problems are not to be reported.
    pub(super) fn with_sources_only(&self) -> Self {
        Self { sources: self.sources.clone(), ..Self::default() }
    }

    pub(super) fn source_text(&self, span: Span) -> Rc<str> {
        self.sources[span.source].text.clone()
    }

    pub(super) fn source_names(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|source| source.name.as_str())
    }

    /// The place of `part` within `span`, or else all of `span`.
    pub(super) fn narrow(&self, span: Span, part: &str) -> Span {
        let within = self.sources[span.source].text.get(span.start..span.end);
        let start = within.and_then(|text| text.find(part)).map(|offset| span.start + offset);
        start.map_or(span, |start| span.with(start..start + part.len()))
    }

    pub(super) fn line_of(&self, span: Span) -> usize {
        self.sources[span.source].line_at(span.start).0
    }

    /// Keeps `password` out of the quoted lines, wherever it is written.
    pub(super) fn hide(&mut self, password: &str) {
        self.passwords.push(password.to_owned());
    }

    pub(super) fn add(
        &mut self,
        code: &'static ErrorCode,
        severity: Severity,
        span: Span,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        let (message, subject) = (message.into(), self.subject.clone());
        let diagnostic = Diagnostic { code, severity, message, hint: None, span, subject };
        self.added[severity as usize] += 1;
        if self.added[severity as usize] > limits::PROBLEMS {
            return self.last_dropped.insert(diagnostic);
        }
        self.diagnostics.push(diagnostic);
        self.diagnostics.last_mut().expect("one was just added")
    }

    /// Drops the warnings of one kind.
    pub(super) fn drop_warnings(&mut self, code: &ErrorCode) {
        self.keep_warnings(|other| other.name != code.name);
    }

    pub(super) fn keep_warnings(&mut self, is_kept: impl Fn(&ErrorCode) -> bool) {
        let before = self.diagnostics.len();
        self.diagnostics
            .retain(|problem| problem.severity == Severity::Error || is_kept(problem.code));
        self.added[Severity::Warning as usize] -= before - self.diagnostics.len();
    }

    pub(super) fn error(
        &mut self,
        code: &'static ErrorCode,
        span: Span,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        self.add(code, Severity::Error, span, message)
    }

    pub(super) fn warning(
        &mut self,
        code: &'static ErrorCode,
        span: Span,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        self.add(code, Severity::Warning, span, message)
    }

    /// Warns of each number in `node` that the Toolkit would write differently, such as `1.10`.
    /// The same blueprint would give another bundle under `gcluster`.
    pub(super) fn warn_of_rewritten_numbers(&mut self, node: &Node) {
        if let Some(text) = node.scalar().filter(|_| node.is_rewritten_number()) {
            let message = "bootpack keeps this number as typed, but the Toolkit rewrites it";
            self.warning(codes::UNQUOTED_NUMBER, node.span, message)
                .hint(format!("quote it: \"{text}\""));
        }
        node.children().for_each(|child| self.warn_of_rewritten_numbers(child));
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.distinct().iter().filter(|diagnostic| diagnostic.severity == severity).count()
    }

    /// The place and the message of the problem that was found first.
    pub(super) fn first(&self, severity: Severity) -> Option<(Span, &str)> {
        let first = self.diagnostics.iter().find(|diagnostic| diagnostic.severity == severity)?;
        Some((first.span, &first.message))
    }

    /// In file order. A value that several modules or aliases share is reported once.
    fn distinct(&self) -> Vec<&Diagnostic> {
        let mut seen = HashSet::new();
        let is_new = |d: &&Diagnostic| seen.insert((d.severity, d.span, d.message.clone()));
        let mut distinct: Vec<_> = self.diagnostics.iter().filter(is_new).collect();
        distinct.sort_by_key(|diagnostic| diagnostic.span);
        distinct
    }
}

impl Source {
    /// The number of the line that holds `offset`, where it starts, and its text.
    fn line_at(&self, offset: usize) -> (usize, usize, &str) {
        let starts = self.line_starts.get_or_init(|| {
            let later = self.text.match_indices('\n').map(|(index, _)| index + 1);
            std::iter::once(0).chain(later.filter(|&start| start < self.text.len())).collect()
        });
        let number = starts.partition_point(|&start| start <= offset);
        let start = starts[number - 1];
        let end = starts.get(number).copied().unwrap_or(self.text.len());
        (number, start, self.text[start..end].trim_end_matches('\n'))
    }
}

/// The known word that `word` is most likely a misspelling of.
pub(super) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.chars().take(100).collect::<String>().to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&word, name), name));
    scored.filter(|(score, _)| *score > 0.8).min_by(|a, b| b.0.total_cmp(&a.0)).map(|best| best.1)
}

/// Suggests the nearest of `known`, or lists them.
pub(super) fn suggest(word: &str, known: &[&str]) -> String {
    const MOST_LISTED: usize = 40;

    match nearest(word, known.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.len() > MOST_LISTED => {
            format!("choose from: {}, …", known[..MOST_LISTED].join(", "))
        }
        None => format!("choose from: {}", known.join(", ")),
    }
}

/// An author's text, fit to appear in a message.
pub(super) fn quoted(text: &str) -> String {
    let text = redact::line(text, &[]);
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
