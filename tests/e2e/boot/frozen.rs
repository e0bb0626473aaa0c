//! What earlier releases stored, which every later one must read: `tests/fixtures`.

use std::fs;
use std::path::PathBuf;

use bootpack_tests::{Machine, tools};
use serde_json::{Value, json};

use crate::{Site, pinned};

const FOLDER: &str = "gs://site/frozen/default";
const INSTANCE_ID: u64 = 4_000_000_001;

fn fixture(name: &str) -> PathBuf {
    tools::checkout().join("tests/fixtures").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

/// A site whose bucket holds the frozen store.
fn site(format: &str) -> Site {
    let site = Site::new();
    let store = fixture(format).join("store");
    for entry in walkdir::WalkDir::new(&store).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(&store).unwrap().display();
            site.cloud.put(&format!("{FOLDER}/{name}"), fs::read(entry.path()).unwrap());
        }
    }
    site.cloud.vm().edit(|vm| vm.id = INSTANCE_ID);
    site
}

/// A frozen stub that pins today's executable in place of the fixture's 120-byte stand-in.
fn with_todays_executable(site: &Site, stub: &str) -> String {
    let today = site.publish(&json!({}));
    let pin = |stub| format!("sha256={} size={} ", pinned(stub, "sha256"), pinned(stub, "size"));
    let blob = format!("blobs/{}", pinned(&today, "sha256"));
    site.cloud.put(
        &format!("{FOLDER}/{blob}"),
        site.cloud.get(&format!("{}/{blob}", Site::FOLDER)).unwrap(),
    );
    stub.replace(&pin(stub), &pin(&today))
}

fn restore(machine: &Machine, disk: &str) {
    for entry in walkdir::WalkDir::new(fixture(disk)).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let path = entry.path().strip_prefix(fixture(disk)).unwrap().display();
            machine.write(&format!("/{path}"), fs::read(entry.path()).unwrap());
        }
    }
}

#[test]
fn frozen_bundles_verify_and_their_steps_keep_their_fingerprints() {
    for (format, fullest) in
        [("format-1", "every-option.sh"), ("format-2", "every-task.sh"), ("format-3", "boot.sh")]
    {
        let site = site(format);
        let path = |name| fixture(format).join(name).display().to_string();
        for stub in ["boot.sh", fullest] {
            site.author.run(&["verify", &path(stub), "--key", &path("author.pub")]).success();
        }
        let steps =
            site.author.run(&["inspect", &path(fullest), "--json"]).success().json()["steps"]
                .take();
        let fingerprint =
            |step: &Value| (step["id"].as_str().unwrap().to_owned(), step["fingerprint"].clone());
        let fingerprints = Value::from_iter(steps.as_array().unwrap().iter().map(fingerprint));
        let mut golden: Value = read(&path("fingerprints.json")).parse().unwrap();
        // Format 2 had a step for this setting.
        golden.as_object_mut().unwrap().remove("prune_removed.undo");
        assert_eq!(fingerprints, golden);
    }
}

#[test]
fn a_frozen_stub_boots_and_a_frozen_journal_and_receipt_are_honoured() {
    let site = site("format-1");
    let stub = with_todays_executable(&site, &read("format-1/boot.sh"));
    for (disk, expected) in [
        (None, "image once always "),
        (Some("format-1/booted"), "always "),
        (Some("format-1/baked"), "always "),
    ] {
        let machine = Machine::start(site.cloud.vm_env());
        disk.into_iter().for_each(|disk| restore(&machine, disk));
        machine.boot(&stub).success();
        assert_eq!(machine.read("/ran"), expected, "from {disk:?}");
        assert_eq!(machine.read("/opt/tree/link"), "\0blob");
    }
}

#[test]
fn an_option_that_a_frozen_bundle_set_can_be_unset() {
    let site = site("format-1");
    site.cloud.delete(&format!("{FOLDER}/lock.json"));
    restore(&site.machine, "format-1/booted");
    let tunables = "/etc/profile.d/set_ofi_cloud_rdma_tunables.sh";
    assert!(site.machine.exists(tunables));

    site.machine.boot(&site.publish(&json!({"deployment_name": "frozen"}))).success();

    assert!(!site.machine.exists(tunables));
}

#[test]
fn a_frozen_lock_refuses_and_is_lifted_whole() {
    let site = site("format-1");
    let held = format!("{FOLDER}/blobs/{}", pinned(&read("format-1/boot.sh"), "sha256"));
    site.cloud.patch_object(&held, &json!({"temporaryHold": true}));
    site.cloud.vm().set_label("ghpc_deployment", "frozen");
    site.cloud.vm().edit(|vm| vm.deletion_protection = true);
    site.author.write("spec.yaml", "{deployment_name: frozen, gcs_bucket_path: 'gs://site'}");
    site.author.run(&["publish", "spec.yaml"]).failure().says("a long training run");

    site.author.run(&["unlock", FOLDER]).success();

    assert_ne!(site.cloud.object(&held).unwrap()["temporaryHold"], true);
    assert!(!site.cloud.vm().edit(|vm| vm.deletion_protection));
}

#[test]
fn a_stub_of_a_later_format_boots_and_its_applied_state_and_originals_are_honoured() {
    for format in ["format-2", "format-3"] {
        let site = site(format);
        let stub = with_todays_executable(&site, &read(&format!("{format}/boot.sh")));
        site.machine.write("/etc/frozen.conf", "original\n");
        site.machine.boot(&stub).success();
        assert_eq!(site.machine.read("/ran"), "watcher handler ");
        assert_eq!(site.machine.read("/opt/tree/folder/file"), "from the archive\n");

        let machine = Machine::start(site.cloud.vm_env());
        restore(&machine, &format!("{format}/booted"));
        machine.boot(&stub).success();
        assert!(!machine.exists("/ran"));
        let without_runners = json!({"deployment_name": "frozen", "prune_removed": true});
        machine.boot(&site.publish(&without_runners)).success();
        assert_eq!(machine.read("/etc/frozen.conf"), "original\n");
        assert!(!machine.exists("/opt/tree/folder/file"));
    }
}

#[test]
fn a_frozen_pins_file_and_the_store_s_copy_are_enough_to_publish() {
    let site = site("format-2");
    let pins = read("format-2/bootpack.pins.json");
    site.author.write("bootpack.pins.json", &pins);
    let pins: Value = pins.parse().unwrap();
    let url = pins["pins"].as_object().unwrap().keys().find(|url| url.ends_with("tool")).unwrap();
    let runner = json!({"type": "data", "destination": "/opt/tool", "source": url});
    let spec = json!({"deployment_name": "frozen", "runners": [runner]});
    site.machine.boot(&site.publish(&spec)).success();
    assert_eq!(site.machine.read("/opt/tool"), "tool\n");
}
