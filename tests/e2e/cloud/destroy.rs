//! `bootpack destroy`

use bootpack_tests::Finished;
use serde_json::json;

use crate::{FOLDER, Site};

#[test]
fn it_lists_and_asks_first() {
    let site = Site::new();
    site.publish("hello", json!({}));
    let objects = site.cloud.list(FOLDER);
    let answer = |text: &str| {
        Finished::with_input(&mut site.author.command(&["destroy", "spec.yaml"]), text.as_bytes())
    };
    for refusal in ["", "\n", "no\n"] {
        let asked = answer(refusal).failure().says("nothing was removed");
        assert!(objects.iter().all(|url| asked.stderr.contains(&url[FOLDER.len() + 1..])));
        assert_eq!(site.cloud.list(FOLDER), objects);
    }
    answer("yes\n").success();
    assert!(site.cloud.list(FOLDER).is_empty());
    assert_eq!(site.cloud.bucket_names(), ["site"], "the bucket is the user's own");
}

#[test]
fn a_neighbour_still_boots_and_bootpack_s_bucket_goes_with_the_last_name() {
    let site = Site::new();
    let named = |name| json!({"gcs_bucket_path": null, "bundle_name": name});
    let neighbour = site.publish("neighbour", named("login-2"));
    site.publish("old", named("login"));
    site.publish("new", named("login"));
    site.run("destroy", &["--yes"]).success().says("is not empty, and stays");
    let bucket = format!("gs://{}", site.cloud.bucket_names()[0]);
    assert!(site.cloud.list(&bucket).iter().all(|url| url.contains("/login-2/")));
    site.boots(&neighbour, "neighbour");

    site.save("", named("login-2"));
    assert_eq!(site.run("destroy", &["--yes", "--json"]).success().json()["bucket_removed"], true);
    assert_eq!(site.cloud.bucket_names(), ["site"]);
    site.run("destroy", &[]).success().says("Removed 0 objects");
}

#[test]
fn what_bootpack_did_not_write_is_never_removed() {
    let site = Site::new();
    site.publish("hello", json!({}));
    let notes = format!("{FOLDER}/blobs/notes.txt");
    site.cloud.put(&notes, "mine");
    let before = site.cloud.list("gs://site");
    for too_wide in ["gs://site", "gs://site/hpc"] {
        site.author.run(&["destroy", too_wide, "--yes"]).failure().says("STORE/DEPLOYMENT/NAME");
    }
    let held = site.object("stub.sh");
    site.cloud.patch_object(&held, &json!({"temporaryHold": true}));
    site.run("destroy", &["--yes"]).failure().says("under a hold");
    assert_eq!(site.cloud.list("gs://site"), before);

    site.cloud.patch_object(&held, &json!({"temporaryHold": false}));
    site.run("destroy", &["--yes"]).success().says("blobs/notes.txt");
    assert_eq!(site.cloud.list("gs://site"), [notes]);
}
