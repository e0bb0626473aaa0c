//! Finding and ending all that a step started. Each program leads a session, which its children
//! keep even when they move to another process group, as under `timeout` or `set -m`.

use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getppid, getsid};

use crate::paths;

/// Between the first signal and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(20);

struct Process {
    pid: Pid,
    parent: Pid,
    session: Pid,
}

impl Process {
    fn alive(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.splitn(5, ' ').collect();
        let [state, parent, _group, session, _] = fields[..] else { return None };
        let number = |text: &str| text.parse().ok().map(Pid::from_raw);
        (!matches!(state, "Z" | "X")).then_some(Self {
            pid,
            parent: number(parent)?,
            session: number(session)?,
        })
    }

    fn all() -> impl Iterator<Item = Self> {
        let number = |path: std::path::PathBuf| path.file_name()?.to_str()?.parse().ok();
        paths::entries("/proc").filter_map(number).map(Pid::from_raw).filter_map(Self::alive)
    }
}

pub fn is_ancestor(pid: u32) -> bool {
    let parent = |pid: &Pid| Process::alive(*pid).map(|process| process.parent);
    std::iter::successors(Some(getppid()), parent).any(|ancestor| ancestor.as_raw() as u32 == pid)
}

/// Sends `signal`, then SIGKILL to whatever outlasts the grace. `pass_time` is called between looks.
/// A nested run has less grace, so that it has dealt with its own step before it is killed.
pub fn end(sessions: &[Pid], signal: Signal, depth: u32, mut pass_time: impl FnMut(Duration)) {
    let members = || Process::all().filter(|process| sessions.contains(&process.session));
    let kill_at = Instant::now() + GRACE.saturating_sub(Duration::from_millis(250) * depth);
    for member in members() {
        let _ = kill(member.pid, signal).and_then(|()| kill(member.pid, Signal::SIGCONT));
    }
    while members().next().is_some() && Instant::now() < kill_at {
        pass_time(LOOK_EVERY);
    }
    for &leader in sessions {
        let _ = killpg(leader, Signal::SIGKILL);
    }
    // One that waits for a dead NFS server may never go.
    while members().filter(|member| kill(member.pid, Signal::SIGKILL).is_ok()).count() > 0
        && Instant::now() < kill_at + GRACE
    {
        pass_time(LOOK_EVERY);
    }
}

/// Ends what a killed run's step left running, known by these `NAME=value` variables.
/// Returns whether there was anything.
pub fn end_leftovers(marks: &[String]) -> bool {
    let is_marked = |process: &Process| {
        let environment = fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
        marks.iter().all(|mark| environment.split(|&b| b == 0).any(|pair| pair == mark.as_bytes()))
    };
    let own = getsid(None).ok();
    let sessions: Vec<_> = (Process::all().filter(is_marked).map(|process| process.session))
        .filter(|&session| Some(session) != own && session.as_raw() > 1)
        .collect();
    end(&sessions, Signal::SIGTERM, 0, thread::sleep);
    !sessions.is_empty()
}
