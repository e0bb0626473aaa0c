//! The command line on which a task starts dnf.

use bootpack_bundle::task::system::Dnf;

use crate::packages::versions::matches;
use crate::packages::{dnf, sources};
use crate::{Program, StepContext, disk};

/// dnf with the settings that Ansible gives it, whatever dnf.conf says.
pub fn program(task: &Dnf, step: &StepContext) -> Program {
    let mut dnf = dnf::unattended().arg("--setopt=clean_requirements_on_remove=False");
    for (setting, unless) in [
        ("--setopt=localpkg_gpgcheck=True", "--nogpgcheck"),
        ("--setopt=install_weak_deps=True", "--setopt=install_weak_deps=False"),
    ] {
        dnf = dnf.args(task.options.iter().all(|option| option != unless).then_some(setting));
    }
    // dnf refuses to enable a repository that it does not have, and Ansible ignores the name.
    let is_known = |option: &&String| {
        option.strip_prefix("--enablerepo=").is_none_or(|pattern| has_repository(pattern, step))
    };
    dnf.args(task.options.iter().filter(is_known))
}

fn has_repository(pattern: &str, step: &StepContext) -> bool {
    let files = disk::entries(step.machine.path(sources::dnf::FOLDER));
    let files = files.filter(|path| path.extension().is_some_and(|it| it == "repo"));
    let files = files.chain([step.machine.path("/etc/dnf/dnf.conf")]);
    files.filter_map(|file| disk::read_text(file).ok()).any(|text| {
        let mut ids = text.lines().filter_map(|it| it.trim().strip_prefix('[')?.split(']').next());
        // An id with a variable in it can be judged only by dnf.
        ids.any(|id| matches(pattern, id) || id.contains('$'))
    })
}
