//! Process 1 of the sandbox: moves into the root, gives up its power over the host, and runs what
//! the builder asks for. With systemd, a child goes on with that, and systemd becomes process 1.

use std::fs::Permissions;
use std::io::{IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use anyhow::{Context, Result};
use caps::{CapSet, Capability, CapsHashSet};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl::set_dumpable;
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{Pid, fork, pivot_root, sethostname, setsid};

use super::image::SYSTEMD_PATHS;
use super::protocol::{Channel, Done, Output, Ready, Request};
use super::{cgroup, root, shell};
use crate::console::warning;
use crate::sandbox::Trial;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Enough to own files and manage users, but not to mount, make devices or tune the kernel.
const KEPT: [Capability; 11] = [
    Capability::CAP_AUDIT_WRITE,
    Capability::CAP_CHOWN,
    Capability::CAP_DAC_OVERRIDE,
    Capability::CAP_FOWNER,
    Capability::CAP_FSETID,
    Capability::CAP_KILL,
    Capability::CAP_NET_BIND_SERVICE,
    Capability::CAP_SETFCAP,
    Capability::CAP_SETGID,
    Capability::CAP_SETUID,
    Capability::CAP_SYS_CHROOT,
];

/// systemd limits what its services may do. The others hold only for the sandbox's own network.
const KEPT_FOR_SYSTEMD: Capability = Capability::CAP_SETPCAP;
const KEPT_FOR_ITS_NETWORK: [Capability; 2] = [Capability::CAP_NET_ADMIN, Capability::CAP_NET_RAW];

/// The parts of /proc that reach the host's kernel.
const KERNEL_CONTROLS: [&str; 8] =
    ["acpi", "asound", "bus", "fs", "irq", "scsi", "sys", "sysrq-trigger"];
/// They would wait for a network card, or act on the metadata as if this were a real VM.
const MASKED_UNITS: [&str; 9] = [
    "NetworkManager-wait-online",
    "cloud-init",
    "cloud-init-local",
    "google-guest-agent",
    "google-osconfig-agent",
    "google-shutdown-scripts",
    "google-startup-scripts",
    "networking",
    "systemd-networkd-wait-online",
];
const LONGEST_BOOT: Duration = Duration::from_secs(120);

pub fn run(trial: &Trial) -> Result<()> {
    let mut channel = Channel::new(io::stdout().as_fd().try_clone_to_owned()?.into());
    let started =
        confine(trial).and_then(|()| if trial.systemd { start_systemd() } else { Ok(()) });
    let ready: Ready = started.map_err(|error| format!("{error:#}"));
    channel.send(&ready)?;
    while let Some(request) = channel.receive().filter(|_| ready.is_ok()) {
        let done = carry_out(&request, &mut channel).unwrap_or_else(|error| {
            // Looking at the result must not add to the noise of a boot that has failed.
            if !matches!(request.output, Output::Captured) {
                warning!("cannot run {} in the sandbox: {error:#}", request.argv[0]);
            }
            Done { success: false, stdout: String::new() }
        });
        // The shutdown ends this process too, which tells the builder of it.
        while trial.systemd && systemd_state() == "stopping" {
            thread::sleep(Duration::from_millis(100));
        }
        channel.send(&done)?;
    }
    Ok(())
}

fn confine(trial: &Trial) -> Result<()> {
    // The builder keeps its own view of the mounts, to read the layers afterwards.
    unshare(CloneFlags::CLONE_NEWNS)?;
    env::set_current_dir(root::path(trial))?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    let mount_at = |path: &str, kind: &str, flags| {
        mount(Some(kind), path, Some(kind), flags, (path == "run").then_some("mode=755"))
            .with_context(|| format!("cannot mount /{path}"))
    };
    // A user namespace that shares the host's network may not; /sys then stays empty.
    let _ = mount_at("sys", "sysfs", flags | MsFlags::MS_RDONLY);
    if trial.systemd {
        fs::write(cgroup::path(trial).join("cgroup.procs"), "0")
            .context("cannot enter a cgroup")?;
        unshare(CloneFlags::CLONE_NEWCGROUP)?;
        mount_at("sys/fs/cgroup", "cgroup2", flags)?;
        // systemd may not mount these itself, and does not start without them.
        for path in ["run", "run/lock", "dev/shm"] {
            fs::create_dir_all(path)?;
            mount_at(path, "tmpfs", MsFlags::MS_NODEV)?;
        }
        // Services set their own limits through it.
        mount_at("proc", "proc", flags)?;
        let controls = KERNEL_CONTROLS.map(|name| Path::new("proc").join(name));
        controls.iter().filter(|it| it.exists()).try_for_each(|it| root::bind_read_only(it, it))?;
        // These belong to the sandbox's own network, and dockerd does not start without them.
        if !trial.network {
            let (path, none) = ("proc/sys/net", None::<&str>);
            mount(Some(path), path, none, MsFlags::MS_BIND, none)?;
            mount(none, path, none, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | flags, none)?;
        }
    } else {
        mount_at("proc", "proc", flags | MsFlags::MS_RDONLY)?;
    }
    renew_boot_id(trial).context("cannot give the sandbox a boot id")?;
    pivot_root(".", ".").context("cannot change the root folder")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    env::set_current_dir("/")?;
    if !trial.systemd {
        empty_run().context("cannot empty /run")?;
    }
    sethostname("localhost")?;
    // Neither the author's terminal nor this process's open files may be reached from inside.
    setsid()?;
    set_dumpable(false)?;
    let mut kept = CapsHashSet::from(KEPT);
    if trial.systemd {
        kept.insert(KEPT_FOR_SYSTEMD);
        kept.extend(KEPT_FOR_ITS_NETWORK.into_iter().filter(|_| !trial.network));
    }
    for capability in caps::read(None, CapSet::Bounding)?.difference(&kept) {
        caps::drop(None, CapSet::Bounding, *capability)?;
    }
    Ok(caps::clear(None, CapSet::Inheritable)?)
}

/// The kernel is the author's, so its own id would make every boot look like the same one.
fn renew_boot_id(trial: &Trial) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(root::scratch(trial))?;
    file.write_all(&fs::read("proc/sys/kernel/random/uuid")?)?;
    file.as_file().set_permissions(Permissions::from_mode(0o444))?;
    root::bind_read_only(&file.keep()?.1, Path::new("proc/sys/kernel/random/boot_id"))
}

