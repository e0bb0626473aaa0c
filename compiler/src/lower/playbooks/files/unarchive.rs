//! `unarchive`.

use std::path::Path;

use anyhow::Result;
use bootpack_bundle::Content;
use bootpack_bundle::errors::ErrorCode;
use bootpack_bundle::task::files::{Origin, Unpack, Unpacked};
use bootpack_bundle::task::{FileOperation, NodeFact, Operation};

use super::super::arguments::Arguments;
use super::super::context::ModuleContext;
use super::super::needs_ansible::leave;
use super::common;
use super::{copy, download};
use crate::codes::BAD_ARCHIVE;

const TAR_ENDINGS: [&str; 9] =
    [".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz", ".tar.xz", ".txz", ".tar.zst"];
/// With these, `tar --diff` still changes nothing, and the listing names what is unpacked.
const TAR_FLAGS: [&str; 3] = ["--no-same-owner", "--overwrite", "--wildcards"];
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
    let Archive { on_node, content } = find(&src, is_remote, context)?;
    let destination =
        folder.trim_end_matches('/').parse().ok().filter(|_| !folder.contains(NodeFact::MARK));
    let can_unpack = include.is_empty() && !context.task_has_tree;
    if let (Some(content), Some(strip), Some(destination), true) =
        (&content, strip(&options), destination, can_unpack)
    {
        let name = src.split('?').next().unwrap_or_default();
        let (tree, members) =
            match context.packer.archive_with_members(content, name, strip, destination) {
                Ok(Some(unpacked)) => unpacked,
                Ok(None) => leave!("`extra_opts` is not compiled for a zip archive"),
                Err(error) if ErrorCode::of(&error) == Some(BAD_ARCHIVE) => leave!("{error:#}"),
                Err(error) => return Err(error),
            };
        let members = context.packer.bytes(serde_json::to_vec(&members)?);
        let stands_for = on_node.zip(content.measure().map(|(digest, _)| digest));
        return Ok(FileOperation::Unpacked(Unpacked {
            tree: Box::new(tree),
            members,
            stands_for,
            creates,
            access,
        }));
    }
    let is_tar = TAR_ENDINGS.iter().any(|ending| src.ends_with(ending));
    let Some(origin) = on_node.map(Origin::Node).or(content.map(Origin::Bundle)).filter(|_| is_tar)
    else {
        leave!("the node would have to unpack `src`, and its name is not that of a tar archive");
    };
    Ok(FileOperation::Unpack(Unpack { origin, folder, creates, options, include, access }))
}

/// At least one is set.
struct Archive {
    on_node: Option<String>,
    content: Option<Content>,
}

fn find(src: &str, is_remote: bool, context: &mut ModuleContext) -> Result<Archive> {
    if is_remote && !src.starts_with('/') {
        download::web_url(src)?;
        return Ok(Archive { on_node: None, content: Some(context.packer.remote(src, None)?) });
    }
    let source = copy::find_source(src, "files", context)?;
    let is_about_it = |operation: &&FileOperation| {
        source.on_node.as_deref().is_some_and(|path| Path::new(path) == Path::new(operation.path()))
    };
    let mut earlier = context.earlier.iter().filter_map(|operation| match operation {
        Operation::Files(operation) => Some(operation),
        _ => None,
    });
    let origin = match earlier.rfind(is_about_it) {
        Some(FileOperation::Copy(copy)) if !copy.keeps_existing => Some(copy.origin.clone()),
        None if source.carried.is_some() => Some(copy::carried(&source, context)?),
        _ => None,
    };
    let content = if let Some(Origin::Bundle(content)) = origin { Some(content) } else { None };
    Ok(Archive { on_node: source.on_node, content })
}

/// `None` if the options ask for more than leaving out leading parts of each name.
fn strip(options: &[String]) -> Option<usize> {
    match options {
        [] => Some(0),
        [option] => option.strip_prefix("--strip")?.split_once('=')?.1.parse().ok(),
        _ => None,
    }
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
