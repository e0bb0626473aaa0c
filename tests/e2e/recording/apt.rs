//! apt under a recording: the lists that tasks read, and the debs that are decompressed ahead.

use serde_json::{Value, json};

use crate::Lab;
use crate::site::*;

/// `build NAME COMPRESSOR TEXT` makes a deb with one file, which holds the text.
const BUILD: &str = r#"
build() {
  rm -rf work; mkdir -p work/DEBIAN work/opt
  echo "$3" >work/opt/$1
  printf '%s\n' "Package: $1" 'Version: 1' 'Architecture: all' 'Maintainer: none' \
    "Provides: any-$1" 'Description: a tool' >work/DEBIAN/control
  dpkg-deb --root-owner-group -Z$2 --build work $1.deb
}"#;

/// Notes the debs whose files the real `dpkg-deb` is asked for.
const WATCH_DPKG_DEB: &str = r#"
mv /usr/bin/dpkg-deb /usr/bin/real-dpkg-deb
install /dev/stdin /usr/bin/dpkg-deb <<'END'
#!/bin/sh
[ "$1" != --fsys-tarfile ] || real-dpkg-deb --field "$2" Package >>/srv/decompressed
exec real-dpkg-deb "$@"
END"#;

fn lab_with_repository() -> Lab {
    let lab = Lab::new();
    lab.servers.sh(&format!(
        r#"{BUILD}
        build lab-xz xz first; build lab-gzip gzip second; build lab-other xz third
        for deb in *.deb; do
          dpkg-deb --field $deb
          printf '%s\n' "Filename: $deb" "Size: $(stat -c %s $deb)" "SHA256: $(sha256sum <$deb | head -c 64)" ''
        done >Packages"#
    ));
    lab
}

fn with_source(runner: Value) -> Value {
    let source = data("/etc/apt/sources.list", "deb [trusted=yes] http://files.test/ ./\n");
    json!({"compile_playbooks": true, "install_ansible": false, "runners": [source, runner]})
}

#[test]
fn dpkg_gets_the_files_that_were_decompressed_ahead_only_for_the_very_same_deb() {
    let mut lab = lab_with_repository();
    let install = format!(
        r#"set -e; cd /srv; {BUILD}
        apt-get update
        apt-get download lab-other
        # apt would take the repository's deb in place of one that has the same version and size.
        build lab-other none 'built here'
        ahead() {{ ls /var/lib/bootpack/downloads/*/work/debs/*.tar | wc -l; }}
        [[ ! -e /usr/bin/real-dpkg-deb ]] || for _ in $(seq 600); do [[ $(ahead) == 2 ]] || sleep 0.1; done
        apt-get install -y lab-xz lab-gzip
        apt-get install -y ./lab-other.deb"#
    );
    let stub = lab.record(&with_source(once(shell("install.sh", &install))));
    lab.sh(WATCH_DPKG_DEB);
    lab.site.machine.boot(&stub).success();
    assert_eq!(lab.sh("cd /opt; cat lab-xz lab-gzip lab-other"), "first\nsecond\nbuilt here");
    assert_eq!(lab.sh("cat /srv/decompressed"), "lab-gzip\nlab-other");
    assert_eq!(lab.sh("find /var/lib/bootpack/downloads -path '*/debs*'"), "");
}

#[test]
fn a_task_finds_wildcards_and_provided_names_in_the_recordings_lists() {
    let mut lab = lab_with_repository();
    let text = "- hosts: all
  tasks:
  - apt: {name: ['lab-*z*', any-lab-other], update_cache: true}";
    let playbook = json!({"type": "ansible-local", "destination": "install.yml", "content": text});
    let stub = lab.record(&with_source(playbook));
    lab.site.machine.boot(&stub).success();
    assert_eq!(lab.sh("cd /opt; cat lab-xz lab-gzip lab-other"), "first\nsecond\nthird");
    lab.site.vm("drift").success();
}

#[test]
fn what_was_decompressed_ahead_gives_way_when_the_disk_fills() {
    let mut lab = lab_with_repository();
    let install = r#"set -e; apt-get update
        if mountpoint -q /var/lib/bootpack/downloads; then
          for _ in $(seq 600); do [[ $(ls /var/lib/bootpack/downloads/*/work/debs/*.tar | wc -l) == 2 ]] || sleep 0.1; done
          mount -o remount,size=100m /var/lib/bootpack/downloads
        fi
        apt-get install -y lab-xz lab-other"#;
    let stub = lab.record(&with_source(once(shell("install.sh", install))));
    lab.sh(WATCH_DPKG_DEB);
    lab.sh("mount --mkdir -t tmpfs -o size=4g room /var/lib/bootpack/downloads");
    lab.site.machine.boot(&stub).success();
    assert_eq!(lab.sh("sort /srv/decompressed"), "lab-other\nlab-xz");
}
