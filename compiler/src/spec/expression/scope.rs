//! What the evaluator needs from the file that an expression is in.

use std::path::Path;

use bootpack_bundle::errors::ErrorCode;

use crate::spec::report::Report;
use crate::spec::usage::Usage;
use crate::spec::value::{Node, Span, Value};
use crate::spec::{codes, limits};

/// What an expression can refer to.
pub trait Scope {
    fn report(&mut self) -> &mut Report;
    fn usage(&mut self) -> &mut Usage;
    /// Where relative paths start.
    fn folder(&self) -> &Path;
    /// Whether `file()` and `templatefile()` may be called.
    fn reads_files(&self) -> bool;
    /// The value of the leading names in `a.b.c`, and how many of the names that took.
    fn resolve(&mut self, names: &[&str], span: Span) -> (Node, usize);
    /// Stands in for something that Terraform evaluates and bootpack does not.
    fn left_to_terraform(&mut self, what: &str, span: Span) -> Node;

    /// Stands for a call that cannot be made, where the scope only compares and needs no real value.
    fn stand_in_for_call(&self, _name: &str, _args: &[Node], _span: Span) -> Option<Node> {
        None
    }

    fn fail(&mut self, code: &'static ErrorCode, span: Span, message: String, hint: &str) -> Node {
        self.report().error(code, span, message).hint(hint);
        Value::Invalid.at(span)
    }

    /// Counts one more copy of `node` and returns it.
    fn counted(&mut self, node: Node, span: Span) -> Node {
        match self.usage().count(&node, 0) {
            Ok(()) => node,
            Err(message) => self.over_limit(message, span),
        }
    }

    /// Once a limit is passed every later evaluation fails too, so only the first is reported.
    fn over_limit(&mut self, message: String, span: Span) -> Node {
        if std::mem::replace(&mut self.usage().is_reported, true) {
            return Value::Invalid.at(span);
        }
        self.fail(codes::SPEC_OVER_LIMIT, span, message, "repeat fewer values within values")
    }

    /// Starts one more level of evaluation, which [`Scope::ascend`] ends.
    fn descend(&mut self, span: Span) -> Result<(), Node> {
        self.usage().steps += 1;
        self.usage().check().map_err(|message| self.over_limit(message, span))?;
        if self.usage().nesting == limits::EVALUATION_DEPTH {
            let limit = limits::EVALUATION_DEPTH;
            let message = format!("evaluating this goes deeper than the limit of {limit} levels");
            return Err(self.fail(
                codes::SPEC_OVER_LIMIT,
                span,
                message,
                "nest fewer expressions and variables",
            ));
        }
        self.usage().nesting += 1;
        Ok(())
    }

    fn ascend(&mut self, result: Node) -> Node {
        self.usage().nesting -= 1;
        result
    }

    /// Joins the parts of a string. It is open if any part is.
    fn join(&mut self, parts: &[Node], span: Span) -> Node {
        if let Some(unknown) = parts.iter().find(|part| part.is_unknown()) {
            return unknown.clone();
        }
        let mut text = String::new();
        for part in parts {
            let Some(scalar) = part.scalar() else {
                let message = format!("{} cannot be part of a string", part.kind());
                return self.fail(
                    codes::BAD_EXPRESSION,
                    span,
                    message,
                    "pick one item, or use join() or jsonencode()",
                );
            };
            self.report().warn_of_rewritten_numbers(part);
            text += scalar;
        }
        Value::Text(text.into()).at(span)
    }
}
