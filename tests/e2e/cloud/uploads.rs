//! Getting the right bytes into a store, whatever happens on the way.

use std::fs;

use bootpack_bundle::Digest;
use bootpack_tests::Finished;
use bootpack_tests::cloud::{Effect, Fault};
use serde_json::json;

use crate::{FOLDER, Site, finish, random_bytes, with_data};

/// Large enough for a resumable upload.
const LARGE: usize = 9 << 20;

fn blob_url(bytes: &[u8]) -> String {
    format!("{FOLDER}/blobs/{}", Digest::of(bytes))
}

#[test]
fn uploads_are_parallel_and_create_only_and_the_manifest_is_last() {
    let site = Site::new();
    (0..8).for_each(|n| drop(site.author.write(&format!("data/{n}"), random_bytes(n, 100_000))));
    site.save("", with_data());
    let gate = site.gate("POST", "blobs/");
    let publisher = site.spawn(&["publish", "spec.yaml"]);
    gate.await_arrivals(8);
    gate.open();
    finish(publisher).success();
    let writes = site.writes();
    let mut starts = writes.iter().filter(|write| write.method == "POST");
    assert!(starts.all(|write| write.param("ifGenerationMatch") == Some("0")));
    assert!(writes.last().unwrap().mentions("manifest.json"));

    site.cloud.set_page_size(2);
    site.run("publish", &[]).success().says("nothing to upload");
    assert!(site.writes().is_empty());
}

#[test]
fn every_damaged_or_missing_object_is_repaired_and_no_other_is_touched() {
    let site = Site::new();
    let stub = site.publish("hello", json!({}));
    for url in site.cloud.list(FOLDER) {
        let (right, name) = (site.cloud.get(&url).unwrap(), &url[FOLDER.len() + 1..]);
        let crc32c = site.cloud.object(&url).unwrap()["crc32c"].clone();
        let mut wrong = right.clone();
        wrong[right.len() / 2] ^= 1;
        // Anyone can give other content the same size and CRC, and some objects have no MD5.
        for disguise in [json!({"crc32c": crc32c}), json!({"md5Hash": null})] {
            site.cloud.put(&url, &wrong);
            site.cloud.patch_object(&url, &disguise);
            let repair = site.run("publish", &["--json"]).success().says("repaired").json();
            assert_eq!((&repair["repaired"], &repair["created"]), (&json!([name]), &json!([])));
            assert!(site.cloud.get(&url).unwrap() == right, "{url}");
        }
        site.cloud.delete(&url);
        assert_eq!(site.run("publish", &["--json"]).json()["created"], json!([name]));
        site.cloud.patch_object(&url, &json!({"md5Hash": null}));
    }
    site.run("publish", &[]).success().says("nothing to upload");
    site.boots(&stub, "hello");
}

#[test]
fn a_folder_store_is_repaired_too() {
    let site = Site::new();
    site.save("hello", json!({}));
    let publish = || site.run("publish", &["--store", "a/../store", "--json"]).success().json();
    fs::create_dir(site.author.path("a")).unwrap();
    let created = publish()["created"].clone();
    let path = site.author.path("store/hpc/default").join(created[0].as_str().unwrap());
    let right = fs::read(&path).unwrap();
    fs::write(&path, vec![0; right.len()]).unwrap();
    assert_eq!(publish()["repaired"], json!([created[0]]));
    assert!(fs::read(&path).unwrap() == right);
    assert_eq!(publish()["unchanged"], created.as_array().unwrap().len());
}

#[test]
fn a_stored_signature_that_verifies_is_kept() {
    let site = Site::new();
    site.publish("hello", json!({}));
    let url = site.object("signature.json");
    let respaced = [site.cloud.get(&url).unwrap(), b"\n\n".to_vec()].concat();
    site.cloud.put(&url, &respaced);
    site.run("publish", &[]).success();
    assert_eq!(site.cloud.get(&url).unwrap(), respaced);
}

#[test]
fn a_broken_upload_resumes_where_it_stopped() {
    let site = Site::new();
    let data = random_bytes(1, LARGE);
    site.author.write("data", &data);
    let cut = Fault::new(Effect::CutUploadAfter(4 << 20)).on(Digest::of(&data).to_string());
    site.cloud.inject(cut.method("PUT").times(1));
    site.publish("", with_data());
    assert!(site.cloud.get(&blob_url(&data)).unwrap() == data);
    let parts = site.writes().into_iter().filter(|it| it.mentions(&Digest::of(&data).to_string()));
    let sizes: Vec<_> = parts.filter(|it| it.method == "PUT").map(|it| it.request_bytes).collect();
    assert_eq!(sizes, [4 << 20, 0, 5 << 20]);
}

#[test]
fn passing_faults_are_outlasted() {
    let faults = [
        Fault::status(503).rate(0.3, 1),
        Fault::status(429).times(3),
        Fault::status(502).method("POST").times(3),
        Fault::new(Effect::Reset).rate(0.3, 2),
        Fault::new(Effect::LoseReply).method("POST").times(4),
        Fault::new(Effect::CutAfter(10)).times(3),
        Fault::new(Effect::Hang).on("stub.sh").times(1),
        Fault::new(Effect::Hang).method("GET").times(1),
    ];
    std::thread::scope(|scope| {
        for fault in faults {
            scope.spawn(move || {
                let site = Site::new();
                site.save(
                    "hello",
                    json!({"gcs_bucket_path": null, "bucket_viewers": ["domain:a.org"]}),
                );
                site.cloud.inject(fault);
                let mut publish = site.author.command(&["publish", "spec.yaml"]);
                let stub =
                    Finished::of(publish.env("BOOTPACK_STALL_SECONDS", "2")).success().stdout;
                site.cloud.clear_faults();
                site.boots(&stub, "hello");
            });
        }
    });
}

