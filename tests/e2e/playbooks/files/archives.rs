//! `unarchive`.

use serde_json::json;

use super::table::Table;
use super::web::Web;

/// Makes archives of one tree in the current folder.
const ARCHIVES: &str = "rm -rf pack; mkdir -p pack/top/{sub,empty}; cd pack
    echo tool >top/tool; echo inner >top/sub/inner; echo notes >top/notes.md
    ln -s tool top/link; ln top/sub/inner top/twin
    chown daemon:adm top/tool; chown -h 4321:4321 top/sub top/link; chmod 4750 top/tool; chmod 770 top top/sub
    find top -exec touch -hd @1000000000 {} +; touch -d @1200000000 top/notes.md
    tar czf ../a.tar.gz top; tar cJf ../dot.tar.xz -C top .; tar cf ../files.tar top/sub/inner top/tool
    zip -qry ../a.zip top";
const TIMES: &str =
    r#"changed changed | shell: "find /t/*/ -type f -printf '%p %T@\n' | sort >/t/times""#;

#[test]
fn the_compiler_unpacks_what_it_has() {
    let address = Web::free_address();
    let Some(mut table) = Table::new(&format!(
        r#"
        changed ok | unarchive: {{src: a.tar.gz, dest: /t/1, list_files: yes, keep_newer: no}}, notify: count
        changed ok | unarchive: {{src: "http://{address}/dot.tar.xz", dest: /t/2/, remote_src: yes, validate_certs: yes}}
        changed ok | unarchive: {{src: a.tar.gz, dest: /t/3, extra_opts: [--strip-components=1], owner: bin, mode: "g+w"}}
        changed ok | unarchive: {{src: "http://{address}/files.tar", dest: /t/4, copy: no, group: adm}}
        changed ok | get_url: {{url: "http://{address}/a.zip", dest: /srv/download}}
        changed ok | unarchive: {{src: /srv/download, dest: /t/5, remote_src: yes, owner: daemon}}
        changed skipped | unarchive: {{src: a.tar.gz, dest: /t/6, creates: /t/6/top/tool}}
        fails fails | unarchive: {{src: a.tar.gz, dest: /t/missing}}
        {TIMES}
        "#
    )) else {
        return;
    };
    let make = format!("set -e; mkdir web; cd web; {ARCHIVES}");
    assert!(table.author.program("bash").args(["-c", &make]).status().unwrap().success());
    table
        .earlier_runners
        .push(json!({"type": "data", "destination": "a.tar.gz", "source": "web/a.tar.gz"}));
    table.on_all("mkdir /t/{1..6} /t/1/top; echo mine | tee /t/1/top/mine >/t/1/top/tool; touch -d @1 /t/1/top/mine
        mkdir /t/1/top/{link,notes.md}; ln -s . /t/1/top/twin; touch /t/1/top/sub");
    let _web = Web::start(&table, &address);
    table.compiled.sh("rm /usr/bin/{tar,unzip}").success();
    table.compare();
}

#[test]
fn a_zip_leaves_the_owner_and_mode_of_a_folder_that_exists() {
    let Some(mut table) = Table::new("changed changed | unarchive: {src: a.zip, dest: /t}") else {
        return;
    };
    assert!(table.author.program("bash").args(["-ec", ARCHIVES]).status().unwrap().success());
    table.earlier_runners.push(json!({"type": "data", "destination": "a.zip", "source": "a.zip"}));
    table.on_all("install -d -m 700 -o daemon /t/top");
    // Ansible reports a change on every later run, since the mode never becomes the archive's.
    assert!(table.compare_run(0).files.contains("/t/top d 700 daemon:root"));
}

#[test]
fn the_node_unpacks_what_only_it_has() {
    let Some(mut table) = Table::new(&format!(
        r#"
        changed ok | unarchive: {{src: /srv/a.tar.gz, dest: /t/1, remote_src: yes, exclude: ["*.md", top/empty/]}}
        changed ok | unarchive: {{src: /srv/a.tar.gz, dest: /t/2, remote_src: yes, extra_opts: [--strip-components, 1], owner: bin, mode: "0750"}}
        changed changed | unarchive: {{src: /srv/files.tar, dest: /t/3, remote_src: yes, include: ["*/tool"], extra_opts: [--wildcards, --no-same-owner], group: bin, owner: bin}}
        changed ok | unarchive: {{src: a.tar.gz, dest: /t/4, extra_opts: [--transform, s/top/new/, --exclude=notes.md, --overwrite]}}
        changed ok | unarchive: {{src: a.tar.gz, dest: "/t/{{{{ item }}}}"}}, loop: [5, 6]
        fails fails | unarchive: {{src: /srv/broken.tgz, dest: /t/1, remote_src: yes}}
        {TIMES}
        "#
    )) else {
        return;
    };
    assert!(table.author.program("bash").args(["-ec", ARCHIVES]).status().unwrap().success());
    table
        .earlier_runners
        .push(json!({"type": "data", "destination": "a.tar.gz", "source": "a.tar.gz"}));
    table.on_all(&format!("mkdir /t/{{1..6}}; cd /srv; echo no >broken.tgz; {ARCHIVES}"));
    table.compare();
}
