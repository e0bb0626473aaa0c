//! Folders of many files.

use std::process::Stdio;

use bootpack_tests::Machine;
use bootpack_tests::cloud::{Effect, Fault};
use bootpack_tests::runner::shell;
use serde_json::{Value, json};

use crate::{Site, listing, noise};

fn site_with(files: u64, bytes: usize) -> Site {
    let site = Site::new();
    for number in 0..files {
        site.author.write(&format!("tree/{}/{number}", number % 50), noise(bytes, number));
    }
    site
}

fn runners() -> Value {
    json!([{"type": "data", "destination": "/opt/tree", "source": "tree"}])
}

#[test]
fn requests_follow_bytes_and_an_edit_moves_a_small_part() {
    let site = site_with(5000, 500);
    let (stub, mut machine) = (site.publish(runners()), site.machine());
    let (requests, _) = site.traffic(|| drop(machine.boot(&stub).success()));
    assert!(requests <= 20, "{requests} requests");
    assert_eq!(machine.sh(&listing("/opt/tree")).success().stdout, site.sh(&listing("tree")));

    machine.reboot();
    assert_eq!(site.traffic(|| drop(machine.boot(&stub).success())).0, 0);
    machine.sh("rm -r /var/lib/bootpack/cache").success();
    // The manifest, its signature and the index.
    assert_eq!(site.traffic(|| drop(machine.boot(&stub).success())).0, 3);

    site.author.write("tree/7/57", "edited");
    let published = site.author.run(&["publish", "spec.yaml", "--json"]).success().json();
    let created = published["created"].as_array().unwrap().iter();
    assert_eq!(created.filter(|name| name.as_str().unwrap().starts_with("blobs/")).count(), 2);
    let (requests, bytes) =
        site.traffic(|| drop(machine.boot(published["stub"].as_str().unwrap()).success()));
    assert!(requests == 4 && bytes < 5000 * 500 / 3, "{requests} requests, {bytes} bytes");
    assert_eq!(machine.read("/opt/tree/7/57"), "edited");
}

#[test]
fn a_large_file_travels_in_compressed_parts_and_an_edit_moves_one() {
    let site = site_with(101, 10);
    site.sh("{ seq 9999; head -c 33M /dev/zero; seq 99; } >tree/large; cp tree/large tree/copy");
    let stub = site.publish(runners());
    let machine = site.machine();
    let (_, bytes) = site.traffic(|| drop(machine.boot(&stub).success()));
    let manifest = bootpack_bundle::Manifest::parse(&site.manifest()).unwrap();
    let program = manifest.executables.values().map(|program| program.size).max().unwrap();
    assert!(bytes < program + (1 << 20), "{bytes} bytes");
    assert_eq!(machine.sh(&listing("/opt/tree")).success().stdout, site.sh(&listing("tree")));
    site.author.run(&["verify", "stub.sh"]).success();
    let shown = site.author.run(&["inspect", "stub.sh", "--file", "/opt/tree/large"]).success();
    assert!(shown.stdout.len() > 33 << 20 && shown.stdout.ends_with("\n99\n"));

    site.sh("echo more >>tree/large");
    let published = site.author.run(&["publish", "spec.yaml", "--json"]).success().json();
    let created = published["created"].as_array().unwrap().iter();
    assert_eq!(created.filter(|name| name.as_str().unwrap().starts_with("blobs/")).count(), 2);
    machine.write("/opt/new", published["stub"].as_str().unwrap());
    machine.sh("bootpack-vm update --stub /opt/new").success();
    assert_eq!(machine.sh(&listing("/opt/tree")).success().stdout, site.sh(&listing("tree")));
}

#[test]
fn only_drift_reads_the_files_again_and_a_disguised_change_is_still_found() {
    let site = site_with(101, 10);
    site.sh("truncate -s 60M tree/large");
    let mut machine = site.machine();
    machine.write("/opt/stub", site.publish(runners()));
    let reads_the_tree = |machine: &Machine, command: &str| {
        let counts = machine.sh(&format!("{command} >&2 && grep rchar /proc/$$/io")).success();
        counts.stdout.trim_start_matches("rchar: ").trim().parse::<u64>().unwrap() > 60 << 20
    };
    machine.sh("bash /opt/stub").success();
    machine.reboot();

    assert!(!reads_the_tree(&machine, "bash /opt/stub"));
    assert!(!reads_the_tree(&machine, "bootpack-vm update --stub /opt/stub"));
    assert!(reads_the_tree(&machine, "bootpack-vm drift"));

    let disguise =
        "cd /opt/tree; touch -r 7/7 /opt/time; printf 0123456789 1<>7/7; touch -r /opt/time 7/7";
    machine.sh(disguise).success();
    machine.reboot();
    machine.sh("bash /opt/stub").success();
    assert_eq!(machine.sh(&listing("/opt/tree")).success().stdout, site.sh(&listing("tree")));
}

