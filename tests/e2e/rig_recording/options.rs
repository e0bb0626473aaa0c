//! The built-in options and the real Ansible, from a recording.

use bootpack_tests::Mirror;
use bootpack_tests::rig::Guest;

use crate::Lab;

const SPEC: &str = r#"
docker: {enabled: true}
install_cloud_ops_agent: true
runners:
- type: ansible-local
  destination: fetch.yml
  content: |
    - hosts: localhost
      gather_facts: false
      tasks:
      - {get_url: {url: "https://files.test/file", dest: /srv/file}, become: true}
"#;

#[test]
fn options_and_a_playbook_that_ansible_runs_need_no_server() {
    let Some(mut lab) = Lab::new() else { return };
    let Some(mirror) = Mirror::start(&lab.rig) else { return };
    lab.servers.put("file", "recorded");
    let boot = |lab: &Lab, mode| {
        let spec = format!("script_downloads: {mode}\n{SPEC}{}", Mirror::SETTINGS);
        let mut guest = lab.guest("base");
        Mirror::serve_debian(&guest);
        let stub = lab.author.publish_to_folder(&spec);
        guest.run_stub(&stub).success();
        (guest, stub)
    };
    lab.take_in(&mut boot(&lab, "record").0);
    drop(mirror);
    lab.servers.stop();

    let (mut guest, stub) = boot(&lab, "pinned");
    assert_eq!(guest.sh("cat /srv/file"), "recorded");
    assert_eq!(guest.sh("systemctl is-active docker google-cloud-ops-agent"), "active\nactive");
    guest.sh("bootpack-vm drift");
    guest.reboot();
    guest.run_stub(&stub).success();
}
