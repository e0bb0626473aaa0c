//! JSON with places kept, and with the comments and trailing commas that editors allow.

use super::{SyntaxError, without_duplicates};
use crate::spec::limits;
use crate::spec::report::Report;
use crate::spec::value::{Budget, Entry, Node, Span, Value};

/// `span` is where `text` lies in its source.
pub fn parse(text: &str, span: Span, report: &mut Report) -> Result<Node, SyntaxError> {
    let mut parser = Parser { text, span, at: 0, budget: Budget::default(), report };
    let node = parser.value(0)?;
    if parser.rest().is_empty() { Ok(node) } else { Err(parser.expected("nothing more")) }
}

struct Parser<'a> {
    text: &'a str,
    span: Span,
    at: usize,
    budget: Budget,
    report: &'a mut Report,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Node, SyntaxError> {
        let rest = self.rest();
        let start = self.at;
        if depth > limits::DEPTH {
            return Err(SyntaxError::over_limit(self.since(start), limits::too_deep()));
        }
        let value = if self.take('[') {
            Value::List(self.until(']', |parser| parser.value(depth + 1))?)
        } else if self.take('{') {
            let entries = self.until('}', |parser| parser.entry(depth + 1))?;
            Value::Map(without_duplicates(entries, self.report))
        } else if rest.starts_with('"') {
            Value::Text(self.string()?.into())
        } else {
            self.bare()?
        };
        let span = self.since(start);
        let counted = self.budget.spend(&Value::Null.at(span), 0);
        counted.map_err(|message| SyntaxError::over_limit(span, message))?;
        Ok(value.at(span))
    }

    fn until<T>(
        &mut self,
        close: char,
        item: impl Fn(&mut Self) -> Result<T, SyntaxError>,
    ) -> Result<Vec<T>, SyntaxError> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            if !self.take(',') && !self.rest().starts_with(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn entry(&mut self, depth: usize) -> Result<Entry, SyntaxError> {
        if !self.rest().starts_with('"') {
            return Err(self.expected("a key in double quotes"));
        }
        let start = self.at;
        let key = self.string()?.into();
        let key_span = self.since(start);
        if !self.take(':') {
            return Err(self.expected("`:`"));
        }
        Ok(Entry { key, key_span, node: self.value(depth)? })
    }

    fn string(&mut self) -> Result<String, SyntaxError> {
        let mut strings = serde_json::Deserializer::from_str(self.rest()).into_iter::<String>();
        let string = strings.next().and_then(Result::ok).ok_or_else(|| SyntaxError {
            span: self.since(self.at),
            message: "invalid JSON: this string is unclosed, or has a bad escape or a raw control \
                      character"
                .to_owned(),
            hint: r"write a line break as \n, a tab as \t and a backslash as \\",
        })?;
        self.at += strings.byte_offset();
        Ok(string)
    }

    fn bare(&mut self) -> Result<Value, SyntaxError> {
        let is_part = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.');
        let word = self.rest().split(|c| !is_part(c)).next().unwrap_or_default();
        let is_number = word.parse::<f64>().is_ok() && word.ends_with(|c: char| c.is_ascii_digit());
        if !is_number && !matches!(word, "null" | "true" | "false") {
            return Err(self.expected("a value"));
        }
        self.at += word.len();
        Ok(if word == "null" { Value::Null } else { Value::Bare(word.into()) })
    }

    fn take(&mut self, mark: char) -> bool {
        let found = self.rest().starts_with(mark);
        self.at += usize::from(found);
        found
    }

    /// Skips white space and comments.
    fn rest(&mut self) -> &'a str {
        let mut rest = self.text[self.at..].trim_start();
        loop {
            if rest.starts_with("//") || rest.starts_with('#') {
                rest = rest.split_once('\n').map_or("", |(_, after)| after.trim_start());
            } else if let Some((_, after)) =
                rest.strip_prefix("/*").and_then(|r| r.split_once("*/"))
            {
                rest = after.trim_start();
            } else {
                self.at = self.text.len() - rest.len();
                return rest;
            }
        }
    }

    fn since(&self, start: usize) -> Span {
        self.span.with(self.span.start + start..self.span.start + self.at)
    }

    fn expected(&mut self, what: &str) -> SyntaxError {
        let found = self.rest().chars().next();
        let found = found.map_or("the end of the text".to_owned(), |c| format!("{c:?}"));
        SyntaxError {
            span: self.since(self.at),
            message: format!("invalid JSON: expected {what}, found {found}"),
            hint: "text needs straight double quotes, and items a comma between them",
        }
    }
}
