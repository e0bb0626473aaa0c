//! The built-in options where no systemd or package manager is needed.

mod ansible;
mod files;
mod images;
mod lint;
mod outcomes;
mod ssh;
mod undo;

use bootpack_tests::{Author, Finished, Machine, author};

/// An offline machine with a stand-in for dockerd, and the author whose bundles it boots.
struct Node {
    author: Author,
    machine: Machine,
}

impl Node {
    fn new() -> Self {
        let machine = Machine::offline();
        let dockerd = include_str!("../../setup/packages/dockerd.sh");
        let node = Self { author: author!(), machine };
        node.add_program("/usr/local/sbin/dockerd", dockerd);
        let unit = include_str!("../../setup/packages/docker.service");
        node.machine.write("/usr/local/lib/systemd/system/docker.service", unit);
        node
    }

    #[track_caller]
    fn boot(&self, spec: &str) -> Finished {
        self.machine.boot(&self.author.publish_to_folder(&format!("runners: []\n{spec}")))
    }

    fn add_program(&self, path: &str, text: &str) {
        self.machine.write(path, text);
        self.sh(&format!("chmod 755 {path}"));
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.machine.sh(&format!("set -eo pipefail\n{script}")).success().stdout.trim().to_owned()
    }

    fn steps_that_acted(&self) -> Vec<String> {
        outcomes::steps_that_acted(&self.sh(outcomes::STATUS))
    }
}
