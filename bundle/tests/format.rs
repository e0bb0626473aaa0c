//! The readers of manifests and envelopes, on good, damaged and random input.

use std::convert::Infallible;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use bootpack_bundle::envelope::{self, Subjects};
use bootpack_bundle::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

struct Key(Ed25519KeyPair);

impl Key {
    fn new(seed: u8) -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap())
    }

    fn public(&self) -> PublicKey {
        let header = BASE64_STANDARD.decode("MCowBQYDK2VwAyEA").unwrap();
        PublicKey::from_der(&[&header, self.0.public_key().as_ref()].concat()).unwrap()
    }

    fn seal(&self, manifest: &[u8]) -> Vec<u8> {
        let subjects = Subjects { manifest: Digest::of(manifest), stub: Digest::of("stub") };
        envelope::seal(subjects, |bytes| Ok::<_, Infallible>(self.0.sign(bytes).as_ref().to_vec()))
            .unwrap()
    }

    fn pins(&self, manifest: &[u8]) -> Pins {
        Pins { manifest: Digest::of(manifest), key: self.public() }
    }
}

fn script() -> Value {
    json!({"id": "runner:a.sh", "policy": {"run": "once"}, "action": {"script": {
        "interpreter": "shell",
        "args": ["a b", {"expand": "$HOME"}],
        "env": {"A": "1"},
        "file": {"destination": "a.sh", "attributes": {"mode": "0700"}, "content": {"text": "true\n"}},
    }}})
}

fn tree(entries: Value) -> Value {
    json!({"id": "runner:/t", "action": {"tree": {"destination": "/t", "entries": entries}}})
}

fn document(steps: Value) -> Value {
    json!({
        "format": 1,
        "bundle": {"deployment": "demo", "name": "default"},
        "signer": Key::new(1).public(),
        "built_with": {"bootpack": "0.1.0", "stub_template": Digest::of("template")},
        "executables": {"amd64": Blob::of("vm")},
        "steps": steps,
    })
}

fn sample() -> Value {
    let entries = json!([
        {"path": "d", "node": {"folder": {"mode": "0755"}}},
        {"path": "d/f", "node": {"file": {"mode": "0644", "content": {"blob": Blob::of("f")}}}},
    ]);
    document(json!([script(), tree(entries)]))
}

fn bytes(document: &Value) -> Vec<u8> {
    serde_json::to_vec_pretty(document).unwrap()
}

fn refusal(document: &Value) -> String {
    Manifest::parse(&bytes(document)).unwrap_err().to_string()
}

