//! `unarchive`.

use anyhow::Result;
use bootpack_bundle::task::FileOperation;
use bootpack_bundle::task::files::{Origin, Unpack};

use super::super::arguments::Arguments;
use super::super::context::ModuleContext;
use super::super::needs_ansible::leave;
use super::common;
use super::{copy, download};

const TAR_ENDINGS: [&str; 9] =
    [".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz", ".tar.xz", ".txz", ".tar.zst"];
/// With these, `tar --diff` still changes nothing, and the listing names what is unpacked.
const TAR_FLAGS: [&str; 7] = [
    "--no-same-owner",
    "--same-owner",
    "--no-same-permissions",
    "--overwrite",
    "--wildcards",
    "--anchored",
    "--no-anchored",
];
const TAR_OPTIONS: [&str; 4] = ["--strip-components", "--strip", "--transform", "--exclude"];

pub fn unarchive(arguments: &mut Arguments, context: &mut ModuleContext) -> Result<FileOperation> {
    let is_remote = match (arguments.flag(&["remote_src"])?, arguments.flag(&["copy"])?) {
        (Some(_), Some(_)) => leave!("`copy` comes with `remote_src`"),
        (remote, copied) => remote == Some(true) || copied == Some(false),
    };
    common::only(arguments, "keep_newer", false)?;
    common::only(arguments, "validate_certs", true)?;
    arguments.flag(&["list_files"])?;
    let (folder, creates) =
        (arguments.required(&["dest"], Arguments::path)?, arguments.path(&["creates"])?);
    if arguments.has(&["include"]) && arguments.has(&["exclude"]) {
        leave!("`include` comes with `exclude`");
    }
    let (include, mut options) =
        (arguments.list(&["include"])?.unwrap_or_default(), options(arguments)?);
    for excluded in arguments.list(&["exclude"])?.unwrap_or_default() {
        options.push(format!("--exclude={}", excluded.trim_end_matches('/')));
    }
    if include.iter().any(|name| name.starts_with('-')) {
        leave!("`include` has a name that starts with a hyphen");
    }
    if include.iter().chain(&options).any(|word| word.starts_with('~') || word.contains('$')) {
        leave!("`extra_opts`, `include` or `exclude` has a `~` or `$` that Ansible would expand");
    }
    let access = common::access(arguments)?;
    let src = arguments.required(&["src"], Arguments::text)?;
    let origin = if !is_remote {
        let source = copy::find_source(&src, "files", context)?;
        match source.on_node {
            Some(path) => Origin::Node(path),
            None => copy::carried(&source, context)?,
        }
    } else if src.starts_with('/') && !src.contains('$') {
        Origin::Node(src.clone())
    } else {
        download::web_url(&src)?;
        Origin::Bundle(context.packer.remote(&src, None)?)
    };
    if !TAR_ENDINGS.iter().any(|ending| src.ends_with(ending)) {
        leave!("only the node has {src}, and its name is not that of a tar archive");
    }
    Ok(FileOperation::Unpack(Unpack { origin, folder, creates, options, include, access }))
}

/// Each as one word, with its value after `=`.
fn options(arguments: &mut Arguments) -> Result<Vec<String>> {
    let mut words = arguments.list(&["extra_opts"])?.unwrap_or_default().into_iter();
    let mut options = Vec::new();
    while let Some(word) = words.next() {
        let has_value = word.split_once('=').is_some_and(|(name, _)| TAR_OPTIONS.contains(&name));
        if has_value || TAR_FLAGS.contains(&word.as_str()) {
            options.push(word);
        } else if let Some(value) = words.next().filter(|_| TAR_OPTIONS.contains(&word.as_str())) {
            options.push(format!("{word}={value}"));
        } else {
            leave!("`{word}` in `extra_opts` is not compiled");
        }
    }
    Ok(options)
}
