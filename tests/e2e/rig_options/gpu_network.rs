//! The unit that holds startup scripts back until a GPU machine's links are routable.

use bootpack_tests::cloud::Cloud;
use bootpack_tests::rig::Guest;

use crate::Node;

#[test]
fn the_startup_script_waits_for_every_link_but_only_on_gpu_machines() {
    let Some(mut node) = Node::debian() else { return };
    let cloud = Cloud::start();
    node.run("enable_gpu_network_wait_online: true").success();
    // Loopback stands in for a network card: it has a carrier, and no global address yet.
    node.guest.write("/root/net/lo/device", "");
    node.guest.write("/root/net/lo/carrier", "1\n");
    let metadata = cloud.vm().address();
    node.guest.write(
        "/etc/systemd/system/delay-gpu-network.service.d/rig.conf",
        format!("[Service]\nEnvironment=GCE_METADATA_HOST={metadata}\nBindPaths=/root/net:/sys/class/net\n"),
    );
    node.guest.write(
        "/etc/systemd/system/google-startup-scripts.service",
        "[Service]\nType=oneshot\nExecStart=touch /run/started\n[Install]\nWantedBy=multi-user.target\n",
    );
    node.sh("systemctl enable google-startup-scripts");
    node.guest.reboot();
    node.sh("[[ -e /run/started ]]; systemctl is-active delay-gpu-network");

    for machine_type in ["a3-megagpu-8g", "a4x-maxgpu-4g-metal"] {
        cloud.vm().edit(|vm| vm.machine_type = machine_type.to_owned());
        node.guest.shut_down();
        node.guest.power_on();
        node.guest.wait_for_console(&["waiting for lo"]);
        node.sh("[[ ! -e /run/started ]]");
        ip_address("add");
        node.guest.wait_for_console(&["Startup finished in"]);
        node.sh("[[ -e /run/started ]]; systemctl is-active delay-gpu-network");
        ip_address("delete");
    }
}

fn ip_address(change: &str) {
    let mut ip = std::process::Command::new("ip");
    bootpack_tests::Finished::of(ip.args(["address", change, "192.0.2.7/32", "dev", "lo"]))
        .success();
}
