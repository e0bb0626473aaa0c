//! Evaluates a blueprint's values. A variable is evaluated only when something needs it, so a
//! fault in one that no startup script uses is left to the Toolkit.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use super::outputs::Outputs;
use super::strings::{Piece, pieces};
use crate::spec::codes;
use crate::spec::expression::{Evaluator, Place, Scope, Syntax, is_too_large};
use crate::spec::limits;
use crate::spec::report::{Report, nearest, quoted};
use crate::spec::usage::Usage;
use crate::spec::value::{Entry, Node, Open, Span, Value};

const ESCAPE: &str = r"for the shell's own $(…), write \$(…)";
const HCL_ESCAPE: &str = r"a whole value in ((…)) is HCL; for text, write \((…))";

pub struct Blueprint<'a> {
    pub report: &'a mut Report,
    pub folder: &'a Path,
    pub module_ids: Vec<&'a str>,
    /// Not evaluated yet.
    pub variables: HashMap<&'a str, &'a Entry>,
    /// What `--set` and `--outputs` gave.
    pub outputs: &'a [Entry],
    pub state: EvaluationState,
}

#[derive(Default)]
pub struct EvaluationState {
    evaluated: HashMap<String, Node>,
    /// The variables being evaluated. Each is needed by the one before it.
    chain: Vec<String>,
    usage: Usage,
    pub outputs: Outputs,
    /// Whether the expression at hand is `((plain HCL))`, which names things as Terraform does.
    is_plain_hcl: bool,
}

impl Blueprint<'_> {
    pub fn evaluate(&mut self, node: &Node) -> Node {
        if let Err(too_deep) = self.descend(node.span) {
            return too_deep;
        }
        let result = self.value_of(node);
        self.ascend(result)
    }

    fn value_of(&mut self, node: &Node) -> Node {
        let value = match &node.value {
            Value::Bare(text) if matches!(&**text, "True" | "TRUE" | "False" | "FALSE") => {
                Value::Bare(text.to_lowercase().into())
            }
            Value::Bare(text) | Value::Text(text)
                if text.starts_with("((") && text.ends_with("))") =>
            {
                return self.expression(&text[2..text.len() - 2], node.span, true);
            }
            Value::Bare(text) | Value::Text(text)
                if text.starts_with(r"\((") && text.ends_with("))") =>
            {
                Value::Text(text[1..].into())
            }
            Value::Bare(text) | Value::Text(text) if text.contains("$(") => {
                return self.string(text, node.span);
            }
            Value::List(items) => {
                Value::List(items.iter().map(|item| self.evaluate(item)).collect())
            }
            Value::Map(entries) => {
                let evaluated =
                    |e: &Entry| Entry { node: self.evaluate(&e.node), key: e.key.clone(), ..*e };
                Value::Map(entries.iter().map(evaluated).collect())
            }
            other => other.clone(),
        };
        value.at(node.span)
    }

    fn string(&mut self, text: &str, span: Span) -> Node {
        if text.matches("$(").count() > limits::VALUES {
            return self.over_limit(limits::too_large(), span);
        }
        let pieces = pieces(text);
        let mut unread = span;
        let mut parts = Vec::new();
        for piece in &pieces {
            parts.push(match *piece {
                Piece::Text(text) => Value::Text(text.into()).at(span),
                Piece::Expression(written) => {
                    let place = self.report.narrow(unread, written);
                    if place != unread {
                        unread.start = place.end;
                    }
                    self.expression(&written[2..written.len() - 1], place, false)
                }
                Piece::Unclosed(rest) => {
                    let place = self.report.narrow(unread, rest.lines().next().unwrap_or(rest));
                    self.fail(
                        codes::BAD_EXPRESSION,
                        place,
                        "this `$(` is never closed".to_owned(),
                        ESCAPE,
                    )
                }
            });
        }
        if let [Piece::Expression(_)] = pieces[..] {
            return parts.remove(0);
        }
        let mut opens = parts.iter().filter_map(|part| match &part.value {
            Value::Open(open) => Some((open, part.span)),
            _ => None,
        });
        match opens.next() {
            Some((first, place)) => {
                let text = parts.iter().map(|part| match &part.value {
                    Value::Open(open) => &open.placeholder,
                    _ => part.scalar().unwrap_or_default(),
                });
                Value::Open(Rc::new(first.and(opens.map(|(open, _)| &**open), text.collect())))
                    .at(place)
            }
            None => self.join(&parts, span),
        }
    }

    fn expression(&mut self, text: &str, span: Span, is_plain_hcl: bool) -> Node {
        if is_too_large(text, Syntax::Code) {
            return self.over_limit(limits::too_large(), span);
        }
        // Parentheses let it run over several lines.
        match hcl_edit::parser::parse_expr(&format!("({text}\n)")) {
            Ok(expression) => {
                let outer = std::mem::replace(&mut self.state.is_plain_hcl, is_plain_hcl);
                let node = Evaluator::new(self, Place::Fixed(span)).evaluate(&expression);
                self.state.is_plain_hcl = outer;
                node
            }
            Err(error) if error.message().contains("depth") => self.fail(
                codes::SPEC_OVER_LIMIT,
                span,
                limits::too_deep(),
                "split the expression over several variables",
            ),
            Err(_) => {
                let hint = if is_plain_hcl { HCL_ESCAPE } else { ESCAPE };
                self.fail(
                    codes::BAD_EXPRESSION,
                    span,
                    format!("{} is not an expression", quoted(text)),
                    hint,
                )
            }
        }
    }

    /// `span` is where it is used.
    pub fn variable(&mut self, name: &str, span: Span) -> Node {
        let remedy = format!("pass it with `--vars {name}=…` or in a --deployment-file");
        let Some(&entry) = self.variables.get(name) else {
            let mut known: Vec<_> = self.variables.keys().copied().collect();
            known.sort_unstable();
            let guess =
                nearest(name, known).map(|near| format!("did you mean `vars.{near}`? If not, "));
            let remedy = guess.unwrap_or_default() + &remedy;
            return open(
                &format!("vars.{name}"),
                format!("`vars.{name}` is not declared"),
                remedy,
                span,
            );
        };
        if entry.node.is_null() {
            return open(
                &format!("vars.{name}"),
                format!("`vars.{name}` has no value"),
                remedy,
                span,
            );
        }
        if let Some(node) = self.state.evaluated.get(name) {
            return node.clone();
        }
        let chain = &self.state.chain;
        if let Some(first) = chain.iter().position(|link| link == name) {
            let message =
                format!("variables form a cycle: {} -> {name}", chain[first..].join(" -> "));
            return self.fail(
                codes::BAD_EXPRESSION,
                span,
                message,
                "give one of them a value of its own",
            );
        }
        if chain.len() >= limits::DEPTH {
            return self.fail(
                codes::SPEC_OVER_LIMIT,
                span,
                limits::too_deep(),
                "shorten the chain of variables",
            );
        }
        self.state.chain.push(name.to_owned());
        let node = self.evaluate(&entry.node);
        self.state.chain.pop();
        self.state.evaluated.insert(name.to_owned(), node.clone());
        node
    }

    /// `gcluster` calls a module's output `OUTPUT_MODULE` in the root module.
    pub fn given_output(&self, module: &str, output: &str) -> Option<&Entry> {
        let names = [format!("{module}.{output}"), format!("{output}_{module}")];
        names.iter().find_map(|name| self.outputs.iter().find(|entry| *entry.key == **name))
    }

    /// `names` start with a module and its output.
    fn reference(&mut self, names: &[&str], span: Span) -> (Node, usize) {
        let is_given = self.given_output(names[0], names[1]).is_some();
        let deployed = self.state.outputs.resolve(names, span).filter(|_| !is_given);
        deployed.unwrap_or_else(|| (self.output(names[0], names[1], span), 2))
    }

    pub fn output(&mut self, module: &str, output: &str, span: Span) -> Node {
        let name = format!("{module}.{output}");
        if let Some(given) = self.given_output(module, output) {
            return given.node.clone();
        }
        if self.module_ids.contains(&module) {
            let reason = format!("`{name}` is known only once that module is deployed");
            return open(
                &name,
                reason,
                format!(
                    "pass it with `--set {name}=…` or --outputs, or name the deployment's folder"
                ),
                span,
            );
        }
        let hint = match nearest(module, self.module_ids.iter().copied().chain(["vars"])) {
            Some(near) => format!("did you mean `{near}.{output}`?"),
            None => ESCAPE.to_owned(),
        };
        self.fail(
            codes::UNKNOWN_MODULE,
            span,
            format!("the blueprint has no module `{module}`"),
            &hint,
        )
    }
}

