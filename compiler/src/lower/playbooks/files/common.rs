//! The arguments that several modules for files share.

use anyhow::Result;
use bootpack_bundle::task::files::{Access, Safeguards};

use super::super::arguments::{Arguments, ModeArgument};
use super::super::needs_ansible::leave;

pub fn is_set(arguments: &mut Arguments, name: &str) -> Result<bool> {
    Ok(arguments.flag(&[name])?.unwrap_or(false))
}

/// Takes a flag that is compiled with only one of its values.
pub fn only(arguments: &mut Arguments, name: &str, compiled: bool) -> Result<()> {
    if arguments.flag(&[name])?.is_some_and(|given| given != compiled) {
        leave!("`{name}` is compiled only if it is {compiled}");
    }
    Ok(())
}

/// A path that must be given, and whose last part is a name.
pub fn named_path(arguments: &mut Arguments, names: &[&str]) -> Result<String> {
    let path = arguments.required(names, Arguments::path)?;
    if matches!(path.trim_end_matches('/').rsplit('/').next(), Some("." | "..")) {
        leave!("`{}` ends with `.` or `..`", names[0]);
    }
    Ok(path)
}

pub fn access(arguments: &mut Arguments) -> Result<Access> {
    let access = access_of_copy(arguments)?;
    if access.mode.as_deref() == Some(Access::SOURCE_MODE) {
        leave!("`mode: preserve` is only for `copy` and `template`");
    }
    Ok(access)
}

/// The mode may be [`Access::SOURCE_MODE`].
pub fn access_of_copy(arguments: &mut Arguments) -> Result<Access> {
    only(arguments, "unsafe_writes", false)?;
    let (owner, group) = (account(arguments, "owner")?, account(arguments, "group")?);
    Ok(Access { mode: mode(arguments, "mode")?, owner, group })
}

fn account(arguments: &mut Arguments, name: &str) -> Result<Option<String>> {
    let account = arguments.text(&[name])?;
    let is_odd = |it: &String| it.is_empty() || it.starts_with(['-', '+']) || it.trim() != it;
    if account.as_ref().is_some_and(is_odd) {
        leave!("`{name}` is neither a name nor a number");
    }
    Ok(account)
}

pub fn mode(arguments: &mut Arguments, name: &str) -> Result<Option<String>> {
    let mode = arguments.mode(&[name])?.map(|mode| match mode {
        ModeArgument::Bits(bits) => bits.to_string(),
        ModeArgument::Symbolic(text) => text,
    });
    let access = Access { mode, ..Access::default() };
    let is_source_mode = name == "mode" && access.mode.as_deref() == Some(Access::SOURCE_MODE);
    if !is_source_mode && access.mode_after(0, false).is_none() {
        leave!("`{name}` is neither an octal nor a symbolic mode");
    }
    if access.reads_its_own_changes() {
        leave!(
            "`{name}` reads bits that it has just changed, and versions of Ansible differ on that"
        );
    }
    Ok(access.mode)
}

pub fn safeguards(arguments: &mut Arguments) -> Result<Safeguards> {
    let backup = is_set(arguments, "backup")?;
    let command = arguments.text(&["validate"])?.unwrap_or_default();
    if command.is_empty() {
        return Ok(Safeguards { validate: Vec::new(), backup });
    }
    let has_one_place = command.matches('%').count() == 1 && command.contains("%s");
    match words(&command).filter(|_| has_one_place) {
        Some(validate) => Ok(Safeguards { validate, backup }),
        None => {
            leave!("`validate` is compiled only with one `%s`, and no other `%`, `$`, `~` or `\\`")
        }
    }
}

/// `None` if a quote is open, or if Ansible would expand or unescape something.
fn words(command: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for character in command.chars() {
        match (character, quote) {
            ('$' | '~' | '\\' | '\0', _) => return None,
            (' ' | '\t' | '\r' | '\n', None) => words.extend(word.take()),
            ('\'' | '"', None) => (quote, _) = (Some(character), word.get_or_insert_default()),
            _ if quote == Some(character) => quote = None,
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
