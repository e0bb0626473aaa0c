//! The stub as text: its size, its style and its error codes.

use bootpack_bundle::report::attribute_name;
use bootpack_runners::codes;
use bootpack_tests::{Finished, tools};
use regex::Regex;
use serde_json::{Value, json};

use super::hello;
use crate::{Site, pinned};

/// Every name, the proxy and its exceptions at their limits, with a P-256 key and two architectures.
fn longest_stub(site: &Site) -> String {
    let bucket = ["b".repeat(63), "b".repeat(63), "b".repeat(63), "b".repeat(30)].join(".");
    site.cloud.create_bucket(&bucket);
    let (name, proxy) = ("n".repeat(63), format!("http://user:{}@127.0.0.1:9", "p".repeat(488)));
    let exempt = format!("{}.googleapis.com", "host.example.com,".repeat(60));
    let spec = json!({"deployment_name": name, "bundle_name": name, "http_proxy": proxy,
        "http_no_proxy": exempt, "runners": hello()["runners"]});
    // An object's name has at most 1,024 bytes.
    let room = 1024 - format!("/{name}/{name}/bundles/{:064}/signature.json", 0).len();
    let store = format!("gs://{bucket}/{}", "f".repeat(room));

    let other = site.publish(&hello());
    let mut arm64 =
        site.cloud.get(&format!("{}/blobs/{}", Site::FOLDER, pinned(&other, "sha256"))).unwrap();
    arm64[18..20].copy_from_slice(&elf::abi::EM_AARCH64.to_le_bytes());
    site.author.write("arm64", arm64);
    site.author.run(&["key", "new", "p256.pem", "--algorithm", "p256"]).success();
    let flags = ["--store", &store, "--key", "p256.pem", "--role", &name, "--vm-binary", "arm64"];
    site.author.publish(&spec.to_string(), &flags)
}

#[test]
fn the_longest_stub_is_under_16_kib_and_boots() {
    let mut site = Site::new();
    let stub = longest_stub(&site);
    assert!(stub.len() < 16 << 10 && stub.contains("aarch64*)"), "{stub}");

    // Cloud Storage keeps its exemption from the proxy, at which nothing listens.
    site.machine.write("/etc/hosts", "127.0.0.1 storage.googleapis.com\n");
    let storage = format!("http://storage.googleapis.com:{}", site.cloud.address().port());
    site.machine.set_env("STORAGE_EMULATOR_HOST", &storage);
    site.machine.boot(&stub).success();
    assert!(site.machine.exists("/ran"));
}

#[test]
fn every_form_of_stub_passes_shellcheck() {
    let Some(shellcheck) = tools::find("shellcheck") else { return };
    let site = Site::new();
    let in_folder = site.author.publish_to_folder(&hello().to_string());
    for stub in [in_folder, site.publish(&hello()), longest_stub(&site)] {
        Finished::with_input(site.author.program(&shellcheck).arg("-"), stub.as_bytes()).success();
    }
}

#[test]
fn it_names_its_guest_attribute_and_uses_only_listed_error_codes() {
    let site = Site::new();
    let flags = ["--store", "gs://site", "--json"];
    let published: Value = site.author.publish(&hello().to_string(), &flags).parse().unwrap();
    let stub = published["stub"].as_str().unwrap();
    let key = serde_json::from_value(published["bundle"].clone()).unwrap();
    assert_eq!(pinned(stub, "export BOOTPACK_ATTRIBUTE"), attribute_name(&key));

    let both = stub.to_owned() + &site.author.publish_to_folder("{}");
    let code = Regex::new(r"\b(?:fail|problem) ([a-z-]+) [^a-z]").unwrap();
    let used: Vec<_> = code.captures_iter(&both).map(|found| found[1].to_owned()).collect();
    assert!(used.len() > 10, "{used:?}");
    for name in used {
        assert!(codes::ALL.iter().any(|code| code.name == name), "{name} is not listed");
    }
}
