//! The calls that the Terraform module makes, without Terraform.

use base64::prelude::{BASE64_STANDARD, Engine};
use bootpack_bundle::Digest;
use bootpack_tests::Finished;
use bootpack_tests::cloud::{AUTHOR, Scope};
use serde_json::{Value, json};

use crate::{FOLDER, Site};

/// Plans and applies one module, and returns the query that its destroy provisioners would get.
fn apply(site: &Site, module: u8, changes: Value) -> Value {
    let query = plan(site, module, changes);
    provision(site, "publish", &query).success();
    query
}

fn plan(site: &Site, module: u8, changes: Value) -> Value {
    let mut query = json!({
        "settings": Site::spec("hello", changes).to_string(),
        "store": "gs://site", "deployment": "hpc", "name": "default",
        "seed": BASE64_STANDARD.encode([module; 32]), "module_id": module.to_string(),
    });
    for operation in ["stubs", "stage"] {
        let mut command = site.author.command(&["terraform", operation]);
        let answer =
            Finished::with_input(&mut command, query.to_string().as_bytes()).success().json();
        query.as_object_mut().unwrap().extend(answer.as_object().unwrap().clone());
    }
    query
}

fn provision(site: &Site, operation: &str, query: &Value) -> Finished {
    let mut command = site.author.command(&["terraform", operation]);
    Finished::of(command.env("BOOTPACK_TERRAFORM_QUERY", query.to_string()))
}

#[test]
fn a_viewer_goes_only_with_the_last_module_and_only_if_a_module_added_it() {
    for order in [[0, 1], [1, 0]] {
        let site = Site::new();
        let [old, shared] = ["user:old@example.com", "user:shared@example.com"];
        site.cloud
            .add_binding("site", json!({"role": "roles/storage.objectViewer", "members": [old]}));
        let before = site.cloud.bindings("site");
        let modules = [0, 1].map(|id| apply(&site, id, json!({"bucket_viewers": [old, shared]})));

        provision(&site, "remove-viewers", &modules[order[0]]).success();
        assert_eq!(site.cloud.bindings("site")[1]["members"], json!([old, shared]));
        provision(&site, "remove-viewers", &modules[order[1]]).success();
        assert_eq!(site.cloud.bindings("site"), before);
        assert_eq!(site.cloud.list("gs://site"), site.cloud.list(FOLDER));
    }
}

#[test]
fn the_user_s_own_login_takes_over_when_the_provider_s_token_expires_during_the_upload() {
    let site = Site::new();
    let mut query = plan(&site, 0, json!({}));
    query["token"] = site.cloud.token(AUTHOR, Scope::CloudPlatform).into();
    // The login is then that of the machine, whose tokens the metadata server gives out.
    site.cloud.vm().edit(|vm| vm.account = Some((AUTHOR.into(), Scope::CloudPlatform)));
    let gate = site.gate("POST", "blobs/");
    let mut command = site.author.command(&["terraform", "publish"]);
    command.env_remove("GOOGLE_OAUTH_ACCESS_TOKEN");
    command.env("BOOTPACK_TERRAFORM_QUERY", query.to_string());

    let published = std::thread::scope(|scope| {
        let publisher = scope.spawn(|| Finished::of(&mut command));
        gate.await_arrivals(1);
        site.cloud.expire_tokens();
        gate.open();
        publisher.join().unwrap()
    });

    published.success().says("token has expired");
    site.boots(query["startup_script"].as_str().unwrap(), "hello");
}

#[test]
fn a_destroy_removes_only_what_its_own_module_signed() {
    let site = Site::new();
    let theirs = apply(&site, 1, json!({}));
    let before = site.cloud.list("gs://site");
    apply(&site, 0, json!({"runners": []}));
    let ours = apply(&site, 0, json!({}));

    let mut without_rights = site.author.command(&["terraform", "remove-bundles"]);
    without_rights.envs(site.cloud.viewer_env()).env("BOOTPACK_TERRAFORM_QUERY", ours.to_string());
    Finished::of(&mut without_rights).success().says("warning: the bundles stay");
    provision(&site, "remove-bundles", &ours).success();
    assert_eq!(site.cloud.list("gs://site"), before);
    provision(&site, "remove-bundles", &theirs).success();
    assert!(site.cloud.list("gs://site").is_empty());
}

#[test]
fn old_files_are_tidied_but_not_the_user_s_nor_through_a_link_or_mount() {
    let site = Site::new();
    let old = format!("settings-{}.json", Digest::of("old"));
    let cases = [
        ("ln -s ../theirs .terraform/bootpack", true),
        ("mkdir .terraform/bootpack && mount --bind theirs .terraform/bootpack", true),
        ("mkdir .terraform/bootpack", false),
    ];
    for (make_folder, is_kept) in cases {
        let left = site.sh(&format!(
            "rm -rf .terraform; mkdir -p .terraform theirs; {make_folder}
             touch -d 2001-01-01 .terraform/bootpack/{{notes.txt,{old}}}
             $0 terraform stage <<<'{{}}' && ls .terraform/bootpack/"
        ));
        assert_eq!(
            left.success().says("notes.txt").stdout.contains(&old),
            is_kept,
            "{make_folder}"
        );
    }
}
