//! What is left to Ansible, and when Ansible is installed. `tests/e2e/playbooks` shows that what
//! does compile behaves as it does in Ansible.

use bootpack_bundle::Step;
use serde_json::{Value, json};

use super::{Packer, Verdict};
use crate::spec::tests::spec_of;
use crate::spec::{Runner, Spec};

fn spec(settings: Value) -> Spec {
    let mut settings = settings;
    settings["compile_playbooks"] = true.into();
    spec_of("spec.json", &settings.to_string(), Default::default())
}

fn playbook(text: &str) -> Value {
    json!({"type": "ansible-local", "destination": "site.yml", "content": text})
}

fn verdicts(spec: &Spec) -> Vec<Verdict> {
    let runners: Vec<&Runner> = spec.runners.iter().collect();
    super::compile_all(spec, &runners, &mut Packer::default()).unwrap()
}

fn verdict(settings: Value) -> Verdict {
    verdicts(&spec(settings)).pop().unwrap()
}

/// The task is on line 3.
fn with_task(task: &str) -> Value {
    let text =
        format!("- hosts: all\n  tasks:\n  - {task}\n  handlers: [{{name: h, debug: {{}}}}]\n");
    json!({"base": "debian@12", "runners": [playbook(&text)]})
}

fn steps(text: &str) -> Vec<Step> {
    let Verdict { steps, reason, .. } = verdict(json!({"runners": [playbook(text)]}));
    assert_eq!(reason, None);
    steps
}

#[track_caller]
fn assert_left(settings: Value, wanted: &str) -> Verdict {
    let verdict = verdict(settings.clone());
    let reason = verdict.reason.as_deref().unwrap_or("it compiled");
    assert!(reason.contains(wanted), "{settings}\nwanted: {wanted}\nfound: {reason}");
    verdict
}

#[test]
fn a_task_that_is_not_fully_understood_is_left_with_its_line() {
    for (task, reason) in [
        ("uri: {url: a}", "`uri`"),
        ("community.general.copy: {}", "`community.general.copy`"),
        ("{command: a, register: b}", "`register`"),
        ("{command: a, tags: [never]}", "`tags`"),
        ("{command: a, connection: ssh}", "`connection`"),
        ("{command: a, shell: b}", "two modules"),
        ("{block: [], rescue: []}", "`rescue`"),
        ("{command: a, loop: [1], loop_control: {pause: 1}}", "`pause`"),
        ("{command: a, loop: a}", "not over a list"),
        ("{command: a, loop: '{{ range(10001) | list }}'}", "limit of 10000"),
        ("{command: a, loop: '{{ lookup(1) }}', when: item is defined}", "`lookup`"),
        ("{command: a, loop: [1, 2], environment: {A: '{{ item }}'}}", "differ between"),
        ("{command: a, changed_when: result.rc == 0}", "`result` is not defined"),
        ("{command: a, when: 'ansible_distribution'}", "neither true nor false"),
        ("{command: a, notify: other}", "no handler is named `other`"),
        ("{command: a, vars: {ansible_become_user: b}}", "`ansible_become_user`"),
        ("{file: {path: /a}, become: true, become_user: b}", "`become_user`"),
        ("command: a stdin=b", "`stdin`"),
        ("command: {cmd: a, argv: [b]}", "`argv`"),
        ("shell: echo it's", "not closed"),
        ("file: /a", "NAME=VALUE"),
        ("meta: end_play", "`meta`"),
        ("debug: {msg: 2024-01-31}", "quoted"),
        ("debug: {msg: {on: 1}}", "the key `on`"),
        ("debug: {msg: !unsafe a}", "tag"),
        ("debug: {msg: a, msg: b}", "duplicate key"),
    ] {
        assert_eq!(assert_left(with_task(task), reason).line, Some(3), "{task}");
    }
}

