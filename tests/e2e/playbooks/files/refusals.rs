//! What is left to Ansible, and what a compiled task refuses although Ansible would do it.

use bootpack_tests::{Machine, author};
use serde_json::json;

/// Each row has a task, and a part of the reason.
const LEFT: &str = r#"
    copy: {dest: /a, content: x, seuser: u} => `seuser`
    copy: {dest: /a, content: {a: b}} => only if it is text
    copy: {dest: a, content: x} => absolute path
    copy: {dest: /a/, content: x} => a folder as `dest`
    copy: {dest: /a, content: x, mode: rwx} => symbolic mode
    copy: {dest: /a, content: x, validate: "check $HOME %s"} => `validate`
    file: {path: /a, mode: "a-x,a+X"} => versions of Ansible
    template: {src: /etc/a.j2, dest: /a} => a.j2
    file: {path: /a/.., state: absent} => `..`
    file: {path: /a, state: touch, modification_time: "202001010000.00"} => `modification_time`
    file: {path: /a, state: link, src: ~/b} => would expand
    lineinfile: {path: /a, line: x, regexp: "^(?!#)a"} => look-ahead
    lineinfile: {path: /a, line: x, regexp: '(a)\1'} => `\1`
    lineinfile: {path: /a, line: x, regexp: "a*+"} => repeats nothing
    lineinfile: {path: /a, line: '\2', regexp: (a), backrefs: yes} => group 2
    lineinfile: {path: /a, line: x, insertafter: a, insertbefore: b} => comes with
    replace: {path: /a, regexp: "a*?"} => empty match
    replace: {path: /a, regexp: "(a*)+"} => can be empty
    replace: {path: /a, regexp: a, after: "b|c"} => outside any group
    replace: {path: /a, regexp: a, encoding: latin-1} => `encoding`
    get_url: {url: "http://127.0.0.1:9/a", dest: /tmp} => is a folder
    get_url: {url: "http://127.0.0.1:9/a", dest: /a, checksum: "md5:00"} => `sha256:`
    get_url: {url: "http://127.0.0.1:9/a", dest: /a, headers: {a: b}} => `headers`
    get_url: {url: "file:///a", dest: /b} => not `http`
    unarchive: {src: /a.zip, dest: /a, remote_src: yes} => not that of a tar archive
    unarchive: {src: /a.tar, dest: /a, remote_src: yes, extra_opts: [--remove-files]} => `--remove-files`
    sysctl: {name: "net.*.a", value: 1} => one setting
    mount: {path: /a, state: remounted} => `state`
    mount: {path: /a, src: "a#b", fstype: c, state: present} => `src`"#;

fn runner(name: usize, tasks: &str) -> serde_json::Value {
    let content = format!("- hosts: all\n  tasks: [{tasks}]\n");
    json!({"type": "ansible-local", "destination": format!("{name}.yml"), "content": content})
}

#[test]
fn what_cannot_be_reproduced_is_left_to_ansible() {
    let rows: Vec<_> = LEFT.trim().lines().map(|row| row.split_once(" => ").unwrap()).collect();
    let runners =
        rows.iter().enumerate().map(|(name, (task, _))| runner(name, &format!("{{{task}}}")));
    let author = author!();
    author.write(
        "spec.yaml",
        json!({"compile_playbooks": true, "runners": Vec::from_iter(runners)}).to_string(),
    );
    let plan = author.run(&["plan", "spec.yaml", "--json"]).success().json();
    for (index, (task, part)) in rows.iter().enumerate() {
        let reason = &plan["playbooks"][index]["reason"];
        assert!(reason.as_str().is_some_and(|it| it.contains(part)), "{task}: {reason}");
    }
}

#[test]
fn links_and_files_of_other_users_do_not_steer_a_task() {
    let tasks = "{file: {path: /t/link, owner: daemon}, ignore_errors: yes},
      {lineinfile: {path: /t/link, line: x}, ignore_errors: yes},
      {file: {path: /t/home, owner: daemon, recurse: yes}},
      {copy: {dest: /t/planted, content: same}},
      {copy: {dest: /t/unowned, content: x, owner: nobody-at-all}}";
    let spec = json!({"compile_playbooks": true, "runners": [runner(0, tasks)]});
    let (author, machine) = (author!(), Machine::offline());
    let prepare = "set -e; mkdir -m 1777 /t; cd /t; mkdir home; touch roots; printf same >planted
        ln -s roots link; ln -s ../roots home/link; chown -h daemon link home home/link planted";
    machine.sh(prepare).success();
    let boot = machine.boot(&author.publish_to_folder(&spec.to_string()));
    assert!(boot.code == Some(1) && boot.to_string().contains("unknown-account"), "{boot}");
    assert!(boot.to_string().contains("is not theirs"), "{boot}");
    let found = machine.sh("cd /t; stat -c '%n %U %s' roots planted; ls unowned").stdout;
    assert_eq!(found, "roots root 0\nplanted root 4\n");
}
