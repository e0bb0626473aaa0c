//! What `rewrite` puts around each operation, so that it has Python's result or none.

use minijinja::value::ValueKind;
use minijinja::{Environment, State, Value as Jinja};

use super::values::{self, Result, refusal};
use crate::lower::playbooks::value::Value;

/// Of the loops in one template.
const MOST_ROUNDS: usize = 100_000;
/// To Python, `mapping.items` is a method even if the mapping has that key.
pub const MAPPING_ATTRIBUTES: &str =
    "clear copy fromkeys get items keys pop popitem setdefault update values";
/// Names that Python is sure not to find on a text, a number or a list.
const USUAL_KEYS: &str = "comment content dest enabled gid group groups key line mode name owner \
    path port regexp shell src state uid url user value version";

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("_known", known);
    environment.add_filter("_passed", passed);
    environment.add_filter("_whole", whole);
    environment.add_filter("_factor", factor);
    environment.add_filter("_text", values::text_of);
    environment.add_filter("_attribute", attribute);
    environment.add_filter("_item", item);
    environment.add_filter("_comparable", comparable);
    environment.add_filter("_bounded", |value: Jinja| values::from_jinja(&value).map(|_| value));
    environment.add_filter("_emit", emit);
    environment.add_filter("_round", count_round);
    environment.add_function("range", minijinja::functions::range);
}

pub fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|it| it == name)
}

/// For a value that is looked into.
fn known(value: Jinja) -> Result<Jinja> {
    if values::from_jinja(&value)?.has_node_fact() {
        return Err(refusal(
            "a template tests or transforms `omit` or a fact that only the node knows, which can \
             only be passed on",
        ));
    }
    Ok(value)
}

/// For a list or a mapping whose members are only passed on.
fn passed(value: Jinja) -> Result<Jinja> {
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => Ok(value),
        ValueKind::None => Err(refusal("a template uses a null value as a list")),
        _ => known(value),
    }
}

/// For a count or a position. minijinja would take 2.0 for 2, where Python fails.
fn whole(value: Jinja) -> Result<Jinja> {
    if value.is_number() && !value.is_integer() {
        return Err(refusal(format!(
            "a template uses {value} where a whole number is needed: add `| int`"
        )));
    }
    known(value)
}

/// For what `other` is multiplied by. A text or a list is repeated only a whole number of times.
fn factor(value: Jinja, other: &Jinja) -> Result<Jinja> {
    if matches!(other.kind(), ValueKind::Number | ValueKind::Bool) {
        known(value)
    } else {
        whole(value)
    }
}

fn attribute(value: Jinja, name: &str) -> Result<Jinja> {
    if is_among(name, MAPPING_ATTRIBUTES) {
        return Err(refusal(format!("to Ansible, `.{name}` is a method: write `['{name}']`")));
    }
    item(value, name.into())
}

/// As in Ansible, a part of something undefined is undefined too.
fn item(value: Jinja, key: Jinja) -> Result<Jinja> {
    let found = match (value.kind(), key.as_str()) {
        (ValueKind::Undefined, _) => return Ok(value),
        (ValueKind::Map | ValueKind::Plain, _) => value.get_item(&key)?,
        (_, Some(name)) if is_among(name, USUAL_KEYS) => Jinja::UNDEFINED,
        _ if key.is_integer() => passed(value)?.get_item(&key)?,
        (kind, _) => return Err(refusal(format!("a template asks a {kind} for `{key}`"))),
    };
    let is_method = |name: &str| is_among(name, MAPPING_ATTRIBUTES) || name.starts_with('_');
    if found.is_undefined() && key.as_str().is_some_and(is_method) {
        return Err(refusal(format!("a template asks for the missing key `{key}`")));
    }
    Ok(found)
}

/// Passes `left` on if Python could compare it with `right` by this operator.
pub fn comparable(left: Jinja, operator: &str, right: &Jinja) -> Result<Jinja> {
    let is_allowed = match (operator, left.kind(), right.kind()) {
        (_, ValueKind::String, ValueKind::String) => true,
        ("in" | "not in", _, ValueKind::Map) => is_hashable(&left),
        ("in" | "not in", _, of) => matches!(of, ValueKind::Seq | ValueKind::Iterable),
        (_, left, right) => left == ValueKind::Number && right == left,
    };
    let (left_kind, right_kind) = (left.kind(), right.kind());
    let complaint = || refusal(format!("a template compares a {left_kind} with a {right_kind}"));
    is_allowed.then_some(left).ok_or_else(complaint)
}

/// Whether Python can keep it in a set, or use it as a key.
pub fn is_hashable(value: &Jinja) -> bool {
    !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map)
}

/// What a template has yielded so far.
#[derive(Clone, Default)]
pub struct Output {
    pub parts: Vec<Value>,
    /// Whether a list or a mapping among the parts holds a tuple, which is a list by now.
    pub has_tuple: bool,
    bytes: usize,
    rounds: usize,
}

pub fn emitted(state: &State) -> Output {
    state.get_extension::<Output>().cloned().unwrap_or_default()
}

fn emit(state: &mut State, value: Jinja) -> Result<&'static str> {
    if value.is_tuple() {
        return Err(values::tuple_as_text());
    }
    let output = state.get_or_insert_extension_with(Output::default);
    let mut room = values::MOST_BYTES - output.bytes;
    output.parts.push(values::within(&value, &mut room, 0)?);
    output.has_tuple |= values::has_tuple(&value);
    output.bytes = values::MOST_BYTES - room;
    Ok("")
}

fn count_round(state: &mut State, value: Jinja) -> Result<Jinja> {
    let output = state.get_or_insert_extension_with(Output::default);
    output.rounds += 1;
    if output.rounds > MOST_ROUNDS {
        return Err(refusal(format!(
            "a template loops more than the limit of {MOST_ROUNDS} times"
        )));
    }
    Ok(value)
}
