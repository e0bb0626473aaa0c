//! Folders of many files.

use std::process::Stdio;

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
