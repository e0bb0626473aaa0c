//! Which processes came from a run, and so may use its proxy.

use std::collections::HashSet;
use std::fs;

use bootpack_runners::ProcessId;
use procfs_core::FromRead;
use procfs_core::process::{Stat, Status};

use crate::process::{self, DOWNLOADS_VARIABLE};

/// The kernel's table of connections can skip a line while it changes.
const LOOKS: usize = 3;

/// These processes and all below them.
pub fn with_descendants(tops: impl IntoIterator<Item = u32>) -> HashSet<u32> {
    let with_parent = |process: Stat| (process.pid.cast_unsigned(), process.ppid.cast_unsigned());
    let parents = Vec::from_iter(ProcessId::all_stats().map(with_parent));
    let mut found = HashSet::from_iter(tops);
    loop {
        let children =
            parents.iter().filter(|(pid, parent)| found.contains(parent) && !found.contains(pid));
        let children = Vec::from_iter(children.map(|(pid, _)| *pid));
        if children.is_empty() {
            return found;
        }
        found.extend(children);
    }
}

/// The processes that have the variables of this run.
pub fn marked_by(run: ProcessId) -> impl Iterator<Item = u32> {
    let mark = format!("{DOWNLOADS_VARIABLE}={run}").into_bytes();
    let all = ProcessId::all_stats().map(|process| process.pid);
    all.filter(move |pid| process::variables(*pid).contains(&mark)).map(i32::cast_unsigned)
}

pub fn user_of(pid: u32) -> Option<u32> {
    Status::from_file(format!("/proc/{pid}/status")).ok().map(|status| status.euid)
}

/// Whether the client on a port is root, or a user who has one of the processes that `own` lists.
/// Anyone else could fail a step with a request, or reach the network in root's name.
pub fn admits(client: u16, server: u16, own: impl FnOnce() -> HashSet<u32>) -> bool {
    let user = (0..LOOKS).find_map(|_| {
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter();
        tables
            .filter_map(|table| fs::read_to_string(table).ok())
            .find_map(|table| owner(&table, client, server))
    });
    user.is_some_and(|user| user == 0 || own().into_iter().any(|pid| user_of(pid) == Some(user)))
}

fn owner(table: &str, client: u16, server: u16) -> Option<u32> {
    let (from, to) = (format!(":{client:04X}"), format!("0100007F:{server:04X}"));
    table.lines().find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        // A socket that is closed has no inode, and shows as root's.
        [_, local, remote, _, _, _, _, user, _, inode, ..]
            if local.ends_with(&from) && remote.ends_with(&to) && inode != "0" =>
        {
            user.parse().ok()
        }
        _ => None,
    })
}
