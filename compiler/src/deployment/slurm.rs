//! Which of Slurm's VMs were deployed without a script of bootpack's.
//!
//! A group is the controller, a login group or a nodeset. Its name is the part of its scripts'
//! object names that Slurm picks them by: `controller`, `login-NAME` or `nodeset-NAME`.

use std::collections::BTreeMap;

use crate::gcp::compute::Instance;

/// A stub has the first. The second is in the Toolkit's own loader, which may fetch a stub.
const SIGNS_OF_A_BUNDLE: [&str; 2] = ["bootpack", "stdlib::"];

#[derive(Clone, Default)]
pub struct SlurmGroups {
    may_run_bundle: BTreeMap<String, bool>,
}

impl SlurmGroups {
    /// Takes note of any object in a bucket. `content` is `None` where the state does not hold it.
    pub(super) fn add_object(&mut self, name: &str, content: Option<&str>) {
        let file = name.rsplit('/').next().unwrap_or_default();
        let parts = file.strip_prefix("slurm-").and_then(|rest| rest.rsplit_once("-script-"));
        let Some((group, _)) = parts else { return };
        let may_be_ours = |text: &str| SIGNS_OF_A_BUNDLE.iter().any(|sign| text.contains(sign));
        *self.may_run_bundle.entry(group.to_owned()).or_default() |=
            content.is_none_or(may_be_ours);
    }

    /// False unless the state shows that none of the VM's scripts can run a bundle.
    pub fn has_no_script(&self, vm: &Instance) -> bool {
        group_of(vm).is_some_and(|group| self.may_run_bundle.get(&group) == Some(&false))
    }
}

fn group_of(vm: &Instance) -> Option<String> {
    match vm.metadata.get("slurm_instance_role")? {
        "controller" => Some("controller".to_owned()),
        "login" => Some(format!("login-{}", vm.metadata.get("slurm_login_group")?)),
        "compute" => Some(format!("nodeset-{}", vm.labels.get("slurm_nodeset")?)),
        _ => None,
    }
}
