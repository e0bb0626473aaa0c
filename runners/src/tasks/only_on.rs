//! Whether a task is for this operating system and architecture.

use bootpack_bundle::Task;
use bootpack_bundle::task::System;

use crate::Machine;

pub fn is_for(task: &Task, machine: &Machine) -> bool {
    let fits = |system: &System| {
        system.base.as_ref().is_none_or(|base| base.matches(machine.os_id(), machine.os_version()))
            && system.arch.is_none_or(|arch| arch == machine.arch)
    };
    task.only_on.is_empty() || task.only_on.iter().any(fits)
}
