//! The package repositories that `tests/setup/packages.sh` builds, served inside a [`Rig`].

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::rig::{Container, Rig};
use crate::tools;

/// Not 127.0.0.1, which `http_no_proxy` exempts by default.
const ADDRESS: (&str, u16) = ("127.0.0.2", 8000);

/// Serves until it is dropped.
pub struct Mirror {
    server: Child,
    log: NamedTempFile,
}

impl Mirror {
    pub const URL: &str = "http://127.0.0.2:8000/packages/mirror";

    /// The lines of a spec that send every built-in option here.
    pub const SETTINGS: &str = "
package_mirrors:
  docker_repository: http://127.0.0.2:8000/packages/mirror/docker
  docker_key: http://127.0.0.2:8000/packages/mirror/key.asc
  agents_repository: http://127.0.0.2:8000/packages/mirror/google
  agents_key: http://127.0.0.2:8000/packages/mirror/key.asc
  rdma_repository: http://127.0.0.2:8000/packages/mirror/rdma/el8
  rdma_key: http://127.0.0.2:8000/packages/mirror/key.asc
  pip_index: http://127.0.0.2:8000/packages/pypi/simple
";

    #[track_caller]
    pub fn start(_rig: &Rig) -> Option<Self> {
        tools::cached("packages/pypi/stamp")?;
        let log = NamedTempFile::new().unwrap();
        let mut server = Command::new("setpriv")
            .args(["--pdeathsig", "KILL", "/usr/bin/python3", "-m", "http.server", "--bind"])
            .args([ADDRESS.0, &ADDRESS.1.to_string()])
            .current_dir(tools::cache())
            .stdout(Stdio::null())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        while TcpStream::connect(ADDRESS).is_err() {
            assert_eq!(server.try_wait().unwrap(), None, "{:?}", fs::read_to_string(&log));
            std::thread::sleep(Duration::from_millis(50));
        }
        Some(Self { server, log })
    }

    /// The real Ansible 8.7.0 and pip, for the guest's Python.
    pub fn wheels() -> PathBuf {
        tools::cache().join("packages/pypi/wheels")
    }

    /// The path of every request so far.
    pub fn requests(&self) -> Vec<String> {
        let log = fs::read_to_string(&self.log).unwrap();
        let path = |line: &str| Some(line.split_once("\"GET ")?.1.split(' ').next()?.to_owned());
        log.lines().filter_map(path).collect()
    }

    /// Gives the guest's apt the debs that `tests/setup/guest.sh` keeps, in place of Debian's own.
    pub fn serve_debian(guest: &Container) {
        let source = "deb [trusted=yes] http://127.0.0.2:8000/guest/base/debs ./\n";
        guest.write("/etc/apt/sources.list", source);
    }

    /// Has the guest claim to be of the RHEL family, so that its real dnf and rpm are used.
    pub fn pose_as_el(guest: &Container, id: &str, version: &str) {
        let kin = if id == "rhel" { "fedora" } else { "rhel centos fedora" };
        let os_release = format!("ID={id}\nID_LIKE=\"{kin}\"\nVERSION_ID={version}\n");
        guest.write("/usr/lib/os-release", os_release);
        guest.write("/etc/dnf/vars/releasever", version);
        let url = Self::URL;
        let base = format!("[base]\nname=base\nbaseurl={url}/el\ngpgkey={url}/key.asc\n");
        guest.write("/etc/yum.repos.d/base.repo", base);
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
