//! `bootpack try` in other systems' roots. It runs inside a throw-away machine, as in `boot`.

use std::fs;

use bootpack_tests::{Author, Finished, Machine, author, tools};
use serde_json::json;

const UNIT_REBOOT_AND_SECRET: &str = r#"
runners:
- {type: data, destination: /etc/site.key, secret: projects/p/secrets/key}
- type: data
  destination: /etc/systemd/system/site.service
  content: |
    [Service]
    ExecStart=/bin/sh -c 'cp /etc/site.key /run/seen-by-unit; exec sleep infinity'
    [Install]
    WantedBy=multi-user.target
- {type: shell, destination: enable.sh, content: systemctl enable site && touch /run/old, reboot: true}
- type: shell
  destination: look.sh
  content: |
    set -e; systemctl is-active site; test ! -e /run/old
    ! mount -t tmpfs x /mnt 2>/dev/null; test ! -w /proc/sys/vm/swappiness
    . /etc/os-release; echo "on $VERSION_ID the unit saw $(wc -c </run/seen-by-unit) bytes"
"#;

struct Laptop {
    machine: Machine,
    author: Author,
    root: String,
}

impl Laptop {
    fn with_root(name: &str) -> Option<Self> {
        let root = tools::cached(&format!("guest/{name}/root"))?.display().to_string();
        Some(Self { machine: Machine::offline_for_trials(), author: author!(), root })
    }

    fn trial(&self, spec: &str, flags: &str) -> Finished {
        let spec = self.author.write("spec.yaml", spec);
        self.machine.sh(&format!("{:?} try {spec:?} {flags}", env!("CARGO_BIN_EXE_bootpack")))
    }
}

#[test]
fn a_unit_a_reboot_and_a_secret_are_real_and_neither_the_host_nor_the_image_changes() {
    for (name, version) in [("debian11", 11), ("base", 12), ("debian13", 13)] {
        let Some(laptop) = Laptop::with_root(name) else { return };
        laptop.machine.sh("touch /run/start").success();

        let flags = format!("--image {:?} --boot --secret key=123456789 --json", laptop.root);
        let tried = laptop.trial(UNIT_REBOOT_AND_SECRET, &flags).success();

        let result = tried.says(&format!("on {version} the unit saw 9 bytes")).json();
        assert_eq!((&result["state"], &result["reboots"]), (&json!("succeeded"), &json!(1)));
        let enabled = "/etc/systemd/system/multi-user.target.wants/site.service";
        assert!(
            result["changes"]
                .as_array()
                .unwrap()
                .contains(&json!({"path": enabled, "change": "added"}))
        );
        let left = format!(
            "find /etc /usr /var {:?} -cnewer /run/start -not -path '/var/tmp*'; pgrep -a 'systemd|sleep' | grep -v ^1",
            laptop.root
        );
        assert_eq!(laptop.machine.sh(&left).stdout, "");
    }
}

#[test]
fn the_guide_s_command_makes_an_image_of_a_running_system() {
    let Some(laptop) = Laptop::with_root("debian13") else { return };
    let page = fs::read_to_string(tools::checkout().join("docs/guides/no-egress.md")).unwrap();
    let on_vm = |line| str::strip_prefix(line, "gcloud compute ssh new-vm -- sudo ");
    let command = page.lines().find_map(on_vm).unwrap();
    let root = &laptop.root;
    let mounts = format!("mount -t proc proc {root}/proc; mount --rbind /dev {root}/dev");
    let script = format!("cd /srv; unshare --mount sh -ec '{mounts}; chroot {root} {command}'");
    laptop.machine.sh(&script).success();

    let spec = "runners: [{type: shell, destination: look.sh, content: cat /etc/os-release}]";
    laptop.trial(spec, "--image /srv/vm-root.tar").success().says("trixie");
}

#[test]
fn a_tarball_and_a_saved_container_image_serve_as_the_root() {
    let Some(laptop) = Laptop::with_root("debian11") else { return };
    let make = r#"set -e; mkdir -p /made/{top/{etc,opt/gone},saved/blobs/sha256}; cd /made
        tar cf saved/blobs/sha256/low -C "$0" --exclude=./usr/{share,lib/python3*} --exclude=./var/{cache,lib} . -C /made/top ./opt
        gzip -1 <saved/blobs/sha256/low >root.tgz
        touch top/opt/.wh.gone; rmdir top/opt/gone; echo upper >top/etc/issue
        ln -s /made top/out; tar cf upper.tar -C top .
        rm top/out; mkdir top/out; touch top/out/escaped; tar rf upper.tar -C top ./out/escaped
        gzip <upper.tar >saved/blobs/sha256/up; tar cf saved/blobs/sha256/empty -T /dev/null
        mkdir more more/made; tar rf saved/blobs/sha256/low -C more ./made
        cd saved; echo '{}' >oci-layout
        echo '{"manifests": [{"digest": "sha256:image"}]}' >index.json
        echo '{"layers": [{"digest": "sha256:low"}, {"digest": "sha256:up"}]}' >blobs/sha256/image
        tar cf ../oci.tar .
        echo '[{"Layers": ["blobs/sha256/low", "blobs/sha256/empty", "blobs/sha256/up"]}]' >manifest.json"#;
    Finished::of(laptop.machine.command("bash").args(["-c", make, &laptop.root])).success();
    let spec = "{base: debian@11, runners: [{type: shell, destination: a, content: 'echo saw $(head -c 5 /etc/issue) $(ls /opt).'}]}";

    laptop.trial(spec, "--image /made/root.tgz").success().says("saw Debia gone.");
    for saved in ["/made/oci.tar", "/made/saved"] {
        laptop.trial(spec, &format!("--image {saved}")).success().says("saw upper .");
    }
    assert!(!laptop.machine.exists("/made/escaped"));
    for (image, cause) in [
        ("/made/top", "no /bin/bash"),
        ("/made/saved/index.json", "neither a zip nor a tar archive"),
        ("/made/missing", "No such file"),
    ] {
        laptop.trial(spec, &format!("--image {image}")).failure().says(cause).says("[bad-image]");
    }
}

#[test]
fn the_real_dockerd_starts_with_the_spec_s_settings() {
    let Some(laptop) = Laptop::with_root("base") else { return };
    let install = r#"set -e; rsync -a --no-devices "$0/" /image; cd /image; cp -r "$0/../debs" .; mount --bind /dev dev
        printf '#!/bin/sh\nexit 101\n' >usr/sbin/policy-rc.d; chmod +x usr/sbin/policy-rc.d
        chroot . bash -c 'dpkg -i debs/{containerd,docker,iptables,libip6,libn,netbase,runc,tini}*'
        umount dev"#;
    Finished::of(laptop.machine.command("bash").args(["-c", install, &laptop.root])).success();
    let spec = r#"
docker: {enabled: true, daemon_config: '{"labels": ["site=hpc"]}'}
runners: [{type: shell, destination: a, content: "docker info --format 'labels {{.Labels}}'"}]"#;

    laptop.trial(spec, "--image /image --boot").success().says("labels [site=hpc]");
    laptop.machine.enable_loopback();
    let shared = laptop.trial(spec, "--image /image --boot --network");
    shared.failure().says("leave out --network");
}
