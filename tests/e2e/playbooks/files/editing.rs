//! What `lineinfile`, `blockinfile` and `replace` do besides changing text, which `random` covers.

use super::table::Table;

#[test]
fn edited_files_are_created_checked_and_given_their_access() {
    let Some(table) = Table::new(
        r#"
        changed ok | lineinfile: {path: /t/new/deep/file, value: one, create: yes, mode: "0600", owner: daemon}
        changed ok | lineinfile: {dest: /t/conf, regex: '^#?\s*Port\b', line: Port 2222, backup: yes}, notify: count
        changed ok | lineinfile: {destfile: /t/link, line: last, owner: bin, validate: "grep -qx last %s"}
        changed ok | lineinfile: {name: /t/plain, line: a, mode: "o-r", group: adm}
        ok      ok | lineinfile: {path: /t/missing, line: a, state: absent, mode: "0600"}
        fails fails | lineinfile: {path: /t/missing, line: a}
        fails fails | lineinfile: {path: /t/new, line: a, state: absent}
        fails fails | lineinfile: {path: /t/conf, line: bad, validate: "false %s"}
        changed ok | blockinfile: {path: /t/blocks/file, content: "{{ word }}", create: yes, mode: "u+x"}
        changed ok | blockinfile: {path: /t/empty, create: yes}
        fails fails | blockinfile: {path: /t/missing, state: absent}
        changed ok | replace: {path: /t/plain, regexp: '^b$', replace: c, encoding: utf-8, owner: bin}
        ok      ok | replace: {path: /t/plain, regexp: a, after: nothing, mode: "0777"}
        fails fails | replace: {path: /t/missing, regexp: a}
        changed changed | shell: "mv /t/conf.*~ /t/backup || true"
        "#,
    ) else {
        return;
    };
    table.on_all(
        "cd /t; printf '# Port 22\\nPortal\\n' >conf; printf 'a\\nb\\n' >plain
        chown daemon:adm conf; chmod 750 conf; ln -s conf link",
    );
    table.compare();
    assert_eq!(table.compiled.read("/t/conf"), "Port 2222\nPortal\nlast\n");
    assert_eq!(table.compiled.read("/t/handler-runs"), "ran\n");
}
