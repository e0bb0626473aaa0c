//! Notices runners that need Ansible on a VM where nothing installs it.

use super::field::field;
use super::roles::roles_of;
use super::validator::Validator;
use crate::spec::codes;
use crate::spec::keys::options::Ansible;
use crate::spec::value::Node;

/// Which bundles of a spec get Ansible.
pub struct AnsibleCoverage<'a> {
    venv: &'a str,
    everywhere: bool,
    roles: Vec<&'a str>,
}

impl<'a> AnsibleCoverage<'a> {
    pub fn of(settings: &'a Node, ansible: &'a Ansible) -> Self {
        let is_open = settings.get("install_ansible").is_some_and(Node::is_unknown);
        let everywhere = is_open || ansible.install == Some(true);
        let mut coverage = Self { venv: &ansible.virtualenv_path, everywhere, roles: Vec::new() };
        if ansible.install.is_none() {
            // An open runner may turn out to be a playbook, which would bring Ansible with it.
            let runners = settings.get("runners").map(Node::flattened).unwrap_or_default();
            let playbooks = runners.into_iter().filter(|it| it.is_unknown() || is_playbook(it));
            playbooks.for_each(|playbook| coverage.installed_by(playbook));
        }
        coverage
    }

    fn installed_by(&mut self, runner: &'a Node) {
        let roles = roles_of(runner);
        self.everywhere |= roles.is_empty();
        self.roles.extend(roles);
    }

    fn covers(&self, runner: &Node) -> bool {
        let roles = roles_of(runner);
        self.everywhere || (!roles.is_empty() && roles.iter().all(|role| self.roles.contains(role)))
    }
}

impl Validator<'_> {
    /// `text` is the runner's script or playbook.
    pub(super) fn ansible_use<'a>(
        &mut self,
        runner: &'a Node,
        text: &str,
        coverage: &mut AnsibleCoverage<'a>,
    ) {
        if coverage.covers(runner) {
            return;
        }
        let key = if is_playbook(runner) {
            "type"
        } else if commands(text).any(installs_ansible) {
            return coverage.installed_by(runner);
        } else if uses_ansible(text, coverage.venv) {
            if runner.get("content").is_some() { "content" } else { "source" }
        } else {
            return;
        };
        if let Some(field) = field(runner, key) {
            let hint = "set `install_ansible: true`, unless the image has Ansible";
            self.warn(
                codes::ANSIBLE_NOT_INSTALLED,
                field,
                "needs Ansible, which nothing installs",
                hint,
            );
        }
    }
}

/// Whether a script calls Ansible, or uses the environment at `venv` that Ansible is installed in.
pub fn uses_ansible(script: &str, venv: &str) -> bool {
    commands(script).any(|line| line.contains(venv) || calls_ansible(line))
}

fn commands(script: &str) -> impl Iterator<Item = &str> {
    script.lines().filter(|line| !line.trim_start().starts_with('#'))
}

fn is_playbook(runner: &Node) -> bool {
    runner.get("type").and_then(Node::scalar) == Some("ansible-local")
}

fn installs_ansible(line: &str) -> bool {
    line.split_once(" install ").is_some_and(|(tool, packages)| {
        !tool.contains("ansible") && !tool.contains("venv/") && packages.contains("ansible")
    })
}

/// Whether an `ansible*` command's name is where a command may stand.
fn calls_ansible(line: &str) -> bool {
    let is_prefix = |word: &&str| {
        let leaders = ["sudo", "exec", "env", "time", "if", "then", "else", "do", "until", "!"];
        leaders.contains(word) || word.starts_with('-') || word.contains('=')
    };
    line.split([';', '&', '|', '(', '`']).any(|command| {
        let program = command.split_whitespace().find(|word| !is_prefix(word)).unwrap_or_default();
        let name = program.strip_prefix("/usr/bin/").unwrap_or(program);
        name == "ansible" || name.starts_with("ansible-")
    })
}
