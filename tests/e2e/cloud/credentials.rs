//! Where the author's credentials come from.

use std::process::{Command, Stdio};

use bootpack_tests::Finished;
use bootpack_tests::cloud::{AUTHOR, Role, Scope};
use serde_json::{Value, json};

use crate::{Site, finish};

fn publish_without_a_token(site: &Site) -> Command {
    site.save("hello", json!({}));
    let mut publish = site.author.command(&["publish", "spec.yaml"]);
    publish.env_remove("GOOGLE_OAUTH_ACCESS_TOKEN").env("PATH", site.author.path("bin"));
    publish
}

fn user_login(site: &Site) -> Value {
    json!({
        "type": "authorized_user",
        "client_id": "id",
        "client_secret": "secret",
        "refresh_token": AUTHOR,
        "token_uri": site.cloud.url() + "/token",
    })
}

#[test]
fn on_a_vm_its_service_account_is_used() {
    let site = Site::new();
    site.cloud.vm().edit(|vm| vm.account = Some((AUTHOR.into(), Scope::StorageReadOnly)));
    Finished::of(&mut publish_without_a_token(&site))
        .failure()
        .says("access scopes are too narrow");
    site.cloud.vm().set_scope(Scope::CloudPlatform);
    Finished::of(&mut publish_without_a_token(&site)).success();
}

#[test]
fn a_credentials_file_comes_before_the_vm_s_account() {
    let site = Site::new();
    let well_known = ".config/gcloud/application_default_credentials.json";
    site.author.write(well_known, user_login(&site).to_string());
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
    let log_in = || site.author.write("token", site.cloud.token(AUTHOR, Scope::CloudPlatform));
    log_in();
    site.author.write("gcloud", "#!/bin/sh\n/bin/cat token\n");
    // A copy made by another process, as a file that this one has open for writing cannot be run.
    Finished::of(site.author.program("install").args(["-D", "gcloud", "bin/gcloud"])).success();

    // The token that gcloud printed runs out part of the way through.
    let gate = site.gate("POST", "blobs/");
    let mut publish = publish_without_a_token(&site);
    let publisher = publish.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    gate.await_arrivals(1);
    site.cloud.expire_tokens();
    log_in();
    gate.open();
    finish(publisher).success();

    site.cloud.expire_tokens();
    Finished::of(&mut publish_without_a_token(&site)).failure().says("HTTP 401");
}

#[test]
fn key_files_impersonation_and_federation_act_as_their_account() {
    const ROBOT: &str = "serviceAccount:robot@demo.iam.gserviceaccount.com";
    let site = Site::new();
    let url = site.cloud.url();
    let pem = Finished::of(site.author.program("openssl").args(["genpkey", "-algorithm", "rsa"]));
    let key_file = site.cloud.add_account_key(ROBOT, &pem.success().stdout);
    let account = key_file["client_email"].as_str().unwrap();
    let impersonated = json!({
        "type": "impersonated_service_account",
        "source_credentials": user_login(&site),
        "service_account_impersonation_url":
            format!("{url}/v1/projects/-/serviceAccounts/{account}:generateAccessToken"),
    });
    let federated = json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/ci",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{url}/token"),
        "credential_source": {"file": site.author.write("subject", ROBOT)},
    });
    for credentials in [&key_file, &impersonated, &federated] {
        let file = site.author.write("credentials.json", credentials.to_string());
        let publish = || {
            Finished::of(
                publish_without_a_token(&site).env("GOOGLE_APPLICATION_CREDENTIALS", &file),
            )
        };
        site.cloud.set_project_roles(ROBOT, &[]);
        publish().failure().says(account);
        site.cloud.set_project_roles(ROBOT, &[Role::ObjectAdmin]);
        publish().success().says("uploaded 4 objects");
        site.run("destroy", &["--yes"]).success();
    }
}
