//! The `group` module.

use anyhow::Result;
use bootpack_bundle::task::system::Group;

use super::accounts::{Edit, Entry};
use crate::{Change, StepContext};

pub fn difference(group: &Group, step: &StepContext) -> Result<Option<String>> {
    Ok(edit(group, step)?.map(|edit| format!("the group {} needs {}", group.name, edit.program)))
}

pub fn apply(group: &Group, step: &StepContext) -> Result<Change> {
    edit(group, step)?.map_or(Ok(Change::Unchanged), |edit| edit.run(&group.name, step))
}

fn edit(group: &Group, step: &StepContext) -> Result<Option<Edit>> {
    Ok(match (Entry::find("group", &group.name, step)?, group.absent) {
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
    })
}
