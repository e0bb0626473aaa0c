//! What may follow `is` in a template.

use std::cmp::Ordering;

use bootpack_bundle::task::NodeFact;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, State, Value as Jinja, tests};

use super::guards::{comparable, is_among, is_hashable};
use super::values::{Result, refusal, text_of};
use crate::lower::playbooks::needs_ansible::leave;

/// The variable that holds the distribution's major version, if that is known.
pub const MAJOR_VERSION: &str = "__major_version";

/// Each group of tests, with the guard that their input goes through.
const TESTS: [(&str, &str); 2] = [
    ("", "defined undefined version version_compare"),
    (
        "|_known",
        "boolean contains divisibleby eq equalto even false falsy float ge gt in integer iterable \
         le lt mapping match ne none number odd regex search sequence string subset superset \
         true truthy",
    ),
];

/// The test's short name, and the guard for its input.
pub fn find(name: &str) -> anyhow::Result<(&str, &'static str)> {
    let short = name.strip_prefix("ansible.builtin.").unwrap_or(name);
    match TESTS.iter().find(|(_, names)| is_among(short, names)) {
        Some(&(guard, _)) => Ok((short, guard)),
        None => leave!("the test `{name}` is not compiled"),
    }
}

pub fn add_to(environment: &mut Environment) {
    environment.add_test("defined", tests::is_defined);
    environment.add_test("undefined", tests::is_undefined);
    environment.add_test("none", tests::is_none);
    environment.add_test("boolean", tests::is_boolean);
    environment.add_test("true", tests::is_true);
    environment.add_test("false", tests::is_false);
    environment.add_test("integer", tests::is_integer);
    environment.add_test("float", tests::is_float);
    environment.add_test("string", tests::is_string);
    environment.add_test("mapping", tests::is_mapping);
    environment.add_test("in", |state: &State, part: Jinja, whole: &Jinja| {
        tests::is_in(state, &comparable(part, "in", whole)?, whole)
    });
    environment.add_test("truthy", |value: Jinja| value.is_true());
    environment.add_test("falsy", |value: Jinja| !value.is_true());
    environment.add_test("number", |value: Jinja| {
        matches!(value.kind(), ValueKind::Number | ValueKind::Bool)
    });
    for name in ["sequence", "iterable"] {
        environment.add_test(name, |value: Jinja| {
            !matches!(value.kind(), ValueKind::None | ValueKind::Number | ValueKind::Bool)
        });
    }
    environment.add_test("even", |number: i64| number % 2 == 0);
    environment.add_test("odd", |number: i64| number % 2 != 0);
    environment.add_test("divisibleby", |number: i64, by: i64| {
        number.checked_rem(by).map(|rest| rest == 0).ok_or_else(|| refusal("a division by zero"))
    });
    environment.add_test("subset", is_subset);
    environment.add_test("superset", |whole, part| is_subset(part, whole));
    environment.add_test("contains", |state: &mut State, whole: Jinja, part: Jinja| {
        state.perform_test("in", &[part, whole])
    });
    for (names, wanted) in [(["==", "eq", "equalto"].as_slice(), true), (&["!=", "ne"], false)] {
        for &name in names {
            environment.add_test(name, move |left: Jinja, right: Jinja| (left == right) == wanted);
        }
    }
    for name in ["<", "lt", "<=", "le", ">", "gt", ">=", "ge"] {
        environment.add_test(name, move |left: Jinja, right: &Jinja| {
            holds(name, comparable(left, name, right)?.cmp(right))
        });
    }
    environment.add_test("version", version);
    environment.add_test("version_compare", version);
}

fn is_subset(part: Vec<Jinja>, whole: Vec<Jinja>) -> Result<bool> {
    if !part.iter().chain(&whole).all(is_hashable) {
        return Err(refusal("a set cannot hold a list or a mapping"));
    }
    Ok(part.iter().all(|item| whole.contains(item)))
}

fn holds(operator: &str, order: Ordering) -> Result<bool> {
    Ok(match operator {
        "==" | "=" | "eq" => order.is_eq(),
        "!=" | "<>" | "ne" => order.is_ne(),
        "<" | "lt" => order.is_lt(),
        "<=" | "le" => order.is_le(),
        ">" | "gt" => order.is_gt(),
        ">=" | "ge" => order.is_ge(),
        _ => return Err(refusal(format!("`version` has no operator `{operator}`"))),
    })
}

fn version(
    state: &State,
    value: Jinja,
    other: Jinja,
    operator: Option<&str>,
    named: Kwargs,
) -> Result<bool> {
    let operator = operator.or(named.get("operator")?).unwrap_or("eq");
    if named.get::<Option<&str>>("version_type")?.is_some_and(|kind| kind != "loose") {
        return Err(refusal("of `version`, only the loose comparison is compiled"));
    }
    named.assert_all_used()?;
    let (text, wanted) = (text_of(&value)?, parts(&text_of(&other)?)?);
    if !value.is_true() || !other.is_true() {
        return Err(refusal("`version` is given an empty version"));
    } else if !text.contains(NodeFact::MARK) {
        return holds(operator, compare(&parts(&text)?, &wanted)?);
    }
    // The minor version is not needed if the lowest and the highest one give the same answer.
    let major = state.lookup(MAJOR_VERSION).and_then(|major| major.as_str()?.parse().ok());
    if let Some(major) = major.filter(|_| text == NodeFact::DistributionVersion.placeholder()) {
        let with_minor = |minor| compare(&[Part::Number(major), Part::Number(minor)], &wanted);
        let (lowest, highest) = (with_minor(0)?, with_minor(u64::MAX)?);
        let between = if lowest == highest { lowest } else { Ordering::Equal };
        let verdict = holds(operator, between)?;
        if holds(operator, lowest)? == verdict && holds(operator, highest)? == verdict {
            return Ok(verdict);
        }
    }
    Err(refusal("`version` compares a fact that only the node knows"))
}

#[derive(PartialEq)]
enum Part {
    Number(u64),
    Word(String),
}

/// A version is its runs of digits, of lower-case letters and of anything else, without the dots.
fn parts(version: &str) -> Result<Vec<Part>> {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase(), *byte == b'.');
    let runs = version.as_bytes().chunk_by(|a, b| class(a) == class(b));
    let part = |run: &[u8]| match String::from_utf8_lossy(run) {
        word if word.starts_with(char::is_numeric) => word.parse().map(Part::Number).ok(),
        word => Some(Part::Word(word.into_owned())),
    };
    let parts: Option<_> = runs.filter(|run| run[0] != b'.').map(part).collect();
    parts.ok_or_else(|| refusal(format!("the version `{version}` is not compiled")))
}

fn compare(left: &[Part], right: &[Part]) -> Result<Ordering> {
    match left.iter().zip(right).find(|(left, right)| left != right) {
        Some((Part::Number(left), Part::Number(right))) => Ok(left.cmp(right)),
        Some((Part::Word(left), Part::Word(right))) => Ok(left.cmp(right)),
        Some(_) => Err(refusal("`version` would compare a number with a word")),
        None => Ok(left.len().cmp(&right.len())),
    }
}
