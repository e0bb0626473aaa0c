//! Where releases of Ansible differ by what is on the node, a compiled task does as the usual one.

use super::table::Table;

#[test]
fn files_get_the_owners_modes_and_times_that_ansible_8_gives() {
    let Some(mut table) = Table::new(
        r#"
        changed ok | copy: {remote_src: yes, src: /srv/tree/tool, dest: /t/private}
        changed ok | copy: {remote_src: yes, src: /srv/tree/tool, dest: /t/to-private, validate: "test %s = /srv/tree/tool"}
        changed ok | copy: {remote_src: yes, src: /srv/tree, dest: /t/missing}
        changed ok | copy: {dest: /t/program, content: new}
        changed ok | lineinfile: {path: /t/script, line: new, mode: o+r}
        changed ok | copy: {dest: /t/shared/copied, content: new}
        changed ok | copy: {dest: /t/shared/link, content: new}
        changed ok | blockinfile: {path: /t/shared/block, block: new, create: yes}
        changed ok | sysctl: {name: vm.test, value: 1, sysctl_file: /t/linked.conf, reload: no}
        changed changed | shell: "cd /t; find * -type f ! -newermt 2002-01-01 | sort >times"
        changed ok | file: {path: /t/second-name, src: /t/to-script, state: hard, owner: bin}
        "#,
    ) else {
        return;
    };
    table.leave_out_newest();
    table.on_all(
        "mkdir -p /srv/tree/sub; cd /srv/tree; echo tool | tee tool >sub/inner
        chmod 700 . sub tool; touch -d @1000000000 tool sub/inner
        cd /t; touch private program script behind.conf; install -d -m 2775 -g adm shared
        chown daemon:adm private program script behind.conf; chmod 600 private behind.conf
        chmod 6755 program; chmod 6740 script
        ln -s private to-private; ln -s script to-script; ln -s behind.conf linked.conf
        ln -s ../private shared/link",
    );
    // On a second run, Ansible leaves a stray copy of the hard link behind.
    let files = table.compare_run(0).files;
    for line in
        ["/t/private f 600 daemon:adm", "/t/program f 755", "/t/shared/copied f 644 root:root"]
    {
        assert!(files.contains(line), "no {line} in\n{files}");
    }
}