impl Scope for Blueprint<'_> {
    fn report(&mut self) -> &mut Report {
        self.report
    }

    fn usage(&mut self) -> &mut Usage {
        &mut self.state.usage
    }

    fn folder(&self) -> &Path {
        self.folder
    }

    fn reads_files(&self) -> bool {
        true
    }

    fn resolve(&mut self, names: &[&str], span: Span) -> (Node, usize) {
        match (self.state.is_plain_hcl, names) {
            (false, ["vars", name, ..]) | (true, ["var", name, ..]) => {
                (self.variable(name, span), 2)
            }
            (false, [_, _, ..]) => self.reference(names, span),
            (true, ["module", _, _, ..]) => {
                let (node, used) = self.reference(&names[1..], span);
                (node, used + 1)
            }
            (true, ["local" | "path" | "data" | "terraform", _, ..]) => {
                (self.left_to_terraform(&format!("`{}`", names.join(".")), span), 1)
            }
            (is_plain_hcl, _) => {
                let (forms, hint) = match is_plain_hcl {
                    true => ("var.NAME nor module.ID.OUTPUT", HCL_ESCAPE),
                    false => ("vars.NAME nor MODULE.OUTPUT", ESCAPE),
                };
                (
                    self.fail(
                        codes::BAD_EXPRESSION,
                        span,
                        format!("`{}` is neither {forms}", names.join(".")),
                        hint,
                    ),
                    1,
                )
            }
        }
    }

    /// A mark is text, also where the output that it stands for is a list or a mapping.
    fn stand_in_for_call(&self, name: &str, args: &[Node], span: Span) -> Option<Node> {
        matches!(self.state.outputs, Outputs::Marked).then(|| {
            let node = Value::List(args.to_vec()).at(span);
            Value::Map(vec![Entry { key: format!("{name}()").into(), key_span: span, node }])
                .at(span)
        })
    }

    fn left_to_terraform(&mut self, what: &str, span: Span) -> Node {
        let remedy = "deploy through the Terraform module, or write the value out".to_owned();
        open(what, format!("only Terraform evaluates {what}"), remedy, span)
    }
}

fn open(name: &str, reason: String, remedy: String, span: Span) -> Node {
    Value::Open(Rc::new(Open::new(name, reason, remedy))).at(span)
}
