//! Where scripts start, and scripts that change user.

use bootpack_tests::tools;
use serde_json::json;

use crate::site::*;

#[test]
fn scripts_start_at_the_top_and_their_relative_output_stays() {
    let site = Site::new();
    site.boot(&[shell("a.sh", "echo $PWD >result; su nobody -s /bin/sh -c 'ls >/dev/null'")])
        .success();
    assert_eq!(site.machine.read("/result"), "/\n");
}

#[test]
fn another_user_can_work_in_the_temporary_folder_and_what_is_left_there_is_named() {
    let site = Site::new();
    let script =
        "su nobody -s /bin/sh -c 'ls >/dev/null && cat \"$PWD/note\"' >>/var/trace; touch result";
    site.boot(&[data("note", "read"), shell("a.sh", script)])
        .success()
        .says("warning: scripts left result in");
    assert_eq!(site.trace(), "read");
}

#[test]
fn a_script_that_has_changed_user_can_write_to_dev_stdout() {
    let site = Site::new();
    let script = "su nobody -s /bin/sh -c 'echo out >/dev/stdout && echo error >/dev/stderr'";
    site.boot(&[shell("a.sh", script)]).success().says("out\nerror\n");
}

#[test]
fn a_shebang_counts_after_blank_lines_and_spaces() {
    let site = Site::new();
    site.boot(&[shell("a.py", "\n  #!/usr/bin/python3\nprint('py' + 'thon')")])
        .success()
        .says("python\n");
}

#[test]
fn a_timeout_ends_work_in_other_sessions_but_not_an_earlier_step_s() {
    let site = Site::new();
    let su = "su nobody -s /bin/sh -c";
    let work = format!("{su} 'env -i setsid -f sleep 711'; {su} 'trap \"\" TERM; sleep 712'");
    let daemon = "setsid -f env -i sleep 710; (until pgrep -xf 'sleep 712'; do sleep 0.05; done; setsid -f sleep 713) &";
    let runners = [shell("daemon", daemon), with(shell("hang", &work), json!({"timeout": "3s"}))];
    site.boot(&runners).failure().says("timed out after 3.0 s [timed-out]");
    assert_eq!(
        [710, 711, 712, 713].map(|it| site.is_running(&format!("sleep {it}"))),
        [true, false, false, true]
    );
}

#[test]
fn a_daemon_that_a_script_ends_does_not_stay_as_a_zombie() {
    let site = Site::new();
    let script = "(sleep 714 & echo $! >/run/pid); kill $(cat /run/pid); while kill -0 $(cat /run/pid); do sleep 0.01; done";
    site.boot(&[with(shell("a.sh", script), json!({"timeout": "60s"}))]).success();
}

#[test]
fn a_playbook_runs_under_a_missing_locale_and_fails_when_it_is_for_no_host_here() {
    let Some(ansible) = tools::find("ansible-playbook") else { return };
    let mut site = Site::new();
    site.machine.sh(&format!("ln -sf {ansible:?} /usr/local/bin/")).success();
    site.machine.set_env("LANG", "xx_XX.UTF-8");
    let play = |hosts: &str| {
        let content =
            format!("- {{hosts: {hosts}, gather_facts: false, tasks: [debug: {{msg: played}}]}}");
        json!({"type": "ansible-local", "destination": format!("{hosts}.yml"), "content": content})
    };
    let stub = site.publish_spec(
        &json!({"install_ansible": false, "runners": [play("all"), play("compute")]}),
        &[],
    );
    site.machine
        .boot(&stub)
        .failure()
        .says("played")
        .says("runner:compute.yml failed")
        .says("[no-host-matched]");
}

#[test]
fn an_update_runs_the_scripts_that_reach_a_changed_file_through_a_folder_or_a_link() {
    let site = Site::new();
    let links = "cd /srv; mkdir real enabled; ln -s real current; ln -s ../real/conf enabled/site";
    site.machine.sh(links).success();
    let reader =
        |name: &str, command: &str| shell(name, &format!("{command}; echo {name} >>/var/trace"));
    let runners = |path: &str, text: &str| {
        [
            data(path, text),
            with(reader("cwd", "cat *"), json!({"cwd": "/srv/current"})),
            reader("cd", "cd /srv/real; cat conf"),
            reader("link", "cat /srv/current/conf"),
            reader("real", "cat /srv/real/conf"),
            reader("pattern", "cat /srv/enabled/*"),
            reader("unrelated", "ls /srv/enabled"),
        ]
    };
    site.boot(&runners("/srv/real/conf", "a")).success();
    for (path, text) in [("/srv/real/conf", "b"), ("/srv/current/conf", "c")] {
        site.trace();
        site.update(&site.publish(&runners(path, text)), "").success();
        assert_eq!(site.trace(), "cwd cd link real pattern");
    }
}
