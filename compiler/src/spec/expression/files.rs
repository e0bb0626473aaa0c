//! `file()` and `templatefile()`.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::rc::Rc;
use std::{env, fs};

use super::size::{Syntax, is_too_large};
use super::{Evaluator, Place};
use crate::spec::value::{Node, Open, Span, Value};
use crate::spec::{codes, limits};

impl Evaluator<'_> {
    /// The text of a file, unchanged. As in Terraform, it must be UTF-8.
    pub(super) fn file(&mut self, written: &str, span: Span) -> Node {
        let path = self.local_path(written);
        let text = match path.metadata() {
            // Something may yet create it before Terraform looks.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let reason = format!("the file {path:?} does not exist");
                let remedy = format!("a relative path starts at {:?}", self.scope.folder());
                return Value::Open(Rc::new(Open::new("file", reason, remedy))).at(span);
            }
            Ok(found) if !found.is_file() => Err("it is not a regular file".to_owned()),
            Ok(found) if found.len() > limits::FILE_BYTES => {
                let limit = limits::FILE_BYTES >> 20;
                let message = format!("{path:?} is over the limit of {limit} MiB");
                return self.scope.fail(codes::SPEC_OVER_LIMIT, span, message, USE_SOURCE);
            }
            _ => fs::read_to_string(&path).map_err(|error| error.to_string()),
        };
        match text {
            Ok(text) => {
                // Makes it one of the inputs, which `debug_file` may not overwrite.
                self.scope.report().add_source(&path.to_string_lossy(), "");
                self.scope.counted(Value::Text(text.into()).at(span), span)
            }
            Err(reason) => {
                let message = format!("cannot read {path:?} as text: {reason}");
                self.scope.fail(codes::SOURCE_UNUSABLE, span, message, USE_SOURCE)
            }
        }
    }

    pub(super) fn template_file(&mut self, written: &str, variables: &Node, span: Span) -> Node {
        let file = self.file(written, span);
        let Some(text) = file.scalar() else { return file };
        if is_too_large(text, Syntax::Template) {
            return self.scope.over_limit(limits::too_large(), span);
        }
        match hcl_edit::parser::parse_template(text) {
            Ok(template) => {
                let entries = variables.entries().iter();
                let locals = entries.map(|it| (it.key.to_string(), it.node.clone())).collect();
                let place = Place::Fixed(span);
                Evaluator { scope: self.scope, place, locals, has_only_locals: true }
                    .template(&template, span)
            }
            Err(error) => {
                let line = error.location().line();
                let message = format!("{written:?} is not a valid template, on line {line}");
                self.scope.fail(codes::BAD_EXPRESSION, span, message, TEMPLATE_ESCAPES)
            }
        }
    }

    fn local_path(&self, written: &str) -> PathBuf {
        match written.strip_prefix("~/").zip(env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => self.scope.folder().join(written),
        }
    }
}

const USE_SOURCE: &str = "a runner's `source` takes a file of any size and content, or a folder";
const TEMPLATE_ESCAPES: &str = "in a template, write `$${` for `${` and `%%{` for `%{`";
