//! The quick tier: an overlay of `/` in its own namespaces, standing in for a VM.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{Finished, author, tools};

pub(crate) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Given a bare name and a `PATH` of its own, `Command` would fork the whole test program.
pub(crate) const NSENTER: &str = "/usr/bin/nsenter";
/// What could reach past the namespaces to the real machine.
const DROPPED: &str = "-mknod,-sys_module,-sys_time,-sys_rawio,-dac_read_search";

/// Keeps its disk across [`Machine::reboot`], and sees every [`crate::Author`]'s folder read-only.
pub struct Machine {
    power: Power,
    env: Vec<(String, String)>,
    disk: TempDir,
    may_configure_networks: bool,
}

struct Power {
    unshare: Child,
    init_pid: String,
}

impl Machine {
    /// `env` points the machine at a fake cloud, whose network it then shares.
    pub fn start<K: ToString, V: ToString>(env: impl IntoIterator<Item = (K, V)>) -> Self {
        Self::start_in(Path::new("/dev/shm"), env)
    }

    /// With no network at all, for folder stores.
    pub fn offline() -> Self {
        Self::start::<&str, &str>([])
    }

    /// As [`Self::offline`], for `bootpack try`, which sets up the network of its own sandbox.
    pub fn offline_for_trials() -> Self {
        let mut machine = Self::offline();
        machine.may_configure_networks = true;
        machine
    }

    /// With its disk in `folder` rather than in memory.
    pub fn start_in<K: ToString, V: ToString>(
        folder: &Path,
        env: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        tools::require_isolation();
        let env: Vec<_> = env.into_iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
        let disk = TempDir::with_prefix_in("bootpack-machine-", folder).unwrap();
        Self {
            power: Power::on(disk.path(), has_cloud(&env)),
            env,
            disk,
            may_configure_networks: false,
        }
    }

    /// Ends every process and mount, empties `/run` and changes the boot id.
    pub fn reboot(&mut self) {
        self.power.off();
        self.power = Power::on(self.disk.path(), has_cloud(&self.env));
    }

    /// Lets an offline machine reach servers of its own, until its next reboot.
    pub fn enable_loopback(&self) {
        let enter = ["--target", &self.power.init_pid, "-n", "ip", "link", "set", "lo", "up"];
        Finished::of(Command::new(NSENTER).args(enter).env("PATH", PATH)).success();
    }

    /// For every later command.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    /// Runs a stub as a VM would, and waits for it and for its pipes to close.
    pub fn boot(&self, stub: &str) -> Finished {
        Finished::of(&mut self.stub_command(stub))
    }

    /// For a test that starts a stub without waiting for it.
    pub fn stub_command(&self, stub: &str) -> Command {
        let path = format!("/run/stub-{}.sh", fastrand::u64(..));
        self.write(&path, stub);
        let mut command = self.command("bash");
        command.arg(path);
        command
    }

    pub fn sh(&self, script: &str) -> Finished {
        Finished::of(self.command("bash").args(["-c", script]))
    }

    /// A program inside the machine, with a boot's bare environment. The child is a go-between:
    /// to signal the program, run `kill` or `pkill` inside.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(NSENTER);
        command.args(["--target", &self.power.init_pid, "-m", "-p", "-u", "-i", "-n", "--"]);
        let dropped =
            format!("{DROPPED}{}", if self.may_configure_networks { "" } else { ",-net_admin" });
        command.args(["setpriv", "--bounding-set", &dropped, "--", program]);
        command.env_clear().env("PATH", PATH).envs(self.env.iter().cloned()).stdin(Stdio::null());
        command
    }

    /// Where the test can look at one of the machine's files. Private, because an absolute link
    /// on the way would lead out of the machine: writes must be made from inside.
    fn outside_path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.power.init_pid).into()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.outside_path(path).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        String::from_utf8(self.read_bytes(path)).unwrap()
    }

    #[track_caller]
    pub fn read_bytes(&self, path: &str) -> Vec<u8> {
        let output = self.command("cat").arg(path).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Of the link itself, where the path is one.
    #[track_caller]
    pub fn metadata(&self, path: &str) -> fs::Metadata {
        self.outside_path(path).symlink_metadata().unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    #[track_caller]
    pub fn mode(&self, path: &str) -> u32 {
        self.metadata(path).mode() & 0o7777
    }

    /// Creates the parents too.
    #[track_caller]
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let script = r#"[[ -d ${1%/*}/ ]] || mkdir -p "${1%/*}"; exec cat >"$1""#;
        let mut command = self.command("bash");
        Finished::with_input(command.args(["-c", script, "write", path]), content.as_ref())
            .success();
    }
}

fn has_cloud(env: &[(String, String)]) -> bool {
    let has = |wanted| env.iter().any(|(name, _)| name == wanted);
    has("GCE_METADATA_HOST") && has("STORAGE_EMULATOR_HOST")
}

impl Power {
    fn on(disk: &Path, shares_network: bool) -> Self {
        let mut unshare = Command::new("/usr/bin/unshare")
            .args(["--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child"])
            .args((!shares_network).then_some("--net"))
            .args(["bash", "-c", include_str!("power-on.sh"), "power-on"])
            .args([disk, &author::homes(), &tools::cache()])
            .env("PATH", PATH)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("unshare, from util-linux, is needed");
        let mut line = String::new();
        BufReader::new(unshare.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "cannot make a sandbox: these tests need root (see tests/run)");
        Self { unshare, init_pid: line.trim().to_owned() }
    }

    fn off(&mut self) {
        // Waiting closes process 1's input, which ends it and so the whole machine.
        let _ = self.unshare.wait();
    }
}

impl Drop for Power {
    fn drop(&mut self) {
        self.off();
    }
}
