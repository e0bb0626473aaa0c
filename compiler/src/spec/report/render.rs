//! Problems as people and programs read them.

use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use anstream::{AutoStream, ColorChoice};
use serde::Serialize;

use super::{Diagnostic, Report, Severity, Subject, quoted, redact};
use crate::spec::codes::OPEN_VALUE;
use crate::text::{printable, printable_lines};

/// How many problems are printed as text. `check --json` lists the rest too.
const MOST_SHOWN: usize = 200;
/// How much of a long line is quoted on each side of the problem.
const CONTEXT_BYTES: usize = 120;
/// A problem further into its line than this is shown with its place alone.
const LONGEST_QUOTED_LINE: usize = 4096;

/// One element of `problems` in `check --json`.
#[derive(Serialize)]
pub struct Problem<'a> {
    pub severity: Severity,
    pub code: &'static str,
    pub file: &'a str,
    pub line: usize,
    pub column: usize,
    pub module: Option<&'a str>,
    pub runner: Option<&'a str>,
    pub message: &'a str,
    pub hint: Option<&'a str>,
}

impl Report {
    pub fn problems(&self) -> Vec<Problem<'_>> {
        self.distinct().into_iter().map(|diagnostic| self.problem(diagnostic)).collect()
    }

    /// The problems of one severity as plain text, with no places or quoted lines.
    pub fn summary(&self, severity: Severity) -> String {
        let chosen = self.distinct().into_iter().filter(|it| it.severity == severity);
        let lines =
            chosen.take(MOST_SHOWN).map(|Diagnostic { code, subject, message, hint, .. }| {
                let hint = hint.iter().map(|hint| format!("\n  help: {}", printable_lines(hint)));
                format!(
                    "- {}{}{}",
                    subject.prefix(),
                    code.label(printable(message)),
                    hint.collect::<String>()
                )
            });
        lines.collect::<Vec<_>>().join("\n")
    }

    /// Writes to standard error, in colour only on a terminal.
    pub fn print(&self) {
        let mut diagnostics = self.distinct();
        let total = diagnostics.len();
        if total > MOST_SHOWN {
            diagnostics.sort_by_key(|diagnostic| diagnostic.severity != Severity::Error);
        }
        let shown = diagnostics.iter().take(MOST_SHOWN);
        // Colours that had to be stripped again would cost a write for every word.
        let is_plain = AutoStream::choice(&io::stderr()) == ColorChoice::Never;
        let renderer = if is_plain { Renderer::plain() } else { Renderer::styled() };
        let mut text = String::new();
        for group in grouped(shown) {
            text += &self.render(group[0], &renderer);
            text.extend(group[1..].iter().map(|other| self.mention(other, group[0])));
            text += "\n\n";
        }
        if total > MOST_SHOWN {
            text += &format!("and {} more: `check --json` lists them all\n", total - MOST_SHOWN);
        }
        if is_plain {
            io::stderr().write_all(text.as_bytes()).ok();
        } else {
            anstream::stderr().write_all(text.as_bytes()).ok();
        }
    }

    /// A further warning of the same kind as `first`, in as few lines as will do.
    fn mention(&self, warning: &Diagnostic, first: &Diagnostic) -> String {
        let Problem { file, line, message, hint, .. } = self.problem(warning);
        let place = format!("{file}:{line}: {}{message}", warning.subject.prefix());
        // The hints for open values differ only in a name that the message has too.
        let is_news =
            |hint: &&str| first.hint.as_deref() != Some(hint) && warning.code != OPEN_VALUE;
        let hint =
            hint.filter(is_news).map(|hint| format!("\n    help: {}", printable_lines(hint)));
        format!("\n  also {}{}", printable(&place), hint.unwrap_or_default())
    }

    fn problem<'a>(&'a self, diagnostic: &'a Diagnostic) -> Problem<'a> {
        let source = &self.sources[diagnostic.span.source];
        let (line, start, text) = source.line_at(diagnostic.span.start);
        let before = &text[..text.floor_char_boundary(diagnostic.span.start - start)];
        Problem {
            severity: diagnostic.severity,
            code: diagnostic.code.name,
            file: &source.name,
            line,
            column: before.chars().count() + 1,
            module: diagnostic.subject.module.as_deref(),
            runner: diagnostic.subject.runner.as_deref(),
            message: &diagnostic.message,
            hint: diagnostic.hint.as_deref(),
        }
    }

    fn render(&self, diagnostic: &Diagnostic, renderer: &Renderer) -> String {
        let Diagnostic { span, subject, .. } = diagnostic;
        let level = match diagnostic.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let message = diagnostic.code.label(&diagnostic.message);
        let group = Group::with_title(level.primary_title(subject.prefix() + &message));
        let hint = diagnostic.hint.iter().map(|hint| Level::HELP.message(printable_lines(hint)));

        let source = &self.sources[span.source];
        let (number, line_start, line) = source.line_at(span.start);
        if span.start - line_start > LONGEST_QUOTED_LINE {
            let column = self.problem(diagnostic).column;
            let place = Origin::path(&source.name).line(number).char_column(column);
            return renderer.render(&[group.element(place).elements(hint)]);
        }
        // More is searched than shown, so that no password is cut in two before it is found.
        let line = &line[..line.floor_char_boundary(2 * LONGEST_QUOTED_LINE)];
        let line = redact::line(line, &self.passwords);
        let start = line.floor_char_boundary(span.start - line_start);
        let end = line.ceil_char_boundary(span.end.saturating_sub(line_start));
        let end = end.clamp(start, line.floor_char_boundary(start + CONTEXT_BYTES));
        let line = &line[..line.floor_char_boundary(end + CONTEXT_BYTES)];
        let snippet = (Snippet::source(line).path(&source.name).line_start(number))
            .annotation(AnnotationKind::Primary.span(start..end));
        renderer.render(&[group.element(snippet).elements(hint)])
    }
}

/// Warnings of one kind go together, in the place of the first. Each error stands alone.
fn grouped<'a>(diagnostics: impl Iterator<Item = &'a &'a Diagnostic>) -> Vec<Vec<&'a Diagnostic>> {
    let mut groups: Vec<Vec<&Diagnostic>> = Vec::new();
    for diagnostic in diagnostics {
        let is_alike = |first: &Diagnostic| {
            [first.severity, diagnostic.severity] == [Severity::Warning; 2]
                && first.code == diagnostic.code
        };
        match groups.iter_mut().find(|group| is_alike(group[0])) {
            Some(group) => group.push(diagnostic),
            None => groups.push(vec![diagnostic]),
        }
    }
    groups
}

impl Subject {
    fn prefix(&self) -> String {
        let module = self.module.iter().map(|id| format!("module {}: ", quoted(id)));
        module.chain(self.runner.iter().map(|name| format!("runner {}: ", quoted(name)))).collect()
    }
}
