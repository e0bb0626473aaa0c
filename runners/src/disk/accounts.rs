//! Looks up users and groups.

use anyhow::Result;
use nix::unistd::{Group, User};

use crate::codes::UNKNOWN_ACCOUNT;
use crate::{Program, Supervisor, Unsupervised};

#[derive(Debug)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home: String,
    pub shell: String,
}

/// `user` is a name or a number.
pub fn account(user: &str) -> Result<Account> {
    let found = getent("passwd", user).and_then(|fields| {
        let [name, _, uid, gid, _, home, shell] = <[String; 7]>::try_from(fields).ok()?;
        Some(Account { name, uid: uid.parse().ok()?, gid: gid.parse().ok()?, home, shell })
    });
    found.ok_or_else(|| unknown("user", user))
}

pub fn user_id(name: &str) -> Result<u32> {
    let local = || Some(User::from_name(name).ok()??.uid.as_raw());
    number("user", "passwd", name, local)
}

pub fn group_id(name: &str) -> Result<u32> {
    let local = || Some(Group::from_name(name).ok()??.gid.as_raw());
    number("group", "group", name, local)
}

fn number(kind: &str, database: &str, name: &str, local: impl Fn() -> Option<u32>) -> Result<u32> {
    let remote = || getent(database, name)?.get(2)?.parse().ok();
    let found = name.parse().ok().or_else(local).or_else(remote);
    found.filter(|id| *id != u32::MAX).ok_or_else(|| unknown(kind, name))
}

/// A static program sees only the local files, so `getent` answers for OS Login, LDAP and sssd.
fn getent(database: &str, name: &str) -> Option<Vec<String>> {
    let found = Unsupervised.run(&Program::new("getent").args(["--", database, name]).captured());
    Some(found.ok()?.stdout_text().lines().next()?.split(':').map(str::to_owned).collect())
}

fn unknown(kind: &str, name: &str) -> anyhow::Error {
    UNKNOWN_ACCOUNT
        .error(format!("this machine has no {kind} {name:?}: create it in an earlier runner"))
}
