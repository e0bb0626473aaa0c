//! The `dpkg_selections` module.

use anyhow::Result;
use bootpack_bundle::task::system::DpkgSelection;

use crate::effects::Setting;
use crate::system::packages::holds;
use crate::{Applied, Check, Pass};

/// As in Ansible, a name that dpkg does not know, such as a virtual package's, counts as a change.
pub fn converge(wanted: &DpkgSelection, pass: &Pass) -> Result<()> {
    let DpkgSelection { name, selection } = wanted;
    let Some(found) = holds::selection(pass.step.machine, name)? else {
        pass.found(Check::CannotTell("dpkg does not know the package"))?;
        pass.ends_as(Applied::Changed);
        holds::select(pass.step, name, selection)?;
        if holds::selection(pass.step.machine, name)?.is_none() {
            pass.warn(&format!("dpkg knows no package {name}, so `{selection}` has no effect"));
        }
        return Ok(());
    };
    if found == *selection {
        return Ok(());
    }
    pass.needs(format_args!("the selection of {name} is {found}"))?;
    pass.enter_setting((Setting::PackageSelection, name), Some(&found), selection)?;
    holds::select(pass.step, name, selection)
}
