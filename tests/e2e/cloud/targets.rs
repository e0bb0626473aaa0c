//! A command acts on the name that was meant, or not at all.

use serde_json::json;

use crate::{FOLDER, Site};

#[test]
fn a_spec_that_holds_another_name_s_stub_stands_for_its_own_name() {
    let site = Site::new();
    let inner = site.publish("inner", json!({"bundle_name": "inner"}));
    let nested: String = inner.lines().map(|line| format!("      {line}\n")).collect();
    let settings = "deployment_name: hpc\ngcs_bucket_path: gs://site";
    let runner = format!("  - type: shell\n    destination: inner.sh\n    content: |\n{nested}");
    site.author.publish(&format!("{settings}\nrunners:\n{runner}"), &[]);

    assert_eq!(site.run("destroy", &["--yes", "--json"]).success().json()["folder"], FOLDER);
    site.boots(&inner, "inner");
}

#[test]
fn a_target_without_bundles_is_not_taken_for_a_quiet_name() {
    let site = Site::new();
    site.publish("hello", json!({}));
    site.run("lock", &[]).success();
    site.save("hello", json!({"gcs_bucket_path": null}));
    for command in ["unlock", "lock", "history", "wait"] {
        site.run(command, &[])
            .failure()
            .says("if Terraform published them, give the deployment's folder");
        site.author.run(&[command, "gs://site/hpc"]).failure().says("it holds default");
    }
    site.run("destroy", &[]).success().says("warning: there are no bundles");
}

#[test]
fn destroy_refuses_what_asks_for_a_part_of_a_name() {
    let site = Site::new();
    site.publish("old", json!({}));
    let old = site.object("manifest.json");
    site.publish("new", json!({}));
    site.writes();
    site.author.run(&["destroy", &old, "--yes"]).failure().says("has other bundles");
    site.run("destroy", &["--yes", "--role", "login"]).failure().says("in all roles");
    site.run("destroy", &["--yes", "--stage", "image"]).failure().says("in all roles");
    let other_module = ["destroy", FOLDER, "--yes", "--module", "other"];
    site.author.run(&other_module).failure().says("--module goes with a spec");
    assert!(site.writes().is_empty());

    site.run("destroy", &["--yes"]).success();
    site.publish("old", json!({}));
    site.author.run(&["destroy", &old, "--yes"]).success();
    assert!(site.cloud.list(FOLDER).is_empty());
}
