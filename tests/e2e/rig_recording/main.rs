//! `script_downloads` with the real package managers, and with Debian's own archive.

mod clients;
mod debian;
mod options;

use bootpack_tests::rig::{Container, Guest, Rig};
use bootpack_tests::{Author, Servers, author};
use serde_json::{Value, json};

struct Lab {
    author: Author,
    servers: Servers,
    rig: Rig,
}

impl Lab {
    fn new() -> Option<Self> {
        let rig = Rig::enter()?;
        Some(Self { author: author!(), servers: Servers::start(), rig })
    }

    fn guest(&self, root: &str) -> Container {
        let mut guest = Container::from_cache(&self.rig, root);
        guest.share(self.author.home());
        guest.write("/etc/dpkg/dpkg.cfg.d/quick", "force-unsafe-io\n");
        std::fs::remove_file(
            guest
                .path("/etc/systemd/system/multi-user.target.wants/google-startup-scripts.service"),
        )
        .unwrap();
        guest.boot();
        guest.sh(&self.servers.introduction());
        guest
    }

    #[track_caller]
    fn publish(&self, mode: &str, spec: &Value) -> String {
        let mut spec = spec.clone();
        spec["script_downloads"] = json!(mode);
        self.author.publish_to_folder(&spec.to_string())
    }

    /// Returns the stub that is pinned to the guest's recording.
    #[track_caller]
    fn pin(&self, guest: &mut Container, spec: &Value) -> String {
        self.take_in(guest);
        self.publish("pinned", spec)
    }

    /// The guest's recording takes the place of any other.
    #[track_caller]
    fn take_in(&self, guest: &mut Container) {
        guest.sh("bootpack-vm recording -o /srv/recording.tar");
        let file = guest.path("/srv/recording.tar");
        self.author
            .run(&["record", "spec.yaml", "--update", "--from", file.to_str().unwrap()])
            .success();
    }
}
