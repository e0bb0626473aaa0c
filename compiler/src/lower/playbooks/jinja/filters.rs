//! The filters that are compiled: Jinja's that minijinja has in the same way, and Ansible's own.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minijinja::value::{Kwargs, Rest};
use minijinja::{Environment, Value as Jinja, filters};

use super::guards::is_among;
use super::values::{self, Result, from_jinja, refusal, to_jinja};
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
         regex_replace regex_search replace trim upper",
    ),
    (
        input("|_known", false),
        "abs basename bool combine dictsort dirname float indent int items2dict map max min \
         reject rejectattr reverse round select selectattr sort split splitext sum to_json \
         to_nice_json unique zip",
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
    macro_rules! add_from_minijinja {
        ($($name:ident)*) => { $(environment.add_filter(stringify!($name), filters::$name);)* };
    }
    add_from_minijinja!(
        abs capitalize dictsort first float format indent int last length list lower map max min
        reject rejectattr replace round select selectattr sort split sum trim unique upper zip
    );
    environment.add_filter("count", filters::length);
    environment.add_filter("reverse", filters::reverse);
    environment.add_filter("d", default);
    environment.add_filter("default", default);
    environment.add_filter("string", values::text_of);
    environment.add_filter("mandatory", |value: Jinja| from_jinja(&value).map(|_| value));
    environment.add_filter(
        "ternary",
        |test: Jinja, yes: Jinja, no: Jinja| if test.is_true() { yes } else { no },
    );
    environment.add_filter("bool", flag);
    environment.add_filter("join", join);
    environment.add_filter("flatten", flatten);
    environment.add_filter("combine", combine);
    environment.add_filter("dict2items", dict_to_items);
    environment.add_filter("items2dict", items_to_dict);
    environment.add_filter("basename", |path: &str| split_path(path).1.to_owned());
    environment.add_filter("dirname", dirname);
    environment.add_filter("splitext", split_extension);
    environment.add_filter("quote", quote);
    environment.add_filter("b64encode", |text: &str| BASE64_STANDARD.encode(text));
    environment.add_filter("b64decode", decode_base64);
    environment.add_filter("to_json", |value: Jinja| json(&from_jinja(&value)?, None));
    environment.add_filter("to_nice_json", |value: Jinja| json(&from_jinja(&value)?, Some(0)));
}

fn default(value: Jinja, arguments: Rest<Jinja>) -> Result<Jinja> {
    let (fallback, also_if_false) = match &arguments[..] {
        [] => ("".into(), false),
        [fallback] => (fallback.clone(), false),
        [fallback, also_if_false] => (fallback.clone(), also_if_false.is_true()),
        _ => return Err(refusal("`default` has too many arguments")),
    };
    Ok(if value.is_undefined() || also_if_false && !value.is_true() { fallback } else { value })
}

/// Versions of Ansible differ on any other value.
fn flag(value: Jinja) -> Result<bool> {
    match values::text_of(&value)?.to_lowercase().as_str() {
        "yes" | "on" | "true" | "1" => Ok(true),
        "no" | "off" | "false" | "0" | "" => Ok(false),
        other => {
            Err(refusal(format!("`bool` is given `{other}`, which is neither true nor false")))
        }
    }
}

fn join(items: Jinja, separator: Option<&str>) -> Result<String> {
    let separator = separator.unwrap_or_default();
    from_jinja(&items)?;
    let texts = items.try_iter()?.map(|item| values::text_of(&item)).collect::<Result<Vec<_>>>()?;
    if texts.len() * separator.len() > values::MOST_BYTES {
        return Err(values::too_large());
    }
    Ok(texts.join(separator))
}

fn flatten(list: Jinja, levels: Option<usize>, named: Kwargs) -> Result<Jinja> {
    fn add(items: Vec<Value>, levels: usize, flat: &mut Vec<Value>) {
        for item in items {
            match item {
                Value::List(inner) if levels > 0 => add(inner, levels - 1, flat),
                Value::Null => {}
                Value::Text(text) if matches!(text.as_str(), "None" | "null") => {}
                item => flat.push(item),
            }
        }
    }
    let levels = levels.or(named.get("levels")?).unwrap_or(usize::MAX);
    named.assert_all_used()?;
    let Value::List(items) = from_jinja(&list)? else {
        return Err(refusal("`flatten` needs a list"));
    };
    let mut flat = Vec::new();
    add(items, levels, &mut flat);
    Ok(to_jinja(&Value::List(flat)))
}

fn entries(mapping: &Jinja) -> Result<Vec<(String, Value)>> {
    match from_jinja(mapping)? {
        Value::Map(entries) => Ok(entries),
        _ => Err(refusal(format!("a filter needs a mapping, and is given a {}", mapping.kind()))),
    }
}

fn combine(first: Jinja, second: Jinja, named: Kwargs) -> Result<Jinja> {
    fn merge(into: &mut Vec<(String, Value)>, from: Vec<(String, Value)>, is_recursive: bool) {
        for (key, value) in from {
            match (into.iter_mut().find(|(name, _)| *name == key), value) {
                (Some((_, Value::Map(old))), Value::Map(new)) if is_recursive => {
                    merge(old, new, true)
                }
                (Some((_, old)), new) => *old = new,
                (None, new) => into.push((key, new)),
            }
        }
    }
    let is_recursive = named.get::<Option<bool>>("recursive")?.unwrap_or(false);
    named.assert_all_used()?;
    let mut combined = entries(&first)?;
    merge(&mut combined, entries(&second)?, is_recursive);
    Ok(to_jinja(&Value::Map(combined)))
}

fn dict_to_items(mapping: Jinja) -> Result<Jinja> {
    let item =
        |(key, value)| Value::Map(vec![("key".into(), Value::Text(key)), ("value".into(), value)]);
    Ok(to_jinja(&Value::List(entries(&mapping)?.into_iter().map(item).collect())))
}

fn items_to_dict(items: Vec<Jinja>) -> Result<Jinja> {
    let pairs = items.iter().map(|item| Ok((item.get_attr("key")?, item.get_attr("value")?)));
    let mapping = Jinja::from_pairs(pairs.collect::<Result<Vec<_>>>()?);
    from_jinja(&mapping).map(|_| mapping)
}

/// The folder with its final slash, and the name.
fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn dirname(path: &str) -> String {
    let (folder, _) = split_path(path);
    Some(folder.trim_end_matches('/')).filter(|it| !it.is_empty()).unwrap_or(folder).to_owned()
}

fn split_extension(path: &str) -> Jinja {
    let name = split_path(path).1.trim_start_matches('.');
    let extension = name.rfind('.').map_or(0, |dot| name.len() - dot);
    path.split_at(path.len() - extension).into()
}

fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r#"'"'"'"#))
}

fn decode_base64(text: &str) -> Result<String> {
    let decoded = BASE64_STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.ok_or_else(|| refusal("`b64decode` is compiled only for plain Base64 of UTF-8 text"))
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
