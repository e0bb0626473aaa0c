//! `file`.

use super::table::Table;

#[test]
fn folders_links_and_access_are_set() {
    let Some(table) = Table::new(
        r#"
        changed ok | file: {path: /t/a/b/, state: directory, mode: 0750, owner: daemon, group: adm}
        changed ok | file: {dest: /t/to-folder, state: directory, mode: "1777"}
        changed ok | file: {name: /t/tree, recurse: yes, mode: "u=rwX,g=rX,o=", owner: bin}
        changed ok | file: {path: /t/other, state: directory, recurse: yes, follow: no, group: adm}
        fails fails | file: {path: /t/file, state: directory}
        changed ok | file: {path: /t/file, mode: 644, modification_time: preserve}
        changed ok | file: {path: /t/to-file, state: file, owner: daemon}
        changed ok | file: {path: /t/to-file, follow: no, group: adm, mode: "0600"}
        fails fails | file: {path: /t/missing, mode: "0600"}
        fails fails | file: {path: /t/folder, state: file}
        fails fails | file: {path: /t/file, owner: nobody-at-all}
        changed ok | file: {path: /t/link, src: second, state: link, mode: "0640"}
        changed ok | file: {path: /t/moved, src: /t/file, state: link, owner: bin, follow: no}
        changed ok | file: {path: /t/forced, src: nowhere, state: link, force: yes}
        changed ok | file: {path: /t/empty, src: file, state: link, force: yes}
        fails fails | file: {path: /t/second, src: file, state: link}
        fails fails | file: {path: /t/dangling, src: nowhere, state: link}
        fails fails | file: {path: /t/tree, src: /t/file, state: link, force: yes}
        changed ok | file: {path: /t/folder, src: /t/second, state: hard, group: adm}
        changed ok | file: {path: /t/third, src: /t/second, state: hard, force: yes}
        fails fails | file: {path: /t/file, src: /t/second, state: hard}
        changed changed | file: {path: /t/touched, state: touch, mode: "u+x"}
        changed ok | file: {path: /t/once, state: touch, modification_time: preserve, access_time: preserve}
        changed changed | file: {path: /t/aged, state: touch, modification_time: preserve, access_time: now}
        changed ok | file: {path: /t/gone/, state: absent}
        changed ok | file: {path: /t/gone-link, state: absent}
        "#,
    ) else {
        return;
    };
    table.on_all(
        "cd /t; mkdir -p folder empty tree/sub other gone/deep
        touch file second third forced outside tree/sub/plain tree/tool gone/deep/file
        touch -d @1000 aged; chmod 4755 tree/tool
        ln -s folder to-folder; ln -s file to-file; ln -s second moved; ln -s folder gone-link
        ln -s ../outside tree/link; ln -s ../third other/link; ln -s /t/folder gone/link",
    );
    table.compare();
    let times = table.compiled.sh("stat -c %Y /t/aged; find /t/aged -amin -5").success().stdout;
    assert_eq!(times, "1000\n/t/aged\n");
}
