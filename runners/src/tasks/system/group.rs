//! The `group` module.

use anyhow::Result;
use bootpack_bundle::task::system::Group;

use super::account_edit::Edit;
use crate::Pass;
use crate::disk::accounts::Entry;

pub fn converge(group: &Group, pass: &Pass) -> Result<()> {
    let Some(edit) = edit(group) else { return Ok(()) };
    edit.announce("group", &group.name, pass)?;
    edit.run(&group.name, pass)
}

fn edit(group: &Group) -> Option<Edit> {
    match (Entry::find("group", &group.name), group.absent) {
        (None, true) => None,
        (Some(_), true) => Some(Edit::new("groupdel")),
        (None, false) => {
            let mut add = Edit::new("groupadd");
            add.number("--gid", group.gid, "", group.non_unique);
            add.flag("--system", group.system);
            Some(add)
        }
        (Some(present), false) => {
            let mut modify = Edit::new("groupmod");
            modify.number("--gid", group.gid, present.number(), group.non_unique);
            modify.unless_empty()
        }
    }
}
