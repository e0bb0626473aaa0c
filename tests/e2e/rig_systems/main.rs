//! One bundle on the releases of Debian that stand in for the oldest and the newest supported
//! systems. `rig_options` has the same and more on Debian 12.

mod trial;

use bootpack_tests::cloud::Cloud;
use bootpack_tests::rig::{Container, Guest, Rig};
use bootpack_tests::{Author, Mirror, author, tools};

const PACKAGES_UNITS_AND_FILES: &str = r#"
docker: {enabled: true, daemon_config: '{"debug": true}'}
local_ssd_filesystem: {mountpoint: /ssd}
runners:
- {type: data, destination: /etc/site/placed, content: placed, mode: "0640", group: daemon}
- {type: shell, destination: once.sh, run: once, content: "echo once >>/root/ran"}
"#;

const PLAYBOOK: &str = r#"
- type: ansible-local
  destination: site.yml
  run: once
  content: |
    - hosts: localhost
      tasks:
      - ansible.posix.sysctl:
          {name: debian, value: "{{ ansible_distribution_major_version }}", sysctl_file: /root/set, reload: false}
"#;

/// A guest that fetches its bundle from a bucket with its own curl, and its packages from a mirror.
struct Node {
    guest: Container,
    author: Author,
    cloud: Cloud,
    _mirror: Mirror,
    _rig: Rig,
}

impl Node {
    fn new(release: &str) -> Option<Self> {
        tools::cached(&format!("guest/{release}/stamp"))?;
        let rig = Rig::enter()?;
        let (mirror, cloud) = (Mirror::start(&rig)?, Cloud::start());
        cloud.create_bucket("site");
        let (guest, author) = (Container::from_cache(&rig, release), author!(cloud.author_env()));
        Some(Self { guest, author, cloud, _mirror: mirror, _rig: rig })
    }

    /// Boots twice, and checks all that [`PACKAGES_UNITS_AND_FILES`] asks for.
    fn boot_and_reboot(&mut self, spec: &str) {
        self.guest.write("/root/stub", self.author.publish(spec, &["--store", "gs://site"]));
        let variables =
            self.cloud.vm_env().into_iter().map(|(name, value)| format!("{name}={value} "));
        let run = variables.collect::<String>() + "BOOTPACK_RETRY_SECONDS=0 bash /root/stub";
        self.guest.boot();
        self.guest.run(&run).success();
        self.guest.reboot();
        let units =
            self.guest.sh("systemctl start docker; systemctl is-active docker mount-localssd-raid");
        assert_eq!(units, "active\nactive");
        self.guest.run(&run).success();

        assert_eq!(self.guest.sh("systemctl is-enabled docker"), "enabled");
        assert_eq!(
            self.guest.sh("stat -c '%a %G' /etc/site/placed; cat /root/ran"),
            "640 daemon\nonce"
        );
        self.guest.sh("bootpack-vm status && grep debug /etc/docker/daemon.json");
    }
}

fn boots_with_apt_and_ansible(major: u32, ansible: &str) {
    let Some(mut node) = Node::new(&format!("debian{major}")) else { return };
    let cached = Mirror::URL.replace("packages/mirror", &format!("guest/debian{major}"));
    node.guest.write("/etc/apt/sources.list", format!("deb [trusted=yes] {cached}/debs ./\n"));
    let mirrors =
        Mirror::SETTINGS.replace("packages/pypi/simple", &format!("guest/debian{major}/pypi"));

    node.boot_and_reboot(&format!("{PACKAGES_UNITS_AND_FILES}{PLAYBOOK}{mirrors}"));

    assert_eq!(node.guest.sh("cat /root/set"), format!("debian={major}"));
    node.guest.run("dpkg -s python3-venv docker-ce && ansible --version").success().says(ansible);
}

#[test]
fn debian_11() {
    boots_with_apt_and_ansible(11, "core 2.15");
}

#[test]
fn debian_13() {
    boots_with_apt_and_ansible(13, "core 2.18");
}

/// Debian 11's dnf 4.5 is the nearest to Rocky Linux 8's that can be had.
#[test]
fn debian_11_as_rocky_8_installs_rpms() {
    let Some(mut node) = Node::new("debian11") else { return };
    Mirror::pose_as_el(&node.guest, "rocky", "8.10");

    node.boot_and_reboot(&format!("{PACKAGES_UNITS_AND_FILES}{}", Mirror::SETTINGS));

    node.guest
        .run("dnf --version && rpm -q docker-ce")
        .success()
        .says("4.5.")
        .says("docker-ce-1-1");
}