/// As a reboot does. This comes after the change of root, so that no link can lead to the host.
fn empty_run() -> Result<()> {
    for folder in ["/run", "/run/lock", "/dev/shm"] {
        for entry in fs::read_dir(folder).into_iter().flatten() {
            let entry = entry?;
            match entry.path() {
                path if path == Path::new("/run/lock") => {}
                path if entry.file_type()?.is_dir() => fs::remove_dir_all(path)?,
                path => fs::remove_file(path)?,
            }
        }
    }
    Ok(())
}

/// Returns in a child of systemd, once the machine is up.
fn start_systemd() -> Result<()> {
    let program = SYSTEMD_PATHS.iter().map(|path| Path::new("/").join(path)).find(|it| it.exists());
    let mut systemd = Command::new(program.context("this system has no systemd")?);
    systemd.args(["systemd.unit=multi-user.target", "systemd.firstboot=off"]);
    // Debian 13 would mount a tmpfs there, which the sandbox may not.
    systemd.arg("systemd.mask=tmp.mount");
    systemd.args(MASKED_UNITS.map(|unit| format!("systemd.mask={unit}.service")));
    systemd.env_clear().env("container", "bootpack");
    // SAFETY: this process has one thread, so no lock can be held in the child.
    if unsafe { fork() }?.is_parent() {
        let error = systemd.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).exec();
        return Err(error).context("cannot start systemd");
    }
    let start = Instant::now();
    while !matches!(&*systemd_state(), "running" | "degraded") {
        if start.elapsed() > LONGEST_BOOT {
            warning!("systemd has not finished starting the system, and the trial goes on");
            break;
        }
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

fn systemd_state() -> String {
    let answer = command("systemctl").arg("is-system-running").output();
    answer.map(|it| String::from_utf8_lossy(&it.stdout).trim().to_owned()).unwrap_or_default()
}

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", PATH).stdin(Stdio::null());
    command
}

fn carry_out(Request { argv, env, output }: &Request, channel: &mut Channel) -> Result<Done> {
    let with = |prefix: &[&str]| {
        let mut words = prefix.iter().copied().chain(argv.iter().map(String::as_str));
        let mut command = command(words.next().unwrap_or_default());
        command.args(words).envs(env.iter().cloned());
        command
    };
    let success = match output {
        Output::Captured => {
            let done = with(&[]).output()?;
            let stdout = String::from_utf8_lossy(&done.stdout).into_owned();
            return Ok(Done { success: done.status.success(), stdout });
        }
        Output::Streamed => {
            let (stream, writer) = io::pipe()?;
            let child = with(&[]).stdout(writer).stderr(Stdio::piped()).spawn();
            channel.send_stream(stream)?;
            let done = child?.wait_with_output()?;
            let _ = io::stderr().write_all(&done.stderr);
            done.status.success()
        }
        Output::Shown => run_shown(with(&[]))?,
        Output::Interactive if io::stdin().is_terminal() => {
            let (child, output, _mode) = shell::on_terminal(with(&["setsid", "--ctty"]))?;
            relay_until_end(&child, output)?
        }
        Output::Interactive => {
            let mut command = with(&[]);
            command.stdin(shell::piped_input()?);
            run_shown(command)?
        }
    };
    Ok(Done { success, stdout: String::new() })
}

/// Through a pipe, since our own standard error may be a file of the host.
fn run_shown(mut command: Command) -> Result<bool> {
    let (output, writer) = io::pipe()?;
    let child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    relay_until_end(&child, output)
}

/// Returns whether the child succeeded.
fn relay_until_end(child: &Child, mut output: impl io::Read + Send + 'static) -> Result<bool> {
    let (relaying, closed_at_end) = mpsc::channel::<()>();
    thread::spawn(move || {
        let _relaying = relaying;
        // The boot must not fail because nobody reads its output.
        io::copy(&mut output, &mut io::stderr()).or_else(|_| io::copy(&mut output, &mut io::sink()))
    });
    // As process 1 this also collects every orphan.
    let ended = loop {
        let ended = wait()?;
        if ended.pid() == Some(Pid::from_raw(child.id().try_into()?)) {
            break ended;
        }
    };
    // Something that was left in the background may keep the output open.
    let _ = closed_at_end.recv_timeout(Duration::from_secs(1));
    Ok(matches!(ended, WaitStatus::Exited(_, 0)))
}
