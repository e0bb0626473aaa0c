//! What a module may use besides its arguments.

use std::path::PathBuf;

use anyhow::Result;
use bootpack_bundle::task::Operation;
use bootpack_bundle::{Attributes, Base, OsFamily};

use super::needs_ansible::leave;
use crate::lower::packer::Packer;

pub struct ModuleContext<'a> {
    /// What a playbook adds to it is dropped if the playbook is left to Ansible.
    pub packer: &'a mut Packer,
    /// The system that is being compiled for. A playbook is compiled once for each `base`.
    pub base: Option<&'a Base>,
    /// The playbook's operations so far, in order.
    pub earlier: &'a [Operation],
    pub ignores_errors: bool,
    /// Whether the module's result decides if a handler runs.
    pub notifies: bool,
}

/// A file or folder that `src` names. At least one of `on_node` and `carried` is set.
#[derive(Debug, Clone)]
pub struct Source {
    /// Its absolute path. Unset for a bare name, which is in the run's temporary folder.
    pub on_node: Option<String>,
    /// What an earlier data runner puts there, if the author's machine has it.
    pub carried: Option<Carried>,
    /// Those that the data runner sets.
    pub attributes: Attributes,
}

#[derive(Debug, Clone)]
pub enum Carried {
    Bytes(Vec<u8>),
    /// On the author's machine.
    File(PathBuf),
    /// On the author's machine.
    Folder(PathBuf),
}

impl ModuleContext<'_> {
    /// Unknown without a `base`.
    pub fn os_family(&self) -> Option<OsFamily> {
        None
    }

    /// Looks for `src` as Ansible does: a relative one in `subfolder` (`files` or `templates`) of
    /// the playbook's folder, and then in that folder itself.
    pub fn find_source(&self, src: &str, subfolder: &str) -> Result<Source> {
        leave!("no data runner writes {subfolder}/{src}")
    }

    /// Renders a file as the `template` module does by default. Node facts become placeholders,
    /// which the VM replaces only in `Content::Text` and other strings of the operation.
    pub fn render_template(&self, text: &str) -> Result<String> {
        leave!("cannot render {text}")
    }
}
