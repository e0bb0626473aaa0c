//! Compiles the modules for files.

use anyhow::Result;
use bootpack_bundle::task::FileOperation;

use super::arguments::Arguments;
use super::context::ModuleContext;
use super::needs_ansible::leave;

/// The short names of the modules that [`lower`] takes.
pub const MODULES: &[&str] = &[];

pub fn lower(module: &str, _: &mut Arguments, _: &mut ModuleContext) -> Result<FileOperation> {
    leave!("the module `{module}` is not compiled")
}
