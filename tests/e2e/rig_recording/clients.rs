//! One script with every kind of client, and the packages of both families.

use bootpack_tests::rig::{Container, Guest};
use bootpack_tests::runner::{data, shell};
use bootpack_tests::{Mirror, tools};
use serde_json::json;

use crate::Lab;

const DNF_REPOSITORY: &str = "[tool]\nname=tool\nmirrorlist=https://files.test/mirrorlist?arch=$basearch\ngpgcheck=0\ncountme=1\n";

const SCRIPT: &str = "set -e
echo 'deb [trusted=yes] https://files.test/apt ./' >/etc/apt/sources.list
sudo apt-get update
sudo apt-get install -y tool
sudo dnf install -y --releasever 9 tool
python3 -m venv /opt/venv
sudo /opt/venv/bin/pip install -i https://files.test/simple tool
micromamba create -qy -r /opt/mamba -p /opt/conda -c https://files.test/conda --override-channels tool
git clone https://files.test/code.git /opt/code
sudo ansible-pull -U https://files.test/code.git -d /opt/pulled -i localhost, site.yml
curl -fsS https://files.test/version >/opt/by-curl
su - root -c 'wget -qO /opt/by-wget https://files.test/version'";

const VERSIONS: &str = "{ dpkg-query -Wf '${Version} ' tool
rpm -q --qf '%{version} ' tool
/opt/venv/bin/pip show tool | sed -n 's/^Version: //p'
ls /opt/conda/conda-meta | sed -n 's/^tool-\\(.*\\)-0.json/\\1/p'
git -C /opt/code describe --tags | tr -d v
cat /opt/by-{ansible,curl,wget}; } | xargs";

fn release(lab: &Lab, version: u32) {
    lab.servers.sh(&format!("set -- {version}\n{}", include_str!("release.sh")));
    lab.servers.put("mirrorlist", "https://cdn.test/dnf/\n");
    let play = format!(
        "- hosts: all\n  gather_facts: false\n  name: version {version}\n  tasks:\n  \
         - get_url: {{url: 'https://files.test/version', dest: /opt/by-ansible}}\n"
    );
    lab.servers.commit("code.git", "site.yml", &play, &format!("v{version}"));
}

#[test]
fn one_unchanged_script_gets_the_recorded_versions_from_every_package_manager() {
    let (Some(mut lab), Some(_)) = (Lab::new(), tools::cached("guest/clients/stamp")) else {
        return;
    };
    let spec = json!({"runners": [data("/etc/yum.repos.d/tool.repo", DNF_REPOSITORY), shell("install.sh", SCRIPT)]});
    release(&lab, 1);
    let mut recorder = lab.guest("clients");
    recorder.run_stub(&lab.publish("record", &spec)).success();
    let stub = lab.pin(&mut recorder, &spec);
    drop(recorder);

    release(&lab, 2);
    // This machine's lists and caches know the newer versions.
    let mut guest = lab.guest("clients");
    guest
        .run_stub(
            &lab.publish("live", &json!({"bundle_name": "other", "runners": spec["runners"]})),
        )
        .success();
    assert_eq!(guest.sh(VERSIONS), "2 2 2 2 2 2 2 2");
    guest.sh("dpkg --purge tool tool-data; rpm -e tool; rm -r /opt/{venv,conda,code,pulled,by-*}");
    let requests = lab.servers.log();
    guest.run_stub(&stub).success();
    assert_eq!(guest.sh(VERSIONS), "1 1 1 1 1 1 1 1");
    assert_eq!(lab.servers.log(), requests);
    drop(guest);

    lab.servers.stop();
    let mut guest = lab.guest("clients");
    guest.run_stub(&stub).success();
    assert_eq!(guest.sh(VERSIONS), "1 1 1 1 1 1 1 1");
    assert_eq!(guest.sh("find /etc /usr /run -name '*bootpack-downloads*'"), "");
}

#[test]
fn a_compiled_task_on_a_dnf_system_is_patched_and_rolled_back_past_a_proxy_in_dnfs_settings() {
    let Some(mut lab) = Lab::new() else { return };
    let guest = |lab: &Lab| -> Container {
        let mut guest = lab.guest("base");
        Mirror::pose_as_el(&guest, "rocky", "9.4");
        guest.sh("rm /etc/yum.repos.d/base.repo; printf '[main]\\nproxy=http://127.0.0.1:9\\n' >/etc/dnf/dnf.conf");
        guest
    };
    let play = "- hosts: all\n  tasks:\n  - dnf: {name: tool, disable_gpg_check: true}\n";
    let play =
        json!({"type": "ansible-local", "destination": "tool.yml", "content": play, "run": "once"});
    let spec = json!({"compile_playbooks": true, "runners": [data("/etc/yum.repos.d/tool.repo", DNF_REPOSITORY), play]});
    let stubs = [1, 2].map(|version| {
        release(&lab, version);
        let mut recorder = guest(&lab);
        recorder.run_stub(&lab.publish("record", &spec)).success();
        lab.pin(&mut recorder, &spec)
    });
    lab.servers.stop();

    let version = "rpm -q --qf '%{version}' tool";
    let mut guest = guest(&lab);
    guest.run_stub(&stubs[0]).success();
    assert_eq!(guest.sh(version), "1");
    guest.write("/srv/stub", &stubs[1]);
    guest.sh("bootpack-vm update --stub /srv/stub; bootpack-vm drift");
    assert_eq!(guest.sh(version), "2");
    guest.sh("bootpack-vm rollback; bootpack-vm drift");
    assert_eq!(guest.sh(version), "1");
}

#[test]
fn patching_passes_the_bundles_own_hold_and_a_rollback_removes_the_new_package_that_is_in_its_way()
{
    let Some(lab) = Lab::new() else { return };
    let install = "set -e
        echo 'deb [trusted=yes] https://files.test/apt ./' >/etc/apt/sources.list
        apt-get update
        apt-get install -y tool
        apt-mark hold tool";
    let spec = json!({"runners": [shell("install.sh", install)]});
    let stubs = [1, 2].map(|version| {
        release(&lab, version);
        let mut recorder = lab.guest("base");
        recorder.run_stub(&lab.publish("record", &spec)).success();
        lab.pin(&mut recorder, &spec)
    });

    let packages =
        "dpkg-query -Wf '${Package} ${Version} ${Status}, ' tool tool-data 2>/dev/null || true";
    let mut guest = lab.guest("base");
    guest.run_stub(&stubs[0]).success();
    guest.write("/srv/stub", &stubs[1]);
    guest.sh("bootpack-vm update --stub /srv/stub; bootpack-vm drift");
    assert_eq!(guest.sh(packages), "tool 2 hold ok installed, tool-data 2 install ok installed,");
    guest.sh("bootpack-vm rollback; bootpack-vm drift");
    assert_eq!(guest.sh(packages), "tool 1 hold ok installed,");
}
