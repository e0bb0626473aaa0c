//! Nodes and images store fingerprints, so each step of each frozen bundle keeps its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use bootpack_bundle::stub::Stub;
use bootpack_bundle::{Digest, FORMAT, Manifest, layout};

#[test]
fn every_frozen_step_keeps_its_fingerprint_also_in_todays_format() {
    for (format, stub) in
        [("format-1", "every-option.sh"), ("format-2", "every-task.sh"), ("format-3", "boot.sh")]
    {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(format);
        let read = |name: &str| fs::read(folder.join(name)).unwrap();
        let digest = Stub::parse(&read(stub)).unwrap().pins.manifest;
        let stored =
            Manifest::parse(&read(&format!("store/{}", layout::manifest(&digest)))).unwrap();
        let rewritten = Manifest { format: FORMAT, ..stored }.to_bytes().unwrap();
        let manifest = Manifest::parse(&rewritten).unwrap();

        let mut golden: BTreeMap<String, Digest> =
            serde_json::from_slice(&read("fingerprints.json")).unwrap();
        // Format 2 had a step for this setting.
        golden.remove("prune_removed.undo").inspect(|_| assert!(manifest.prune_removed));
        let found = manifest.steps.iter().map(|step| (step.id.clone(), step.fingerprint()));
        assert_eq!(BTreeMap::from_iter(found), golden, "{format}");
    }
}
