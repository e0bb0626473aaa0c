//! What is left to Ansible, and when Ansible is installed. `tests/e2e/playbooks` shows that what
//! does compile behaves as it does in Ansible.

use bootpack_bundle::Step;
use bootpack_bundle::errors::ErrorCode;
use bootpack_bundle::task::Operation;
use serde_json::{Value, json};

use super::{Packer, Verdict};
use crate::spec::codes::NO_APT_KEY;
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
        ("{command: a, loop: a, when: false}", "not over a list"),
        (
            "{command: a, loop: [1], loop_control: {label: '{{ item.name }}'}, when: false}",
            "not defined",
        ),
        ("assert: {that: true, fail_msg: 5}", "only if it is text"),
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
        (r#"shell: "\na""#, "an empty line"),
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
        ("{{ [{}] | map(attribute='a') | list | length }}", "is not defined"),
        ("{{ '%s' | format(1, 2) }}", "`format`"),
        ("{{ '%.3d' | format(5) }}", "`format`"),
        ("{{ '%d' | format('5') }}", "`format`"),
        ("{{ range(4 / 2) | list }}", "whole number"),
        ("{{ 'ab'[:4 / 2] }}", "whole number"),
        ("{{ '-' * (4 / 2) }}", "whole number"),
        ("{{ missing | default(0644) }}", "the number `0644`"),
        ("{{ {'a': 1}.keys() == ['a'] }}", "`| list`"),
        ("a {{ 'a.b' | splitext }}", "tuple"),
        ("a {{ {'a': 1} | dictsort }}", "tuple"),
        ("{{ [1] | sum(attribute='a') }}", "`sum`"),
        (r"{{ 'it\'s' }}", "a quote that is escaped"),
        ("{{ none | sort }}", "`sort`"),
        ("{{ ['/a', 1] | path_join }}", "`path_join`"),
        ("{{ [1] in {'a': 1} }}", "compares"),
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

/// A play with these tasks, and some variables.
fn play(tasks: &str) -> String {
    let vars =
        r#"{number: 9, nested: {number: 9}, derived: "{{ nested.number }}", listed: '["a"]'}"#;
    format!("- hosts: all\n  vars: {vars}\n  tasks: [{tasks}]\n")
}

/// The script of the playbook's last task, which is a `shell`.
#[track_caller]
fn last_script(text: &str) -> String {
    let steps = steps(text);
    match &steps.last().unwrap().action.task().unwrap().operations[..] {
        [Operation::Command(command)] => command.argv[2].clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_playbook_is_left_where_the_dialects_would_do_different_things() {
    let (differ, parsed) = ("2.15 and 2.19 differ", "looks like a list or a mapping");
    let braces = "'{% raw %}{{ number }}{% endraw %}'";
    for (tasks, reason) in [
        ("{file: {path: /a, mode: '{{ item.mode }}'}, loop: [mode: 755]}", differ),
        ("{file: {path: /a, mode: '{{ item.mode }}'}, loop: [mode: 0644]}", differ),
        ("{shell: a, when: derived == 9}", differ),
        ("{shell: a, when: 'derived in [9]'}", differ),
        ("set_fact: done=false, {shell: a, when: not done}", differ),
        ("set_fact: {word: 'yes'}, shell: 'a {{ word }}'", differ),
        ("{set_fact: {sum: '{{ 1 + 1 }}'}}, shell: 'a {{ sum * 2 }}'", differ),
        ("shell: 'a {{ derived + 1 }}'", "in ansible-core 2.15"),
        (r#"copy: {dest: /a, content: "{'a': {{ number }}, 'b': null} # c\n"}"#, parsed),
        ("{shell: 'a {{ item }}', with_items: '{{ listed }}'}", parsed),
        (&format!("set_fact: {{text: {braces}}}, shell: 'a {{{{ text }}}}'"), "once more"),
        (&format!("{{shell: 'a {{{{ item }}}}', loop: [{braces}]}}"), "once more"),
        (&format!("{{shell: a, environment: {{A: {braces}}}}}"), "once more"),
        (
            "{shell: '{{ 1 if true else bad }}', vars: {bad: '{{ [] + 1 }}'}}",
            "in ansible-core 2.15",
        ),
        ("command: {cmd: a, expand_argument_vars: no}", "2.15 fails"),
        ("blockinfile: {path: /a, append_newline: yes}", "2.15 fails"),
        ("mount: {path: /a, src: b, fstype: c, boot: no, state: present}", "`boot: false`"),
    ] {
        let verdict = assert_left(json!({"runners": [playbook(&play(tasks))]}), reason);
        assert_eq!(verdict.line, Some(3), "{tasks}");
    }
    let template = json!({"type": "data", "destination": "a.j2", "content": "a\r\n"});
    let runners = [template, playbook(&play("template: {src: a.j2, dest: /a}"))];
    assert_left(json!({"runners": runners}), "carriage returns");
}

#[test]
fn a_playbook_compiles_where_the_dialects_come_to_the_same() {
    for (tasks, script) in [
        ("shell: 'a {{ derived }} {{ derived | int + 1 }}'", "a 9 10"),
        ("set_fact: done=false, {shell: a, when: not done | bool}", "a"),
        ("{set_fact: {copy: '{{ number }}'}}, shell: 'a {{ copy + 1 }}'", "a 10"),
        ("{user: {name: a, uid: '{{ item.uid }}'}, loop: [uid: 5]}, shell: a", "a"),
        ("shell: '[ -d /{{ number }} ] || a'", "[ -d /9 ] || a"),
        (r#"shell: {cmd: "[a]\nb={{ number }}"}"#, "[a]\nb=9"),
        ("shell: '{{ nested | to_json }}'", r#"{"number": 9}"#),
        ("{debug: {msg: '{{ [derived] }}'}}, shell: a", "a"),
        (r#"shell: {cmd: "a{% raw %}\n${#b}\n{% endraw %}\nc"}"#, "a\n${#b}\nc"),
        (r#"shell: {cmd: "a{% raw %}\n {%- endraw %}b"}"#, "ab"),
    ] {
        assert_eq!(last_script(&play(tasks)), script, "{tasks}");
    }
}

#[test]
fn a_document_that_is_json_has_the_numbers_of_json() {
    let play = r#"{"hosts": "all", "vars": {"n": 1e3}, "tasks": [{"shell": "a {{ n }}"}]}"#;
    assert_eq!(last_script(&format!("[{play}]")), "a 1000.0");
    assert_eq!(last_script(&format!("- {play}")), "a 1e3");
}

#[test]
fn apt_key_is_an_error_where_it_would_run_without_its_program() {
    let key = "apt_key: {file: /a}";
    let on = |version: &str| {
        format!("{{{key}, when: ansible_distribution_major_version == '{version}'}}")
    };
    for (base, tasks, compiles, is_error) in [
        ("debian@13", key, true, true),
        ("debian@12,ubuntu@26.04", key, false, true),
        ("debian@13", &format!("{{block: [{{{key}, register: a}}]}}"), true, true),
        ("debian@12,debian@13", &on("13"), true, true),
        ("debian@12,debian@13", &on("13"), false, true),
        ("debian@12,debian@13", &on("12"), true, false),
        ("debian@13", &format!("{{{key}, ignore_errors: yes}}"), true, false),
        ("debian@12,ubuntu@24.04", key, true, false),
    ] {
        let mut spec = spec(json!({"base": base, "runners": [playbook(&play(tasks))]}));
        spec.options.compile_playbooks = compiles;
        let runners: Vec<_> = spec.runners.iter().collect();
        let error = super::compile_all(&spec, &runners, &mut Packer::default()).err();
        let code = error.map(|error| ErrorCode::of(&error));
        assert_eq!(code, is_error.then_some(Some(NO_APT_KEY)), "{base}: {tasks}");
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
        (
            "{hosts: all, tasks: [{shell: a, notify: h}], handlers: [{name: h, shell: a, notify: t}, {shell: b, listen: t}, {shell: c, listen: t}]}",
            "only one of its listeners",
        ),
        ("{hosts: all, environment: {A: '{{ ansible_kernel }}'}}", "gathered facts yet"),
        (
            "{hosts: all, become: yes, become_user: a, tasks: [command: '{{ ansible_user_id }}']}",
            "`become_user`",
        ),
        (
            "{hosts: all, tasks: [command: a]}\n- {hosts: all, tasks: [command: '{{ ansible_hostname }}']}",
            "gathered again",
        ),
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