#[test]
fn lasting_faults_end_in_an_error_that_names_the_object() {
    let site = Site::new();
    site.author.write("data", random_bytes(1, LARGE));
    site.save("", with_data());
    for (fault, cause) in
        [(Fault::status(503), "HTTP 503"), (Fault::status(401), "may have expired")]
    {
        site.cloud.clear_faults();
        site.cloud.inject(fault.method("PUT"));
        let mut publish = site.author.command(&["publish", "spec.yaml"]);
        let failed = Finished::of(publish.env("BOOTPACK_RETRY_SECONDS", "0")).failure();
        failed.says(&format!("{FOLDER}/blobs/")).says(cause).never_says("upload_id");
    }
}

#[test]
fn a_broken_download_resumes_in_the_same_generation() {
    let site = Site::new();
    site.author.write("stub.sh", site.publish("hello", json!({})));
    site.cloud.inject(Fault::new(Effect::CutAfter(100)).on("manifest.json").times(2));
    site.author.run(&["verify", "stub.sh"]).success();
    let reads = site.cloud.requests().into_iter().filter(|it| it.mentions("manifest.json"));
    let resumed: Vec<_> = reads.filter(|it| it.param("generation").is_some()).collect();
    let ranges: Vec<_> = resumed.iter().filter_map(|read| read.range.as_deref()).collect();
    assert_eq!(ranges, ["bytes=100-", "bytes=200-"]);
}

#[test]
fn a_file_that_changes_is_never_stored_under_its_old_digest() {
    let old = random_bytes(1, LARGE);
    // After it was hashed; then after its checksums were taken, to the same size and a smaller one.
    let moments = [
        ("GET", "prefix=".to_owned(), LARGE),
        ("POST", Digest::of(&old).to_string(), LARGE),
        ("POST", Digest::of(&old).to_string(), 1000),
    ];
    for (method, text, size) in moments {
        let site = Site::new();
        site.author.write("data", &old);
        site.save("", with_data());
        let gate = site.gate(method, &text);
        let publisher = site.spawn(&["publish", "spec.yaml"]);
        gate.await_arrivals(1);
        site.author.write("data", random_bytes(2, size));
        gate.open();
        let failed = finish(publisher).failure().says("data changed while it was being published");
        assert_eq!(failed.stdout, "");
        assert!(site.cloud.get(&blob_url(&old)).is_none());
    }
}

#[test]
fn racing_publishers_leave_every_stub_bootable() {
    let site = Site::new();
    site.author.run(&["key", "new"]).success();
    let gate = site.gate("POST", "project=demo");
    let blobs = site.gate("POST", "blobs/");
    let racers = [("one", "ada"), ("two", "bob"), ("two", "eve")].map(|(greeting, viewer)| {
        let viewers = [format!("user:{viewer}@example.com")];
        let spec =
            Site::spec(greeting, json!({"gcs_bucket_path": null, "bucket_viewers": viewers}));
        site.author.write(viewer, spec.to_string());
        (greeting, site.spawn(&["publish", viewer]))
    });
    for gate in [gate, blobs] {
        gate.await_arrivals(3);
        gate.open();
    }
    for (greeting, stub) in racers.map(|(greeting, it)| (greeting, finish(it).success().stdout)) {
        site.boots(&stub, greeting);
    }
    // Whichever of the lists came last, no viewer has been added without a record.
    site.author.run(&["publish", "ada"]).success();
    let bindings = site.cloud.bindings(&site.cloud.bucket_names()[0]);
    assert_eq!(bindings[1]["members"], json!(["user:ada@example.com"]));
}

#[test]
fn a_viewer_whom_a_racing_publisher_adds_again_stays_in_the_record() {
    let site = Site::new();
    let bob = "user:bob@example.com";
    site.save("", json!({"gcs_bucket_path": null, "bucket_viewers": [bob]}));
    site.author.run(&["publish", "spec.yaml"]).success();
    let bucket = &site.cloud.bucket_names()[0];
    let granted = site.cloud.bindings(bucket)[1].clone();
    assert_eq!(granted["members"], json!([bob]));

    site.save("", json!({"gcs_bucket_path": null}));
    let gate = site.gate("DELETE", ".viewers-");
    let publisher = site.spawn(&["publish", "spec.yaml"]);
    gate.await_arrivals(1);
    site.cloud.add_binding(bucket, granted.clone());
    gate.open();
    finish(publisher).success();
    site.author.run(&["publish", "spec.yaml"]).success();
    assert!(!site.cloud.bindings(bucket).contains(&granted));
}

#[test]
fn a_file_larger_than_the_memory_allowed_is_streamed() {
    let site = Site::new();
    fs::File::create(site.author.path("data")).unwrap().set_len(130 << 20).unwrap();
    site.save("", with_data());
    let gate = site.gate("POST", "manifest.json");
    let publisher = site.spawn(&["publish", "spec.yaml"]);
    gate.await_arrivals(1);
    let status = fs::read_to_string(format!("/proc/{}/status", publisher.id())).unwrap();
    gate.open();
    finish(publisher).success();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    assert!(peak.parse::<u64>().unwrap() < 128 << 10, "{peak} KiB");
}

#[test]
fn progress_shows_on_a_terminal_only() {
    let site = Site::new();
    site.save("hello", json!({}));
    let publish = format!("'{}' publish spec.yaml", env!("CARGO_BIN_EXE_bootpack"));
    let mut terminal = site.author.program("script");
    Finished::of(terminal.args(["-qec", &publish, "/dev/null"]).env("TERM", "xterm"))
        .success()
        .says("Uploading");
    site.save("again", json!({}));
    site.run("publish", &[]).success().never_says("Uploading").never_says("\x1b");
}
