//! The `user` module.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use bootpack_bundle::task::system::User;

use super::account_edit::Edit;
use crate::claims::Loss;
use crate::disk::accounts::{COMMENT, Entry, GID, HOME, MEMBERS, PASSWORD, SHELL};
use crate::{Pass, Program, StepContext, disk};

pub fn converge(user: &User, pass: &Pass) -> Result<()> {
    let mut present = Entry::find("passwd", &user.name);
    if let Some(edit) = edit(user, present.as_ref())? {
        edit.announce("user", &user.name, pass)?;
        // Such a folder is all that userdel removes without `force`.
        let home = present.as_ref().filter(|_| user.absent && user.remove_home).and_then(own_home);
        if let Some(home) = home {
            pass.step.claims.borrow_mut().snapshot_before_removal(home, Loss::Home)?;
        }
        // An old useradd creates only the last part of the path.
        if let Some(home) =
            user.home.as_ref().filter(|_| edit.program == "useradd" && user.create_home)
        {
            Path::new(home).parent().map_or(Ok(()), fs::create_dir_all)?;
        }
        edit.run(&user.name, pass)?;
        present = Entry::find("passwd", &user.name);
    }
    let Some(entry) = present.filter(|_| user.create_home && !user.absent) else { return Ok(()) };
    let home = Path::new(entry.get(HOME));
    if home.exists() {
        return Ok(());
    }
    pass.needs(format_args!("the user {} has no home folder", user.name))?;
    create_home(home, &entry, pass.step)
        .with_context(|| format!("cannot create {}", home.display()))
}

fn own_home(entry: &Entry) -> Option<&Path> {
    let home = Path::new(entry.get(HOME));
    let owner = home.symlink_metadata().ok().filter(|found| found.is_dir())?.uid();
    (owner != 0 && owner.to_string() == entry.number()).then_some(home)
}

fn edit(user: &User, present: Option<&Entry>) -> Result<Option<Edit>> {
    match (present, user.absent) {
        (None, true) => Ok(None),
        (Some(_), true) => {
            let mut remove = Edit::new("userdel");
            remove.flag("--force", user.force);
            remove.flag("--remove", user.remove_home);
            Ok(Some(remove))
        }
        (None, false) => addition(user).map(Some),
        (Some(present), false) => modification(user, present).map(Edit::unless_empty),
    }
}

fn addition(user: &User) -> Result<Edit> {
    let mut add = Edit::new("useradd");
    add.number("--uid", user.uid, "", user.non_unique);
    let group = user.group.as_ref().map(|group| Entry::group(group)).transpose()?;
    add.value("--gid", group.as_ref().map(Entry::number));
    // useradd would fail to make the user's own group if the name is taken.
    add.flag("--no-user-group", group.is_none() && Entry::find("group", &user.name).is_some());
    let groups: Vec<_> = wanted_groups(user)?.iter().map(|it| it.name().to_owned()).collect();
    add.value("--groups", (!groups.is_empty()).then(|| groups.join(",")));
    add.value("--comment", user.comment.as_ref());
    add.value("--home-dir", user.home.as_ref());
    add.value("--shell", user.shell.as_ref());
    add.value("--password", password(user));
    add.flag(if user.create_home { "--create-home" } else { "--no-create-home" }, true);
    add.flag("--system", user.system);
    Ok(add)
}

fn modification(user: &User, present: &Entry) -> Result<Edit> {
    let mut modify = Edit::new("usermod");
    modify.number("--uid", user.uid, present.number(), user.non_unique);
    let group = user.group.as_ref().map(|group| Entry::group(group)).transpose()?;
    modify.value("--gid", group.as_ref().map(Entry::number).filter(|gid| *gid != present.get(GID)));
    if user.groups.is_some() {
        let (wanted, local) = (wanted_groups(user)?, Entry::local("group"));
        let is_member = |group: &&Entry| group.get(MEMBERS).split(',').any(|it| it == user.name);
        let now: BTreeSet<_> =
            local.iter().chain(&wanted).filter(is_member).map(Entry::name).collect();
        let wanted: BTreeSet<_> = wanted.iter().map(Entry::name).collect();
        if !wanted.is_subset(&now) || !user.append && wanted != now {
            modify.flag("--append", user.append);
            modify.value("--groups", Some(Vec::from_iter(wanted).join(",")));
        }
    }
    let other =
        |wanted: &Option<String>, column| wanted.clone().filter(|it| it != present.get(column));
    modify.value("--comment", other(&user.comment, COMMENT));
    modify.value("--home", other(&user.home, HOME));
    modify.flag("--move-home", user.move_home && other(&user.home, HOME).is_some());
    modify.value("--shell", other(&user.shell, SHELL));
    if user.password.is_some() || user.password_lock.is_some() {
        let shadow = Entry::find("shadow", &user.name);
        let hash = shadow.as_ref().unwrap_or(present).get(PASSWORD);
        let is_other = |new: &String| new.trim_start_matches('!') != hash.trim_start_matches('!');
        match password(user).filter(|new| !user.keep_password && is_other(new)) {
            Some(new) => modify.value("--password", Some(new)),
            None if hash.starts_with('!') => {
                modify.flag("--unlock", user.password_lock == Some(false))
            }
            None => modify.flag("--lock", user.password_lock == Some(true)),
        }
    }
    Ok(modify)
}

fn wanted_groups(user: &User) -> Result<Vec<Entry>> {
    user.groups.iter().flatten().map(|group| Entry::group(group)).collect()
}

fn password(user: &User) -> Option<String> {
    let lock = if user.password_lock == Some(true) { "!" } else { "" };
    user.password.as_ref().map(|hash| format!("{lock}{hash}"))
}

/// The folder is filled under another name, so that a cut-off run leaves no home that root owns.
fn create_home(home: &Path, entry: &Entry, step: &StepContext) -> Result<()> {
    let parent = home.parent().context("it has no parent")?;
    fs::create_dir_all(parent)?;
    let draft = parent.join(format!(".bootpack-home-{}", entry.number()));
    disk::remove_tree(&draft)?;
    disk::create_folder(&draft, &disk::with_mode(0o700))?;
    let skeleton = step.machine.path("/etc/skel");
    if skeleton.is_dir() {
        let copy = Program::new("cp").args(["-RPT", "--preserve=mode,timestamps", "--"]);
        step.supervisor.run_checked(&copy.arg(skeleton.join(".")).arg(&draft).captured())?;
    }
    disk::create_folder(&draft, &disk::with_mode(home_mode(step)))?;
    let owner = format!("+{}:+{}", entry.number(), entry.get(GID));
    step.supervisor
        .run_checked(&Program::new("chown").args(["-RPh", &owner]).arg(&draft).captured())?;
    Ok(fs::rename(draft, home)?)
}

fn home_mode(step: &StepContext) -> u32 {
    let settings = disk::read_text(step.machine.path("/etc/login.defs")).unwrap_or_default();
    let setting = |name| {
        let mut values = settings.lines().filter_map(|line| line.strip_prefix(name));
        values.find_map(|value| u32::from_str_radix(value.trim(), 8).ok())
    };
    setting("HOME_MODE").unwrap_or(0o777 & !setting("UMASK").unwrap_or(0o022))
}
