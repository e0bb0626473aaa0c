//! Looks up users and groups.

use std::path::Path;

use anyhow::Result;

use super::read_text;
use crate::codes::UNKNOWN_ACCOUNT;
use crate::{Program, Supervisor, Unsupervised};

/// The columns of `passwd`.
pub const PASSWORD: usize = 1;
pub const GID: usize = 3;
pub const COMMENT: usize = 4;
pub const HOME: usize = 5;
pub const SHELL: usize = 6;
/// The column of `group`.
pub const MEMBERS: usize = 3;

/// The fields of one line of `passwd`, `shadow` or `group`.
#[derive(Debug, Clone)]
pub struct Entry(Vec<String>);

impl Entry {
    /// `key` is a name or else a number. A static program sees only the local files, so `getent`
    /// answers for OS Login, LDAP and sssd.
    pub fn find(database: &str, key: &str) -> Option<Self> {
        let local = Self::local(database);
        let with = |column| local.iter().find(|entry| entry.get(column) == key).cloned();
        with(0).or_else(|| with(2).filter(|_| key.parse::<u32>().is_ok())).or_else(|| {
            let found =
                Unsupervised.run(&Program::new("getent").args(["--", database, key]).captured());
            found.ok()?.stdout_text().lines().next().map(Self::parse)
        })
    }

    pub fn user(key: &str) -> Result<Self> {
        Self::find("passwd", key).ok_or_else(|| unknown("user", key))
    }

    pub fn group(key: &str) -> Result<Self> {
        Self::find("group", key).ok_or_else(|| unknown("group", key))
    }

    pub fn local(database: &str) -> Vec<Self> {
        let text = read_text(Path::new("/etc").join(database)).unwrap_or_default();
        text.lines().map(Self::parse).collect()
    }

    fn parse(line: &str) -> Self {
        Self(line.split(':').map(str::to_owned).collect())
    }

    pub fn get(&self, column: usize) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }

    pub fn name(&self) -> &str {
        self.get(0)
    }

    /// The uid of a user, or the gid of a group.
    pub fn number(&self) -> &str {
        self.get(2)
    }
}

pub fn user_id(key: &str) -> Result<u32> {
    number("passwd", key).ok_or_else(|| unknown("user", key))
}

pub fn group_id(key: &str) -> Result<u32> {
    number("group", key).ok_or_else(|| unknown("group", key))
}

/// As for `chown`, digits are a name if an account has that name, and need no account otherwise.
fn number(database: &str, key: &str) -> Option<u32> {
    let entry = match key.parse::<u32>() {
        Ok(_) => Entry::local(database).into_iter().find(|entry| entry.name() == key),
        Err(_) => Entry::find(database, key),
    };
    entry.as_ref().map_or(key, Entry::number).parse().ok().filter(|id| *id != u32::MAX)
}

fn unknown(kind: &str, name: &str) -> anyhow::Error {
    UNKNOWN_ACCOUNT
        .error(format!("this machine has no {kind} {name:?}: create it in an earlier runner"))
}
