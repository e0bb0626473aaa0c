//! A second process that tells the truth when the run is killed and cannot.
//!
//! It sleeps on a pipe. If the pipe closes without a word, the executor is dead. The watchdog then
//! corrects the login notice and the guest attribute, ends the step that was running, and removes
//! what led the steps to the run's proxy.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};

use anyhow::Result;
use bootpack_bundle::report::{State, attribute_name};
use bootpack_runners::ProcessId;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};

use super::lock::Lock;
use super::reboot::{self, RebootRequest};
use super::request::RunRequest;
use super::{lineage, notice};
use crate::downloads::{relay, routing};
use crate::journal::records;
use crate::platform::{self, Reporter, RunOrigin};
use crate::{console, panic, paths, process, source};

/// Dropping it tells the watchdog that the run has ended in order.
pub struct Watchdog {
    pid: Pid,
    pipe: PipeWriter,
}

impl Watchdog {
    /// Call this before any thread has started. The run can do without a watchdog.
    pub fn start(stub: Option<&RunRequest>) -> Option<Self> {
        let fork_it = || {
            let (executor, (mut reader, pipe)) = (ProcessId::current(), io::pipe()?);
            // SAFETY: this process has one thread, so no lock can be held in the child.
            if let ForkResult::Parent { child } = unsafe { fork() }? {
                return anyhow::Ok(Self { pid: child, pipe });
            }
            drop(pipe);
            let _ = panic::catch(|| {
                detach()?;
                if reader.read(&mut [0])? > 0 {
                    return Ok(());
                }
                let reported = report_kill(executor, stub);
                routing::remove_abandoned();
                reported
            });
            std::process::exit(0)
        };
        fork_it()
            .inspect_err(|error| console::warn(format!("cannot start the watchdog: {error}")))
            .ok()
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // After a panic, the run has not recorded its end.
        if !std::thread::panicking() && self.pipe.write_all(&[0]).is_ok() {
            let _ = waitpid(self.pid, None);
        }
    }
}

/// Keeps a kill by process group or by name from reaching the watchdog too, and lets go of the
/// pipes whose end the stub's caller waits for.
fn detach() -> Result<()> {
    setsid()?;
    nix::sys::prctl::set_name(c"bootpack-watch")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    Ok(dup2_stdin(&null).and(dup2_stdout(&null)).and(dup2_stderr(&null))?)
}

fn report_kill(executor: ProcessId, stub: Option<&RunRequest>) -> Result<()> {
    // The pipe closes a moment before the kernel has finished with the process.
    while executor.is_alive() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    RebootRequest::withdraw_if_abandoned();
    let own = records::runs(None)?.into_iter().filter(|run| run.began.executor == executor);
    let Some(name) = own.map(|run| run.name().clone()).min_by_key(|name| name.is_unverified())
    else {
        return Ok(());
    };
    // A run that has taken the lock since then does all of this itself.
    let Some(_lock) = Lock::try_acquire(&name)? else { return Ok(()) };
    let Some(mut run) =
        records::read(&paths::record(&name))?.filter(|run| run.began.executor == executor)
    else {
        return Ok(());
    };
    if run.report().state == State::Rebooting {
        // Nothing is left to notice a reboot that never comes.
        run.began.report.state = State::Running;
        records::close(&run);
    }
    let running_step = run.running_step().map(|step| lineage::marks(&name, &step.id));
    let run = run.closed();
    if stub.is_none_or(|stub| stub.lineage.announces()) {
        notice::update(Some(&run));
    }
    let attribute = (stub.and_then(|stub| stub.attribute.clone()))
        .unwrap_or_else(|| attribute_name(&run.report().bundle));
    let proxy = match stub {
        Some(stub) => stub.proxy.clone(),
        None => source::cached_manifest(&run.report().digest).and_then(|manifest| manifest.proxy),
    };
    let platform = platform::detect(&run.began.store, reboot::is_pretended());
    let origin = RunOrigin { store: run.began.store.clone(), proxy, name };
    Reporter::start(platform, attribute, origin, move || run.clone().into_report()).finish();
    running_step.inspect(|marks| _ = process::end_leftovers(marks));
    // Only now, or the step could go on with bytes from the network.
    relay::start_if_needed(executor)
}
