//! HCL expressions, evaluated over located values of which some are open.
//!
//! An open operand makes the result open, except that lists and mappings keep their known parts.

mod files;
mod for_expression;
mod functions;
mod operators;
mod scope;
mod size;

use hcl_edit::expr::{Expression, Object, ObjectKey, TraversalOperator};
use hcl_edit::template::{Element, Strip, Template};
use hcl_edit::{Decorate, Decorated, RawString, Span as _};

pub use self::scope::Scope;
pub use self::size::{Syntax, is_too_large};
use super::duplicates::{duplicate, without_duplicates};
use super::report::{quoted, suggest};
use super::value::{Entry, Node, Span, Value};
use crate::spec::codes;

/// Where the values of an expression are said to lie.
#[derive(Clone, Copy)]
pub enum Place {
    /// The parsed text is this stretch of a source, so each part has its own place.
    File(Span),
    /// The text was cut out of a YAML string, whose escapes and folding hide finer places.
    Fixed(Span),
}

pub struct Evaluator<'a> {
    scope: &'a mut dyn Scope,
    place: Place,
    /// The variables of enclosing `for` expressions.
    locals: Vec<(String, Node)>,
    /// A template file sees only the variables that it was given.
    has_only_locals: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: &'a mut dyn Scope, place: Place) -> Self {
        Self { scope, place, locals: Vec::new(), has_only_locals: false }
    }

    pub fn evaluate(&mut self, expression: &Expression) -> Node {
        let span = self.span_of(expression);
        self.nested(span, |this| this.value_of(expression, span))
    }

    fn nested(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Node) -> Node {
        if let Err(too_deep) = self.scope.descend(span) {
            return too_deep;
        }
        let result = work(self);
        self.scope.ascend(result)
    }

    fn value_of(&mut self, expression: &Expression, span: Span) -> Node {
        let value = match expression {
            Expression::Null(_) => Value::Null,
            Expression::Bool(flag) => Value::Bare(flag.value().to_string().into()),
            Expression::Number(number) => Value::Bare(number.value().to_string().into()),
            Expression::String(text) => self.literal(text),
            Expression::Array(items) => {
                Value::List(items.iter().map(|e| self.evaluate(e)).collect())
            }
            Expression::Object(object) => return self.object(object, span),
            Expression::StringTemplate(template) => return self.template(template, span),
            Expression::HeredocTemplate(heredoc) => return self.template(&heredoc.template, span),
            Expression::Parenthesis(inner) => return self.evaluate(inner.inner()),
            Expression::Variable(_) => return self.traversal(expression, &[], span),
            Expression::Traversal(path) => {
                return self.traversal(&path.expr, &path.operators, span);
            }
            Expression::Conditional(choice) => return self.conditional(choice, span),
            Expression::FuncCall(call) => return self.call(call, span),
            Expression::UnaryOp(operation) => return self.unary(operation, span),
            Expression::BinaryOp(operation) => return self.binary(operation, span),
            Expression::ForExpr(repeat) => return self.for_expression(repeat, span),
        };
        value.at(span)
    }

    /// Inside a `for`, a literal is copied in every round.
    fn literal(&mut self, text: &str) -> Value {
        self.scope.usage().bytes += text.len();
        Value::Text(text.into())
    }

    fn span_of(&self, part: &impl hcl_edit::Span) -> Span {
        match (self.place, part.span()) {
            (Place::File(file), Some(range)) => {
                file.with(file.start + range.start..file.start + range.end)
            }
            (Place::File(span) | Place::Fixed(span), _) => span,
        }
    }

    fn object(&mut self, object: &Object, span: Span) -> Node {
        let mut entries = Vec::new();
        for (key, value) in object {
            let key_span = self.span_of(key);
            let name = match key {
                ObjectKey::Ident(name) => self.literal(name).at(key_span),
                ObjectKey::Expression(name) => self.evaluate(name),
            };
            let name = self.scope.join(&[name], key_span);
            let Some(name) = name.scalar() else { return name };
            let node = self.evaluate(value.expr());
            if was_overwritten(key, value.expr()) {
                duplicate(name, key_span, self.span_of(value.expr()), self.scope.report());
            }
            entries.push(Entry { key: name.into(), key_span, node });
        }
        Value::Map(without_duplicates(entries, self.scope.report())).at(span)
    }

    pub fn template(&mut self, template: &Template, span: Span) -> Node {
        let mut parts = Vec::new();
        for element in template {
            parts.push(match element {
                Element::Literal(text) => self.literal(text).at(span),
                Element::Interpolation(inner) if inner.strip == Strip::None => {
                    self.evaluate(&inner.expr)
                }
                _ => return self.scope.left_to_terraform("`%{` or `~` in a template", span),
            });
        }
        if parts.len() == 1 { parts.remove(0) } else { self.scope.join(&parts, span) }
    }

    fn traversal(
        &mut self,
        root: &Expression,
        operators: &[Decorated<TraversalOperator>],
        span: Span,
    ) -> Node {
        let Expression::Variable(root) = root else {
            let node = self.evaluate(root);
            return self.follow(node, operators, span);
        };
        let (node, names_used) = match self.locals.iter().rfind(|(name, _)| name == root.as_str()) {
            Some((_, local)) => (local.clone(), 1),
            None if self.has_only_locals => {
                let message =
                    format!("the template uses `{}`, which it was not given", root.as_str());
                let hint = "pass it to templatefile(), or write `$${` for the shell's own `${`";
                return self.scope.fail(codes::BAD_EXPRESSION, span, message, hint);
            }
            None => {
                let attributes = operators.iter().map_while(|operator| match operator.value() {
                    TraversalOperator::GetAttr(name) => Some(name.as_str().to_owned()),
                    TraversalOperator::Index(Expression::Number(at)) => {
                        Some(at.value().to_string())
                    }
                    _ => None,
                });
                let attributes = Vec::from_iter(attributes);
                let attributes = attributes.iter().map(String::as_str);
                let names: Vec<_> = std::iter::once(root.as_str()).chain(attributes).collect();
                self.scope.resolve(&names, span)
            }
        };
        let node = self.scope.counted(node, span);
        self.follow(node, &operators[names_used - 1..], span)
    }

    fn follow(
        &mut self,
        node: Node,
        operators: &[Decorated<TraversalOperator>],
        span: Span,
    ) -> Node {
        let Some((operator, rest)) = operators.split_first().filter(|_| !node.is_unknown()) else {
            return node;
        };
        let key = match operator.value() {
            TraversalOperator::GetAttr(name) => Value::Text(name.as_str().into()).at(span),
            TraversalOperator::LegacyIndex(at) => {
                Value::Bare(at.value().to_string().into()).at(span)
            }
            TraversalOperator::Index(index) => self.evaluate(index),
            TraversalOperator::FullSplat(_) => return self.splat(node, rest, span),
            // After `.*`, only names apply to each item; an index applies to the result.
            TraversalOperator::AttrSplat(_) => {
                let is_name = |operator: &&Decorated<TraversalOperator>| {
                    matches!(
                        operator.value(),
                        TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_)
                    )
                };
                let (names, rest) = rest.split_at(rest.iter().take_while(is_name).count());
                let items = self.splat(node, names, span);
                return self.nested(span, |this| this.follow(items, rest, span));
            }
        };
        let member = self.member(&node, &key, span);
        self.nested(span, |this| this.follow(member, rest, span))
    }

    fn splat(
        &mut self,
        node: Node,
        operators: &[Decorated<TraversalOperator>],
        span: Span,
    ) -> Node {
        let items = match node.value {
            Value::List(items) => items,
            Value::Null => Vec::new(),
            _ => vec![node],
        };
        let each = |item| self.nested(span, |this| this.follow(item, operators, span));
        Value::List(items.into_iter().map(each).collect()).at(span)
    }

    fn member(&mut self, node: &Node, key: &Node, span: Span) -> Node {
        // An open item may stand for any number of them.
        if let Some(unknown) = node.items().iter().chain([key]).find(|item| item.is_unknown()) {
            return unknown.clone();
        }
        let name = key.scalar().unwrap_or_default();
        let item = name.parse().ok().and_then(|index: usize| node.items().get(index));
        let entry = node.entries().iter().find(|entry| &*entry.key == name);
        item.or(entry.map(|entry| &entry.node)).cloned().unwrap_or_else(|| {
            let keys: Vec<_> = node.entries().iter().map(|entry| &*entry.key).collect();
            let hint =
                if keys.is_empty() { "lists count from 0".into() } else { suggest(name, &keys) };
            self.scope.fail(
                codes::BAD_EXPRESSION,
                span,
                format!("there is no {} in {}", quoted(name), node.kind()),
                &hint,
            )
        })
    }
}

/// The parser keeps the first of two equal keys with the second's value, so more than `=` and
/// white space lies between them.
fn was_overwritten(key: &ObjectKey, value: &Expression) -> bool {
    let length = |decor: Option<&RawString>| decor.map_or(0, |text| text.len());
    let between = length(key.decor().suffix()) + "=".len() + length(value.decor().prefix());
    key.span().zip(value.span()).is_some_and(|(key, value)| value.start > key.end + between)
}
