//! What `wait` shows, and that forged reports stay text in it.

use bootpack_tests::cloud::{Effect, Fault, Gate, Service};
use bootpack_tests::{Finished, tools};
use serde_json::{Value, json};

use crate::Fleet;

fn failure(step: &str, tail: &[&str]) -> Value {
    let steps = [json!({"id": step, "outcome": "failed", "start_ms": 200, "duration_ms": 1000})];
    json!({"step": step, "error": "exit code 32", "log_tail": tail, "steps": steps})
}

#[test]
fn failures_are_grouped_by_step_with_their_log_tail() {
    let fleet = Fleet::new();
    for name in ["n-1", "n-2"] {
        fleet.add_reporting_vm(name, "failed", failure("runner:mount.sh", &["mount: timed out"]));
    }
    fleet.add_reporting_vm("n-3", "failed", json!({"error": "wanted rocky@8"}));
    fleet.add_reporting_vm("n-4", "running", json!({"step": "docker.install"}));
    fleet.add_reporting_vm("n-5", "succeeded", json!({}));
    let expected = "\
Failed at runner:mount.sh: n-1, n-2
  n-1: exit code 32
  | mount: timed out

Failed before any step: n-3
  n-3: wanted rocky@8

Still running at docker.install: n-4

5 VMs: 3 failed, 1 running, 1 succeeded when the time ran out
";
    assert_eq!(fleet.look("stub.sh", &[]).failure().stdout, expected);
}

#[test]
fn a_failure_without_output_says_how_to_get_it_and_keeps_its_code() {
    let fleet = Fleet::new();
    let mut report = failure("runner:my mount.sh", &[]);
    report["error_code"] = "script-failed".into();
    fleet.add_reporting_vm("n-1", "failed", report);
    fleet
        .look("stub.sh", &[])
        .failure()
        .says("exit code 32 [script-failed]\n")
        .says("bootpack-vm logs 'runner:my mount.sh'");
    let summary = fleet.look("stub.sh", &["--json"]).failure().json();
    assert_eq!(summary["failures"][0]["log_tail"], json!([]));
    assert_eq!(summary["failures"][0]["error_code"], "script-failed");
    assert_eq!(summary["nodes"][0]["report"]["error_code"], "script-failed");
}

const FORGED: &str = "\x1b]0;x\x07\u{202e}\n\"'><script>document.title='pwned'</script><img src=x>";

fn forged_fleet() -> Fleet {
    let fleet = Fleet::new();
    let long = "x".repeat(2000);
    let mut forged = failure(FORGED, &[[long.as_str(); 50].as_slice(), &[FORGED]].concat());
    (forged["error"], forged["duration_ms"]) = (FORGED.into(), u64::MAX.into());
    (forged["steps"][0]["start_ms"], forged["started_at_ms"]) = (u64::MAX.into(), u64::MAX.into());
    forged["error_code"] = FORGED.into();
    fleet.add_reporting_vm("forger", "failed", forged);
    fleet.add_reporting_vm("busy", "running", json!({"step": FORGED}));
    let bundle = json!({"deployment": FORGED, "name": FORGED, "role": FORGED});
    fleet.add_reporting_vm("other", "failed", json!({"bundle": bundle, "digest": "0".repeat(64)}));
    fleet
}

#[test]
fn forged_reports_cannot_drive_or_flood_a_terminal() {
    let fleet = forged_fleet();
    for flags in [&[][..], &["--json"]] {
        let shown = fleet.look("stub.sh", flags).failure().says("pwned");
        assert!(shown.never_says("\x1b").never_says("\u{202e}").stdout.len() < 30_000);
    }
}

#[test]
fn a_terminal_gets_a_live_table() {
    let fleet = forged_fleet();
    // The first look ends at once; the table is drawn before the second can begin.
    let gate = Gate::default();
    let pause = Fault::new(Effect::Wait(gate.clone()));
    fleet.cloud.inject(pause.service(Service::Compute).on("aggregated").after(1));
    let wait = format!("'{}' wait stub.sh --interval 10ms", env!("CARGO_BIN_EXE_bootpack"));
    let mut terminal = fleet.author.program("script");
    terminal.args(["-qec", &wait, "/dev/null"]).env("TERM", "xterm");
    let shown = std::thread::scope(|scope| {
        let shown = scope.spawn(|| Finished::of(&mut terminal));
        gate.await_arrivals(1);
        fleet.cloud.expire_tokens();
        gate.open();
        shown.join().unwrap()
    });
    shown.says("VM      STATE").says("busy    running").says("forger  failed").never_says("\x1b]0");
}

#[test]
fn the_timeline_has_a_row_for_each_vm_and_runs_nothing_of_theirs() {
    let Some(chromium) = tools::find("chromium") else { return };
    let fleet = forged_fleet();
    let page = fleet.look("stub.sh", &["--html"]).failure().says("3 VMs").stdout;
    let dom = tools::chromium_dom(&fleet.author, &chromium, &fleet.author.write("page.html", page));
    assert_eq!(dom.stdout.matches("<div class=\"row\">").count(), 3);
    dom.says("<title>hpc/default: boot timeline</title>")
        .says("<i class=\"c0 failed\"")
        .says("&lt;script&gt;document.title")
        .never_says("<img src=\"x\"")
        .never_says("<title>pwned");
}

#[test]
fn the_timeline_of_a_thousand_vms_shows_the_failed_one_on_the_first_screens() {
    let Some(chromium) = tools::find("chromium") else { return };
    let fleet = Fleet::new();
    for number in 0..999 {
        fleet.add_reporting_vm(&format!("n-{number:03}"), "succeeded", json!({}));
    }
    fleet.add_reporting_vm("z-last", "failed", failure("runner:mount.sh", &[]));
    let page = fleet.look("stub.sh", &["--html"]).failure().stdout;
    let measure = r#"<script>
      const rows = [...document.querySelectorAll('.row:not(.axis)')];
      document.title = [
        rows.length,
        rows.find(it => it.textContent.includes('z-last')).offsetTop < 2 * innerHeight,
        document.documentElement.scrollWidth <= innerWidth,
      ]</script>"#;
    let page =
        fleet.author.write("page.html", page.replace("Content-Security-Policy", "none") + measure);
    tools::chromium_dom(&fleet.author, &chromium, &page).says("<title>1000,true,true</title>");
}
