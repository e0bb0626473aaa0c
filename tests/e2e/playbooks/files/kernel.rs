//! `sysctl` and `mount`. Mounts stay inside each machine, and the kernel's settings are plain files.

use super::table::Table;

#[test]
fn kernel_settings_are_written_and_loaded() {
    let Some(mut table) = Table::new(
        r#"
        changed ok | ansible.posix.sysctl: {name: vm.test_a, value: 10}
        changed ok | sysctl: {key: vm.test_b, val: yes, sysctl_file: /t/new.conf, reload: no, sysctl_set: yes}
        changed ok | sysctl: {name: vm.test_c, value: "1  2", sysctl_file: /t/written.conf}
        changed ok | sysctl: {name: vm.test_d, value: 4, sysctl_file: /t/later.conf, reload: no}
        changed ok | sysctl: {name: vm.test_old, state: absent}
        changed changed | sysctl: {name: vm.test_unknown, value: 1, sysctl_file: /t/a.conf, ignoreerrors: yes}
        fails fails | sysctl: {name: vm.test_unknown, value: 1, sysctl_file: /t/b.conf}
        "#,
    ) else {
        return;
    };
    table.compared_paths += " /etc/sysctl.conf /proc/sys/vm";
    table.on_all(
        r"mount -t tmpfs none /proc/sys/vm; for name in a b c d e old; do echo 0 >/proc/sys/vm/test_$name; done
        printf '  # note = x \r\nvm.test_e = 1\n\nvm.test_a = 1\nvm.test_old=5\n; x\nvm.test_e=2' >/etc/sysctl.conf
        echo 'vm.test_c = 1  2' >/t/written.conf",
    );
    table.compare();
    let live = table.compiled.sh("cd /proc/sys/vm; cat test_[a-d]").success().stdout;
    assert_eq!(live, "10\n1\n1  2\n0\n");
}

#[test]
fn mounts_are_listed_made_and_removed() {
    let Some(mut table) = Table::new(
        r#"
        changed ok | ansible.posix.mount: {path: /t/new/a b, src: tmpfs, fstype: tmpfs, opts: "size=1m,mode=750", state: mounted}
        changed ok | mount: {name: /t/resized, src: tmpfs, fstype: tmpfs, opts: size=2m, state: mounted}
        changed ok | mount: {path: /t/bound, src: /t/resized, fstype: none, opts: bind, state: mounted, fstab: /t/etc/fstab}
        changed ok | mount: {path: /data, src: LABEL=a&b, fstype: ext4, opts: noatime, boot: no, dump: 1, passno: 2, state: present, backup: yes}
        changed ok | mount: {path: /short, src: /dev/x, fstype: ext4, state: present}
        changed ok | mount: {path: none, src: /swap2, fstype: swap, opts: sw, state: present}
        changed ok | mount: {path: /t/down, state: unmounted}
        changed ok | mount: {path: /t/gone, state: absent}
        changed ok | mount: {path: /t/unlisted, state: absent_from_fstab}
        fails fails | mount: {path: /t/bad/deep, src: tmpfs, fstype: tmpfs, opts: no-such-option, state: mounted}
        changed changed | shell: "findmnt -rno TARGET,OPTIONS | grep ^/t/ >/t/mounts; cat /etc/fstab.*~ >/t/backups"
        "#,
    ) else {
        return;
    };
    table.compared_paths += " /etc/fstab";
    table.on_all(
        r"printf '# a comment\n\n/dev/x\t/short  ext4 defaults\n/swap1 none swap sw 0 0\n' >/etc/fstab
        for name in resized down gone unlisted; do
          echo tmpfs /t/$name tmpfs size=1m 0 0 >>/etc/fstab; mkdir /t/$name; mount /t/$name
        done",
    );
    table.compare();
    let mounts = table.compiled.read("/t/mounts");
    assert!(
        mounts.contains("/t/bound rw,relatime,size=2048k") && !mounts.contains("down"),
        "{mounts}"
    );
}
