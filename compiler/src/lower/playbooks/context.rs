//! What a module may use besides its arguments.

use anyhow::Result;
use bootpack_bundle::task::Operation;
use bootpack_bundle::{Base, OsFamily};

use super::data_files::DataFiles;
pub use super::data_files::{Carried, Source};
use super::variables::Variables;
use super::{facts, jinja};
use crate::lower::packer::Packer;

pub struct ModuleContext<'a> {
    /// What a playbook adds to it is dropped if the playbook is left to Ansible.
    pub packer: &'a mut Packer,
    /// The system that is being compiled for. A playbook is compiled once for each `base`.
    pub base: Option<&'a Base>,
    /// The playbook's operations so far, in order.
    pub earlier: &'a [Operation],
    /// Whether an earlier item of the task's loop has unpacked an archive. A task holds only one.
    pub task_has_tree: bool,
    pub ignores_errors: bool,
    /// Whether the module's result decides if a handler runs.
    pub notifies: bool,
    pub variables: &'a Variables<'a>,
    pub data_files: &'a DataFiles<'a>,
}

impl ModuleContext<'_> {
    /// Unknown without a `base`.
    pub fn os_family(&self) -> Option<OsFamily> {
        self.base.and_then(facts::os_family)
    }

    /// Looks for `src` as Ansible does: a relative one in `subfolder` (`files` or `templates`) of
    /// the playbook's folder, and then in that folder itself.
    pub fn find_source(&self, src: &str, subfolder: &str) -> Result<Source> {
        self.data_files.find(src, subfolder)
    }

    /// Renders a file as the `template` module does by default. Node facts become placeholders,
    /// which the VM replaces only in `Content::Text` and other strings of the operation.
    pub fn render_template(&self, text: &str) -> Result<String> {
        jinja::render_file(text, self.variables)
    }
}
