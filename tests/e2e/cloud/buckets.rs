//! The bucket, its viewers, and the flags of `publish`.

use std::fs;

use bootpack_tests::author;
use bootpack_tests::cloud::{Fault, Role, VM_ACCOUNT};
use serde_json::{Value, json};

use crate::{FOLDER, Site, finish, random_bytes, with_data};

const VIEWER_ROLE: &str = "roles/storage.objectViewer";
const OWN_BUCKET: &str = "hpc-startup-scripts-cef87d6e";

#[test]
fn a_labelled_bucket_is_made_once_and_its_viewers_can_boot() {
    let site = Site::new();
    site.cloud.set_project_roles(VM_ACCOUNT, &[]);
    let settings = |team| json!({"gcs_bucket_path": null, "labels": {"team": team}, "bucket_viewers": [VM_ACCOUNT]});
    let stub = site.publish("hello", settings("physics"));
    site.boots(&stub, "hello");
    let bucket = site.cloud.bucket(OWN_BUCKET).unwrap();
    assert_eq!(bucket["location"], "US-CENTRAL1");
    assert_eq!(bucket["iamConfiguration"]["uniformBucketLevelAccess"]["enabled"], true);
    let mut labels = json!({
        "team": "physics",
        "ghpc_module": "startup-script",
        "ghpc_role": "scripts",
        "bootpack_created": "true",
    });
    assert_eq!(bucket["labels"], labels);

    site.writes();
    assert_eq!(site.publish("hello", settings("physics")), stub);
    assert!(site.writes().is_empty());

    site.cloud.patch_bucket(OWN_BUCKET, &json!({"labels": {"theirs": "kept"}}));
    site.publish("hello", settings("biology"));
    (labels["team"], labels["theirs"]) = ("biology".into(), "kept".into());
    assert_eq!(site.cloud.bucket(OWN_BUCKET).unwrap()["labels"], labels);
}

#[test]
fn awkward_deployment_names_get_buckets_of_their_own() {
    let site = Site::new();
    let names = ["Google Cloud", "google cloud", "_", "x.y.é", &"long".repeat(30)];
    for name in names {
        site.publish("hello", json!({"gcs_bucket_path": null, "deployment_name": name}));
    }
    assert_eq!(site.cloud.bucket_names().len(), 1 + names.len());
}

#[test]
fn a_stranger_s_bucket_of_the_same_name_is_never_used() {
    let site = Site::new();
    site.cloud.create_bucket_in(OWN_BUCKET, 666);
    site.cloud
        .add_binding(OWN_BUCKET, json!({"role": "roles/storage.admin", "members": ["allUsers"]}));
    site.save("hello", json!({"gcs_bucket_path": null}));
    let refused = site.run("publish", &[]).failure().says("outside the project demo");
    assert_eq!(refused.stdout, "");
    assert!(site.cloud.list(&format!("gs://{OWN_BUCKET}")).is_empty());
}

#[test]
fn what_is_missing_is_named() {
    let site = Site::new();
    for setting in ["project_id", "deployment_name", "region"] {
        site.save("hello", json!({"gcs_bucket_path": null, setting: null}));
        site.run("publish", &[]).failure().says(&format!("needs {setting}"));
    }
    site.save("hello", json!({"gcs_bucket_path": "gs://absent"}));
    site.run("publish", &[]).failure().says("gs://absent").says("does not exist");
    assert_eq!(site.cloud.bucket_names(), ["site"]);
}

