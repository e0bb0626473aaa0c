//! `record --from`, and the pins file that it writes.

use bootpack_bundle::Digest;
use serde_json::{Value, json};

use crate::{Export, PINS, SPEC, STEP, Site};

fn images(site: &Site) -> Vec<String> {
    let pins: Value = serde_json::from_str(&site.read(PINS)).unwrap();
    let name = |entry: &Value| entry["recording"]["image"]["name"].as_str().unwrap().to_owned();
    pins["recordings"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn the_pins_file_has_one_line_for_each_reply_and_package() {
    let site = Site::new(SPEC);
    let pin = json!({"sha256": Digest::of("pinned"), "size": 6});
    site.author.write(PINS, json!({"format": 1, "pins": {"https://x.test/f": pin}}).to_string());
    let export = Export::new()
        .file("https://repo.test/b", "b")
        .reply("https://repo.test/a", "", json!({"status": 302, "headers": {"location": "/b  }"}}))
        .reply("https://down.test/", "", json!({"status": 502}))
        .with("recording.installed", json!({STEP: {"replies": "1.0", "tool": "2.0"}}));
    site.cloud.put("gs://site/recordings/vm.tar", export.tar());

    let done = site.run("record spec.yaml --from gs://site/recordings/vm.tar --json").success();
    let saved = done.says("a server was down").json();
    assert_eq!(saved["hosts"], json!({"down.test": 1, "repo.test": 2}));
    assert_eq!(saved["server_errors"], json!(["https://down.test/"]));
    let text = site.read(PINS);
    let lines = Vec::from_iter(text.lines().map(str::trim));
    let redirect = r#""https://repo.test/a": { "step": "runner:install.sh", "status": 302, "headers": { "location": "/b  }" } },"#;
    assert!(lines.contains(&redirect) && lines.contains(&r#""tool": "2.0""#), "{text}");
    let pins: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(pins["format"], 2);
    assert_eq!(pins["pins"]["https://x.test/f"], pin);
    assert_eq!(pins["recordings"][0]["recording"], export.description["recording"]);

    site.record(&export, "").success().says("Nothing has changed");
    assert_eq!(site.read(PINS), text);
}

#[test]
fn a_recording_replaces_that_of_its_image_and_a_renewal_those_of_its_system() {
    let site = Site::new(SPEC);
    let on = |os: &str, version: &str, name: &str| {
        let image = json!({"os": os, "version": version, "arch": "amd64", "name": name, "packages": {"bash": name}});
        Export::new().with("recording.image", image)
    };
    for export in [
        on("rocky", "8.9", "b"),
        on("debian", "12", "d"),
        on("rocky", "8.9", "a"),
        on("rocky", "8.9", "b"),
    ] {
        site.record(&export, "").success();
    }
    site.record(&on("rocky", "8.9", "baked").with("stage", json!("image")), "").success();
    assert_eq!(images(&site), ["d", "a", "b", "baked"]);

    site.record(&on("rocky", "8.10", "c"), "--update").success().says("rocky@8.9 on amd64 (a)");
    assert_eq!(images(&site), ["d", "c", "baked"]);
}

#[test]
fn a_file_that_is_not_this_bundle_s_whole_recording_changes_nothing() {
    let site =
        Site::new(&format!("{SPEC}- {{type: data, destination: /a, content: a, roles: login}}"));
    let good = Export::new().file("https://repo.test/a", "the body");
    let with = |path, value| good.clone().with(path, value).tar();
    let with_bodies = |bodies: &[(&str, &str)]| {
        let bodies = bodies.iter().map(|(name, body)| (Digest::of(name), body.as_bytes().to_vec()));
        Export { bodies: bodies.collect(), ..good.clone() }.tar()
    };
    let whole = good.tar();
    for (tar, problem) in [
        (Vec::new(), "not what `bootpack-vm recording` writes"),
        (b"#!/bin/sh\n".repeat(100), "not what `bootpack-vm recording` writes"),
        (with("format", json!(2)), "upgrade bootpack"),
        (with("is_complete", json!(false)), "not every step succeeded"),
        (
            with("bundle.name", json!("other")),
            "is of scratch/other, and the spec gives hpc/startup",
        ),
        (with("bundle.role", json!("login")), "is of scratch/startup@login"),
        (with("recording.recorded_at", json!("today")), "its time cannot be read"),
        (good.clone().file("file:///etc/passwd", "x").tar(), "not named by a URL"),
        (good.clone().file("https://me:s3cret@repo.test/", "x").tar(), "may be a credential"),
        (good.clone().file("https://repo.test/?key=s3cret", "x").tar(), "may be a credential"),
        (with_bodies(&[]), "lacks the body of https://repo.test/a"),
        (with_bodies(&[("the body", "the bodY")]), "is damaged"),
        (with_bodies(&[("the body", "the body"), ("more", "more")]), "the body of none"),
        (whole[..whole.len() - 1536 + 4].to_vec(), "cut short"),
    ] {
        site.author.write("vm.tar", tar);
        let refused = site.run("record spec.yaml --from vm.tar").failure();
        refused.says(problem).says("[bad-recording]").never_says("s3cret");
        assert!(!site.author.path(PINS).exists());
    }
    site.record(&good, "--boot").exits(2);
}

#[test]
fn a_reply_to_a_request_with_credentials_needs_consent_for_its_host() {
    let site = Site::new(SPEC);
    let private = json!({"is_private": true});
    let export = Export::new().reply("https://a.test/key", "licence a", private.clone()).reply(
        "https://b.test/key",
        "licence b",
        private,
    );
    let refused = site.record(&export, "--allow-private a.test").failure();
    refused.says("pass --allow-private b.test.").says("[private-reply]");
    assert!(!site.author.path(PINS).exists());
    assert_eq!(site.author.path(".cache/bootpack/sources").read_dir().unwrap().count(), 0);
    site.record(&export, "--allow-private a.test --allow-private b.test").success();
}

#[test]
fn the_settings_are_checked() {
    let site = Site::new(SPEC);
    for (setting, problem) in [
        ("script_downloads: pined", "did you mean `pinned`?"),
        ("live_hosts: [https://x.test]", "no scheme or port"),
        ("live_hosts: 'x.test:80'", "no scheme or port"),
        ("record_to: /tmp/here", "gs://BUCKET"),
    ] {
        site.author.write("spec.yaml", setting);
        site.run("check spec.yaml").failure().says(problem);
    }
    let blueprint = "
blueprint_name: image
deployment_groups:
- group: scripts
  modules:
  - {id: setup, source: modules/scripts/startup-script, settings: {bundle_stage: image, script_downloads: record}}
- group: packer
  modules: [{id: builder, source: modules/packer/custom-image, kind: packer, use: [setup]}]
";
    site.author.write("spec.yaml", blueprint);
    site.run("check spec.yaml").failure().says("needs `record_to`");
    site.run("check spec.yaml --vars record_to=gs://site/recordings").success();
}
