//! `status`, `logs`, `blame` and `rerun`.

use bootpack_bundle::report::{Outcome, State};
use bootpack_tests::Finished;

use crate::site::*;

#[test]
fn status_speaks_of_this_boot_alone_and_can_wait() {
    let mut site = Site::new();
    let stub = site.publish(&[gate("slow")]);
    site.machine.write("/run/go", "");
    site.machine.boot(&stub).success();
    site.machine.sh("setpriv --reuid 4000 bootpack-vm status").success().says("status: succeeded");
    site.machine.reboot();
    site.vm("status").exits(3).says("not started");
    site.vm("status --timeout soon").exits(2);

    let mut waiting = site.machine.command("bootpack-vm");
    let waiting = std::thread::spawn(move || Finished::of(waiting.args(["status", "--wait"])));
    let boot = site.start(&stub);
    site.await_file("/run/executor");
    site.vm("status --wait --timeout 0.2s").exits(3).says("runner:slow");
    assert!(!waiting.is_finished());
    site.machine.sh("mount -o remount,hidepid=2 /proc").success();
    site.machine.sh("setpriv --reuid 4000 --regid 4000 --clear-groups bootpack-vm status").exits(3);
    site.machine.write("/run/go", "");
    waiting.join().unwrap().success();
    finish(boot).success();
}

#[test]
fn logs_are_found_by_id_destination_or_file_name_and_outlast_a_reboot() {
    let mut site = Site::new();
    let count = "echo x >>/var/count; echo run $(wc -l </var/count)";
    let stub = site.publish(&[
        once(shell("/opt/a/x.sh", "echo from a")),
        shell("/opt/b/x.sh", "echo from b >&2"),
        shell("/opt/y.sh", count),
    ]);
    site.machine.boot(&stub).success();
    site.machine.reboot();
    assert_eq!(site.vm("logs y.sh").stdout, "run 1\n");
    site.machine.boot(&stub).success();
    assert_eq!(site.vm("logs runner:/opt/y.sh").stdout, "run 2\n");
    assert_eq!(site.vm("logs /opt/y.sh --previous").stdout, "run 1\n");
    assert_eq!(site.vm("logs a/x.sh").stdout, "from a\n");
    site.vm("logs x.sh").failure().says("runner:/opt/a/x.sh").says("runner:/opt/b/x.sh");
    site.vm("logs z.sh").failure().says("there is no step z.sh");
    site.vm("logs").success().says("runner:/opt/b/x.sh (succeeded)\nfrom b\n");
    site.vm("logs --bundle other").failure().says("no bundle named other");
}

#[test]
fn blame_lists_the_slowest_first() {
    let site = Site::new();
    site.boot(&[data("quick", ""), shell("slow", "sleep 0.2"), tracer("between")]).success();
    let steps = site.vm("blame --json").success().json()[0]["steps"].take();
    let times: Vec<_> = steps
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["duration_ms"].as_u64().unwrap())
        .collect();
    assert!(times.len() == 3 && times[0] >= 200 && times.is_sorted_by(|a, b| a >= b), "{times:?}");
    let text = site.vm("blame").success().stdout;
    let first = text.lines().nth(1).unwrap();
    assert!(
        first.contains(&"█".repeat(24)) && first.ends_with(steps[0]["id"].as_str().unwrap()),
        "{text}"
    );
}

#[test]
fn rerun_mends_a_run_and_status_follows_only_when_every_step_has() {
    let site = Site::new();
    let needs_fix = shell("b", "test -e /run/fixed && cat note >>/var/trace");
    site.boot(&[data("note", "b\n"), once(tracer("a")), needs_fix, tracer("c"), tracer("d")])
        .failure();
    site.vm("rerun b").failure().says("runner:b failed");
    site.vm("rerun a").success().says("the run as a whole has not succeeded");
    assert_eq!((site.trace().as_str(), site.status().state), ("a a", State::Failed));
    site.machine.write("/run/fixed", "");
    site.vm("rerun b").success().says("2 of its steps did not run");
    assert_eq!((site.trace().as_str(), site.status().state), ("b", State::Failed));
    site.vm("rerun --from c").success();
    assert_eq!((site.trace().as_str(), site.status().state), ("c d", State::Succeeded));
    assert_eq!(site.outcomes(), [Outcome::Succeeded; 5]);
    assert_eq!(site.machine.read("/run/startup_script_msg"), "");
    site.vm("rerun").exits(2);
    site.machine.sh("setpriv --reuid 4000 bootpack-vm rerun a").failure().says("needs root");
}

#[test]
fn rerun_verifies_the_cached_bundle_again() {
    let site = Site::new();
    site.boot(&[tracer("a")]).success();
    site.machine.sh("sed -i 's/echo a/echo z/' /var/lib/bootpack/cache/*.manifest").success();
    site.vm("rerun a").success();
    assert_eq!(site.trace(), "a a");
}

#[test]
fn rerun_reaches_a_step_of_a_nested_bundle() {
    let site = Site::new();
    let inner = site.publish(&[once(tracer("inner"))]);
    site.boot(&[shell("nested", &inner)]).success();
    site.vm("rerun inner").success();
    assert_eq!((site.trace().as_str(), site.status().runs.len()), ("inner inner", 2));
}

#[test]
fn collect_says_why_the_status_cannot_be_read() {
    let site = Site::new();
    site.boot(&[tracer("a")]).success();
    site.machine.write("/run/bootpack/runs/newer.jsonl", "{\"format\":2}\n");
    site.vm("collect -o /srv/report.tar.gz").success();
    let summary = "tar -xOf /srv/report.tar.gz bootpack-report/summary.json";
    site.machine.sh(summary).success().says("it has format 2");
}
