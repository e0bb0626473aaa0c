//! The rig itself: guests keep their disks between boots, and touch nothing else.

use bootpack_tests::rig::{Container, Guest, Rig};

#[test]
fn a_container_keeps_its_own_disk_and_has_only_loopback() {
    let Some(rig) = Rig::enter() else { return };
    let mut guest = Container::new(&rig);
    guest.boot();
    assert_eq!(guest.sh("systemctl is-system-running"), "running");
    assert_eq!(guest.sh("ip -brief link | cut -d' ' -f1"), "lo");
    guest.sh("echo kept >/etc/mark");
    guest.reboot();
    guest.power_cut();

    let mut clone = guest.clone_disk(&rig);
    clone.boot();
    assert_eq!(clone.sh("cat /etc/mark"), "kept");
    assert!(!Container::new(&rig).path("/etc/mark").exists());
}
