//! An executor that is killed outright.

use bootpack_bundle::report::{Outcome, State, Status};
use bootpack_tests::cloud::{Effect, Fault};
use bootpack_tests::{Finished, tools};
use serde_json::json;

use crate::site::*;

const STEPS: usize = 20;

fn is_script(step: usize) -> bool {
    step.is_multiple_of(2)
}

fn is_once(step: usize) -> bool {
    !step.is_multiple_of(3)
}

/// Each line's first word.
fn digests(section: &str) -> Vec<&str> {
    section.lines().filter_map(|line| line.split(' ').next()).collect()
}

#[test]
fn two_hundred_kills_leave_no_partial_file_and_repeat_or_skip_no_step() {
    let mut random = fastrand::Rng::with_seed(200);
    // Counting lines spreads the kills over the run however slow the machine is.
    let moment = |_| {
        format!("after_line_and_pause {} 0.{:06}", random.usize(..=STEPS + 1), random.u32(1..1500))
    };
    let cut_short = kill_at((0..200).map(moment));
    assert!(cut_short >= 50, "only {cut_short} kills came in time");
}

/// Chance seldom finds the gap between two writes. These cover the first step of each kind.
#[test]
fn a_kill_between_any_two_writes_repeats_or_skips_no_step() {
    if tools::find("strace").is_some() {
        assert_eq!(kill_at((1..=45).map(|write| format!("at_write {write}"))), 45);
    }
}

/// Checks one kill and a rerun for each moment, and counts those that came before the run's end.
fn kill_at(moments: impl Iterator<Item = String>) -> usize {
    let site = Site::new();
    let runner = |step| {
        let runner = match is_script(step) {
            true => {
                shell(&format!("s{step}"), &format!("#!/bin/sh\necho $ATTEMPT {step} >>/var/trace"))
            }
            false => site.blob(&format!("/srv/kills/{step:02}"), &noise(20_000 + step)).0,
        };
        if is_once(step) { once(runner) } else { runner }
    };
    let stub = site.publish(&(0..STEPS).map(runner).collect::<Vec<_>>());
    site.machine.boot(&stub).success();
    site.machine.write("/srv/round", include_str!("kill-round.sh"));
    let sums =
        site.machine.sh("mkfifo /run/silence; echo old | md5sum; md5sum /srv/kills/*").stdout;
    let (old, new) = (digests(&sums)[0], &digests(&sums)[1..]);
    let pin =
        |name| stub.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim_matches('\'');
    let boot = [
        "boot",
        "--store",
        "gs://site/default/default",
        "--manifest",
        pin("manifest="),
        "--key",
        pin("key="),
    ];

    let mut cut_short = 0;
    for moment in moments {
        let round =
            Finished::of(site.machine.command("bash").arg("/srv/round").arg(&moment).args(boot))
                .success();
        let context = format!("killed {moment}: {round}");
        let [status, killed, rerun, trace] = round.stdout.split("--\n").collect::<Vec<_>>()[..]
        else {
            panic!("{context}")
        };
        let status: Status = serde_json::from_str(status).unwrap();
        let ran = |attempt, step| {
            trace.lines().filter(|line| *line == format!("{attempt} {step}")).count()
        };
        let killed = digests(killed);
        let left_a_mark =
            |step| if is_script(step) { ran("first", step) > 0 } else { killed[step / 2] != old };

        assert!(
            killed.iter().zip(new).all(|(found, new)| found == new || *found == old),
            "{context}"
        );
        assert_eq!(digests(rerun), new, "{context}");
        assert_ne!(status.state, State::Running, "{context}");
        assert!(status.state != State::Succeeded || (0..STEPS).all(left_a_mark), "{context}");
        let reported = status
            .runs
            .iter()
            .flat_map(|run| &run.steps)
            .filter(|s| s.outcome == Outcome::Succeeded);
        let finished =
            (0..STEPS).rfind(|&step| left_a_mark(step)).unwrap_or(0).max(reported.count());
        for step in (0..STEPS).filter(|&step| is_script(step)) {
            let again = match is_once(step) {
                true if step < finished => 0..=0,
                // Its last line ran, and the kill may have come before or after the journal knew.
                true if ran("first", step) > 0 => 0..=1,
                _ => 1..=1,
            };
            assert!(again.contains(&ran("second", step)), "step {step}, {context}");
        }
        cut_short += usize::from(status.state != State::Succeeded);
    }
    cut_short
}

#[test]
fn a_killed_run_is_a_failure_and_its_orphans_end_before_the_next() {
    let site = Site::new();
    let hang = "[ -e /run/pid ] && { ! pgrep -xf 'sleep 705'; exit; }; env -i sleep 705 & echo $PPID >/run/pid; wait";
    let stub = site.publish(&[once(shell("daemon", "sleep 706 &")), once(shell("hang", hang))]);
    let boot = site.start(&stub);
    eventually("the step", || {
        site.is_running("sleep 705") && site.machine.sh("test -s /run/pid").code == Some(0)
    });
    site.vm("status").exits(3).says("running");
    site.machine.sh("kill -KILL $(cat /run/pid)").success();
    finish(boot);
    site.vm("status --wait").failure().says("runner:hang was interrupted");
    assert_eq!(site.outcomes(), [Outcome::Succeeded, Outcome::Interrupted]);

    site.machine.boot(&stub).success().says("the last run was interrupted during runner:hang");
    assert!(site.is_running("sleep 706"));
    let journal = site.machine.read("/var/lib/bootpack/journals/default+default.jsonl");
    assert!(journal.contains(r#""id":"runner:hang","outcome":"interrupted""#), "{journal}");
}

#[test]
fn a_kill_during_a_download_leaves_the_old_file_and_in_the_end_no_draft() {
    let site = Site::new();
    let (runner, url) = site.blob("/srv/big/data", &noise(17 << 20));
    let stub = site
        .publish(&[shell("pid", "echo $PPID >/run/pid"), with(runner, json!({"mode": "0644"}))]);
    site.machine.write("/srv/big/data", "old");
    site.cloud.inject(Fault::new(Effect::StallAfter(500_000)).on(url.rsplit('/').next().unwrap()));
    let boot = site.start(&stub);
    eventually("the download", || site.requests_for(&url).len() == 2);
    site.machine.sh("kill -KILL $(cat /run/pid)").success();
    finish(boot);
    assert_eq!(
        site.machine.sh("cat /srv/big/data; stat -c ' %a' /srv/big/.bootpack.*").stdout,
        "old 600\n"
    );
    site.cloud.clear_faults();
    site.machine.boot(&stub).success();
    assert_eq!(site.machine.sh("ls -A /srv/big").stdout, "data\n");
}
