//! Where the author's credentials come from.

use std::process::Command;

use bootpack_tests::Finished;
use bootpack_tests::cloud::{AUTHOR, Scope};
use serde_json::json;

use crate::Site;

fn publish_without_a_token(site: &Site) -> Command {
    site.save("hello", json!({}));
    let mut publish = site.author.command(&["publish", "spec.yaml"]);
    publish.env_remove("GOOGLE_OAUTH_ACCESS_TOKEN").env("PATH", site.author.path("bin"));
    publish
}

#[test]
fn on_a_vm_its_service_account_is_used() {
    let site = Site::new();
    site.cloud.vm().edit(|vm| vm.account = Some((AUTHOR.into(), Scope::StorageReadOnly)));
    Finished::of(&mut publish_without_a_token(&site)).failure().says("scope");
    site.cloud.vm().set_scope(Scope::CloudPlatform);
    Finished::of(&mut publish_without_a_token(&site)).success();
}

#[test]
fn a_credentials_file_comes_before_the_vm_s_account() {
    let site = Site::new();
    let login = json!({
        "type": "authorized_user",
        "client_id": "id",
        "client_secret": "secret",
        "refresh_token": AUTHOR,
        "token_uri": site.cloud.url() + "/token",
    });
    let well_known = ".config/gcloud/application_default_credentials.json";
    site.author.write(well_known, login.to_string());
    Finished::of(&mut publish_without_a_token(&site)).success();

    let broken = site.author.write("broken.json", "{}");
    Finished::of(publish_without_a_token(&site).env("GOOGLE_APPLICATION_CREDENTIALS", broken))
        .failure()
        .says("cannot use the application default credentials");
}

#[test]
fn the_gcloud_login_is_the_last_resort() {
    let site = Site::new();
    site.cloud.vm().edit(|vm| vm.account = None);
    Finished::of(&mut publish_without_a_token(&site)).failure().says("found no Google credentials");
    let token = site.cloud.token(AUTHOR, Scope::CloudPlatform);
    site.author.write("gcloud", format!("#!/bin/sh\necho {token}\n"));
    // A copy made by another process, as a file that this one has open for writing cannot be run.
    Finished::of(site.author.program("install").args(["-D", "gcloud", "bin/gcloud"])).success();
    Finished::of(&mut publish_without_a_token(&site)).success();
}
