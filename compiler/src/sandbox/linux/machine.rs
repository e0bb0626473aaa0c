//! The builder's hold on the sandbox: starts its process 1, has it run commands, and restarts it.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::report::State;
use bootpack_bundle::{bail_with, ensure_with};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::cgroup::Cgroup;
use super::protocol::{self, Channel, Done, Output, Ready, Request};
use crate::codes;
use crate::console::note;
use crate::sandbox::{Status, Trial};

const MOST_REBOOTS: usize = 10;

pub struct Machine<'a> {
    trial: &'a Trial,
    /// For every command.
    env: Vec<(String, String)>,
    /// `None` between a shutdown and the next start.
    process: Option<ProcessOne>,
    pub reboots: usize,
}

/// Dropping it ends every process of the sandbox.
struct ProcessOne {
    channel: Channel,
    id: Pid,
    waiter: Option<JoinHandle<()>>,
    _cgroup: Option<Cgroup>,
}

impl<'a> Machine<'a> {
    pub fn start(trial: &'a Trial, env: Vec<(String, String)>) -> Result<Self> {
        Ok(Self { trial, env, process: Some(ProcessOne::start(trial)?), reboots: 0 })
    }

    /// `None` if the machine went down before the command had ended.
    pub fn run(&mut self, argv: &[&str], output: Output) -> Result<Option<Done>> {
        Ok(self.request(argv, output)?.receive())
    }

    /// Writes the command's standard output to a file of the host. Returns whether it succeeded.
    pub fn run_into(&mut self, argv: &[&str], file: &Path) -> Result<bool> {
        let channel = self.request(argv, Output::Streamed)?;
        let received =
            File::create(file).map_err(Into::into).and_then(|file| channel.receive_stream(file));
        received.with_code(codes::LOCAL_FILE, || format!("cannot write {}", file.display()))?;
        Ok(channel.receive().is_some_and(|done: Done| done.success))
    }

    fn request(&mut self, argv: &[&str], output: Output) -> Result<&mut Channel> {
        let process = self.process.as_mut().context("the sandbox is down")?;
        let argv = argv.iter().map(|&word| word.to_owned()).collect();
        process.channel.send(&Request { argv, env: self.env.clone(), output })?;
        Ok(&mut process.channel)
    }

    /// `None` if `bootpack-vm` cannot say.
    pub fn status(&mut self) -> Result<Option<Status>> {
        let done = self.run(&["bootpack-vm", "status", "--json"], Output::Captured)?;
        Ok(done.and_then(|done| serde_json::from_str(&done.stdout).ok()))
    }

    /// Without systemd nothing can shut the machine down, so `bootpack-vm` only asks, and ends.
    fn awaits_reboot(&mut self) -> Result<bool> {
        let is_rebooting = |status: Status| status.state == State::Rebooting;
        Ok(!self.trial.systemd && self.status()?.is_some_and(is_rebooting))
    }

    /// Runs `first`, and `after_reboot` each time that the machine reboots. Returns whether the last
    /// one succeeded.
    pub fn run_through_reboots(&mut self, first: &[&str], after_reboot: &[&str]) -> Result<bool> {
        let mut argv = first;
        loop {
            match self.run(argv, Output::Shown)? {
                Some(_) if self.awaits_reboot()? => {}
                Some(done) => return Ok(done.success),
                None if self.trial.systemd => {}
                None => bail_with!(codes::SANDBOX_FAILED, "the sandbox's process 1 has ended"),
            }
            ensure_with!(
                self.reboots < MOST_REBOOTS,
                codes::SANDBOX_FAILED,
                "the machine has gone down more than {MOST_REBOOTS} times, so the trial was stopped"
            );
            note!("The machine reboots.");
            // With systemd, the shutdown has stopped every unit before it ended the command.
            drop(self.process.take());
            self.process = Some(ProcessOne::start(self.trial)?);
            (argv, self.reboots) = (after_reboot, self.reboots + 1);
        }
    }
}

impl ProcessOne {
    fn start(trial: &Trial) -> Result<Self> {
        let cgroup = trial.systemd.then(|| Cgroup::create(trial)).transpose()?;
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = protocol::stage(&Trial { secrets: Default::default(), ..trial.clone() })?;
        command.arg("--init").stdout(OwnedFd::from(theirs));
        let (started, outcome) = mpsc::channel();
        // A thread can make only one namespace for its children, and each boot needs a new one.
        let waiter = thread::spawn(move || {
            let child = unshare(CloneFlags::CLONE_NEWPID)
                .map_err(Into::into)
                .and_then(|()| command.spawn());
            drop(command);
            match child {
                Ok(mut child) => _ = started.send(Ok(child.id())).map(|()| child.wait()),
                Err(error) => _ = started.send(Err(error)),
            }
        });
        let id = outcome.recv()?.context("cannot start the sandbox's process 1")?;
        let (channel, id) = (Channel::new(ours), Pid::from_raw(id.try_into()?));
        let mut this = Self { channel, id, waiter: Some(waiter), _cgroup: cgroup };
        let ready: Ready = this.channel.receive().context("its process 1 ended as it started")?;
        ready.map(|()| this).map_err(|reason| anyhow!(reason))
    }
}

impl Drop for ProcessOne {
    fn drop(&mut self) {
        if let Some(waiter) = self.waiter.take().filter(|waiter| !waiter.is_finished()) {
            let _ = kill(self.id, Signal::SIGKILL);
            let _ = waiter.join();
        }
    }
}
