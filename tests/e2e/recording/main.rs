//! `script_downloads` on the VM, with the real curl, wget, git, sudo and su.

mod apt;
mod cleaning;
mod credentials;
mod making;
mod packages;
mod replay;
#[allow(dead_code)]
#[path = "../engine/site.rs"]
mod site;

use bootpack_tests::cloud::{Role, Scope, VM_ACCOUNT};
use bootpack_tests::{Finished, Machine, Servers};
use serde_json::{Value, json};
use site::{Site, shell, with};

/// A site, and the hosts that its scripts download from.
struct Lab {
    site: Site,
    servers: Servers,
}

impl Lab {
    fn new() -> Self {
        let mut this = Self { site: Site::new(), servers: Servers::start() };
        this.new_machine();
        this
    }

    fn new_machine(&mut self) {
        self.site.machine = Machine::start(self.site.cloud.vm_env());
        let plain = "useradd -m -s /bin/sh ada
            rm -f /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/ca-certificates/update.d/*";
        self.sh(&format!("{}\n{plain}", self.servers.introduction()));
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.site.machine.sh(&format!("set -e\n{script}")).success().stdout.trim().to_owned()
    }

    fn publish(&self, mode: &str, spec: &Value) -> String {
        self.site.publish_spec(&with(spec.clone(), json!({"script_downloads": mode})), &[])
    }

    fn boot(&self, mode: &str, spec: &Value) -> Finished {
        self.site.machine.boot(&self.publish(mode, spec))
    }

    /// Gives the machine's recording to `bootpack record`.
    fn take_in(&self, flags: &[&str]) -> Finished {
        self.sh("rm -f /srv/recording.tar; bootpack-vm recording -o /srv/recording.tar");
        self.site.author.write("recording.tar", self.site.machine.read_bytes("/srv/recording.tar"));
        self.site.author.run(&[&["record", "spec.yaml", "--from", "recording.tar"], flags].concat())
    }

    /// Leaves a new machine, and returns the pinned stub.
    #[track_caller]
    fn record(&mut self, spec: &Value) -> String {
        self.boot("record", spec).success();
        self.take_in(&[]).success();
        self.new_machine();
        self.publish("pinned", spec)
    }

    fn allow_uploads(&self) {
        self.site.cloud.vm().set_scope(Scope::CloudPlatform);
        self.site.cloud.set_project_roles(VM_ACCOUNT, &[Role::ObjectAdmin]);
    }

    fn pins(&self) -> String {
        std::fs::read_to_string(self.site.author.path("bootpack.pins.json")).unwrap()
    }

    /// All that a proxy's set-up touches.
    fn system(&self) -> String {
        self.sh("cd /etc; md5sum ssl/certs/ca-certificates.crt
            find ssl/certs apt | sort | md5sum
            find profile.d sudoers.d /usr/local/share/ca-certificates ! -name bootpack-notice.sh | sort
            ls /run/bootpack/downloads /var/lib/bootpack/routes 2>/dev/null | grep -v '^$\\|:$' || true")
    }
}

fn script(text: &str) -> Value {
    json!({"runners": [shell("fetch.sh", &format!("set -e\n{text}"))]})
}
