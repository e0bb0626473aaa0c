//! `copy` and `template`.

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::NodeFact;
use bootpack_bundle::task::files::{Access, CopyFile, CopyRules, Origin};
use bootpack_bundle::{Content, Digest, Mode, TreeNode};

use super::super::arguments::Arguments;
use super::super::context::{Carried, ModuleContext, Source};
use super::super::needs_ansible::leave;
use super::common::{self, is_set};
use crate::spec::codes::SOURCE_UNUSABLE;

/// What a data runner gives a new file unless it has a `mode`.
const DATA_MODE: Mode = Mode::new(0o644);
const LARGEST_TEMPLATE: u64 = 16 << 20;

pub fn copy(arguments: &mut Arguments, context: &mut ModuleContext) -> Result<CopyFile> {
    let is_remote = is_set(arguments, "remote_src")?;
    if let Some(text) = arguments.text_with_facts(&["content"])? {
        let copy = destination(Origin::Bundle(text_content(text, context)), arguments)?;
        if is_remote || arguments.has(&["src"]) || copy.path.ends_with('/') || keeps_mode(&copy) {
            leave!(
                "`content` comes with `src`, `remote_src`, `mode: preserve` or a folder as `dest`"
            );
        }
        return Ok(copy);
    }
    if is_remote {
        let source = Origin::Node(common::named_path(arguments, &["src"])?);
        let copy = CopyFile { rules: CopyRules::RemoteSource, ..destination(source, arguments)? };
        if !copy.safeguards.validate.is_empty() && copy.access != Access::default() {
            leave!(
                "with `remote_src` and `validate`, Ansible gives the owner and mode to `src` too"
            );
        }
        return Ok(copy);
    }
    common::only(arguments, "local_follow", true)?;
    let src = arguments.required(&["src"], Arguments::text)?;
    let source = find_source(&src, "files", context)?;
    let slash = if src.ends_with('/') { "/" } else { "" };
    let origin = match &source.on_node {
        // A script may have changed it since its data runner, so the node's copy is the one to take.
        Some(path) => Origin::Node(format!("{}{slash}", path.trim_end_matches('/'))),
        None => carried(&source, context)?,
    };
    let mut copy = destination(origin, arguments)?;
    if source.on_node.is_none() {
        copy.name = file_name(&src);
    }
    if matches!(copy.origin, Origin::Bundle(_)) && keeps_mode(&copy) {
        copy.access.mode = Some(source.attributes.mode.unwrap_or(DATA_MODE).to_string());
    }
    if copy.follow && matches!(source.carried, Some(Carried::Folder(_))) {
        leave!("`follow` is not compiled for a folder");
    }
    Ok(copy)
}

pub fn template(arguments: &mut Arguments, context: &mut ModuleContext) -> Result<CopyFile> {
    common::only(arguments, "trim_blocks", true)?;
    common::only(arguments, "lstrip_blocks", false)?;
    let src = arguments.required(&["src"], Arguments::text)?;
    let source = find_source(&src, "templates", context)?;
    let bytes = match &source.carried {
        Some(Carried::Bytes(bytes)) => bytes.clone(),
        Some(Carried::File(path))
            if path.metadata().is_ok_and(|it| it.len() <= LARGEST_TEMPLATE) =>
        {
            std::fs::read(path)
                .with_code(SOURCE_UNUSABLE, || format!("cannot read {}", path.display()))?
        }
        _ => {
            leave!("the template {src} is not a file of at most 16 MiB from an earlier data runner")
        }
    };
    let Ok(text) = str::from_utf8(&bytes) else { leave!("the template {src} is not UTF-8") };
    let rendered = text_content(context.render_template(text)?, context);
    let mut copy =
        CopyFile { name: file_name(&src), ..destination(Origin::Bundle(rendered), arguments)? };
    if keeps_mode(&copy) {
        match source.attributes.mode.or(source.on_node.is_none().then_some(DATA_MODE)) {
            Some(mode) => copy.access.mode = Some(mode.to_string()),
            None => leave!("`mode: preserve` needs a `mode` on the data runner of {src}"),
        }
    }
    if let Some(path) = source.on_node {
        copy.rules = CopyRules::Template { path, sha256: Digest::of(&bytes) };
    }
    Ok(copy)
}

pub fn find_source(src: &str, subfolder: &str, context: &ModuleContext) -> Result<Source> {
    let name = src.trim_end_matches('/');
    if matches!(name.rsplit('/').next(), Some("" | "." | "..")) {
        leave!("`src` does not end with a name");
    }
    context.find_source(name, subfolder)
}

/// Puts a source that has no lasting place on the node into the bundle.
pub fn carried(source: &Source, context: &mut ModuleContext) -> Result<Origin> {
    Ok(match &source.carried {
        Some(Carried::Bytes(bytes)) => Origin::Bundle(context.packer.bytes(bytes.clone())),
        Some(Carried::File(path)) => Origin::Bundle(context.packer.file(path)?),
        Some(Carried::Folder(path)) => {
            let entries = context.packer.folder(path)?;
            if entries.iter().any(|entry| matches!(entry.node, TreeNode::Link { .. })) {
                leave!("`src` is a folder with a link in it, and has no absolute path on the node");
            }
            Origin::Folder(entries)
        }
        None => leave!("the content of `src` is known only on the node"),
    })
}

fn destination(origin: Origin, arguments: &mut Arguments) -> Result<CopyFile> {
    Ok(CopyFile {
        origin,
        path: common::named_path(arguments, &["dest"])?,
        name: None,
        rules: CopyRules::Copy,
        access: common::access_of_copy(arguments)?,
        folder_mode: common::mode(arguments, "directory_mode")?,
        keeps_existing: arguments.flag(&["force"])? == Some(false),
        follow: is_set(arguments, "follow")?,
        safeguards: common::safeguards(arguments)?,
    })
}

fn text_content(text: String, context: &mut ModuleContext) -> Content {
    // The VM fills in facts only in text that the manifest itself holds.
    if text.contains(NodeFact::MARK) { Content::Text(text) } else { context.packer.bytes(text) }
}

fn keeps_mode(copy: &CopyFile) -> bool {
    copy.access.mode.as_deref() == Some(Access::SOURCE_MODE)
}

fn file_name(src: &str) -> Option<String> {
    src.rsplit('/').next().filter(|name| !name.is_empty()).map(str::to_owned)
}
