//! What a lock does to a name's objects, and whom it stops.

use bootpack_bundle::layout::url_segment;
use bootpack_tests::author;
use bootpack_tests::cloud::{AUTHOR, Fault, Scope};
use serde_json::{Value, json};

use crate::{FOLDER, Site, finish};

const REASON: &str = "the paper is due on Friday";

impl Site {
    fn lock(&self) {
        self.run("lock", &["--reason", REASON, "--by", "ada"]).success();
    }

    pub fn held(&self) -> Vec<String> {
        let is_held = |url: &String| self.cloud.object(url).unwrap()["temporaryHold"] == true;
        self.cloud.list("gs://site").into_iter().filter(is_held).collect()
    }
}

#[test]
fn a_lock_holds_the_name_s_objects_and_stops_whatever_is_new() {
    let site = Site::new();
    site.publish("neighbour", json!({"bundle_name": "default-2"}));
    let stub = site.publish("hello", json!({}));
    site.lock();
    let own = site.cloud.list(FOLDER).into_iter().filter(|url| !url.contains("default-2"));
    assert_eq!(site.held(), own.collect::<Vec<_>>());
    let record = site.cloud.get(&format!("{FOLDER}/lock.json")).unwrap();
    let record: Value = serde_json::from_slice(&record).unwrap();
    assert_eq!([&record["locked_by"], &record["reason"]], ["ada", REASON]);
    record["locked_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();

    let owner = site.cloud.token(AUTHOR, Scope::CloudPlatform);
    for url in site.held() {
        let path = format!("/storage/v1/b/site/o/{}", url_segment(&url["gs://site/".len()..]));
        assert_eq!(site.request(&owner, "DELETE", &path, &json!({})).0, 403);
    }
    assert_eq!(site.publish("hello", json!({})), stub);
    site.publish("still free", json!({"bundle_name": "default-2"}));
    site.writes();
    site.save("changed", json!({}));
    assert_eq!(site.run("publish", &[]).failure().says("locked by ada").says(REASON).stdout, "");
    site.run("destroy", &["--yes"]).failure().says(REASON);
    assert!(site.writes().is_empty());
    site.boots(&stub, "hello");

    site.run("unlock", &[]).success().says(REASON);
    assert!(site.held().is_empty());
    site.run("publish", &[]).success();
    site.run("unlock", &[]).success().says("is not locked");
}

#[test]
fn a_hold_from_before_the_lock_outlasts_it() {
    let site = Site::new();
    site.publish("hello", json!({}));
    let theirs = site.object("stub.sh");
    site.cloud.patch_object(&theirs, &json!({"temporaryHold": true}));
    site.lock();
    site.run("lock", &["--reason", "another"])
        .success()
        .says("stays locked by ada")
        .says("warning");
    site.run("unlock", &[]).success();
    assert_eq!(site.held(), [theirs]);
}

#[test]
fn relock_publishes_and_repairs_and_leaves_everything_held() {
    let site = Site::new();
    site.publish("hello", json!({}));
    site.lock();
    let blob = site.object("blobs/");
    site.cloud.put(&blob, "damaged");
    site.cloud.patch_object(&blob, &json!({"temporaryHold": true}));
    let newcomer = site.add_vm("newcomer");
    site.save("rebuilt", json!({}));
    let stub = site.run("publish", &["--relock"]).success().says(REASON).stdout;
    site.boots(&stub, "rebuilt");
    assert_eq!(site.held(), site.cloud.list(FOLDER));
    assert!(newcomer.edit(|vm| vm.deletion_protection));

    site.save("doomed", json!({}));
    site.cloud.inject(Fault::status(400).method("POST").on("manifest.json"));
    site.run("publish", &["--relock"]).failure().says("the lock is in place");
    assert_eq!(site.held(), site.cloud.list(FOLDER));
    site.run("publish", &[]).failure().says(REASON);

    site.run("unlock", &[]).success();
    assert!(site.held().is_empty() && !newcomer.edit(|vm| vm.deletion_protection));
    site.cloud.clear_faults();
    site.run("publish", &["--relock"]).success().says("is not locked");
}

#[test]
fn a_lock_made_during_an_upload_stops_it() {
    let site = Site::new();
    site.publish("hello", json!({}));
    site.author.write("data", crate::random_bytes(1, 100_000));
    site.save("", crate::with_data());
    let gate = site.gate("POST", "blobs/");
    let publisher = site.spawn(&["publish", "spec.yaml"]);
    gate.await_arrivals(1);
    site.lock();
    gate.open();
    assert_eq!(finish(publisher).failure().says(REASON).stdout, "");
}

#[test]
fn a_lock_that_cannot_be_read_still_stops_and_its_text_stays_text() {
    let site = Site::new();
    site.publish("hello", json!({}));
    site.run("lock", &["--reason", "a\x1b[2Jb"]).success().never_says("\x1b");
    site.save("changed", json!({}));
    site.run("publish", &[]).failure().never_says("\x1b");
    site.cloud.put(&format!("{FOLDER}/lock.json"), "{");
    site.run("publish", &[]).failure().says("counts as locked");
    site.run("destroy", &["--yes"]).failure().says("counts as locked");
}

#[test]
fn there_must_be_something_to_lock_and_the_right_to() {
    let site = Site::new();
    site.save("hello", json!({}));
    site.run("lock", &[]).failure().says("no bundles");
    site.publish("hello", json!({}));
    let viewer = author!(site.cloud.viewer_env());
    viewer.run(&["lock", FOLDER]).failure().says("--project");
    viewer.run(&["lock", FOLDER, "--no-instances"]).failure().says("storage.objects.create");
    site.run("destroy", &["--yes"]).success();
}

#[test]
fn a_folder_store_is_locked_without_a_cloud() {
    let author = author!();
    author.write("stub.sh", author.publish_to_folder(&Site::spec("one", json!({})).to_string()));
    author.run(&["lock", "stub.sh", "--reason", REASON]).success();
    author.write("spec.yaml", Site::spec("two", json!({})).to_string());
    author.run(&["publish", "spec.yaml", "--store", "store"]).failure().says(REASON);
    author.run(&["publish", "spec.yaml", "--store", "store", "--relock"]).success();
    author.run(&["destroy", "store/hpc/default", "--yes"]).failure().says(REASON);
    author.run(&["unlock", "spec.yaml", "--store", "store"]).success();
    author.run(&["destroy", "stub.sh", "--yes"]).success();
    assert!(!author.path("store/hpc/default").exists());
}

#[test]
fn a_lock_can_be_undone_in_a_bucket_that_has_no_holds() {
    let site = Site::new();
    site.publish("hello", json!({}));
    site.cloud.inject(Fault::status(400).method("PATCH"));
    site.run("lock", &[]).failure().says("recorded but not complete");
    site.run("destroy", &["--yes"]).failure().says("locked by");
    site.run("unlock", &[]).success();
    site.run("destroy", &["--yes"]).success();
}