#[test]
fn adding_viewers_keeps_conditions_and_a_change_made_meanwhile() {
    let site = Site::new();
    let condition = json!({"title": "t", "expression": "request.time < timestamp('2030-01-01')"});
    let conditional =
        json!({"role": VIEWER_ROLE, "members": ["user:new@example.com"], "condition": condition});
    site.cloud.add_binding("site", conditional);
    site.cloud
        .add_binding("site", json!({"role": VIEWER_ROLE, "members": ["user:old@example.com"]}));
    let mut expected = site.cloud.bindings("site");
    site.save("hello", json!({"bucket_viewers": ["user:new@example.com", "user:Old@example.com"]}));

    let gate = site.gate("PUT", "/iam");
    let publisher = site.spawn(&["publish", "spec.yaml", "--json"]);
    gate.await_arrivals(1);
    let meanwhile = json!({"role": "roles/storage.admin", "members": ["group:ops@example.com"]});
    site.cloud.add_binding("site", meanwhile.clone());
    gate.open();
    assert_eq!(
        finish(publisher).success().json()["viewers_added"],
        json!(["user:new@example.com"])
    );

    expected[2]["members"] = json!(["user:old@example.com", "user:new@example.com"]);
    expected.push(meanwhile);
    assert_eq!(site.cloud.bindings("site"), expected);
}

fn viewers(site: &Site, bucket: &str) -> Value {
    let binding =
        site.cloud.bindings(bucket).into_iter().find(|found| found["role"] == VIEWER_ROLE);
    binding.map_or(json!([]), |binding| binding["members"].clone())
}

#[test]
fn a_viewer_who_leaves_the_list_loses_access_before_the_next_bundle_goes_up() {
    let site = Site::new();
    let [old, shared] = ["user:old@example.com", "user:shared@example.com"];
    site.cloud.add_binding("site", json!({"role": VIEWER_ROLE, "members": [old]}));
    site.publish("public", json!({"bucket_viewers": [old, shared, "allUsers"]}));
    let neighbour = json!({"deployment_name": "other", "bucket_viewers": [shared]});
    site.publish("neighbour", neighbour.clone());

    site.save("private", json!({}));
    let gate = site.gate("POST", "stub.sh");
    let publisher = site.spawn(&["publish", "spec.yaml", "--json"]);
    gate.await_arrivals(1);
    assert_eq!(viewers(&site, "site"), json!([old, shared]));
    gate.open();
    let published = finish(publisher).success().says("another name in the store");
    assert_eq!(published.json()["viewers_removed"], json!(["allUsers"]));

    site.save("neighbour", neighbour);
    site.run("destroy", &["--yes"]).success();
    assert_eq!(viewers(&site, "site"), json!([old]));
    assert_eq!(site.cloud.list("gs://site"), site.cloud.list(FOLDER));
}

#[test]
fn without_a_record_bootpack_s_own_bucket_is_closed_and_another_is_named() {
    let site = Site::new();
    let settings = |listed: &[&str]| json!({"gcs_bucket_path": null, "bucket_viewers": listed});
    site.publish("hello", settings(&[]));
    let [listed, by_hand] = ["user:listed@example.com", "user:guest@example.com"];
    for bucket in [OWN_BUCKET, "site"] {
        let members = [listed, by_hand, "allUsers"];
        site.cloud.add_binding(bucket, json!({"role": VIEWER_ROLE, "members": members}));
    }

    site.publish("hello", settings(&[listed]));
    assert_eq!(viewers(&site, OWN_BUCKET), json!([listed, by_hand]));
    site.publish("hello", settings(&[]));
    assert_eq!(viewers(&site, OWN_BUCKET), json!([by_hand]));

    site.save("hello", json!({}));
    site.run("publish", &[]).success().says("allUsers has a role on gs://site");
    assert_eq!(viewers(&site, "site"), json!([listed, by_hand, "allUsers"]));
}

#[test]
fn no_stub_is_printed_unless_objects_and_viewers_are_in_place() {
    let site = Site::new();
    let prevention = json!({"iamConfiguration": {"publicAccessPrevention": "enforced"}});
    site.cloud.patch_bucket("site", &prevention);
    site.save("hello", json!({"bucket_viewers": ["allUsers"], "debug_file": "stub.sh"}));
    assert_eq!(site.run("publish", &[]).failure().says("public access prevention").stdout, "");
    assert!(!site.author.path("stub.sh").exists());

    let site = Site::new();
    site.cloud.inject(Fault::status(403).on("signature.json"));
    site.save("hello", json!({}));
    assert_eq!(site.run("publish", &[]).failure().says("signature.json").stdout, "");
    assert!(!site.cloud.list(FOLDER).iter().any(|url| url.ends_with("manifest.json")));
}

