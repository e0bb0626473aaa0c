//! The parts of a repository's URL or suite that depend on the machine.

use anyhow::{Result, ensure};

use crate::Machine;

pub fn fill(machine: &Machine, template: &str) -> Result<String> {
    let codename = machine.os_release("UBUNTU_CODENAME").or(machine.os_release("VERSION_CODENAME"));
    let values = [
        ("{codename}", codename.unwrap_or_default()),
        ("{major}", major_version(machine)),
        ("{machine}", machine.arch.machine()),
    ];
    values.iter().try_fold(template.to_owned(), |text, (name, value)| {
        ensure!(!(value.is_empty() && text.contains(name)), "/etc/os-release gives no {name}");
        Ok(text.replace(name, value))
    })
}

pub fn major_version(machine: &Machine) -> &str {
    machine.os_version().split('.').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use bootpack_bundle::Arch;

    use super::*;

    #[test]
    fn placeholders_come_from_the_machine_or_are_an_error() {
        let rocky = Machine::new(Arch::Arm64, "ID=rocky\nVERSION_ID=\"9.4\"\n");
        assert_eq!(fill(&rocky, "x-el{major}-{machine}").unwrap(), "x-el9-aarch64");
        assert!(fill(&rocky, "{codename}").unwrap_err().to_string().contains("{codename}"));
    }
}
