//! Baking an image, and booting VMs from it. Runners note their names in `/trace`.

use std::collections::HashSet;

use bootpack_tests::cloud::Scope;
use bootpack_tests::rig::Act::*;
use bootpack_tests::rig::{Act, Case, Container, Guest, Vm};
use bootpack_tests::{Mirror, author};

use crate::local_ssd::{FUNCTIONS, MOUNTED_BEFORE_DOCKER, TWO_NVME, WITH_DOCKER};

const CONTROLLER: &[&str] = &["--role", "controller"];
const BAKE: &[&str] = &["--role", "controller", "--stage", "image"];
const BUILDER_ID: u64 = 7_100_000_000_000_000_017;
const SECRET: &str = "correct-horse-battery";

const SPEC: &str = r#"
install_ansible: true
docker: {enabled: true, daemon_config: '{"data-root": "/ssd/docker"}'}
local_ssd_filesystem: {mountpoint: /ssd}
configure_ssh_host_patterns: ["node-*"]
runners:
- type: shell
  destination: first.sh
  stage: image
  secrets: {LICENCE: SECRET_NAME}
  content: echo first >>/trace; echo "$LICENCE"; useradd -m ada; su - ada -c true
- {type: shell, destination: second.sh, stage: image, content: "echo second >>/trace # version 1"}
- {type: shell, destination: once.sh, run: once, content: "echo once >>/trace"}
- {type: shell, destination: any.sh, content: "echo any >>/trace"}
- {type: shell, destination: boot.sh, stage: boot, content: "echo boot >>/trace"}
- {type: shell, destination: compute.sh, roles: [compute], content: "echo compute >>/trace"}
- {type: data, destination: /etc/role, roles: [controller], stage: image, content: controller}
- {type: data, destination: /etc/licence, secret: SECRET_NAME}
"#;

/// Every setting, program and package, less what differs between any two machines.
const STATE: &str = r#"
find /etc /usr/local /usr/bin /home \( -name __pycache__ -o -name .ssh \) -prune \
  -o -printf '%p %y %m %u %l\n' | sort
find /etc /usr/local/bin /usr/local/sbin -type f ! -name machine-id ! -name mdadm.conf \
  ! -name 'shadow*' -exec sha256sum {} + | sort -k2
dpkg-query -W
"#;

fn trace(expected: &str) -> Act<'_> {
    Sh("xargs </trace; rm /trace", expected)
}

fn stock(case: &Case) -> Container {
    let guest = Container::new(&case.rig);
    Mirror::serve_debian(&guest);
    guest
}

#[test]
fn a_baked_controller_needs_no_repository_and_ends_like_a_stock_one() {
    let Some(mut case) = Case::start(author!()) else { return };
    case.cloud.vm().set_scope(Scope::CloudPlatform);
    let Some(mirror) = Mirror::start(&case.rig) else { return };
    let secret = case.cloud.add_secret("licence", SECRET);
    let spec = SPEC.replace("SECRET_NAME", &secret) + Mirror::SETTINGS;

    let mut builder = stock(&case);
    let leaks = format!(
        "sync; grep -rlsaE '{SECRET}|{BUILDER_ID}|ya29\\.' /etc /home /root /tmp /var \
            --exclude-dir=apt || true"
    );
    case.play(
        &mut builder,
        &[
            InstanceId(BUILDER_ID),
            Publish(&spec, BAKE),
            Boot,
            Succeeds,
            trace("first second once any"),
            Sh(&leaks, ""),
            Sh("find /home /root -path '*/.ssh/*'; find /etc -name licence", ""),
        ],
    );
    builder.shut_down();

    let mut unbaked = stock(&case);
    case.play(
        &mut unbaked,
        &[
            InstanceId(3),
            Publish(&spec, CONTROLLER),
            Boot,
            Succeeds,
            trace("first second once any boot"),
            // A container has no SSD, so only the image was given mdadm.
            Sh("apt-get install -y --no-install-recommends mdadm >/dev/null 2>&1", ""),
        ],
    );
    let state_of_stock = unbaked.sh(STATE);
    drop((unbaked, mirror));

    let mut clone = builder.clone_disk(&case.rig);
    case.play(
        &mut clone,
        &[
            InstanceId(2),
            Boot,
            Succeeds,
            trace("any boot"),
            Sh(&leaks, "/etc/licence"),
            Sh("cat /etc/role /etc/licence", "controllercorrect-horse-battery"),
        ],
    );
    let state_of_clone = clone.sh(STATE);
    let changed = spec.replace("version 1", "version 2");
    case.play(
        &mut clone,
        &[
            Publish(&changed, CONTROLLER),
            Boot,
            Succeeds,
            trace("second any boot"),
            Boot,
            Succeeds,
            trace("any boot"),
        ],
    );
    drop(clone);

    let only_in = |one: &str, other: &str| -> Vec<String> {
        let other: HashSet<_> = other.lines().collect();
        one.lines().filter(|line| !other.contains(line)).map(str::to_owned).collect()
    };
    let differences =
        [only_in(&state_of_clone, &state_of_stock), only_in(&state_of_stock, &state_of_clone)];
    assert!(differences.iter().all(Vec::is_empty), "{differences:#?}");

    let mut with_disks = Vm::from_image_of(&case.rig, &builder);
    case.play(
        &mut with_disks,
        &[
            FUNCTIONS,
            InstanceId(4),
            Publish(&spec, CONTROLLER),
            BlankDisks(TWO_NVME),
            Boot,
            Succeeds,
            trace("any boot"),
            Sh("mounted /ssd; systemctl is-active docker", "ext4 755 raid0 2\nactive"),
            Sh("ansible-playbook --version | grep -o 'core 2.15'", "core 2.15"),
        ],
    );
}

#[test]
fn a_bake_that_reboots_leaves_its_disks_alone_and_a_clone_mounts_them_before_docker() {
    let reboot =
        "runners: [{type: shell, destination: r.sh, reboot: true, content: echo r >>/trace}]";
    let spec = WITH_DOCKER.to_owned() + reboot;
    Case::in_vm(
        author!(),
        &[
            FUNCTIONS,
            BlankDisks(TWO_NVME),
            Publish(&spec, BAKE),
            DisksUnchangedBy(&[Boot, Reboots, Succeeds, Shows("Startup finished")]),
            BlankDisks(TWO_NVME),
            InstanceId(2),
            Publish(&spec, CONTROLLER),
            Boot,
            Succeeds,
            Sh("cat /trace; mounted /ssd; ls /ssd", "r\next4 1777 raid0 2\ndocker\nlost+found"),
            Sh(MOUNTED_BEFORE_DOCKER, ""),
        ],
    );
}
