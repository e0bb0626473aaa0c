//! The first pins file with a recording, and the manifest that it gave: `tests/fixtures/recording-1`.

use std::fs;

use bootpack::spec::{PinsFile, Replacing};
use bootpack_bundle::Manifest;
use bootpack_tests::tools;

use crate::{PINS, SPEC, Site};

#[test]
fn the_frozen_pins_file_and_manifest_are_read_whole() {
    let read = |name| {
        fs::read_to_string(tools::checkout().join("tests/fixtures/recording-1").join(name)).unwrap()
    };
    let site = Site::new(SPEC);
    let path = site.author.write(PINS, read(PINS));
    let [recorded] = PinsFile::read(&path).unwrap().recordings.try_into().unwrap();
    let manifest = Manifest::parse(read("manifest.json").as_bytes()).unwrap();
    assert_eq!(
        manifest.script_downloads.unwrap().recordings,
        std::slice::from_ref(&recorded.recording)
    );
    let fingerprint = manifest.steps[1].fingerprint().to_string();
    assert_eq!(fingerprint, "2f200a5df7d08ff26e38c8680dbeb71ac731687f00ea6915db06b30f59d2c80b");

    PinsFile::save_recording(&path, recorded, Replacing::SameImage).unwrap();
    assert_eq!(site.read(PINS), read(PINS));
}
