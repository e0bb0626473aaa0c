//! Finding and ending all the processes that a step started.
//!
//! Each program leads a session, which its children keep even in another process group. Some start
//! a session of their own, as `su -c` does, so descendants and adopted orphans count too.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, thread};

use bootpack_runners::ProcessId;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid, getppid, getsid};
use procfs_core::process::Stat;

use super::environment::STEP_VARIABLE;

/// Between the first signal and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// The unit of a process's start time, on every architecture that we run on.
const TICK_MS: u128 = 10;

/// Makes this process the parent of any descendant whose own parent ends, so that none is lost.
pub fn adopt_orphans() {
    let _ = nix::sys::prctl::set_child_subreaper(true);
}

pub fn is_ancestor(pid: u32) -> bool {
    ancestors().any(|ancestor| ancestor == pid)
}

/// Whether a process has ended that was above this one at the first call.
pub fn has_lost_a_caller() -> bool {
    static CALLERS: LazyLock<Vec<ProcessId>> =
        LazyLock::new(|| ancestors().filter_map(ProcessId::of).collect());
    CALLERS.iter().any(|caller| !caller.is_alive())
}

fn ancestors() -> impl Iterator<Item = u32> {
    let parent = |pid: &i32| ProcessId::stat(*pid).map(|process| process.ppid);
    std::iter::successors(Some(getppid().as_raw()), parent).map(i32::cast_unsigned)
}

/// Ends the program `leader`, which started at the uptime `started_at`, and all that came from it.
/// A nested run has less grace, so that it has dealt with its own step before it is killed.
pub fn end_program(
    leader: Pid,
    started_at: Duration,
    signal: Signal,
    depth: u32,
    pass_time: impl FnMut(Duration),
) {
    let is_new = |it: &Stat| {
        (u128::from(it.starttime), it.pid) >= (started_at.as_millis() / TICK_MS, leader.as_raw())
    };
    let step_of = |pid| {
        variables(pid)
            .into_iter()
            .find(|pair| pair.starts_with(format!("{STEP_VARIABLE}=").as_bytes()))
    };
    let step = step_of(leader.as_raw());
    // An earlier step's daemon can leave orphans at the same time, and those are not this step's.
    let is_orphan = |it: &Stat, all: &[Stat]| {
        it.ppid == getpid().as_raw()
            && all.iter().all(|other| other.session != it.session || is_new(other))
            && step_of(it.pid).is_none_or(|found| step.as_ref().is_none_or(|step| *step == found))
    };
    let grace = GRACE.saturating_sub(Duration::from_millis(250) * depth);
    end(
        Family { sessions: [leader.as_raw()].into(), belongs: &is_orphan },
        signal,
        grace,
        pass_time,
    );
}

/// Ends what a killed run's step left running, known by these `NAME=value` variables.
/// Returns whether there was anything.
pub fn end_leftovers(marks: &[String]) -> bool {
    let is_marked = |it: &Stat, _: &[Stat]| {
        let variables = variables(it.pid);
        marks.iter().all(|mark| variables.iter().any(|pair| pair == mark.as_bytes()))
    };
    end(
        Family { sessions: HashSet::new(), belongs: &is_marked },
        Signal::SIGTERM,
        GRACE,
        thread::sleep,
    )
}

/// Sends `signal`, then SIGKILL to whatever outlasts the grace. Returns whether there was anything.
fn end(
    mut family: Family,
    signal: Signal,
    grace: Duration,
    mut pass_time: impl FnMut(Duration),
) -> bool {
    let kill_at = Instant::now() + grace;
    let at_first = family.members();
    for &member in &at_first {
        let _ = kill(member, signal).and_then(|()| kill(member, Signal::SIGCONT));
    }
    while !family.members().is_empty() && Instant::now() < kill_at {
        pass_time(LOOK_EVERY);
    }
    // One that waits for a dead NFS server may never go.
    while family
        .members()
        .into_iter()
        .filter(|&member| kill(member, Signal::SIGKILL).is_ok())
        .count()
        > 0
        && Instant::now() < kill_at + GRACE
    {
        pass_time(LOOK_EVERY);
    }
    !at_first.is_empty()
}

struct Family<'a> {
    /// Grows, so that a process is still found after its parent has ended.
    sessions: HashSet<i32>,
    /// Recognises a process that is in none of the sessions, given all processes.
    belongs: &'a dyn Fn(&Stat, &[Stat]) -> bool,
}

impl Family<'_> {
    /// The oldest come first. A script that saw its child end before it was signalled itself
    /// would go on to its next command.
    fn members(&mut self) -> Vec<Pid> {
        let mut all = Vec::from_iter(ProcessId::all_stats());
        all.retain(|it| it.session > 1 && Ok(Pid::from_raw(it.session)) != getsid(None));
        self.sessions.extend(all.iter().filter(|it| (self.belongs)(it, &all)).map(|it| it.session));
        loop {
            let members: HashSet<_> = all
                .iter()
                .filter(|it| self.sessions.contains(&it.session))
                .map(|it| it.pid)
                .collect();
            let known = self.sessions.len();
            self.sessions
                .extend(all.iter().filter(|it| members.contains(&it.ppid)).map(|it| it.session));
            if self.sessions.len() == known {
                all.retain(|it| members.contains(&it.pid));
                all.sort_by_key(|it| (it.starttime, it.pid));
                return all.iter().map(|it| Pid::from_raw(it.pid)).collect();
            }
        }
    }
}

/// Each as `NAME=value`.
pub fn variables(pid: i32) -> Vec<Vec<u8>> {
    let block = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    block.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect()
}
