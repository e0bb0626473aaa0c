//! Parses a template and writes it again, with a guard around each operation.
//!
//! Whatever has no case here is left to Ansible. Each expression is written so that a filter can
//! follow it without parentheses.

use std::collections::BTreeSet;

use anyhow::Result;
use minijinja::machinery::ast::{self, CallArg, Expr, Stmt, UnaryOpKind};
use minijinja::machinery::{parse, parse_expr};
use minijinja::syntax::SyntaxConfig;

use super::borrowed::METHODS;
use super::guards::is_among;
use super::spelling::{comparison, operator, with_stand_ins, without_stand_ins};
use super::{filters, tests_of_values};
use crate::lower::playbooks::needs_ansible::{leave, needs_ansible};
use crate::lower::playbooks::short_form::unescape;

/// The variable that holds [`Rewritten::texts`].
pub const TEXTS: &str = "__texts";

/// The filters that write any value as text.
const TEXT_FILTERS: &str = "string to_json to_nice_json";
/// The filters whose arguments, where they are numbers, must be whole ones.
const COUNTING_FILTERS: &str = "flatten indent round split";

/// What a backslash does in a string between `{{` and `}}`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Backslashes {
    /// In a playbook, where YAML has read the escapes already.
    Kept,
    #[default]
    Escape,
}

#[derive(Default)]
pub struct Rewritten {
    pub source: String,
    /// Each literal text, which the source names by its index and so need not quote.
    pub texts: Vec<String>,
    pub variables: BTreeSet<String>,
    /// The names that `for` and `set` define.
    pub bound: BTreeSet<String>,
    pub is_file: bool,
    /// Whether it is one expression that ends in a filter whose text the old dialect leaves as it is.
    pub asks_for_text: bool,
    backslashes: Backslashes,
    /// The text that the parser was given.
    parsed: String,
}

pub fn template(text: &str, backslashes: Backslashes) -> Result<Rewritten> {
    let syntax = SyntaxConfig::builder().trim_blocks(true).build()?;
    let text = with_stand_ins(text)?;
    let mut rewritten = Rewritten { parsed: text.clone(), ..Rewritten::default() };
    let parsed = parse(&text, "template", syntax).map_err(unreadable)?;
    rewritten.source = rewritten.statement(&parsed, backslashes)?;
    rewritten.asks_for_text = asks_for_text(&parsed);
    Ok(rewritten)
}

pub fn expression(text: &str) -> Result<Rewritten> {
    let text = with_stand_ins(text)?;
    let mut rewritten = Rewritten { parsed: text.clone(), ..Rewritten::default() };
    let value = rewritten.value(&parse_expr(&text).map_err(unreadable)?)?;
    rewritten.source = format!("{{{{ {value}|_emit }}}}");
    Ok(rewritten)
}

fn asks_for_text(statement: &Stmt) -> bool {
    match statement {
        Stmt::Template(template) => {
            let is_empty =
                |part: &&Stmt| matches!(part, Stmt::EmitRaw(text) if text.raw.is_empty());
            template.children.iter().filter(|part| !is_empty(part)).all(asks_for_text)
        }
        Stmt::EmitExpr(emitted) => {
            matches!(&emitted.expr, Expr::Filter(filter) if is_among(filter.name, TEXT_FILTERS))
        }
        _ => false,
    }
}

fn unreadable(error: minijinja::Error) -> anyhow::Error {
    needs_ansible(format!("a template cannot be read: {}", error.detail().unwrap_or("bad syntax")))
}

impl Rewritten {
    fn statement(&mut self, statement: &Stmt, emitted: Backslashes) -> Result<String> {
        let emit = |value: String| format!("{{{{ {value}|_emit }}}}");
        let body = |this: &mut Self, body: &[Stmt]| -> Result<String> {
            body.iter().map(|it| this.statement(it, emitted)).collect()
        };
        self.backslashes = Backslashes::Escape;
        Ok(match statement {
            Stmt::Template(it) => body(self, &it.children)?,
            Stmt::EmitRaw(it) if it.raw.is_empty() => String::new(),
            Stmt::EmitRaw(it) => emit(self.text(without_stand_ins(it.raw))),
            Stmt::EmitExpr(it) => {
                self.backslashes = emitted;
                emit(match &it.expr {
                    Expr::IfExpr(it) if it.false_expr.is_none() => {
                        let (value, test) =
                            (self.value(&it.true_expr)?, self.known(&it.test_expr)?);
                        format!("({value} if {test} else '')")
                    }
                    Expr::Call(it) if matches!(it.expr, Expr::Var(ref it) if it.id == "range") => {
                        leave!("`range` is no list to Ansible: add `| list`")
                    }
                    other => self.value(other)?,
                })
            }
            Stmt::IfCond(it) => {
                let test = self.known(&it.expr)?;
                let (yes, no) = (body(self, &it.true_body)?, body(self, &it.false_body)?);
                format!("{{% if {test} %}}{yes}{{% else %}}{no}{{% endif %}}")
            }
            Stmt::ForLoop(it) if !it.recursive => {
                let (target, items) = (self.target(&it.target)?, self.value(&it.iter)?);
                let test =
                    it.filter_expr.as_ref().map_or(Ok("true".into()), |it| self.known(it))?;
                let (each, none) = (body(self, &it.body)?, body(self, &it.else_body)?);
                let head = format!("for {target} in {items}|_passed if {test}|_round");
                format!("{{% {head} %}}{each}{{% else %}}{none}{{% endfor %}}")
            }
            Stmt::Set(it) => {
                format!("{{% set {} = {} %}}", self.target(&it.target)?, self.value(&it.expr)?)
            }
            _ => leave!("of Jinja's statements, only `if`, `for`, `set` and `raw` are compiled"),
        })
    }

