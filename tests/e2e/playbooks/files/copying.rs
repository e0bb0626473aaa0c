//! `copy` and `template`.

use serde_json::json;

use super::table::Table;

#[test]
fn content_is_written_with_its_owner_and_mode() {
    let Some(table) = Table::new(
        r#"
        changed ok | copy: {dest: /t/new, content: "a\n"}, notify: count
        changed ok | ansible.builtin.copy: dest=/t/short content=12 mode=0o640 owner=daemon group=4
        changed ok | copy: {dest: /t/old, content: new, backup: yes, unsafe_writes: no}
        changed ok | copy: {dest: /t/same, content: "old\n", mode: "g+w,o="}
        ok      ok | copy: {dest: /t/kept, content: new, force: no, mode: "0600"}
        changed ok | copy: {dest: /t/replaced-link, content: "old\n"}
        changed ok | copy: {dest: /t/followed-link, content: new, follow: yes}
        changed ok | copy: {dest: /t/checked, content: new, validate: "grep -q 'ne' %s"}
        fails fails | copy: {dest: /t/kept, content: bad, validate: "grep -q good %s"}
        fails fails | copy: {dest: /t/no/folder, content: x}
        fails fails | copy: {dest: /t/shared, content: x}
        changed changed | shell: "mv /t/old.*.????-??-??@??:??:??~ /t/backup || true"
        "#,
    ) else {
        return;
    };
    table.on_all(
        "cd /t; for name in old same kept target; do echo old >$name; done
        chown daemon:adm old same kept target; chmod 640 old target
        ln -s kept replaced-link; ln -s target followed-link; mkdir shared",
    );
    table.compare();
    assert_eq!(table.compiled.read("/t/handler-runs"), "ran\n");
    assert_eq!(table.compiled.read("/t/backup"), "old\n");
}

#[test]
fn files_and_templates_come_from_data_runners_or_from_the_node() {
    let Some(mut table) = Table::new(
        r#"
        changed ok | copy: {src: bare.txt, dest: /t/made/deep/, directory_mode: "0750", owner: daemon}
        changed ok | copy: {src: bare.txt, dest: /t, mode: preserve, local_follow: yes}
        changed ok | copy: {src: /srv/edited, dest: /t/edited}
        changed ok | template: {src: page.j2, dest: /t/page, mode: "0600", trim_blocks: yes, lstrip_blocks: no}
        changed ok | template: {src: /srv/page.j2, dest: /t/made/, mode: preserve, validate: "test -s %s"}
        changed ok | copy: {remote_src: yes, src: /srv/tree/tool, dest: /t/tool}
        changed ok | copy: {remote_src: yes, src: /srv/tree/tool, dest: /t/made, mode: preserve}
        changed ok | copy: {dest: /t/checked, content: x, validate: "cat bare.txt %s"}
        fails fails | copy: {remote_src: yes, src: /srv/missing, dest: /t/missing}
        "#,
    ) else {
        return;
    };
    let page = "{% for n in [1, 2] %}\n{{ word | upper }} {{ n }}\n{% endfor %}\n";
    table.add_data("page.j2", page);
    table.add_data("/srv/edited", "before\n");
    table.earlier_runners.extend([
        json!({"type": "data", "destination": "bare.txt", "content": "bare\n", "mode": "0640"}),
        json!({"type": "data", "destination": "/srv/page.j2", "content": page, "mode": "0604"}),
        json!({"type": "shell", "destination": "edit.sh", "content": "echo after >/srv/edited"}),
    ]);
    table.on_all(TREE);
    table.compare();
    assert_eq!(table.compiled.read("/t/edited"), "after\n");
    assert_eq!(table.compiled.read("/t/page"), "HELLO 1\nHELLO 2\n");
}

const TREE: &str = "mkdir -p /srv/tree/sub; cd /srv/tree; echo tool >tool; echo inner >sub/inner
    chmod 750 tool sub; chown bin tool; ln -s tool link";

#[test]
fn folders_are_copied() {
    let Some(mut table) = Table::new(
        r#"
        changed ok | copy: {src: /srv/tree, dest: /t/local, owner: daemon, directory_mode: "0711"}
        changed ok | copy: {src: bare/, dest: /t/inside, mode: preserve}
        changed ok | copy: {src: bare, dest: /t/whole, mode: "0600"}
        changed ok | copy: {remote_src: yes, src: /srv/tree, dest: /t, group: adm, mode: "0700"}
        changed ok | copy: {remote_src: yes, src: /srv/tree/, dest: /t/remote}
        changed ok | copy: {remote_src: yes, src: /srv/tree/sub/, dest: /t/merged/, owner: bin}
        "#,
    ) else {
        return;
    };
    table.author.write("bare/sub/file", "file\n");
    table.author.write("bare/second", "second\n");
    table.earlier_runners.push(json!({"type": "data", "destination": "bare", "source": "bare"}));
    table.on_all(&format!(
        "{TREE}; mkdir /t/merged; echo old | tee /t/merged/inner >/t/merged/other"
    ));
    table.compare();
}
