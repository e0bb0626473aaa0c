//! The list of the filters that are compiled. Those for any kind of value are here too.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Value as Jinja};

use super::guards::is_among;
use super::values::{self, Result, from_jinja, refusal};
use super::{borrowed, list_filters, regex_filters, text_filters};
use crate::lower::playbooks::needs_ansible::leave;
use crate::lower::playbooks::value::Value;

/// What a filter may be given.
#[derive(Clone, Copy)]
pub struct Input {
    /// The guards that its input goes through.
    pub guard: &'static str,
    /// Whether it only passes its arguments on, so that they may be undefined or node facts.
    pub passes_arguments: bool,
}

const fn input(guard: &'static str, passes_arguments: bool) -> Input {
    Input { guard, passes_arguments }
}

const FILTERS: [(Input, &str); 6] = [
    (input("", true), "d default"),
    (input("|_known", true), "ternary"),
    (input("", false), "mandatory string"),
    (input("|_passed", false), "count dict2items first flatten join last length list"),
    (
        input("|_known|_text", false),
        "b64decode b64encode capitalize format lower quote regex_escape regex_findall \
         regex_replace regex_search replace title trim upper",
    ),
    (
        input("|_known", false),
        "abs basename bool combine comment dictsort difference dirname float indent int \
         intersect items2dict map max min path_join reject rejectattr reverse round select \
         selectattr sort split splitext sum to_json to_nice_json union unique zip",
    ),
];

/// The filter's short name, and what it may be given.
pub fn find(name: &str) -> anyhow::Result<(&str, Input)> {
    let short = name.strip_prefix("ansible.builtin.").unwrap_or(name);
    match FILTERS.iter().find(|(_, names)| is_among(short, names)) {
        Some(&(input, _)) => Ok((short, input)),
        None => leave!("the filter `{name}` is not compiled"),
    }
}

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("d", default);
    environment.add_filter("default", default);
    environment.add_filter("string", values::text_of);
    environment.add_filter("mandatory", |value: Jinja| from_jinja(&value).map(|_| value));
    environment.add_filter(
        "ternary",
        |test: Jinja, yes: Jinja, no: Jinja| if test.is_true() { yes } else { no },
    );
    environment.add_filter("to_json", |value: Jinja| json(&from_jinja(&value)?, None));
    environment.add_filter("to_nice_json", |value: Jinja| json(&from_jinja(&value)?, Some(0)));
    borrowed::add_to(environment);
    list_filters::add_to(environment);
    regex_filters::add_to(environment);
    text_filters::add_to(environment);
}

fn default(value: Jinja, arguments: Rest<ValueOrKwargs>) -> Result<Jinja> {
    let mut arguments = arguments.into_values();
    if let Some(named) = arguments.pop_if(|last| last.is_kwargs()) {
        let named = Kwargs::try_from(named)?;
        arguments.resize(arguments.len().max(1), "".into());
        arguments.push(named.get("boolean")?);
        named.assert_all_used()?;
    }
    let (fallback, also_if_false) = match &arguments[..] {
        [] => ("".into(), false),
        [fallback] => (fallback.clone(), false),
        [fallback, also_if_false] => (fallback.clone(), also_if_false.is_true()),
        _ => return Err(refusal("`default` has too many arguments")),
    };
    Ok(if value.is_undefined() || also_if_false && !value.is_true() { fallback } else { value })
}

/// As Python writes JSON: on one line, or with sorted keys from `depth` steps of indentation on.
fn json(value: &Value, depth: Option<usize>) -> Result<String> {
    let inner = depth.map(|depth| depth + 1);
    let (brackets, members) = match value {
        Value::List(items) => {
            ("[]", items.iter().map(|item| json(item, inner)).collect::<Result<Vec<_>>>()?)
        }
        Value::Map(entries) => {
            let mut entries: Vec<_> = entries.iter().collect();
            if depth.is_some() {
                entries.sort_by_key(|(key, _)| key);
            }
            let member = |(key, value): &(String, Value)| {
                Ok(format!("{}: {}", json_string(key), json(value, inner)?))
            };
            ("{}", entries.into_iter().map(member).collect::<Result<_>>()?)
        }
        Value::Text(text) => return Ok(json_string(text)),
        Value::Null => return Ok("null".to_owned()),
        _ => return Ok(values::text(value)?.to_lowercase()),
    };
    let (open, close) = brackets.split_at(1);
    Ok(match depth.filter(|_| !members.is_empty()).map(|depth| "    ".repeat(depth)) {
        Some(margin) => {
            let members = members.join(&format!(",\n{margin}    "));
            format!("{open}\n{margin}    {members}\n{margin}{close}")
        }
        None => format!("{open}{}{close}", members.join(", ")),
    })
}

fn json_string(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    let escape = |unit: u16| match char::from_u32(unit.into()) {
        Some(ascii @ ' '..='~') => ascii.to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    quoted.encode_utf16().map(escape).collect()
}