    fn target(&mut self, target: &Expr) -> Result<String> {
        let parts = match target {
            Expr::Var(it) if it.id != TEXTS => {
                self.bound.extend([it.id.to_owned(), "loop".to_owned()]);
                return Ok(it.id.to_owned());
            }
            Expr::List(it) => &it.items,
            Expr::Tuple(it) => &it.items,
            _ => leave!("a template assigns to something that is not a variable"),
        };
        Ok(format!("({})", self.each(parts, Self::target)?))
    }

    fn value(&mut self, expression: &Expr) -> Result<String> {
        Ok(match expression {
            Expr::Var(it) => self.variable(it.id),
            Expr::Const(it) => self.constant(it)?,
            Expr::List(it) => format!("[{}]", self.each(&it.items, Self::value)?),
            Expr::Tuple(it) => format!("({})", self.each(&it.items, Self::value)?),
            Expr::Map(it) => {
                let entries = it.keys.iter().zip(&it.values);
                let entries =
                    entries.map(|(k, v)| Ok(format!("{}: {}", self.known(k)?, self.value(v)?)));
                format!("({{ {} }})", entries.collect::<Result<Vec<_>>>()?.join(", "))
            }
            Expr::GetAttr(it) if is_facts(&it.expr) => {
                self.variable(&format!("ansible_{}", it.name))
            }
            Expr::GetAttr(it) => format!("{}|_attribute('{}')", self.value(&it.expr)?, it.name),
            Expr::GetItem(it) => {
                match it.subscript_expr.as_const().as_ref().and_then(|it| it.as_str()) {
                    Some(fact)
                        if is_facts(&it.expr)
                            && fact.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') =>
                    {
                        self.variable(&format!("ansible_{fact}"))
                    }
                    _ => format!(
                        "{}|_item({})",
                        self.value(not_a_view(&it.expr)?)?,
                        self.known(&it.subscript_expr)?
                    ),
                }
            }
            Expr::Slice(it) => {
                let whole = self.value(not_a_view(&it.expr)?)?;
                let mut bound =
                    |it: &Option<Expr>| it.as_ref().map_or(Ok(String::new()), |it| self.whole(it));
                let (start, stop, step) = (bound(&it.start)?, bound(&it.stop)?, bound(&it.step)?);
                format!("({whole}|_passed)[{start}:{stop}:{step}]")
            }
            Expr::UnaryOp(it) => match it.op {
                UnaryOpKind::Not => format!("(not {})", self.known(&it.expr)?),
                UnaryOpKind::Neg => format!("(-({}))", self.known(&it.expr)?),
            },
            Expr::BinOp(it) => self.binary(operator(it.op), &it.left, &it.right)?,
            Expr::Compare(it) => {
                let lefts = [&it.expr].into_iter().chain(it.ops.iter().map(|op| &op.expr));
                let pairs = lefts
                    .zip(&it.ops)
                    .map(|(left, op)| self.binary(comparison(op.op), left, &op.expr));
                format!("({})", pairs.collect::<Result<Vec<_>>>()?.join(" and "))
            }
            Expr::IfExpr(it) => {
                let Some(no) = &it.false_expr else { leave!("an `if` in a template lacks `else`") };
                let (yes, test) = (self.value(&it.true_expr)?, self.known(&it.test_expr)?);
                format!("({yes} if {test} else {})", self.value(no)?)
            }
            Expr::Filter(it) => {
                let (name, input) = filters::find(it.name)?;
                let Some(value) = &it.expr else { leave!("the filter `{name}` has no input") };
                if is_among(name, TEXT_FILTERS) {
                    not_a_view(value)?;
                }
                let (value, guard) = (self.value(value)?, input.guard);
                let each = match name {
                    _ if input.passes_arguments => Self::value,
                    _ if is_among(name, COUNTING_FILTERS) => Self::whole,
                    _ => Self::known,
                };
                format!("{value}{guard}|{name}({})", self.arguments(&it.args, each)?)
            }
            Expr::Test(it) => {
                let (name, guard) = tests_of_values::find(it.name)?;
                let (value, arguments) =
                    (self.value(&it.expr)?, self.arguments(&it.args, Self::known)?);
                format!("({value}{guard} is {name}({arguments}))")
            }
            Expr::Call(it) => self.call(it)?,
        })
    }

