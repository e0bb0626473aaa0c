//! Puts the facts that only this node knows in the place of their placeholders.

use std::borrow::Cow;

use anyhow::Result;
use bootpack_bundle::Task;
use bootpack_bundle::task::NodeFact;
use nix::sys::utsname::uname;

use crate::{Machine, disk};

pub fn fill_in<'a>(task: &'a Task, machine: &Machine) -> Result<Cow<'a, Task>> {
    if task.node_facts.is_empty() {
        return Ok(Cow::Borrowed(task));
    }
    let mut json = serde_json::to_string(task)?;
    for &fact in &task.node_facts {
        let quoted = serde_json::to_string(&value(fact, machine)?)?;
        json = json.replace(fact.placeholder(), &quoted[1..quoted.len() - 1]);
    }
    // The manifest is read from bytes too, and a second reader would add 100 kB to bootpack-vm.
    Ok(Cow::Owned(serde_json::from_slice(json.as_bytes())?))
}

fn value(fact: NodeFact, machine: &Machine) -> Result<String> {
    let system = uname()?;
    let node = system.nodename().to_string_lossy();
    Ok(match fact {
        NodeFact::Kernel => system.release().to_string_lossy().into_owned(),
        NodeFact::Hostname => node.split('.').next().unwrap_or_default().to_owned(),
        NodeFact::Nodename => node.into_owned(),
        NodeFact::DistributionVersion => {
            // Debian's os-release lacks the minor version.
            let exact = disk::read_text(machine.path("/etc/debian_version")).unwrap_or_default();
            let is_exact = machine.os_id() == "debian" && exact.starts_with(char::is_numeric);
            if is_exact { exact.trim() } else { machine.os_version() }.to_owned()
        }
    })
}
