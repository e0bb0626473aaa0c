//! Puts the facts that only this node knows in the place of their placeholders.

use std::borrow::Cow;
use std::sync::Mutex;

use anyhow::Result;
use bootpack_bundle::task::NodeFact;
use bootpack_bundle::{Destination, Task, locked};
use nix::sys::utsname::uname;

use crate::{Machine, disk};

type Facts = Vec<(NodeFact, String)>;

/// The playbook whose task ran last, and the facts as they were before its first task.
static GATHERED: Mutex<Option<(Destination, Facts)>> = Mutex::new(None);

/// Comes before each task runs. As in Ansible, what a playbook changes does not change its facts.
pub fn gather(task: &Task, machine: &Machine) -> Result<()> {
    let mut gathered = locked(&GATHERED);
    if gathered.as_ref().is_none_or(|(playbook, _)| *playbook != task.playbook) {
        let facts = NodeFact::ALL.into_iter().map(|fact| Ok((fact, present_value(fact, machine)?)));
        *gathered = Some((task.playbook.clone(), facts.collect::<Result<_>>()?));
    }
    Ok(())
}

pub fn fill_in<'a>(task: &'a Task, machine: &Machine) -> Result<Cow<'a, Task>> {
    if task.node_facts.is_empty() {
        return Ok(Cow::Borrowed(task));
    }
    let mut json = serde_json::to_string(task)?;
    for &fact in &task.node_facts {
        let value = gathered_value(fact, task).map_or_else(|| present_value(fact, machine), Ok)?;
        let quoted = serde_json::to_string(&value)?;
        json = json.replace(fact.placeholder(), &quoted[1..quoted.len() - 1]);
    }
    // The manifest is read from bytes too, and a second reader would add 100 kB to bootpack-vm.
    Ok(Cow::Owned(serde_json::from_slice(json.as_bytes())?))
}

fn gathered_value(wanted: NodeFact, task: &Task) -> Option<String> {
    let gathered = locked(&GATHERED);
    let (_, facts) = gathered.as_ref().filter(|(playbook, _)| *playbook == task.playbook)?;
    facts.iter().find(|(fact, _)| *fact == wanted).map(|(_, value)| value.clone())
}

fn present_value(fact: NodeFact, machine: &Machine) -> Result<String> {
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
