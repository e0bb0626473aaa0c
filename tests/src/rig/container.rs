//! A guest under `systemd-nspawn`: real systemd, reboots and package managers, in a second.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::mount::{MntFlags, MsFlags, mount, umount2};

use super::{Guest, Rig, bound_to_thread, read_lossy, succeed, wait_for};
use crate::Finished;
use crate::machine::{NSENTER, PATH};

/// Debian without Docker, on an overlay that lasts between boots. It shares the rig's network, so
/// the test's servers are at 127.0.0.1.
pub struct Container {
    folder: PathBuf,
    /// The cached root, which the overlay leaves unchanged.
    lower: PathBuf,
    /// nspawn arranges the cgroup that it starts in, so it gets one of its own.
    cgroup: PathBuf,
    nspawn: Option<Child>,
    init_args: Vec<String>,
}

impl Container {
    /// A new Debian 12 machine, switched off, in which Google's script runner is disabled.
    pub fn new(rig: &Rig) -> Self {
        let container = Self::from_cache(rig, "base");
        let disable = ["disable", "google-startup-scripts.service", "--root"];
        succeed(Command::new("systemctl").args(disable).arg(container.path("/")));
        container
    }

    /// A new machine, switched off, from a root that `tests/setup` built, such as `debian11`.
    pub fn from_cache(rig: &Rig, name: &str) -> Self {
        let folder = rig.new_folder();
        fs::create_dir(folder.join("upper")).unwrap();
        Self::on_overlay(rig.cache.join(name).join("root"), folder)
    }

    /// A new machine whose disk is a copy of this one's, which must be off.
    pub fn clone_disk(&self, rig: &Rig) -> Self {
        assert!(self.nspawn.is_none(), "only a guest that is off can be cloned");
        let folder = rig.new_folder();
        succeed(Command::new("cp").arg("-a").arg(self.folder.join("upper")).arg(&folder));
        Self::on_overlay(self.lower.clone(), folder)
    }

    fn on_overlay(lower: PathBuf, folder: PathBuf) -> Self {
        for name in ["work", "root", "cgroups"] {
            fs::create_dir(folder.join(name)).unwrap();
        }
        let at = folder.display();
        let layers = format!("lowerdir={},upperdir={at}/upper,workdir={at}/work", lower.display());
        for (kind, name, options) in [("overlay", "root", &*layers), ("cgroup2", "cgroups", "")] {
            mount(Some(kind), &folder.join(name), Some(kind), MsFlags::empty(), Some(options))
                .unwrap_or_else(|error| panic!("cannot mount {kind}: {error}"));
        }
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = memberships.lines().find_map(|line| line.strip_prefix("0::/")).unwrap();
        let cgroup = folder.join("cgroups").join(own).join(folder.file_name().unwrap());
        Self { folder, lower, cgroup, nspawn: None, init_args: Vec::new() }
    }

    /// Where the test finds a path of the guest's disk, whether the guest is on or off. Absolute
    /// symlinks in there lead out of the guest, and its `/run` is elsewhere.
    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.join("root").join(path.trim_start_matches('/'))
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// Shows a folder of the test's, such as a store, read-only at the same path in the guest.
    /// Call it while the guest is off.
    pub fn share(&self, folder: &Path) {
        let inside = self.path(folder.to_str().unwrap());
        fs::create_dir_all(&inside).unwrap();
        succeed(Command::new("mount").args(["--bind", "-o", "ro"]).arg(folder).arg(inside));
    }

    /// Runs a stub from a file and with no `HOME`, as its callers do. If it reboots the guest,
    /// follow with [`Guest::wait_for_reboot`] and [`Guest::boot`].
    pub fn run_stub(&mut self, stub: &str) -> Finished {
        let file = "/var/lib/rig/startup-script";
        self.write(file, stub);
        fs::set_permissions(self.path(file), fs::Permissions::from_mode(0o755)).unwrap();
        self.run(&format!("unset HOME; exec {file}"))
    }

