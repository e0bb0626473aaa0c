//! `user` and `group`.

use anyhow::Result;
use bootpack_bundle::task::system::{Group, User};

use super::reading::{is_absent, is_set, word};
use crate::lower::playbooks::arguments::Arguments;
use crate::lower::playbooks::needs_ansible::leave;

pub fn user(arguments: &mut Arguments) -> Result<User> {
    let groups = arguments.list(&["groups"])?.map(|groups| {
        let given = groups.iter().flat_map(|item| item.split(',')).filter(|it| !it.is_empty());
        given.map(|group| name_or_number(group.trim().to_owned())).collect::<Result<Vec<_>>>()
    });
    let updates = arguments.choice(&["update_password"], &["always", "on_create"])?;
    Ok(User {
        name: name(arguments, &["name", "user"])?,
        absent: is_absent(arguments)?,
        uid: number(arguments, "uid")?,
        non_unique: is_set(arguments, &["non_unique"])?,
        group: arguments.text(&["group"])?.map(name_or_number).transpose()?,
        groups: groups.transpose()?,
        append: is_set(arguments, &["append"])?,
        comment: arguments.text_with_facts(&["comment"])?,
        home: arguments.path(&["home"])?,
        create_home: arguments.flag(&["create_home", "createhome"])? != Some(false),
        move_home: is_set(arguments, &["move_home"])?,
        shell: arguments.path(&["shell"])?,
        password: arguments.text(&["password"])?,
        keep_password: updates == Some("on_create"),
        password_lock: arguments.flag(&["password_lock"])?,
        system: is_set(arguments, &["system"])?,
        remove_home: is_set(arguments, &["remove"])?,
        force: is_set(arguments, &["force"])?,
    })
}

pub fn group(arguments: &mut Arguments) -> Result<Group> {
    let group = Group {
        name: name(arguments, &["name"])?,
        absent: is_absent(arguments)?,
        gid: number(arguments, "gid")?,
        non_unique: is_set(arguments, &["non_unique"])?,
        system: is_set(arguments, &["system"])?,
    };
    if group.non_unique && group.gid.is_none() {
        leave!("`non_unique` of `group` needs a `gid`");
    }
    Ok(group)
}

fn name(arguments: &mut Arguments, names: &[&str]) -> Result<String> {
    let name = name_or_number(arguments.required(names, Arguments::text)?)?;
    if name.bytes().all(|byte| byte.is_ascii_digit()) {
        leave!("the name `{name}` would be taken for a number");
    }
    Ok(name)
}

fn name_or_number(text: String) -> Result<String> {
    word("the name", text, "._@$-")
}

fn number(arguments: &mut Arguments, name: &str) -> Result<Option<u32>> {
    match arguments.integer(&[name])?.map(u32::try_from).transpose() {
        Ok(number) => Ok(number),
        Err(_) => leave!("`{name}` is out of range"),
    }
}
