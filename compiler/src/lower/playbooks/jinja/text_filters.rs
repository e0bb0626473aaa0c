//! The filters for text and paths, and those that convert text, as Python and Ansible have them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Value as Jinja};

use super::borrowed::is_unusual_line_break;
use super::values::{self, Result, refusal};

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("bool", flag);
    environment.add_filter("int", integer);
    environment.add_filter("float", |value: Jinja, default: Option<Jinja>| {
        Result::Ok(number(&value)?.map_or(default.unwrap_or(0.0.into()), Jinja::from))
    });
    environment.add_filter("title", title);
    environment.add_filter("indent", indent);
    environment.add_filter("comment", comment);
    environment.add_filter("basename", |path: &str| split_path(path).1.to_owned());
    environment.add_filter("dirname", dirname);
    environment.add_filter("splitext", split_extension);
    environment.add_filter("path_join", join_path);
    environment.add_filter("quote", quote);
    environment.add_filter("b64encode", |text: &str| BASE64_STANDARD.encode(text));
    environment.add_filter("b64decode", decode_base64);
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

/// Nothing if Python cannot make a number of it.
fn number(value: &Jinja) -> Result<Option<f64>> {
    let number = match (value.kind(), value.as_str()) {
        (ValueKind::Bool, _) => Some(f64::from(value.is_true())),
        (ValueKind::Number, _) => Some(value.clone().try_into()?),
        (_, Some(text)) if text.is_ascii() && !text.contains('_') => text.trim().parse().ok(),
        (_, Some(text)) if text.contains(char::is_numeric) => Some(f64::NAN),
        _ => None,
    };
    match number {
        Some(number) if !(-1e15..1e15).contains(&number) => {
            Err(refusal(format!("making a number of `{value}` is not compiled")))
        }
        number => Ok(number),
    }
}

fn integer(value: Jinja, default: Option<Jinja>) -> Result<Jinja> {
    Ok(number(&value)?.map_or(default.unwrap_or(0.into()), |number| (number as i64).into()))
}

fn title(text: &str) -> String {
    let words = text.split_inclusive(|c: char| c.is_whitespace() || "-([{<".contains(c));
    let capitalised = |word: &str| {
        let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
        first.to_uppercase() + &rest.to_lowercase()
    };
    words.map(capitalised).collect()
}

fn indent(text: Jinja, width: Option<u8>, first: Option<bool>, named: Kwargs) -> Result<String> {
    let margin = " ".repeat(width.or(named.get("width")?).unwrap_or(4).into());
    let indents_first = first.or(named.get("first")?) == Some(true);
    let indents_blank = named.get::<Option<bool>>("blank")? == Some(true);
    named.assert_all_used()?;
    let text = text.as_str().filter(|text| !text.contains(is_unusual_line_break));
    let text =
        text.ok_or_else(|| refusal("`indent` is compiled only for text with LF line ends"))?;
    let lines = text.split('\n').enumerate().map(|(number, line)| {
        let is_indented =
            if number == 0 { indents_first } else { indents_blank || !line.is_empty() };
        if is_indented { format!("{margin}{line}") } else { line.to_owned() }
    });
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

fn comment(text: &str) -> String {
    let lines = format!("# {}", text.replace('\n', "\n# ")).replace("# \n", "#\n");
    format!("#\n{lines}\n#")
}

fn join_path(parts: Vec<Jinja>) -> Result<String> {
    let path: Option<std::path::PathBuf> = parts.iter().map(Jinja::as_str).collect();
    let path = path.filter(|_| !parts.is_empty()).map(|path| path.display().to_string());
    path.ok_or_else(|| refusal("`path_join` needs a list of texts"))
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
