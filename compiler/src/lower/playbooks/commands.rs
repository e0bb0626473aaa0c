//! Compiles `command` and `shell`.

use anyhow::Result;
use bootpack_bundle::task::Command;

use super::arguments::Arguments;
use super::needs_ansible::leave;
use super::short_form::FREE_FORM;

/// `user` is who `become_user` names, unless that is root.
pub fn lower(module: &str, arguments: &mut Arguments, user: Option<String>) -> Result<Command> {
    let line = arguments.text_with_facts(&["cmd", FREE_FORM])?.filter(|it| !it.trim().is_empty());
    let is_shell = module == "shell";
    let argv = match (line, is_shell) {
        (Some(script), true) => {
            let shell = arguments.text(&["executable"])?.filter(|shell| !shell.is_empty());
            vec![shell.unwrap_or("/bin/sh".to_owned()), "-c".to_owned(), script]
        }
        (Some(line), false) => words(&line)?,
        (None, false) => arguments.list_with_facts(&["argv"])?.unwrap_or_default(),
        (None, true) => Vec::new(),
    };
    if argv.is_empty() || argv.iter().any(|word| word.contains('\0')) {
        leave!("`{module}` has no command that can be started");
    }
    arguments.refuse_newer(&["expand_argument_vars"])?;
    let expands = !is_shell && argv.iter().any(|word| word.contains('$') || word.starts_with('~'));
    let mut path =
        |name| anyhow::Ok(arguments.text_with_facts(&[name])?.filter(|it| !it.is_empty()));
    let (chdir, creates, removes) = (path("chdir")?, path("creates")?, path("removes")?);
    // The VM matches with bash, which reads these two differently from Python.
    if creates.iter().chain(&removes).any(|glob| glob.contains("[^") || glob.contains("[:")) {
        leave!("`[^` and `[:` in `creates` or `removes` are not compiled");
    }
    Ok(Command { argv, expands, chdir, creates, removes, user })
}

/// Splits by quotes and backslashes, as Python's `shlex` does. Nothing else is special.
fn words(line: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None, ' ' | '\t' | '\r' | '\n') => words.extend(word.take()),
            (None, '\'' | '"') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => {
                let Some(escaped) = characters.next() else { leave!("the command ends in `\\`") };
                let keeps_backslash = quote.is_some() && !matches!(escaped, '"' | '\\');
                word.get_or_insert_default()
                    .extend(keeps_backslash.then_some('\\').into_iter().chain([escaped]));
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    if quote.is_some() {
        leave!("a quote in the command is not closed");
    }
    words.extend(word);
    Ok(words)
}
