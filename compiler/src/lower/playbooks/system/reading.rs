//! Reads the kinds of argument that several of these modules have.

use anyhow::Result;
use bootpack_bundle::Mode;
use bootpack_bundle::task::NodeFact;
use bootpack_bundle::task::system::InputFile;

use crate::lower::playbooks::arguments::{Arguments, ModeArgument};
use crate::lower::playbooks::context::ModuleContext;
use crate::lower::playbooks::needs_ansible::leave;

pub fn is_set(arguments: &mut Arguments, names: &[&str]) -> Result<bool> {
    Ok(arguments.flag(names)? == Some(true))
}

pub fn is_absent(arguments: &mut Arguments) -> Result<bool> {
    Ok(arguments.choice(&["state"], &["present", "absent"])? == Some("absent"))
}

pub fn mode(arguments: &mut Arguments) -> Result<Option<Mode>> {
    match arguments.mode(&["mode"])? {
        Some(ModeArgument::Symbolic(mode)) => leave!("the symbolic mode `{mode}` is not compiled"),
        Some(ModeArgument::Bits(mode)) => Ok(Some(mode)),
        None => Ok(None),
    }
}

/// Certificates are always checked, so only an argument that asks for that is compiled.
pub fn require_certificates(arguments: &mut Arguments) -> Result<()> {
    if arguments.flag(&["validate_certs"])? == Some(false) {
        leave!("`validate_certs: false` is not compiled");
    }
    Ok(())
}

/// Accepts arguments that only say how long to wait or retry, since the VM has its own limits.
pub fn drop_limits(arguments: &mut Arguments, names: &[&str]) -> Result<()> {
    for name in names {
        if arguments.integer(&[name])?.is_some_and(|limit| limit < 1) {
            leave!("`{name}` is compiled only if it is at least 1");
        }
    }
    Ok(())
}

/// Whether `text` is made of letters, digits, node facts and `others`, and is not like an option.
pub fn is_word(text: &str, others: &str) -> bool {
    let without_fact = |text: String, fact: &NodeFact| text.replace(fact.placeholder(), "0");
    let text = NodeFact::ALL.iter().fold(text.to_owned(), without_fact);
    !text.is_empty()
        && !text.starts_with('-')
        && text.chars().all(|it| it.is_ascii_alphanumeric() || others.contains(it))
}

/// Requires [`is_word`]. `what` is a phrase such as "the unit".
pub fn word(what: &str, text: String, others: &str) -> Result<String> {
    if !is_word(&text, others) {
        leave!("{what} `{text}` has a form that is not compiled");
    }
    Ok(text)
}

/// A file on the machine, or a download, which is pinned and travels with the bundle.
pub fn input_file(location: &str, context: &mut ModuleContext) -> Result<InputFile> {
    if location.starts_with('/') {
        // Ansible expands variables in these paths, and splits some at commas and spaces.
        let name = word("the path", location.to_owned(), "/._+-~%:=@")?;
        return Ok(InputFile { name, content: None });
    }
    let is_web = location.starts_with("https://") || location.starts_with("http://");
    if !is_web || location.contains(NodeFact::MARK) {
        leave!("`{location}` is neither an absolute path nor a URL that can be pinned");
    }
    let path = location.split(['?', '#']).next().unwrap_or_default();
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
    Ok(InputFile { name, content: Some(context.packer.remote(location, None)?) })
}