    fn init_pid(&self) -> Option<String> {
        let pids = fs::read_to_string(self.cgroup.join("payload/init.scope/cgroup.procs")).ok()?;
        let is_init = |pid: &&str| {
            let status = read_lossy(Path::new(&format!("/proc/{pid}/status")));
            status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
        };
        pids.lines().find(is_init).map(str::to_owned)
    }
}

impl Guest for Container {
    fn power_on(&mut self) {
        assert!(!self.is_on(), "the guest is on already");
        fs::create_dir(&self.cgroup).unwrap();
        let console = File::create(self.folder.join("console")).unwrap();
        let mut nspawn = bound_to_thread("sh", "TERM");
        nspawn
            .args(["-c", r#"echo $$ >"$0/cgroup.procs" && exec systemd-nspawn "$@""#])
            .arg(&self.cgroup)
            .args(["--quiet", "--boot", "--register=no", "--keep-unit", "--console=read-only"])
            .args(["--resolv-conf=off", "--timezone=off", "--link-journal=no"])
            .arg("--machine")
            .arg(self.folder.file_name().unwrap())
            .args(["--drop-capability=CAP_MKNOD", "--directory"])
            .arg(self.path("/"))
            .args(["systemd.journald.forward_to_console=1", "systemd.show_status=0"])
            .args(&self.init_args)
            .env("SYSTEMD_NSPAWN_UNIFIED_HIERARCHY", "1")
            .env("SYSTEMD_NSPAWN_TMPFS_TMP", "0")
            .env("SYSTEMD_NSPAWN_LOCK", "0")
            .stdin(Stdio::null())
            .stdout(console.try_clone().unwrap())
            .stderr(console);
        self.nspawn = Some(nspawn.spawn().unwrap());
    }

    fn power_cut(&mut self) {
        let Some(mut nspawn) = self.nspawn.take() else { return };
        let _ = nspawn.kill();
        let _ = nspawn.wait();
        let _ = fs::write(self.cgroup.join("cgroup.kill"), "1");
        wait_for(|| remove_cgroup(&self.cgroup).ok());
    }

    fn is_on(&mut self) -> bool {
        let on = self.nspawn.as_mut().is_some_and(|nspawn| nspawn.try_wait().unwrap().is_none());
        if !on {
            self.power_cut();
        }
        on
    }

    fn run(&mut self, script: &str) -> Finished {
        let init = wait_for(|| if self.is_on() { self.init_pid().map(Some) } else { Some(None) });
        let init = init.flatten().unwrap_or_else(|| panic!("it is off\n{}", self.console_tail()));
        Finished::of(
            Command::new(NSENTER)
                .args(["--target", &init, "--all", "--root", "--wd", "--no-fork"])
                // A shutdown sends SIGSTOP to every process. An nsenter that had forked would then
                // stop itself too, and nothing would wake it.
                .args(["bash", "-c", r#"bash -c "$0"; exit"#, script])
                .env_clear()
                .envs([("PATH", PATH), ("HOME", "/root")])
                .stdin(Stdio::null()),
        )
    }

    fn console(&self) -> String {
        read_lossy(&self.folder.join("console"))
    }

    fn enable_script_runner(&mut self, env: Vec<String>) {
        self.init_args = env.iter().map(|pair| format!("systemd.setenv={pair}")).collect();
        self.init_args.push("systemd.wants=google-startup-scripts.service".to_owned());
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.power_cut();
        let unmount = |name| umount2(&self.folder.join(name), MntFlags::MNT_DETACH);
        if unmount("root").and(unmount("cgroups")).is_ok() {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

fn remove_cgroup(cgroup: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(cgroup)? {
        let path = entry?.path();
        if path.is_dir() {
            remove_cgroup(&path)?;
        }
    }
    fs::remove_dir(cgroup)
}