#[test]
fn rights_on_objects_are_enough_for_an_existing_bucket() {
    let site = Site::new();
    site.cloud.set_project_roles("user:ci@example.com", &[Role::ObjectAdmin]);
    let ci = author!(site.cloud.env_for("user:ci@example.com"));
    let spec = Site::spec("hello", json!({"gcs_bucket_path": "gs://site/a folder/é+#?/"}));
    site.boots(&ci.publish(&spec.to_string(), &[]), "hello");
    assert!(site.cloud.list("gs://site")[0].starts_with("gs://site/a folder/é+#?/hpc/default/"));
}

#[test]
fn a_dry_run_prints_the_same_stub_without_a_request() {
    let site = Site::new();
    site.save("hello", json!({"gcs_bucket_path": null, "debug_file": "out/stub.sh"}));
    let dry = site.run("publish", &["--dry-run"]).success().stdout;
    site.run("publish", &["--dry-run", "--store", "folder"]).success();
    assert!(site.cloud.requests().is_empty() && !site.author.path("folder").exists());

    let published = site.run("publish", &["--json"]).success().json();
    assert_eq!(published["stub"], dry);
    assert_eq!(published["bucket_created"], true);
    assert_eq!(fs::read_to_string(site.author.path("out/stub.sh")).unwrap(), dry);
    let [folder, digest] = ["folder", "digest"].map(|key| published[key].as_str().unwrap());
    assert_eq!(
        site.cloud.get(&format!("{folder}/bundles/{digest}/stub.sh")).unwrap(),
        dry.as_bytes()
    );
}

#[test]
fn private_keys_stay_out_of_public_buckets() {
    let site = Site::new();
    site.author.run(&["key", "new", "leak.pem"]).success();
    let ours = fs::read_to_string(site.author.path("leak.pem")).unwrap();
    // Without the first line it could be anyone's key, which only a public bucket refuses.
    let key = ours.split_once('\n').unwrap().1;
    // The key straddles two of the pieces in which a file is read.
    site.author.write("data", [&random_bytes(1, (256 << 10) - 20), key.as_bytes()].concat());
    let runner = |key: &str, value| {
        let mut runner = json!({"type": "shell", "destination": "/data", "content": "true"});
        runner[key] = value;
        json!({"runners": [runner]})
    };
    let account_file = json!({"private_key": key}).to_string();
    let leaks =
        [runner("content", account_file.into()), runner("env", json!({"K": key})), with_data()];
    for (mut leak, public) in
        leaks.into_iter().zip(["allUsers", "allAuthenticatedUsers", "allUsers"])
    {
        leak["bucket_viewers"] = json!([public]);
        site.save("", leak);
        for flags in [&[][..], &["--dry-run"]] {
            site.run("publish", flags).failure().says("runner:/data").says("private key");
        }
        assert!(site.writes().is_empty());
    }

    site.publish("", with_data());
    let mut mention = runner("content", "grep -r 'BEGIN RSA PRIVATE KEY-----' /home".into());
    mention["bucket_viewers"] = json!(["allUsers"]);
    site.publish("", mention);
    // Someone else keeps the bucket public, whatever the next spec says.
    let reader = json!({"role": "roles/storage.legacyObjectReader", "members": ["allUsers"]});
    site.cloud.add_binding("site", reader);
    site.save("", with_data());
    site.run("publish", &[]).failure().says("allUsers could read it");
}

#[test]
fn a_412_that_is_no_race_is_shown_and_not_repeated() {
    let site = Site::new();
    site.save("hello", json!({"bucket_viewers": ["user:guest@example.org"]}));
    for (method, refused) in [("PUT", "/iam"), ("POST", "blobs/")] {
        site.cloud.inject(Fault::status(412).method(method).on(refused));
        site.run("publish", &[]).failure().says("HTTP 412");
        assert_eq!(site.writes().iter().filter(|request| request.status == 412).count(), 1);
        site.cloud.clear_faults();
    }
}
