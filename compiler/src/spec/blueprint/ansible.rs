//! Finds the modules that relied on the Ansible which the Toolkit installs unasked.

use super::module::Module;
use super::scope::Blueprint;
use crate::files::read_file;
use crate::spec::limits;
use crate::spec::validate::uses_ansible;
use crate::spec::value::{Node, Value};

const DEFAULT_VENV: &str = "/usr/local/ghpc-venv";

pub struct AnsibleUse {
    /// Whether the Toolkit's module installs Ansible although `install_ansible` is not set.
    pub comes_unasked: bool,
    /// Whether a runner counts on finding Ansible, which bootpack would not install for it.
    pub is_counted_on: bool,
}

impl Blueprint<'_> {
    pub(super) fn ansible_use(&mut self, module: &Module) -> AnsibleUse {
        let install = self.input(module, "install_ansible");
        let runners = self.input(module, "runners");
        let runners = runners.as_ref().map(Node::flattened).unwrap_or_default();
        let is_playbook =
            |runner: &&Node| runner.get("type").and_then(Node::scalar) == Some("ansible-local");
        let (playbooks, others): (Vec<_>, Vec<_>) = runners.into_iter().partition(is_playbook);
        let venv = self.input(module, "ansible_virtualenv_path");
        let venv = venv.as_ref().and_then(Node::scalar).unwrap_or(DEFAULT_VENV);
        let calls_it = others.iter().any(|runner| uses_ansible(&self.text_of(runner), venv));
        let has_playbook = !playbooks.is_empty();
        AnsibleUse {
            comes_unasked: install.is_none() && (has_playbook || self.has_playbook_option(module)),
            is_counted_on: match install.as_ref().and_then(Node::flag) {
                Some(true) => false,
                Some(false) => calls_it || has_playbook,
                None => calls_it,
            },
        }
    }

    /// Whether an option may be on that the Toolkit carries out with a playbook.
    fn has_playbook_option(&mut self, module: &Module) -> bool {
        const SWITCHES: [(&str, Option<&str>); 5] = [
            ("docker", Some("enabled")),
            ("managed_lustre", Some("enabled")),
            ("local_ssd_filesystem", Some("mountpoint")),
            ("configure_ssh_host_patterns", None),
            ("enable_gpu_network_wait_online", None),
        ];
        let is_on = |switch: &Node| match switch.scalar() {
            Some(text) => switch.flag().unwrap_or(!text.is_empty()),
            None => switch.is_unknown() || !switch.items().is_empty(),
        };
        SWITCHES.iter().any(|(setting, key)| {
            self.input(module, setting).is_some_and(|value| match key {
                Some(key) if !value.is_unknown() => value.get(key).is_some_and(is_on),
                _ => is_on(&value),
            })
        })
    }

    /// As much of a runner's text as is known.
    fn text_of(&self, runner: &Node) -> String {
        let Some(content) = runner.get("content") else {
            let source = runner.get("source").and_then(Node::scalar);
            let path = source.map(|source| self.folder.join(source)).filter(|path| path.is_file());
            let bytes = path.and_then(|path| read_file(&path, limits::FILE_BYTES).ok());
            return bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        };
        match &content.value {
            Value::Open(open) => open.placeholder.clone(),
            _ => content.scalar().unwrap_or_default().to_owned(),
        }
    }
}
