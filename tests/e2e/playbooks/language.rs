//! Keywords, variables, handlers and the modules that run commands.

use bootpack_tests::tools;
use serde_json::json;

use crate::comparison::Comparison;

#[test]
fn yaml_jinja_and_facts_give_the_same_text_in_a_playbook_and_in_a_template() {
    let indented = |text: &str, by: usize| -> String {
        text.lines().map(|line| format!("{:by$}{line}\n", "")).collect()
    };
    let expressions = include_str!("language/expressions.txt");
    let playbook = format!(
        "- hosts: all
  vars:
{}  tasks:
    - template: {{src: all.j2, dest: /t/template}}
    - template: {{src: windows.j2, dest: /t/windows}}
    - copy:
        dest: /t/playbook
        content: |
{}          {{{{ path | regex_search('(\\d)\\.(\\d)', '\\2') }}}} {{{{ playbook_dir }}}}
",
        indented(include_str!("language/variables.yml"), 4),
        indented(expressions, 10)
    );
    let Some(mut comparison) = Comparison::new(&playbook) else { return };
    comparison.settings["base"] = "debian@12".into();
    comparison.runner["destination"] = "/opt/site/site.yml".into();
    comparison.add_data("/opt/site/templates/all.j2", expressions);
    comparison.add_data("/opt/site/windows.j2", "# {{ ansible_managed }}\r\n{{ number }}\r\n\r\n");
    let agreed = comparison.run();
    assert!(agreed.succeeded);
    assert!(agreed.files.contains("Debian 12 bookworm"), "{}", agreed.files);
}

#[test]
fn keywords_variables_and_handlers_work_as_in_ansible() {
    let Some(mut comparison) = Comparison::new(include_str!("language/keywords.yml")) else {
        return;
    };
    comparison.add_data("more.yml", "from_file: '{{ level }}-file'\nfrom_args: file\n");
    comparison.runner["args"] =
        r#"-b -v -e @more.yml --extra-vars='{"from_json": {"a": 1}}' -e "from_args='a b'""#.into();
    comparison.runner["env"] = json!({"FROM_RUNNER": "runner"});
    let [first, second] = comparison.run_twice();
    assert!(first.succeeded && second.succeeded);
    assert!(first.files.contains("first$\nsecond$\nthird 1$\nthird 2$\ntask fact a b 1 task-file"));
    assert!(second.results.len() < first.results.len(), "fewer handlers run the second time");
}

#[test]
fn commands_get_the_same_words_folders_and_variables() {
    let Some(mut comparison) = Comparison::new(include_str!("language/commands.yml")) else {
        return;
    };
    let Some(_) = tools::find("sudo") else { return };
    comparison.add_data("beside.txt", "");
    comparison.on_all(
        r#"cd /t; mkdir folder; mkdir -m 777 open; touch old-1 folder/.rc; ln -s none dangling
ln -s folder to-folder; echo 'daemon - nofile 777' >>/etc/security/limits.conf
printf '%s\n' '#!/bin/sh' 'case $PWD in /t*) echo "in $PWD" ;; esac >>/t/log' \
  'printf "<%s>\n" "$@" >>/t/log' >show; chmod +x show"#,
    );
    let [first, _] = comparison.run_twice();
    assert!(first.files.contains("<two wordsx>"), "{}", first.files);
    assert!(
        first.files.contains("daemon daemon /usr/sbin two words /t/open 777"),
        "{}",
        first.files
    );
    assert_eq!(first.results.iter().filter(|result| result.ends_with("ignored")).count(), 3);
}

#[test]
fn a_failure_ends_the_playbook_at_the_same_task() {
    for failing in ["command: 'false'", "assert: {that: 1 > 2}"] {
        let playbook = format!(
            "- hosts: all
  gather_facts: false
  tasks:
    - {failing}
    - command: touch /t/after
- hosts: all
  tasks: [command: touch /t/next-play]
"
        );
        let Some(comparison) = Comparison::new(&playbook) else { return };
        let agreed = comparison.run();
        assert!(!agreed.succeeded);
        assert_eq!(agreed.results, ["line 4: failed"]);
    }
}