/// The JSON pointer of every object in `value`.
fn objects(value: &Value, at: String) -> Vec<String> {
    match value {
        Value::Object(map) => {
            let below = map.iter().flat_map(|(key, value)| objects(value, format!("{at}/{key}")));
            below.chain([at.clone()]).collect()
        }
        Value::Array(items) => {
            let items = items.iter().enumerate();
            items.flat_map(|(index, value)| objects(value, format!("{at}/{index}"))).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn an_unknown_field_is_refused_at_every_depth() {
    Manifest::parse(&bytes(&sample())).unwrap();
    let places = objects(&sample(), String::new());
    assert!(places.len() > 20);
    for place in places {
        let mut document = sample();
        document.pointer_mut(&place).unwrap()["novelty"] = json!(true);
        assert!(Manifest::parse(&bytes(&document)).is_err(), "accepted at {place:?}");
    }
}

#[test]
fn refusals_name_their_cause() {
    let link = json!({"path": "l", "node": {"link": {"target": "/etc"}}});
    let folder = |path| json!({"path": path, "node": {"folder": {"mode": "0755"}}});
    let uneven =
        json!({"sha256": Digest::of(""), "size": 10, "chunk_size": 4, "chunks": [Digest::of("")]});
    let file = |destination, content| json!({"id": "f", "action": {"file": {"destination": destination, "content": content}}});
    let many: Vec<_> = (0..=limits::STEPS).map(|_| file("/f", json!({"text": ""}))).collect();
    let cases = [
        (json!([{"id": "x", "action": {"teleport": {}}}]), "unknown variant `teleport`"),
        (json!([script(), script()]), "two steps have the id"),
        (json!([tree(json!([link, folder("l/x")]))]), "\"l/x\" of step"),
        (json!([tree(json!([folder("..")]))]), "\"..\" of step"),
        (json!([tree(json!([folder("/etc")]))]), "\"/etc\" of step"),
        (json!([tree(json!([folder("l"), link]))]), "\"l\" of step"),
        (json!([file("/a/../b", json!({"text": ""}))]), "normalised"),
        (json!([file("/f", json!({"blob": uneven}))]), "do not add up"),
        (json!(many), "the limit is 20000"),
    ];
    for (steps, expected) in cases {
        let refusal = refusal(&document(steps));
        assert!(refusal.contains(expected), "{refusal}");
    }
    assert!(refusal(&json!({"format": 99, "all": "new"})).contains("has format 99"));
    let endless = vec![b' '; limits::MANIFEST_BYTES as usize + 1];
    assert!(matches!(Manifest::parse(&endless), Err(ManifestError::TooLarge)));
}

#[test]
fn a_fingerprint_covers_what_a_step_does_and_nothing_else() {
    let fingerprint = |pointer: &str, value: Value| {
        let mut step = script();
        *step.pointer_mut(pointer).unwrap() = value;
        serde_json::from_value::<Step>(step).unwrap().fingerprint()
    };
    let original = fingerprint("/id", json!("runner:a.sh"));
    // Journals and image receipts hold this value.
    assert_eq!(
        original.to_string(),
        "96a784d90bc3174f36c08e047e1c46b4b1b7dca216b98ab8b129e104e89d5b85"
    );
    assert_eq!(original, fingerprint("/policy", json!({"retries": 3, "timeout_seconds": 5})));
    assert_eq!(
        original,
        fingerprint("/action/script/file/content", json!({"blob": Blob::of("true\n")}))
    );
    for (pointer, value) in [
        ("file/content/text", json!("false\n")),
        ("file/attributes", json!({"mode": "0755"})),
        ("file/attributes", json!({"mode": "0700", "owner": "slurm"})),
        ("args/0", json!("a")),
        ("env/A", json!("2")),
    ] {
        assert_ne!(original, fingerprint(&format!("/action/script/{pointer}"), value), "{pointer}");
    }
}

#[test]
fn verification_names_the_object_at_fault() {
    let (key, other) = (Key::new(1), Key::new(2));
    let (manifest, neighbour) = (bytes(&sample()), bytes(&document(json!([]))));
    let pins = key.pins(&manifest);
    let verified = verify(&manifest, &key.seal(&manifest), &pins).unwrap();
    assert_eq!((verified.digest(), verified.stub_digest()), (pins.manifest, Digest::of("stub")));

    let blamed = |manifest: &[u8], signature: Vec<u8>, pins: &Pins| {
        verify(manifest, &signature, pins).unwrap_err().object(&pins.manifest)
    };
    assert!(blamed(&neighbour, key.seal(&neighbour), &pins).ends_with("/manifest.json"));
    assert!(blamed(&manifest, key.seal(&neighbour), &pins).ends_with("/signature.json"));
    assert!(blamed(&manifest, other.seal(&manifest), &pins).ends_with("/signature.json"));
    assert!(
        blamed(&manifest, other.seal(&manifest), &other.pins(&manifest))
            .ends_with("/manifest.json")
    );
}

#[test]
fn envelopes_follow_dsse() {
    let encoded = envelope::signed_bytes("http://example.com/HelloWorld", b"hello world");
    assert_eq!(encoded, b"DSSEv1 29 http://example.com/HelloWorld 11 hello world");

    let key = Key::new(1);
    let mut sealed: Value = serde_json::from_slice(&key.seal(b"manifest")).unwrap();
    let decoded = |value: &Value| BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap();
    let url_safe = BASE64_URL_SAFE_NO_PAD.encode(decoded(&sealed["signatures"][0]["sig"]));
    assert!(url_safe.contains(['-', '_']));
    sealed["signatures"] = json!([{"sig": "AAAA"}, {"sig": url_safe, "keyid": "a hint"}]);
    sealed["extension"] = json!(1);
    assert_eq!(
        envelope::open(&bytes(&sealed), &key.public()).unwrap().manifest,
        Digest::of("manifest")
    );

    let signature = key.0.sign(&envelope::signed_bytes("text/plain", &decoded(&sealed["payload"])));
    sealed["payloadType"] = json!("text/plain");
    sealed["signatures"] = json!([{"sig": BASE64_STANDARD.encode(signature)}]);
    let refused = envelope::open(&bytes(&sealed), &key.public());
    assert!(matches!(refused, Err(envelope::EnvelopeError::NotABundle)));
}

/// Up to four splices, each replacing a few bytes with a few others.
fn damaged(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"{}[]\",:019af/. "[..])];
    let splice = (any::<prop::sample::Index>(), 0..4usize, prop::collection::vec(byte, 0..4));
    prop::collection::vec(splice, 1..5).prop_map(move |splices| {
        let mut bytes = original.clone();
        for (at, removed, added) in splices {
            let start = at.index(bytes.len());
            bytes.splice(start..(start + removed).min(bytes.len()), added);
        }
        bytes
    })
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_manifest_never_verifies_and_never_panics(damaged in damaged(bytes(&sample()))) {
        let (key, original) = (Key::new(1), bytes(&sample()));
        let verified = verify(&damaged, &key.seal(&original), &key.pins(&original));
        prop_assert_eq!(verified.is_ok(), damaged == original);
        if let Ok(manifest) = Manifest::parse(&damaged) {
            prop_assert_eq!(&Manifest::parse(&manifest.to_bytes().unwrap()).unwrap(), &manifest);
            for blob in manifest.blobs() {
                prop_assert_eq!(blob.chunks().iter().map(|chunk| chunk.size).sum::<u64>(), blob.size);
            }
        }
    }

    #[test]
    fn a_damaged_envelope_is_refused_or_says_the_same(damaged in damaged(Key::new(1).seal(b"m"))) {
        if let Ok(subjects) = envelope::open(&damaged, &Key::new(1).public()) {
            prop_assert_eq!(subjects, Subjects { manifest: Digest::of("m"), stub: Digest::of("stub") });
        }
    }

    #[test]
    fn any_text_survives_a_manifest(text in any::<String>()) {
        let mut step = script();
        step["action"]["script"]["args"][0] = json!(text);
        step["action"]["script"]["file"]["content"]["text"] = json!(text);
        let stored = Manifest::parse(&bytes(&document(json!([step])))).unwrap().to_bytes().unwrap();
        prop_assert_eq!(serde_json::from_slice::<Value>(&stored).unwrap(), document(json!([step])));
    }

    #[test]
    fn any_name_becomes_one_distinct_path_segment(a in any::<String>(), b in any::<String>()) {
        let segment = path_segment(&a);
        prop_assert!((1..=63).contains(&segment.len()) && !segment.starts_with(['.', '-']));
        prop_assert!(segment.chars().all(|c| c.is_ascii_alphanumeric() || "._-~".contains(c)));
        prop_assert_eq!(segment == path_segment(&b), a == b);
    }
}
