//! `inspect --sbom`.

use bootpack_bundle::Digest;
use bootpack_tests::{Finished, Upstream, author, tools};
use serde_json::{Value, json};

use crate::review::release;
use crate::{FOLDER, SPEC, Site};

/// CycloneDX's own library checks the schema, and the reference parser each package URL.
const VALIDATE: &str = "
import json, sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL
text = sys.stdin.read()
error = JsonStrictValidator(SchemaVersion.V1_6).validate_str(text)
assert error is None, error
bill = json.loads(text)
components = bill['components'] + [bill['metadata'].get('component', {'bom-ref': ''})]
references = {component['bom-ref'] for component in components}
assert len(references) == len(components)
for entry in bill['dependencies']:
    assert references >= {entry['ref'], *entry['dependsOn']}, entry
for component in components:
    if 'purl' in component:
        PackageURL.from_string(component['purl'])
";

fn validate(site: &Site, bill: &str) {
    let Some(python) = tools::cached("jsonschema/bin/python") else { return };
    Finished::with_input(site.author.program(python).args(["-c", VALIDATE]), bill.as_bytes())
        .success();
}

fn urls(bill: &Value) -> Vec<&str> {
    let urls = bill["components"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|component| component["purl"].as_str());
    urls.filter(|url| !url.contains("bootpack-vm")).collect()
}

#[test]
fn a_viewer_gets_a_valid_bill_with_every_kind_of_package_and_nested_bundles() {
    let site = Site::new(SPEC);
    let server = Upstream::start();
    let source = server.put("/tool.bin", "pinned");
    let inner = json!({"gcs_bucket_path": "gs://site", "runners": [
        {"type": "data", "destination": "/opt/tool", "source": source, "sha256": Digest::of("pinned")},
        {"type": "data", "destination": "/opt/own-3.0-py3-none-any.whl", "content": "wheel"},
    ]});
    site.author.write("inner.sh", site.author.publish(&inner.to_string(), &[]));
    site.author.write(
        "spec.yaml",
        format!("{SPEC}- {{type: shell, destination: inner.sh, source: inner.sh}}"),
    );
    site.record(&release(1), "").success();
    site.publish("stub.sh", "");

    let viewer = author!(site.cloud.viewer_env());
    viewer.write("stub.sh", site.read("stub.sh"));
    let printed = viewer.run(&["inspect", "stub.sh", "--sbom"]).success();
    validate(&site, &printed.stdout);
    assert_eq!(site.run("inspect stub.sh --sbom").stdout, printed.stdout);
    let bill = printed.json();
    let generic = |name: &str, body: &str, url: &str| {
        format!(
            "pkg:generic/{name}?checksum=sha256:{}&download_url={}",
            Digest::of(body),
            url.replace('/', "%2F")
        )
    };
    let expected = [
        "pkg:conda/zlib@1.3?build=h0_1&channel=forge&subdir=linux-64&type=conda",
        "pkg:deb/debian/bash@5.1?distro=debian-12",
        "pkg:deb/debian/libc6@2.36?arch=i386&distro=debian-12",
        "pkg:deb/debian/steady@1.0?arch=all&distro=debian-12",
        "pkg:deb/debian/tool@2:1.0%2Bb1?arch=amd64&distro=debian-12",
        &generic("install.sh", "set -e\nVERSION=1\n", "https://repo.test/install.sh"),
        &generic("tool.bin", "pinned", &source),
        &format!("pkg:github/site/roles@{}", "1".repeat(40)),
        "pkg:pypi/my-lib@1.0?file_name=My_Lib-1.0-py3-none-any.whl",
        "pkg:pypi/own@3.0?file_name=own-3.0-py3-none-any.whl",
        "pkg:rpm/debian/agent@1.0-1.el9?arch=noarch&distro=debian-12",
    ];
    assert_eq!(urls(&bill), expected);
    let zlib =
        bill["components"].as_array().unwrap().iter().find(|component| component["name"] == "zlib");
    assert_eq!(zlib.unwrap()["hashes"][0]["content"], json!(Digest::of("conda 1")));
    assert_eq!(bill["metadata"]["component"]["name"], "hpc/startup");

    let inner_objects =
        site.cloud.list("gs://site").into_iter().filter(|url| !url.starts_with(FOLDER));
    inner_objects.for_each(|url| site.cloud.delete(&url));
    site.run("inspect stub.sh --sbom")
        .failure()
        .says("would lack the bundle inside runner:inner.sh");
}

#[test]
fn a_spec_s_bill_has_every_role_and_image_and_says_when_nothing_is_recorded() {
    let site =
        Site::new(&format!("{SPEC}- {{type: data, destination: /a, content: a, roles: login}}"));
    site.run("inspect spec.yaml --sbom --vars script_downloads=live")
        .success()
        .says("is not pinned to a recording");
    let rocky = json!({"os": "rocky", "version": "9.4", "arch": "arm64", "packages": {"bash": "0:5.1-9.el9"}});
    let of_login = crate::Export::new()
        .with("bundle.role", json!("login"))
        .with("recording.image", rocky)
        .with("recording.installed", json!({"runner:install.sh": {"vim": "2:8.2-1.el9"}}))
        .file("https://repo.test/Packages/v/vim-8.2-1.el9.aarch64.rpm", "vim");
    site.record(&release(1), "").success();
    site.record(&of_login, "--role login").success();
    let printed = site.run("inspect spec.yaml --sbom").success();
    validate(&site, &printed.stdout);
    let bill = printed.json();
    for url in [
        "pkg:deb/debian/bash@5.1?distro=debian-12",
        "pkg:rpm/rocky/bash@5.1-9.el9?distro=rocky-9.4",
        "pkg:rpm/rocky/vim@8.2-1.el9?arch=aarch64&distro=rocky-9.4&epoch=2",
    ] {
        assert!(urls(&bill).contains(&url), "{url}");
    }
}
