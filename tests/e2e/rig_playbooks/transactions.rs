//! Neighbouring installations share a transaction only where Ansible, with one each, ends the same.

use bootpack_tests::rig::Guest;

use crate::node::{Site, System, run_compiled};
use crate::pair::{Agreed, Pair};

/// `/var/log/seen` holds what the packages' scripts found on the machine.
const APT: &str = r"dpkg-query -Wf '${Package} ${Version} ${Status}\n' | grep ^t-
apt-mark showauto 't-*'; files /var/log/seen /var/log/handlers";

const DNF: &str = "rpm -qa | sort; dnf -q repoquery --userinstalled; files /var/log/handlers";

/// One task for each line, and a handler that they can notify.
fn playbook(tasks: &str) -> String {
    let tasks: String = tasks.lines().map(|task| format!("  - {{{}}}\n", task.trim())).collect();
    let handler = "{name: note, shell: echo note >>/var/log/handlers}";
    format!("- hosts: all\n  tasks:\n{tasks}  handlers:\n  - {handler}\n")
}

fn shared(agreed: &Agreed) -> Vec<&str> {
    println!("{}", agreed.output);
    assert!(agreed.succeeded);
    let lines = agreed.output.lines();
    lines.filter_map(|line| Some(line.split_once("one transaction installs ")?.1)).collect()
}

#[test]
fn apt_installs_tasks_and_loop_items_together() {
    let Some(mut pair) = Pair::start(System::Debian, APT) else { return };
    let agreed = pair.run(&playbook(
        "apt: {name: '{{ item }}', update_cache: true}, loop: [t-plain, t-parent, t-exact=2]
         apt: {name: t-never}, when: false
         apt: {name: bash}
         apt: {name: t-like=1.*}
         package: {name: [t-hints-a, t-second]}, notify: note
         apt: {name: t-newest, state: latest}",
    ));
    let all = "t-plain, t-parent, t-exact=2, t-like=1.*, t-hints-a, t-second, t-newest";
    assert_eq!(shared(&agreed), [all]);
    assert_eq!(pair.on_compiled("grep -c '^Install:.* t-' /var/log/apt/history.log"), "1");
    assert!(agreed.snapshot.contains("\nnote$"), "{}", agreed.snapshot);
}

#[test]
fn apt_keeps_apart_what_could_affect_each_other() {
    let Some(mut pair) = Pair::start(System::Debian, APT) else { return };
    let agreed = pair.run(&playbook(
        "apt: {name: '{{ item }}', update_cache: true}, loop: [t-second, t-pin-file, t-newest, t-plain]
         apt: {name: '{{ item }}'}, loop: [t-pin-script, t-least, t-purged, t-postinst, t-gone, t-preinst]
         apt: {name: '{{ item }}'}, loop: [t-chooses, t-second-choice]
         apt: {name: '{{ item }}', install_recommends: true}, loop: [t-parent, t-child, t-hints-a, t-hint-a]
         apt: {name: t-many-a}
         apt: {name: t-hints-b, install_recommends: false}
         apt: {name: '{{ item }}'}, loop: [t-replaced, t-replaces]",
    ));
    assert_eq!(shared(&agreed), ["t-newest, t-plain", "t-least, t-purged"]);
    for line in ["t-newest 1 ", "t-least 1 ", "t-first-choice 1 "] {
        assert!(agreed.snapshot.contains(line), "no {line} in\n{}", agreed.snapshot);
    }

    // A failure is that of the same task, and nothing after that task is installed.
    for (tasks, results) in [
        ("apt: {name: t-many-b}\napt: {name: t-missing}\napt: {name: t-never}", "changed failed"),
        ("apt: {name: '{{ item }}'}, loop: [t-missing, t-only]\napt: {name: t-never}", "failed"),
        ("apt: {name: t-ported}\napt: {name: t-clashes}\napt: {name: t-never}", "changed failed"),
        ("apt: {name: t-held}\napt: {name: t-fails}\napt: {name: t-never}", "changed failed"),
    ] {
        let agreed = pair.run(&playbook(tasks));
        let outcomes = agreed.results.iter().filter_map(|result| result.rsplit(' ').next());
        assert_eq!(Vec::from_iter(outcomes).join(" "), results);
    }
}

#[test]
fn after_a_shared_transaction_fails_each_task_tries_by_itself() {
    let Some(site) = Site::start() else { return };
    let Some(mut guest) = site.guest(System::Debian) else { return };
    let stub = site.publish(&playbook("apt: {name: t-plain}\napt: {name: t-second}"), true);
    guest.boot();
    guest.write("/etc/apt/apt.conf.d/refuse", r#"DPkg::Pre-Install-Pkgs { "! grep t-second"; };"#);
    let (finished, results) = run_compiled(&mut guest, &stub);
    assert_eq!(results, ["line 3: changed", "line 4: failed"], "{finished}");
    finished.says("one transaction installs").says("[packages-failed]");
    guest.sh("dpkg --status t-plain");
}

#[test]
fn a_handler_is_not_lost_when_the_run_is_killed_before_the_task_whose_packages_are_there() {
    let Some(site) = Site::start() else { return };
    let Some(mut guest) = site.guest(System::Debian) else { return };
    let tasks = "apt: {name: t-plain}\napt: {name: t-second}, notify: note";
    let stub = site.publish(&playbook(tasks), true);
    guest.boot();
    let kill = r#"DPkg::Post-Invoke { "pkill -KILL -f 'boot --stor[e]'"; };"#;
    guest.write("/etc/apt/apt.conf.d/kill", kill);
    assert_ne!(guest.run_stub(&stub).code, Some(0));
    guest
        .sh("dpkg --status t-second && test ! -e /var/log/handlers && rm /etc/apt/apt.conf.d/kill");
    run_compiled(&mut guest, &stub).0.success();
    assert_eq!(guest.sh("cat /var/log/handlers"), "note");
}

#[test]
fn dnf_installs_together_what_cannot_affect_each_other() {
    let Some(mut pair) = Pair::start(System::Rocky, DNF) else { return };
    let agreed = pair.run(&playbook(
        "dnf: {name: '{{ item }}'}, loop: [t-plain, t-exact-1]
         package: {name: [t-hints-a, t-second]}, notify: note
         dnf: {name: '{{ item }}'}, loop: [t-script, t-parent, t-child, t-gone, t-member]
         debug: {msg: between}
         dnf: {name: '{{ item }}'}, loop: [t-many-a, t-chooses, t-choice-b]",
    ));
    assert_eq!(shared(&agreed), ["t-plain, t-exact-1, t-hints-a, t-second", "t-gone, t-member"]);
    assert_eq!(pair.on_compiled("dnf -q history list | grep -c Install"), "7");
    assert!(agreed.snapshot.contains("t-choice-a-1"), "{}", agreed.snapshot);
    assert!(agreed.snapshot.contains("\nnote$"), "{}", agreed.snapshot);
}