#[test]
fn a_template_whose_result_is_not_certain_is_left() {
    for (template, reason) in [
        ("{{ 1 | random }}", "the filter `random`"),
        ("{{ 1 if true else 2 | to_yaml }}", "the filter `to_yaml`"),
        ("{{ [1] | map('random') | list }}", "unknown filter"),
        ("{{ '/a' is exists }}", "the test `exists`"),
        ("{{ 'a'.center(3) }}", "the method `center`"),
        ("{% include 'a' %}", "statements"),
        ("{{ missing }}", "`missing` is not defined"),
        ("{{ missing | lower | default('a') }}", "`missing` is not defined"),
        ("{{ ansible_memtotal_mb | default(1) }}", "`ansible_memtotal_mb`"),
        ("{{ ansible_facts.memtotal_mb is defined }}", "`ansible_memtotal_mb`"),
        ("{{ groups is defined }}", "`groups`"),
        ("{{ circle }}", "through itself"),
        ("{{ ansible_kernel == '6' }}", "only the node knows"),
        ("{{ ('a' ~ ansible_kernel) | upper }}", "only the node knows"),
        ("{{ [ansible_hostname] | map('upper') | join }}", "only the node knows"),
        ("{{ ansible_kernel[0] }}", "only the node knows"),
        ("{{ ansible_kernel.split('.') }}", "only the node knows"),
        ("{{ 'gcp' in ansible_kernel }}", "only the node knows"),
        ("{{ ansible_kernel | length }}", "only the node knows"),
        ("{{ ansible_distribution_version is version('12.5', '>') }}", "only the node knows"),
        ("{{ '2' > 1 }}", "compares a string with a number"),
        ("{{ {'items': 1}.items }}", "is a method"),
        ("{{ [1, 'a'] | sort }}", "`sort`"),
        ("{{ [{'a': 1}, {}] | selectattr('a') | list }}", "`selectattr`"),
        ("{{ [{}] | map(attribute='a') | list | length }}", "undefined"),
        ("{{ '%s' | format(1, 2) }}", "`format`"),
        ("{{ '-'.join([1]) }}", "`join`"),
        ("{{ 1 is in '1' }}", "compares a number with a string"),
        ("{{ range(3) }}", "`| list`"),
        ("a {{ none }}", "null"),
        ("a {{ omit }}", "`omit`"),
        ("{{ 'maybe' | bool }}", "`maybe`"),
        ("{{ 'a' is search('(?=a)') }}", "look-ahead"),
        ("{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}", "limit"),
        ("{{ 'a' * 20000000 }}", "limit of 16 MiB"),
    ] {
        let task = json!({"shell": {"cmd": template}, "vars": {"circle": "{{ circle }}"}});
        assert_left(with_task(&task.to_string()), reason);
    }
}

#[test]
fn what_surrounds_a_playbook_can_leave_it_to_ansible() {
    let plain = || with_task("debug: {msg: '{{ ansible_distribution_release }}'}");
    let data = |path: &str| json!({"type": "data", "destination": path, "content": "a: 1"});
    for (keys, earlier, reason) in [
        (json!({"args": "--tags a"}), vec![], "`--tags`"),
        (json!({"args": "-e a=$HOME"}), vec![], "expands on the VM"),
        (json!({"args": "-e @/etc/vars.yml"}), vec![], "/etc/vars.yml"),
        (json!({"env": {"ANSIBLE_FORCE_HANDLERS": "1"}}), vec![], "ANSIBLE_FORCE_HANDLERS"),
        (json!({"secrets": {"A": "projects/p/secrets/s"}}), vec![], "`secrets`"),
        (json!({"destination": "/a/site.yml"}), vec![data("/a/group_vars/all")], "/a/group_vars"),
        (json!({}), vec![data("/etc/ansible/ansible.cfg")], "/etc/ansible"),
        (
            json!({"args": "-e @v.yml"}),
            vec![
                data("v.yml"),
                json!({"type": "shell", "destination": "s", "content": "ed v.yml"}),
            ],
            "known only on the node",
        ),
    ] {
        let mut settings = plain();
        let mut runner = settings["runners"][0].take();
        runner.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        settings["runners"] = earlier.into_iter().chain([runner]).collect();
        assert_eq!(assert_left(settings, reason).line, None);
    }
    for (base, reason) in [("", "`base`, which is not set"), ("debian@12,ubuntu", "on ubuntu")] {
        let mut settings = plain();
        settings["base"] = base.into();
        assert_left(settings, reason);
    }
    for (play, reason) in [
        ("hosts: gpu*", "`hosts`"),
        ("{hosts: all, roles: [a]}", "`roles`"),
        ("{hosts: all, gather_facts: no, tasks: [command: '{{ ansible_kernel }}']}", "gathered"),
    ] {
        assert_left(json!({"runners": [playbook(&format!("- {play}"))]}), reason);
    }
}

#[test]
fn a_playbook_saved_on_windows_or_moved_down_has_the_same_fingerprints() {
    let text = "- hosts: all\n  tasks:\n  - shell: |\n      a\n      b\n";
    let fingerprints = |text: &str| steps(text).iter().map(Step::fingerprint).collect::<Vec<_>>();
    let on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(fingerprints(text), fingerprints(&on_windows));
    assert_eq!(fingerprints(text), fingerprints(&format!("# A comment\n{text}")));
    assert_ne!(fingerprints(text), fingerprints(&text.replace('b', "c")));
}

#[test]
fn ansible_is_needed_only_for_a_playbook_that_is_left_or_when_something_else_uses_it() {
    let script = |text: &str| json!({"type": "shell", "destination": "s", "content": text});
    let other = json!({"type": "ansible-local", "destination": "b", "content": "- {hosts: all, roles: [a]}"});
    for (task, more, is_needed) in [
        ("ansible.builtin.command: id", script("# ansible-pull\nid"), false),
        ("command: id", other, true),
        ("command: id", script("ansible-galaxy install a"), true),
        ("command: /usr/local/ghpc-venv/bin/pip install a", script("id"), true),
        ("shell: ansible-pull -U a", script("id"), true),
    ] {
        let mut settings = with_task(task);
        settings["runners"].as_array_mut().unwrap().push(more);
        let spec = spec(settings);
        let runners: Vec<_> = spec.runners.iter().collect();
        assert_eq!(super::need_ansible(&spec, &runners, &verdicts(&spec)), is_needed, "{task}");
    }
}
