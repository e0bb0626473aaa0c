//! Compiles the modules for files.

mod common;
mod copy;
mod download;
mod edit;
mod kernel;
mod path;
mod unarchive;

use anyhow::Result;
use bootpack_bundle::task::FileOperation;

use super::arguments::Arguments;
use super::context::ModuleContext;
use super::needs_ansible::leave;

/// The short names of the modules that [`lower`] takes.
pub const MODULES: &[&str] = &[
    "blockinfile",
    "copy",
    "file",
    "get_url",
    "lineinfile",
    "mount",
    "replace",
    "sysctl",
    "template",
    "unarchive",
];

pub fn lower(
    module: &str,
    arguments: &mut Arguments,
    context: &mut ModuleContext,
) -> Result<FileOperation> {
    Ok(match module {
        "copy" => FileOperation::Copy(copy::copy(arguments, context)?),
        "template" => FileOperation::Copy(copy::template(arguments, context)?),
        "get_url" => FileOperation::Copy(download::get_url(arguments, context)?),
        "file" => FileOperation::Path(path::file(arguments)?),
        "lineinfile" => FileOperation::Edit(edit::lineinfile(arguments)?),
        "blockinfile" => FileOperation::Edit(edit::blockinfile(arguments)?),
        "replace" => FileOperation::Edit(edit::replace(arguments)?),
        "unarchive" => unarchive::unarchive(arguments, context)?,
        "sysctl" => FileOperation::Sysctl(kernel::sysctl(arguments)?),
        "mount" => FileOperation::Mount(kernel::mount(arguments)?),
        _ => leave!("the module `{module}` is not compiled"),
    })
}
