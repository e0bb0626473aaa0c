//! Ansible's filters for lists and mappings.

use minijinja::value::Kwargs;
use minijinja::{Environment, Value as Jinja};

use super::values::{self, Result, from_jinja, refusal, to_jinja};
use crate::lower::playbooks::value::Value;

/// Of the lists that are compared item by item.
const MOST_ITEMS_OF_SETS: usize = 10_000;

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("join", join);
    environment.add_filter("flatten", flatten);
    environment.add_filter("combine", combine);
    environment.add_filter("dict2items", dict_to_items);
    environment.add_filter("items2dict", items_to_dict);
    environment.add_filter("union", |a, b| chosen(a, b, |_, _| true));
    environment.add_filter("intersect", |a, b| chosen(a, b, |in_a, in_b| in_a && in_b));
    environment.add_filter("difference", |a, b| chosen(a, b, |_, in_b| !in_b));
}

/// Ansible promises no order, so the items keep the one that they have.
fn chosen(a: Vec<Jinja>, b: Vec<Jinja>, is_chosen: fn(bool, bool) -> bool) -> Result<Vec<Jinja>> {
    if a.len() + b.len() > MOST_ITEMS_OF_SETS {
        return Err(refusal(format!(
            "a set has more than the limit of {MOST_ITEMS_OF_SETS} items"
        )));
    }
    let mut items = Vec::new();
    for item in a.iter().chain(&b) {
        if is_chosen(a.contains(item), b.contains(item)) && !items.contains(item) {
            items.push(item.clone());
        }
    }
    Ok(items)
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
