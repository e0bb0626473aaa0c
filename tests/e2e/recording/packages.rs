//! Which packages are kept at their recorded versions.

use serde_json::{Value, json};

use crate::Lab;
use crate::site::*;

const VERSION: &str = "dpkg-query -Wf '${Version}' labtool";

fn release(lab: &Lab, version: u32) {
    let fields = "Package: labtool\nArchitecture: all\nMaintainer: none\nDescription: a tool";
    lab.servers.put("deb/DEBIAN/control", format!("{fields}\nVersion: {version}\n"));
    lab.servers.sh("dpkg-deb --root-owner-group --build deb latest.deb");
}

fn installing_from(host: &str) -> Value {
    let install = format!(
        "dpkg -s labtool || {{ curl -fsSo /run/tool https://{host}/latest.deb && dpkg -i /run/tool; }}"
    );
    json!({"live_hosts": ["live.test"], "runners": [once(shell("install.sh", &install))]})
}

#[test]
fn a_package_from_no_repository_is_patched_and_rolled_back_by_the_recording_of_the_machines_own_image()
 {
    let mut lab = Lab::new();
    let spec = installing_from("files.test");
    release(&lab, 1);
    let first = lab.record(&spec);
    // Another image has the first version already, and so looks like this one after its boot.
    lab.sh("curl -fsSo /run/tool https://files.test/latest.deb; dpkg -i /run/tool");
    lab.boot("record", &spec).success();
    lab.take_in(&["--update"]).success();
    lab.site
        .author
        .write("bootpack.pins.json", lab.pins().replace("debian-12", "debian-12-with-tool"));
    lab.new_machine();
    release(&lab, 2);
    let second = lab.record(&spec);

    lab.site.machine.boot(&first).success();
    lab.site.update(&second, "").success();
    assert_eq!(lab.sh(VERSION), "2");
    lab.site.vm("rollback").success();
    assert_eq!(lab.sh(VERSION), "1");
}

#[test]
fn a_package_from_a_live_host_has_the_version_of_the_day() {
    let mut lab = Lab::new();
    release(&lab, 1);
    let stub = lab.record(&installing_from("live.test"));
    release(&lab, 2);
    lab.site.machine.boot(&stub).success();
    assert_eq!(lab.sh(VERSION), "2");
}