    fn call(&mut self, call: &ast::Call) -> Result<String> {
        let function = match &call.expr {
            Expr::Var(it) if it.id == "range" => it.id.to_owned(),
            Expr::GetAttr(it) if is_among(it.name, METHODS) => {
                format!("({}|_passed).{}", self.value(&it.expr)?, it.name)
            }
            Expr::Var(it) => leave!("the function `{}` is not compiled", it.id),
            Expr::GetAttr(it) => leave!("the method `{}` is not compiled", it.name),
            _ => leave!("a template calls something that is not a function"),
        };
        let each = if function.ends_with(".get") { Self::known } else { Self::whole };
        Ok(format!("{function}({})", self.arguments(&call.args, each)?))
    }

    fn binary(&mut self, operator: &str, left: &Expr, right: &Expr) -> Result<String> {
        let right = if operator.ends_with("in") { right } else { not_a_view(right)? };
        let (left, right) = (self.value(not_a_view(left)?)?, self.value(right)?);
        if left.len() + right.len() > 1 << 20 {
            leave!("an expression of a template is too long");
        }
        Ok(match operator {
            "~" => format!("({left}|_text ~ {right}|_text)|_bounded"),
            "*" => format!("({left}|_factor({right}) * {right}|_factor({left}))"),
            "+" => format!("({left} + {right})|_bounded"),
            "<" | "<=" | ">" | ">=" | "in" | "not in" => {
                format!(
                    "({left}|_known|_comparable('{operator}', {right}|_known) {operator} {right})"
                )
            }
            _ => format!("({left}|_known {operator} {right}|_known)"),
        })
    }

    fn arguments(&mut self, arguments: &[CallArg], each: Writer) -> Result<String> {
        let written = arguments.iter().map(|argument| match argument {
            CallArg::Pos(value) => each(self, value),
            CallArg::Kwarg(name, value) => Ok(format!("{name}={}", each(self, value)?)),
            _ => leave!("`*` before an argument in a template is not compiled"),
        });
        Ok(written.collect::<Result<Vec<_>>>()?.join(", "))
    }

    fn each(&mut self, items: &[Expr], each: Writer) -> Result<String> {
        items.iter().map(|item| Ok(each(self, item)? + ", ")).collect()
    }

    fn known(&mut self, expression: &Expr) -> Result<String> {
        Ok(self.value(expression)? + "|_known")
    }

    fn whole(&mut self, expression: &Expr) -> Result<String> {
        Ok(self.value(expression)? + "|_whole")
    }

    fn variable(&mut self, name: &str) -> String {
        self.variables.insert(name.to_owned());
        name.to_owned()
    }

    fn constant(&mut self, constant: &ast::Spanned<ast::Const>) -> Result<String> {
        let span = constant.span();
        let written = self.parsed.get(span.start_offset as usize..span.end_offset as usize);
        let written = written.unwrap_or_default();
        if let Some(text) = constant.value.as_str() {
            let escaped_quote = format!("\\{}", written.chars().next().unwrap_or_default());
            let has_own_quote =
                without_stand_ins(written).replace(r"\\", "").contains(&escaped_quote);
            if has_own_quote && self.backslashes == Backslashes::Kept {
                leave!("ansible-core 2.15 cannot read a quote that is escaped inside `{{{{ }}}}`");
            }
            return self.string(text);
        }
        let is_padded =
            written.starts_with('0') && written.trim_start_matches('0').parse::<u64>().is_ok();
        if is_padded || written.ends_with('.') {
            leave!("Jinja cannot read the number `{written}`");
        }
        Ok(constant.value.to_string())
    }

    fn string(&mut self, literal: &str) -> Result<String> {
        let literal = without_stand_ins(literal);
        if self.backslashes == Backslashes::Kept {
            return Ok(self.text(literal));
        }
        let escapes = literal.replace(r"\\", "");
        if escapes.split('\\').skip(1).any(|it| it.starts_with(|c| matches!(c, '0'..='7' | '\n'))) {
            leave!("a backslash before a digit or a line break in a template is not compiled");
        }
        Ok(self.text(unescape(&literal)?))
    }

    fn text(&mut self, text: String) -> String {
        self.texts.push(text);
        format!("{TEXTS}[{}]", self.texts.len() - 1)
    }
}

type Writer = fn(&mut Rewritten, &Expr) -> Result<String>;

fn is_facts(expression: &Expr) -> bool {
    matches!(expression, Expr::Var(it) if it.id == "ansible_facts")
}

/// Python can go through what these calls give, and do little else with it.
fn not_a_view<'e, 't>(expression: &'e Expr<'t>) -> Result<&'e Expr<'t>> {
    let Expr::Call(call) = expression else { return Ok(expression) };
    let name = match &call.expr {
        Expr::Var(function) => function.id,
        Expr::GetAttr(method) => method.name,
        _ => "",
    };
    if is_among(name, "items keys range values") {
        leave!("what `{name}` gives is no list to Ansible: add `| list`");
    }
    Ok(expression)
}