#[test]
fn an_update_looks_at_a_tree_again_after_a_step_that_may_have_changed_it() {
    let site = site_with(101, 10);
    let machine = site.machine();
    let tree = &runners()[0];
    machine.boot(&site.publish(runners())).success();
    machine.sh("ln -s tree /opt/link").success();
    let update = |runners: Value| {
        machine.write("/opt/new", site.publish(runners));
        machine.sh("bootpack-vm update --stub /opt/new").success();
    };

    let through_link = json!({"type": "data", "destination": "/opt/link/7/7", "content": "other"});
    machine.sh("mount --mkdir --bind /opt/tree/6 /opt/bound").success();
    let through_mount = json!({"type": "data", "destination": "/opt/bound/6", "content": "other"});
    let script = shell("spoil.sh", "rm /opt/t*/8/8; chmod 600 /opt/t*/9/9");
    for earlier in [script, through_link, through_mount] {
        update(json!([earlier, tree]));
        // Nothing shows that a path below a bind mount is one of the tree's.
        if earlier["destination"] != "/opt/bound/6" {
            machine.sh("bootpack-vm drift").success();
        }
        assert_eq!(machine.sh(&listing("/opt/tree")).success().stdout, site.sh(&listing("tree")));
    }

    // What a later script does to the tree is its own work, and no drift.
    update(runners());
    update(json!([tree, shell("edit.sh", "echo edited >/opt/tree/7/57")]));
    machine.sh("bootpack-vm drift").success();
    assert_eq!(machine.read("/opt/tree/7/57"), "edited\n");
}

#[test]
fn a_report_on_a_few_files_is_short_however_much_they_name() {
    let site = Site::new();
    let urls = String::from_iter((0..5000).map(|number| format!("https://a.test/{number}\n")));
    site.author.write("tree/many", urls);
    site.author.write("tree/long", format!("https://a.test/-{}", "x".repeat(200_000)));
    site.publish(runners());

    let summary = site.author.run(&["inspect", "stub.sh"]).success().says("4991 URLs");
    assert!(summary.stdout.len() < 5000, "{}", summary.stdout);
}

#[test]
fn a_report_on_a_large_tree_counts_what_it_leaves_out_and_a_diff_shows_only_changes() {
    let site = site_with(120, 0);
    for number in 0..30 {
        site.author.write(&format!("tree/get/{number}"), format!("curl https://a.test/{number}"));
    }
    site.author.write("old.sh", site.publish(runners()));
    let inspect = |flags: &[&str]| site.author.run(&[&["inspect", "old.sh"], flags].concat());

    for flags in [&[][..], &["--html"]] {
        let summary = inspect(flags).success().never_says("tree/7/57");
        summary.says("20 more findings").says("140 files of").says("20 URLs");
    }
    inspect(&["--all"]).success().says("tree/7/57").says("a.test/29").never_says("Left out");
    assert_eq!(inspect(&["--json"]).success().json()["files"].as_array().unwrap().len(), 150);
    inspect(&["--fail-on", "warning"]).failure().says("30 findings");

    site.sh("echo edited >tree/7/57; chmod 700 tree/8/8; rm tree/9/9");
    site.publish(runners());
    let diff = site.author.run(&["diff", "old.sh", "stub.sh"]).success();
    diff.says("+edited").says("0700").says("9/9").never_says("7/7");
}

#[test]
fn fifty_thousand_files_take_at_most_fifty_requests() {
    let site = Site::new();
    site.sh(r#"python3 -c '
import io, tarfile
with tarfile.open("a", "w", format=tarfile.USTAR_FORMAT) as archive:
    for number in range(50000):
        entry = tarfile.TarInfo(f"{number % 50}/{number}")
        entry.size = 8
        archive.addfile(entry, io.BytesIO(b"%8d" % number))'"#);
    let runner = json!({"type": "data", "destination": "/opt/tree", "source": "a", "unpack": true});
    let (stub, machine) = (site.publish(json!([runner])), site.machine());
    let (requests, _) = site.traffic(|| drop(machine.boot(&stub).success()));
    assert!(requests <= 50, "{requests} requests");
    assert_eq!(machine.sh("find /opt/tree -type f -size 8c | wc -l").success().stdout, "50000\n");
}

#[test]
fn a_small_folder_is_listed_in_the_manifest() {
    let site = site_with(20, 10);
    site.publish(runners());
    let manifest = bootpack_bundle::Manifest::parse(&site.manifest()).unwrap();
    assert!(matches!(manifest.steps[0].action, bootpack_bundle::Action::Tree(_)));
}

#[test]
fn owner_and_mode_apply_and_a_bare_name_is_there_for_scripts() {
    let site = site_with(200, 10);
    site.sh("ln -s 0/0 tree/link");
    let stub = site.publish(json!([
        {"type": "data", "destination": "/opt/new/tree", "source": "tree", "owner": "daemon", "group": "bin", "mode": "0750"},
        {"type": "data", "destination": "files", "source": "tree"},
        shell("compare.sh", "diff -r files /opt/new/tree"),
    ]));
    let machine = site.machine();

    machine.boot(&stub).success();

    assert_eq!(
        machine.sh("find /opt/new -printf '%u:%g\n' | sort -u").success().stdout,
        "daemon:bin\n"
    );
    assert_eq!(machine.mode("/opt/new/tree"), 0o750);
}

#[test]
fn a_killed_boot_shows_no_part_of_the_tree_and_the_next_clears_up() {
    let site = site_with(1200, 10);
    let (stub, mut machine) = (site.publish(runners()), site.machine());
    let manifest = bootpack_bundle::Manifest::parse(&site.manifest()).unwrap();
    let last_pack = manifest.steps[0].action.packed_tree().unwrap().packs[1].sha256;
    site.cloud.inject(Fault::new(Effect::Hang).on(last_pack.to_string()));
    let mut boot =
        machine.stub_command(&stub).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    machine
        .sh("for _ in {1..600}; do ls /opt/.bootpack.*/tree/0/0 && exit; sleep 0.05; done; exit 1")
        .success();

    machine.reboot();
    boot.wait().unwrap();
    assert!(!machine.exists("/opt/tree"));
    site.cloud.clear_faults();
    machine.boot(&stub).success();

    machine.sh("ls -A /opt").success().never_says(".bootpack");
    assert_eq!(machine.sh(&listing("/opt/tree")).success().stdout, site.sh(&listing("tree")));
}
