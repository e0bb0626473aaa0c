//! `drift`, `update` and `rollback` for packages, holds and units.

use bootpack_tests::rig::Guest;

use crate::node::{Site, System};

fn playbook(version: u32) -> String {
    format!(
        "
- hosts: all
  tasks:
  - {{name: packages, apt: {{name: [t-plain, t-exact=2, t-service-a], update_cache: true}}}}
  - {{name: hold, dpkg_selections: {{name: t-exact, selection: hold}}}}
  - {{name: config, copy: {{dest: /etc/a.conf, content: '{version}'}}, notify: restart}}
  - {{name: unit, service: {{name: t-service-a, state: started, enabled: true}}}}
  handlers:
  - {{name: restart, service: {{name: t-service-a, state: restarted}}}}
"
    )
}

#[test]
fn drift_is_found_and_repaired_and_an_update_restarts_only_for_a_change() {
    let Some(site) = Site::start() else { return };
    let Some(mut guest) = site.guest(System::Debian) else { return };
    guest.write("/root/next.sh", site.publish(&playbook(2), true));
    guest.boot();
    guest.run_stub(&site.publish(&playbook(1), true)).success();
    guest.run("bootpack-vm drift").success();

    guest.sh("dpkg -r t-plain && apt-mark unhold t-exact && systemctl disable --now t-service-a");
    let found = guest.run("bootpack-vm drift").failure();
    found.says("#packages").says("#hold").says("#unit").never_says("#config");
    guest.run("bootpack-vm drift --repair").success();
    let state = "dpkg-query -Wf '${Status}\\n' t-exact t-plain; systemctl is-enabled t-service-a";
    assert_eq!(guest.sh(state).trim(), "hold ok installed\ninstall ok installed\nenabled");

    let process = "systemctl show -P MainPID t-service-a";
    for (command, content, restarts) in [
        ("update --stub /root/next.sh", "2", true),
        ("update --stub /root/next.sh", "2", false),
        ("rollback", "1", true),
    ] {
        let before = guest.sh(process);
        guest.run(&format!("bootpack-vm {command}")).success().never_says("#packages");
        assert_eq!(guest.sh("cat /etc/a.conf").trim(), content);
        assert_eq!(guest.sh(process) != before, restarts, "{command}");
    }
}
