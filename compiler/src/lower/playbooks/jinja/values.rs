//! Converts between our values and minijinja's.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Value as Jinja};

use crate::lower::playbooks::value::{OMIT, Value};

pub type Result<T> = std::result::Result<T, Error>;

/// Of one value, where each item of a list or a mapping counts as [`ITEM_BYTES`].
pub const MOST_BYTES: usize = 16 << 20;
const ITEM_BYTES: usize = 32;
const MOST_DEPTH: usize = 100;

/// An error whose text is the reason to leave the playbook to Ansible.
pub fn refusal(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, reason.into())
}

pub fn too_large() -> Error {
    refusal(format!("a template makes a value over the limit of {} MiB", MOST_BYTES >> 20))
}

pub fn to_jinja(value: &Value) -> Jinja {
    match value {
        Value::Null => ().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Text(text) => text.into(),
        Value::List(items) => items.iter().map(to_jinja).collect(),
        Value::Map(entries) => Jinja::from_pairs(entries.iter().map(|(k, v)| (k, to_jinja(v)))),
    }
}

pub fn from_jinja(value: &Jinja) -> Result<Value> {
    within(value, &mut MOST_BYTES.clone(), 0)
}

/// Takes the value's size from `room`.
pub fn within(value: &Jinja, room: &mut usize, depth: usize) -> Result<Value> {
    let size = ITEM_BYTES + value.as_str().map_or(0, str::len);
    *room = room.checked_sub(size).filter(|_| depth < MOST_DEPTH).ok_or_else(too_large)?;
    Ok(match value.kind() {
        ValueKind::Undefined => {
            return Err(Error::new(
                ErrorKind::UndefinedError,
                "a template uses an undefined value",
            ));
        }
        ValueKind::None => Value::Null,
        ValueKind::Bool => Value::Bool(value.is_true()),
        ValueKind::Number if value.is_integer() => Value::Integer(value.clone().try_into()?),
        ValueKind::Number => Value::Float(value.clone().try_into()?),
        ValueKind::String => Value::Text(value.to_string()),
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value.try_iter()?.map(|item| within(&item, room, depth + 1));
            Value::List(items.collect::<Result<_>>()?)
        }
        ValueKind::Map => {
            let entries = value.try_iter()?.map(|key| {
                let name =
                    key.as_str().ok_or_else(|| refusal(format!("the key {key} is not text")))?;
                Ok((name.to_owned(), within(&value.get_item(&key)?, room, depth + 1)?))
            });
            Value::Map(entries.collect::<Result<_>>()?)
        }
        kind => return Err(refusal(format!("a value of the kind {kind} is not compiled"))),
    })
}

/// As Ansible writes the value into a text.
pub fn text(value: &Value) -> Result<String> {
    match value.python_text() {
        Some(text) if text.contains(OMIT) && !matches!(value, Value::Text(it) if it == OMIT) => {
            Err(refusal("`omit` inside a text is not compiled"))
        }
        Some(text) => Ok(text),
        None if *value == Value::Null => {
            Err(refusal("versions of Ansible write a null value differently"))
        }
        None => Err(refusal("writing this list, mapping or number as text is not compiled")),
    }
}

pub fn text_of(value: &Jinja) -> Result<String> {
    let text = text(&from_jinja(value)?)?;
    if has_tuple(value) { Err(tuple_as_text()) } else { Ok(text) }
}

pub fn tuple_as_text() -> Error {
    refusal("versions of Ansible write a tuple differently: add `| list`")
}

/// Only for a value that [`within`] has accepted, whose size and depth are bounded.
pub fn has_tuple(value: &Jinja) -> bool {
    let mut members = value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            value.is_tuple() || members.any(|item| has_tuple(&item))
        }
        ValueKind::Map => {
            members.any(|key| value.get_item(&key).is_ok_and(|item| has_tuple(&item)))
        }
        _ => false,
    }
}
