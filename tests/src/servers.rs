//! The hosts that a test's scripts download from, all at one loopback address of their own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::Finished;

const HOSTS: [&str; 4] = ["files.test", "cdn.test", "live.test", "storage.googleapis.com"];

/// Serves until it is stopped or dropped. `servers.py` says what special paths there are.
pub struct Servers {
    folder: TempDir,
    address: String,
    process: Child,
}

impl Servers {
    pub fn start() -> Self {
        crate::tools::require_isolation();
        let folder = TempDir::new().unwrap();
        let address = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
        let names = HOSTS.map(|host| format!("DNS:{host}")).join(",");
        let make_keys = format!(
            "mkdir www
            new() {{ openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 90 \"$@\"; }}
            new -subj /CN=servers -keyout ca.key -out ca.pem
            new -subj /CN=host -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key \
              -addext subjectAltName={names} -addext basicConstraints=CA:FALSE
            cat host.key >>host.pem"
        );
        Finished::of(Command::new("bash").args(["-ec", &make_keys]).current_dir(&folder)).success();
        let mut process = Command::new("setpriv")
            .args(["--pdeathsig", "KILL", "/usr/bin/python3", "-c", include_str!("servers.py")])
            .arg(&address)
            .args(["www", "host.pem"].map(|name| folder.path().join(name)))
            .stdout(Stdio::piped())
            .stderr(fs::File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let this = Self { folder, address, process };
        assert_eq!(line, "ready\n", "{}", this.log());
        this
    }

    /// A script that makes a Debian machine find and trust these hosts.
    pub fn introduction(&self) -> String {
        let authority = fs::read_to_string(self.folder.path().join("ca.pem")).unwrap();
        format!(
            "echo '{} {}' >>/etc/hosts
            printf %s '{authority}' | tee /usr/local/share/ca-certificates/servers.crt >>/etc/ssl/certs/ca-certificates.crt",
            self.address,
            HOSTS.join(" ")
        )
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("www").join(name)
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Runs a script in the folder that is served.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", script]).current_dir(self.path(""));
        Finished::of(&mut bash).success().stdout
    }

    /// Adds a commit with this file to the repository, and tags it.
    pub fn commit(&self, repository: &str, name: &str, content: &str, tag: &str) {
        self.put(&format!("{repository}.work/{name}"), content);
        self.sh(&format!(
            "git init -q -b trunk --bare {repository}
            git() {{ command git --git-dir={repository} --work-tree={repository}.work -c user.name=test -c user.email=test@files.test \"$@\"; }}
            git add -A && git commit -qm {tag} && git tag {tag}"
        ));
    }

    /// A line for each request so far.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn stop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.stop();
    }
}
