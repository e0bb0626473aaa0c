//! What a pinned bundle carries, and where its recorded bytes come from.

use bootpack_bundle::Manifest;
use bootpack_tests::Upstream;
use serde_json::{Value, json};

use crate::{Export, SPEC, Site, blob_url};

fn times(manifest: &Value) -> Vec<&str> {
    let recordings = manifest["script_downloads"]["recordings"].as_array().unwrap();
    recordings.iter().map(|recording| &recording["recorded_at"].as_str().unwrap()[..4]).collect()
}

fn of_year(year: u32) -> Export {
    Export::new().with("recording.recorded_at", json!(format!("{year}-01-01T00:00:00Z")))
}

#[test]
fn pinning_adds_one_step_and_changes_no_other() {
    let spec = format!(
        "{SPEC}- {{type: shell, destination: fit.sh, run: check, content: 'true'}}
live_hosts: ['*.Licence.test', 10.0.0.1]
record_to: gs://site/recordings/"
    );
    let site = Site::new(&spec);
    site.run("check spec.yaml").success().says("run `bootpack record spec.yaml`");
    site.run("plan spec.yaml").success().says("script_downloads.packages");
    site.run("publish spec.yaml")
        .failure()
        .says("run `bootpack record spec.yaml`")
        .says("[not-recorded]");
    site.record(&Export::new().file("https://repo.test/a", "a"), "").success();

    let publish = |mode| site.publish("stub.sh", &format!("--vars script_downloads={mode}"));
    let [live, record, pinned] = ["live", "record", "pinned"].map(publish);
    let live_hosts = json!(["10.0.0.1", "licence.test"]);
    assert_eq!(live.get("script_downloads"), None);
    assert_eq!(
        record["script_downloads"],
        json!({"mode": "record", "live_hosts": live_hosts, "record_to": "gs://site/recordings"})
    );
    assert_eq!(pinned["script_downloads"].get("record_to"), None);
    assert_eq!(record["steps"], live["steps"]);
    let steps = |manifest| serde_json::from_value::<Manifest>(manifest).unwrap().steps;
    let mut pinned_steps = steps(pinned);
    assert_eq!(pinned_steps.remove(1).id, "script_downloads.packages");
    assert_eq!(pinned_steps, steps(live));
}

#[test]
fn a_bundle_carries_its_role_s_recordings_with_its_own_stage_first() {
    let site = Site::new(&format!(
        "{SPEC}- {{type: data, destination: /a, content: a, roles: 'compute,login'}}"
    ));
    let of_compute = |year| of_year(year).with("bundle.role", json!("compute"));
    site.record(&of_compute(2021), "--role compute").success();
    site.record(&of_compute(2022).with("stage", json!("image")), "--role compute").success();
    assert_eq!(times(&site.publish("stub.sh", "--role compute")), ["2021", "2022"]);
    assert_eq!(times(&site.publish("stub.sh", "--role compute --stage image")), ["2022", "2021"]);
    site.run("publish spec.yaml --role login").failure().says("record spec.yaml --role login");

    // The Terraform module always publishes a bundle without a role, which few VMs would record.
    assert_eq!(times(&site.publish("stub.sh", "")), ["2021", "2022"]);
    site.record(&of_year(2023), "").success();
    assert_eq!(times(&site.publish("stub.sh", "")), ["2023"]);
}

#[test]
fn bodies_come_from_the_cache_then_the_store_then_their_server() {
    let site = Site::new(SPEC);
    let server = Upstream::start();
    let with_query = "https://repo.test/q url-hash:0123456789abcdef0123456789abcdef";
    let export = Export::new().file(&server.put("/a", "plain"), "plain").file(with_query, "query");
    site.record(&export, "").success();
    let manifest = site.publish("stub.sh", "");
    assert_eq!(site.cloud.get(&blob_url("query")).unwrap(), b"query");

    site.empty_the_cache();
    site.cloud.clear_requests();
    for command in ["check", "plan", "inspect", "publish --dry-run"] {
        site.run(&format!("{command} spec.yaml")).success();
    }
    assert!(site.cloud.requests().is_empty());
    assert_eq!(site.publish("stub.sh", ""), manifest);
    assert_eq!(server.take_requests(), [""; 0]);

    site.empty_the_cache();
    site.cloud.delete(&blob_url("plain"));
    site.run("verify stub.sh").failure();
    server.put("/a", "changed");
    let lost = site.run("publish spec.yaml").failure().says("[recorded-reply-lost]");
    lost.says("now gives other bytes").says("`bootpack record spec.yaml --update`");
    server.put("/a", "plain");
    site.publish("stub.sh", "");
    assert_eq!(site.cloud.get(&blob_url("plain")).unwrap(), b"plain");

    site.empty_the_cache();
    site.cloud.delete(&blob_url("query"));
    site.run("publish spec.yaml").failure().says("its request cannot be made again");
}

#[test]
fn recorded_bodies_are_verified_held_and_destroyed_like_any_blob() {
    let site = Site::new(SPEC);
    site.record(&Export::new().file("https://repo.test/a", "recorded"), "").success();
    site.publish("stub.sh", "");
    site.author.write("author.pub", site.run("key show").success().stdout);
    site.run("verify stub.sh --key author.pub").success();
    site.cloud.put(&blob_url("recorded"), "replaced");
    site.run("verify stub.sh --key author.pub").failure().says("[bundle-not-verified]");
    site.run("publish spec.yaml").success().says("repaired");

    site.run("lock spec.yaml").success();
    assert_eq!(site.cloud.object(&blob_url("recorded")).unwrap()["temporaryHold"], true);
    site.run("unlock spec.yaml").success();
    site.run("destroy spec.yaml --yes").success();
    assert_eq!(site.cloud.get(&blob_url("recorded")), None);
}
