//! Three processes make a trial. `bootpack try` stays outside. A builder enters new namespaces,
//! assembles the root, and says what is run in it. Process 1 of the sandbox runs that.

mod cgroup;
mod changes;
mod image;
mod init;
mod machine;
mod network;
mod protocol;
mod root;
mod services;
mod shell;

use std::path::Path;
use std::process::Stdio;
use std::{env, fs};

use anyhow::{Context, Result};
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;
use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, getegid, geteuid};

use self::changes::Snapshot;
use self::machine::Machine;
use self::protocol::{Output, TRIAL_VARIABLE};
use self::root::Root;
use super::{Boot, EARLIER_STUB, FOLDER, Outcome, RECORDING, STUB, Trial, Unavailable};
use crate::codes;
use crate::console::{note, print_json};
use crate::files::OnInterrupt;

#[derive(clap::Args)]
pub struct StageArgs {
    #[arg(long)]
    init: bool,
}

/// Runs the trial's stub, whose output goes to standard error as it comes.
pub fn boot(trial: &Trial) -> Result<Outcome> {
    let (builder, _cleanup) = OnInterrupt::create(|| {
        let builder = (protocol::stage(trial)?.stdout(Stdio::piped()).spawn())
            .with_code(codes::SANDBOX_FAILED, || "cannot start the sandbox")?;
        let id = Pid::from_raw(builder.id().try_into()?);
        // The builder must have ended before the trial's folder is removed. Process 1 ends with it.
        let end = move || {
            let _ = kill(id, Signal::SIGKILL).and_then(|()| waitpid(id, None));
        };
        Ok((builder, end))
    })?;
    let output = builder.wait_with_output()?;
    ensure_with!(
        output.status.success(),
        codes::SANDBOX_FAILED,
        "the sandbox ended early ({})",
        output.status
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Runs the builder or process 1.
pub fn run_stage(args: &StageArgs) -> Result<()> {
    set_pdeathsig(Signal::SIGKILL)?;
    let trial: Trial = serde_json::from_str(&env::var(TRIAL_VARIABLE)?)?;
    if args.init { init::run(&trial) } else { print_json(&build(&trial)?) }
}

fn build(trial: &Trial) -> Result<Outcome> {
    let unprivileged = match enter_namespaces(trial)
        .and_then(|it| root::make_scratch(trial).map(|()| it))
    {
        Ok(true) if trial.systemd => {
            let (reason, help) = ("--boot needs root".to_owned(), "run it with sudo".to_owned());
            return Ok(Outcome::Unavailable(Unavailable { reason, help }));
        }
        Ok(unprivileged) => unprivileged,
        Err(error) => return Ok(unavailable(&error)),
    };
    let system = match &trial.image {
        Some(path) => image::open(path, &root::scratch(trial), !unprivileged, trial.systemd),
        None => Ok("/".into()),
    };
    let system = match system {
        Ok(system) => system,
        Err(error) => return Ok(Outcome::BadImage(format!("{error:#}"))),
    };
    let started = Root::assemble(trial, &system, unprivileged)
        .and_then(|root| Ok((root, Machine::start(trial, services::start(trial)?)?)));
    match started {
        Ok((root, machine)) => Ok(Outcome::Booted(run(trial, &root, machine, unprivileged)?)),
        Err(error) => Ok(unavailable(&error)),
    }
}

fn run(trial: &Trial, root: &Root, mut machine: Machine, unprivileged: bool) -> Result<Boot> {
    let [stub, earlier] = [STUB, EARLIER_STUB].map(|name| format!("{FOLDER}/{name}"));
    let (boot, boot_earlier) = (["bash", &stub], ["bash", &earlier]);
    machine.run(&["bash", "-c", &network::names_script(trial)], Output::Captured)?;
    let mut before = Snapshot::take(root)?;
    let is_of_earlier =
        trial.has_earlier && !machine.run_through_reboots(&boot_earlier, &boot_earlier)?;
    let stub_succeeded = if is_of_earlier {
        false
    } else if trial.has_earlier {
        before = Snapshot::take(root)?;
        note!("\nThe earlier spec has booted. The update follows.");
        machine
            .run_through_reboots(&["bootpack-vm", "update", "--reboot", "--stub", &stub], &boot)?
    } else {
        machine.run_through_reboots(&boot, &boot)?
    };
    let status = machine.status()?;
    let changes = Snapshot::take(root)?.changes_since(&before, trial.systemd);
    if trial.records && stub_succeeded {
        let file = trial.folder.join(RECORDING);
        if !machine.run_into(&["bootpack-vm", "recording", "-o", "-"], &file)? {
            fs::remove_file(file)?;
        }
    }
    if trial.shell {
        note!("\nThis is a shell in the sandbox. `exit` ends the trial.");
        machine.run(&["bash"], Output::Interactive)?;
    }
    Ok(Boot {
        stub_succeeded,
        is_of_earlier,
        reboots: machine.reboots,
        status,
        changes,
        unprivileged,
    })
}

/// Returns whether it took a user namespace.
fn enter_namespaces(trial: &Trial) -> Result<bool> {
    let mut flags = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS;
    flags.set(CloneFlags::CLONE_NEWNET, !trial.network);
    // Mounting cgroups in the host's namespace would reset the host's mount options for them.
    flags.set(CloneFlags::CLONE_NEWCGROUP, trial.systemd);
    match unshare(flags) {
        Err(Errno::EPERM) => {}
        entered => return entered.map(|()| false).context("cannot make namespaces"),
    }
    let (user, group) = (geteuid(), getegid());
    unshare(flags | CloneFlags::CLONE_NEWUSER).context("cannot make a user namespace")?;
    let maps = [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("0 {user} 1")),
        ("gid_map", format!("0 {group} 1")),
    ];
    for (file, text) in maps {
        fs::write(Path::new("/proc/self").join(file), text)
            .context("cannot become root in a user namespace")?;
    }
    Ok(true)
}

fn unavailable(error: &anyhow::Error) -> Outcome {
    let switches = [
        ("kernel/apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel/unprivileged_userns_clone", "0", "1"),
        ("user/max_user_namespaces", "0", "1000"),
    ];
    let is_off = |(name, off, _): &(&str, &str, &str)| {
        fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|value| value.trim() == *off)
    };
    let help = match switches.into_iter().find(is_off) {
        Some((name, _, on)) => format!(
            "run it with sudo, or allow user namespaces: sudo sysctl {}={on}",
            name.replace('/', ".")
        ),
        None => "run it with sudo; a container must be started with --privileged; an ordinary \
                 user needs Linux 5.11 or later"
            .to_owned(),
    };
    Outcome::Unavailable(Unavailable { reason: format!("{error:#}"), help })
}
