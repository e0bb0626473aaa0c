//! What a compiled playbook does that Ansible does not: quiet boots, drift and pruning.

use bootpack_tests::rig::{Container, Guest};

use serde_json::Value;

use crate::node::{Site, System, run_compiled};

const APT: &str = "
- hosts: all
  tasks:
  - apt_key: {url: URL/extra.gpg}
  - apt_repository: {repo: deb URL/apt/extra ./, filename: extra}
  - {name: download, apt: {deb: URL/apt/files/t-download_1.deb}}
  - apt: {deb: /srv/tasks/apt/files/t-file_1.deb}
  - name: install
    apt: {name: '{{ item }}', update_cache: true, allow_downgrade: true}
    loop: [t-extra, t-service-a, t-exact=2, t-like=1.*, t-many-*, t-virtual]
  - {name: remove, apt: {name: t-gone, state: absent}}
  - dpkg_selections: {name: t-exact, selection: hold}
  - service: {name: t-service-a, state: started, enabled: true}
  - systemd: {name: ssh, masked: true}
  - user: {name: t-user}
";

const DNF: &str = "
- hosts: all
  tasks:
  - yum_repository: {name: extra, description: Extra, baseurl: URL/dnf/extra, gpgkey: URL/extra.asc}
  - dnf: {name: [t-extra, t-exact-1, t-many-*, t-virtual, '@tools'], update_cache: true}
  - {name: download, dnf: {name: URL/dnf/files/t-download-1.rpm}}
  - {name: remove, dnf: {name: t-erased, state: absent}}
  - command: rpm -i /srv/tasks/dnf/main/t-second-1.rpm
    args: {creates: /root/second}
  - file: {path: /root/second, state: directory}
";

const NO_TASKS: &str = "- hosts: all\n  tasks:\n  - debug: {msg: nothing}";

/// Runs the playbook, and again after a reboot with every package manager broken.
fn assert_second_boot_is_quiet(site: &Site, guest: &mut Container, playbook: &str) -> String {
    let stub = site.publish(playbook, true);
    guest.boot();
    guest.run_stub(&stub).success();
    guest.reboot();
    let programs = "/usr/bin/{apt-get,apt-cache,apt-mark,apt-key,dpkg,dpkg-deb,dpkg-query,dnf,rpm}";
    guest.sh(&format!(
        r#"printf '#!/bin/sh\necho "$0" >>/run/started; exit 1\n' | install /dev/stdin /root/broken
           touch /run/started; for program in {programs}; do mount --bind /root/broken $program; done"#
    ));
    let requests = site.mirror.requests();
    let (finished, results) = run_compiled(guest, &stub);
    assert_eq!(guest.sh(&format!("umount {programs}; cat /run/started")), "", "{finished}");
    finished.success();
    assert!(!results.is_empty() && results.iter().all(|it| it.ends_with(": ok")), "{results:?}");
    assert_eq!(site.mirror.requests(), requests);
    stub
}

/// The ids, less the playbook's, of the steps that `drift` does not find in place. It must write nothing.
fn drifted(guest: &mut Container) -> Vec<String> {
    let files =
        "find /etc /home /var/lib/{apt,dpkg,bootpack/state} -type f -printf '%p %C@\\n' | sort";
    let before = guest.sh(files);
    let report = guest.run("bootpack-vm drift --json").json();
    assert!(guest.sh(files) == before, "drift changed a file");
    let steps = report["steps"].as_array().unwrap().iter().filter(|it| it["state"] != "in_place");
    let task = |step: &Value| {
        let name = step["id"].as_str()?.strip_prefix("runner:site.yml#")?;
        Some(format!("{name}: {}", step["state"].as_str()?))
    };
    steps.filter_map(task).collect()
}

/// Each script must make exactly its task differ, and a repair must then put all of them right.
fn assert_drift_is_found_and_repaired(guest: &mut Container, damage: &[(&str, &str)]) {
    let mut expected = Vec::new();
    for (task, script) in damage {
        assert_eq!(drifted(guest), expected);
        guest.sh(script);
        expected.push(format!("{task}: differs"));
    }
    assert_eq!(drifted(guest), expected);
    guest.sh("bootpack-vm drift --repair");
    assert_eq!(drifted(guest), [""; 0]);
}

#[test]
fn with_apt_a_second_boot_is_quiet_drift_is_found_and_pruning_removes_no_package() {
    let Some(mut site) = Site::start() else { return };
    site.settings["prune_removed"] = true.into();
    let Some(mut guest) = site.guest(System::Debian) else { return };
    let stub = assert_second_boot_is_quiet(&site, &mut guest, APT);

    // Six items ask for fresh lists, and one refresh serves them all.
    guest.sh("dpkg --remove t-extra t-many-a");
    let refreshes =
        || site.mirror.requests().iter().filter(|it| it.contains("main/./InRelease")).count();
    let before = refreshes();
    guest.run_stub(&stub).success();
    assert_eq!(refreshes(), before + 1);
    guest.sh("dpkg --status t-extra t-many-a");

    assert_drift_is_found_and_repaired(
        &mut guest,
        &[
            ("apt_key", "rm /etc/apt/trusted.gpg"),
            ("apt_repository", "rm /etc/apt/sources.list.d/extra.list"),
            ("download", "dpkg --remove t-download"),
            ("install", "dpkg --install /srv/tasks/apt/main/t-like_2.0.deb"),
            ("remove", "dpkg --install /srv/tasks/apt/main/t-gone_1.deb"),
            ("dpkg_selections", "apt-mark unhold t-exact"),
            ("service", "systemctl stop t-service-a"),
            ("systemd", "systemctl unmask ssh"),
            ("user", "userdel t-user"),
        ],
    );

    guest.run_stub(&site.publish(NO_TASKS, true)).success().says("the user t-user stays");
    let left =
        "dpkg --status t-extra t-download >/dev/null; id t-user >/dev/null; apt-mark showhold
                ls /etc/apt/sources.list.d; systemctl is-active t-service-a
                systemctl is-enabled t-service-a ssh || true";
    assert_eq!(guest.sh(left), "active\ndisabled\ndisabled");
}

#[test]
fn with_dnf_a_second_boot_is_quiet_and_drift_is_found() {
    let Some(site) = Site::start() else { return };
    let Some(mut guest) = site.guest(System::Rocky) else { return };
    let stub = assert_second_boot_is_quiet(&site, &mut guest, DNF);

    guest.sh("rpm --erase t-extra t-member t-many-b");
    guest.run_stub(&stub).success();
    guest.sh("rpm --query t-extra t-member t-many-b");

    assert_drift_is_found_and_repaired(
        &mut guest,
        &[
            ("yum_repository", "echo enabled=0 >>/etc/yum.repos.d/extra.repo"),
            ("dnf", "rpm --erase t-extra"),
            ("download", "rpm --erase t-download"),
            ("remove", "rpm --install /srv/tasks/dnf/main/t-erased-1.rpm"),
        ],
    );
}
