//! Where a compiled playbook differs from Ansible on purpose, as `docs/reference/playbook-system.md` says.

use bootpack_tests::author;
use bootpack_tests::rig::Act::*;
use bootpack_tests::rig::{Case, Guest};

use crate::node::{Site, System, run_compiled};

#[test]
fn a_broken_source_fails_only_the_task_that_needs_lists_and_a_cut_off_dpkg_is_finished() {
    let Some(site) = Site::start() else { return };
    let Some(mut guest) = site.guest(System::Debian) else { return };
    let playbook = "- hosts: all\n  tasks:\n  - apt: update_cache=yes\n  - apt: name=t-plain";
    let stub = site.publish(playbook, true);
    guest.boot();
    guest.sh("dpkg --unpack /srv/tasks/apt/main/t-plain_1.deb");
    let (finished, results) = run_compiled(&mut guest, &stub);
    assert_eq!(results, ["line 3: ok", "line 4: changed"], "{finished}");
    assert_eq!(guest.sh("dpkg --audit"), "");

    guest.sh("sed -i 'p; s/main/nowhere/' /etc/apt/sources.list");
    guest.run_stub(&stub).success();
    guest.sh("dpkg --remove t-plain");
    let (finished, results) = run_compiled(&mut guest, &stub);
    assert_eq!(results, ["line 3: ok", "line 4: failed"], "{finished}");
    finished.says("does not have a Release file").says("[packages-failed]");
}

#[test]
fn a_unit_that_waits_for_the_end_of_the_boot_starts_after_the_script() {
    let spec = r#"
compile_playbooks: true
runners:
- type: ansible-local
  destination: site.yml
  content: |
    - hosts: all
      tasks:
      - copy:
          dest: /etc/systemd/system/late.service
          content: "[Unit]\nAfter=google-startup-scripts.service\n[Service]\nExecStart=sleep infinity\n"
      - systemd: {name: late, state: started, daemon_reload: true}
"#;
    Case::in_container(
        author!(),
        &[
            Publish(spec, &[]),
            Boot,
            Succeeds,
            Sh("journalctl | grep -c 'late will start after this script'", "1"),
            Sh("timeout 60 sh -c 'until systemctl -q is-active late; do sleep 0.1; done'", ""),
        ],
    );
}
