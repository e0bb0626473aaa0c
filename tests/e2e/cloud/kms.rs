//! Signing with Cloud KMS.

use bootpack_bundle::Algorithm;
use bootpack_tests::author;
use bootpack_tests::cloud::{Effect, Fault, Service};
use serde_json::json;

use crate::Site;

#[test]
fn both_algorithms_boot_and_a_change_of_key_leaves_earlier_stubs_booting() {
    let site = Site::new();
    let mut stubs = vec![site.publish("hello", json!({}))];
    for (name, algorithm) in [("ed", Algorithm::Ed25519), ("p256", Algorithm::P256)] {
        let key = site.cloud.add_kms_key(name, algorithm);
        stubs.push(site.publish("hello", json!({"signing_key": key})));
        site.author.write("stub.sh", stubs.last().unwrap());
        site.author.write("key.pub", site.author.run(&["key", "show", "--key", &key]).stdout);
        site.author.run(&["verify", "stub.sh", "--key", "key.pub"]).success();
        site.writes();
        site.run("publish", &[]).success();
        assert!(site.writes().is_empty(), "an unchanged bundle is not signed again");
    }
    stubs.iter().for_each(|stub| site.boots(stub, "hello"));
}

#[test]
fn a_damaged_reply_is_asked_for_again_and_never_used() {
    let site = Site::new();
    let key = site.cloud.add_kms_key("ed", Algorithm::Ed25519);
    site.publish("first", json!({"signing_key": key}));
    let damages = [
        ("publicKey", "\"pemCrc32c\":\""),
        ("publicKey", "cryptoKeyVersions/"),
        ("asymmetricSign", "cryptoKeyVersions/"),
        ("asymmetricSign", "\"signature\":\"....."),
        ("asymmetricSign", "\"verifiedDataCrc3"),
    ];
    for (round, (call, field)) in damages.into_iter().enumerate() {
        let earlier = site.cloud.requests().into_iter().rfind(|it| it.mentions(call)).unwrap();
        let reply = String::from_utf8(earlier.reply_json.unwrap().to_vec()).unwrap();
        let mut offset = reply.find(field.trim_end_matches('.')).unwrap() + field.len();
        // The length of the CRC before this field varies, so aim at the middle of its name.
        offset -= if field.contains("verified") { 8 } else { 0 };
        let damage = Fault::new(Effect::FlipBit(offset as u64)).service(Service::Kms).on(call);
        site.save(&format!("round {round}"), json!({"signing_key": key}));
        site.cloud.inject(damage.clone());
        site.run("publish", &[]).failure().says("CRC32C");
        site.cloud.clear_faults();
        site.cloud.inject(damage.times(1));
        site.run("publish", &[]).success();
    }
}

#[test]
fn unusable_keys_are_explained() {
    let site = Site::new();
    let key = site.cloud.add_kms_key("ed", Algorithm::Ed25519);
    let show = |key: &str| site.author.run(&["key", "show", "--key", key]).failure();
    show(key.trim_end_matches("/cryptoKeyVersions/1")).says("must name one version");
    show(&key.replace("/ed/", "/absent/")).says("not found");
    let viewer = author!(site.cloud.viewer_env());
    viewer.run(&["key", "show", "--key", &key]).failure().says("viewPublicKey");
}
