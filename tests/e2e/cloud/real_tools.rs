//! Published bundles and the fake, as other people's programs see them.

use std::fs;

use bootpack_bundle::Algorithm;
use bootpack_tests::cloud::{AUTHOR, Scope, VIEWER};
use bootpack_tests::{Finished, tools};
use serde_json::json;

use crate::{FOLDER, Site, random_bytes};

#[test]
fn cosign_verifies_bundles_signed_with_every_kind_of_key() {
    let Some(cosign) = tools::find("cosign") else { return };
    let site = Site::new();
    site.author.run(&["key", "new", "ed.pem"]).success();
    site.author.run(&["key", "new", "p256.pem", "--algorithm", "p256"]).success();
    let [ed, p256] = [("ed", Algorithm::Ed25519), ("p256", Algorithm::P256)]
        .map(|(name, algorithm)| site.cloud.add_kms_key(name, algorithm));
    let verify = |file: &str| {
        let mut command = site.author.program("unshare");
        command.arg("--net").arg(&cosign).args(["verify-blob-attestation", "--key", "key.pub"]);
        command.args(["--signature", "signature.json", "--type", "urn:bootpack:bundle:v1"]);
        Finished::of(command.args(["--insecure-ignore-tlog", file]))
    };
    site.save("hello", json!({}));
    for key in ["ed.pem", "p256.pem", &ed, &p256] {
        let published = site.run("publish", &["--key", key, "--json"]).success().json();
        for file in ["manifest.json", "signature.json", "stub.sh"] {
            let url = format!("{FOLDER}/bundles/{}/{file}", published["digest"].as_str().unwrap());
            site.author.write(file, site.cloud.get(&url).unwrap());
        }
        site.author.write("key.pub", site.author.run(&["key", "show", "--key", key]).stdout);
        verify("manifest.json").success().says("Verified OK");
    }
    verify("stub.sh").success();
    verify("spec.yaml").failure();
}

#[test]
fn gcloud_reads_a_bundle_and_writes_to_the_fake() {
    let Some(gcloud) = tools::find("gcloud") else { return };
    let site = Site::new();
    let stub = site.publish("hello", json!({}));
    let storage = |member: &str, args: &[&str]| {
        let mut command = site.author.program(&gcloud);
        command.arg("storage").args(args).envs([
            ("CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE", site.cloud.url() + "/storage/v1/"),
            ("CLOUDSDK_AUTH_ACCESS_TOKEN", site.cloud.token(member, Scope::CloudPlatform)),
            ("GCE_METADATA_ROOT", site.cloud.address().to_string()),
            ("CLOUDSDK_PYTHON", gcloud.with_file_name("python3").display().to_string()),
            ("CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK", "true".into()),
            ("CLOUDSDK_CORE_DISABLE_USAGE_REPORTING", "true".into()),
            ("CLOUDSDK_STORAGE_RESUMABLE_THRESHOLD", "500000".into()),
        ]);
        Finished::of(&mut command).success()
    };
    assert_eq!(storage(VIEWER, &["cat", &site.object("stub.sh")]).stdout, stub);
    site.cloud.set_page_size(2);
    let listed = storage(VIEWER, &["ls", &format!("{FOLDER}/**")]).stdout;
    assert_eq!(listed.lines().collect::<Vec<_>>(), site.cloud.list(FOLDER));

    let files = [("small", random_bytes(1, 1000)), ("large", random_bytes(2, 600_000))];
    files.iter().for_each(|(name, bytes)| drop(site.author.write(name, bytes)));
    storage(AUTHOR, &["cp", "small", "large", "gs://site/a b/"]);
    fs::create_dir(site.author.path("back")).unwrap();
    storage(VIEWER, &["cp", "gs://site/a b/*", "back"]);
    for (name, bytes) in files {
        assert!(fs::read(site.author.path("back").join(name)).unwrap() == bytes);
    }
}
