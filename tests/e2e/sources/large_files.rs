//! A file that is large enough to be uploaded in parts.

use bootpack_tests::cloud::{Effect, Fault};
use serde_json::json;

use crate::{FOLDER, Site};

fn site() -> (Site, String) {
    let site = Site::new();
    let sha256 =
        site.sh("seq 99999 >large; truncate -s 130M large; echo end >>large; sha256sum large");
    site.write_spec(json!([{"type": "data", "destination": "/large", "source": "large"}]));
    (site, format!("{FOLDER}/blobs/{}", &sha256[..64]))
}

#[test]
fn parts_are_joined_and_removed_and_the_result_is_read_back_once_at_most() {
    let (site, blob) = site();
    site.cloud.put(&format!("{}.interrupted.0", blob.replace("blobs", "parts")), "left over");
    site.cloud.inject(Fault::status(403).on("compose").times(1));
    site.run("publish").failure();
    assert_eq!(site.cloud.list(&format!("{FOLDER}/parts")).len(), 1);

    site.cloud.clear_requests();
    site.author.write("stub.sh", site.run("publish").success().stdout);

    // Soft delete would keep each part that the joining has not taken with it.
    let mut deletions =
        site.cloud.requests().into_iter().filter(|request| request.method == "DELETE");
    assert!(deletions.all(|request| request.mentions("interrupted")));
    assert_eq!(site.cloud.object(&blob).unwrap()["componentCount"], 5);
    assert!(site.cloud.list(&format!("{FOLDER}/parts")).is_empty());
    site.author.run(&["verify", "stub.sh"]).success();
    let is_read_back = || {
        site.traffic(|| drop(site.run("publish").success().says("nothing to upload"))).1 > 1 << 20
    };
    assert!(!is_read_back());
    site.empty_the_cache();
    assert_eq!([is_read_back(), is_read_back()], [true, false]);
}

#[test]
fn a_bucket_that_would_keep_the_parts_gets_one_upload() {
    let (site, blob) = site();
    site.cloud.patch_bucket("site", &json!({"retentionPolicy": {"retentionPeriod": "60"}}));

    site.run("publish").success();

    assert!(site.cloud.object(&blob).unwrap()["md5Hash"].is_string());
    assert!(!site.cloud.requests().iter().any(|request| request.mentions("parts")));
}

#[test]
fn a_joining_whose_reply_is_lost_still_counts() {
    let (site, blob) = site();
    site.cloud.inject(Fault::new(Effect::LoseReply).on("compose").times(1));

    site.run("publish").success();

    assert_eq!(site.cloud.object(&blob).unwrap()["componentCount"], 5);
    assert!(site.cloud.list(&format!("{FOLDER}/parts")).is_empty());
}
