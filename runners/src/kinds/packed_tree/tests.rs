use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};

use bootpack_bundle::{Blob, CompressedFile, Digest, IndexLine, Mode};
use flate2::{Compression, write::GzEncoder};

use super::*;
use crate::disk;
use crate::testing::{TestMachine, parse};
use crate::{Applied, Check};

const FILES: usize = 40;
const TIME: (i64, u32) = (1_600_000_000, 0);

fn stored(machine: &TestMachine, bytes: &[u8]) -> Blob {
    parse(machine.blob(bytes)["blob"].take())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The folders `a` and `b`, each with one pack of files whose content is their path. Beside them lie
/// a link, an empty folder and a file that is stored alone.
fn tree(machine: &TestMachine) -> PackedTree {
    let file = |path: &str, mode| {
        let (size, sha256) = (path.len() as u64, Digest::of(path));
        IndexLine::File {
            path: path.into(),
            mode: Mode::new(mode),
            size,
            sha256,
            modified: Some(TIME),
        }
    };
    let folder = |path: &str, mode| IndexLine::Folder { path: path.into(), mode: Mode::new(mode) };
    let link = IndexLine::Link { path: "link".into(), target: "a/0".into() };
    let mut lines = vec![
        folder("a", 0o755),
        folder("b", 0o750),
        folder("empty", 0o700),
        file("large", 0o4755),
        link,
    ];
    let mut packs = Vec::new();
    for name in ["a", "b"] {
        let paths: Vec<_> = (0..FILES).map(|number| format!("{name}/{number}")).collect();
        lines.push(IndexLine::Pack(packs.len()));
        lines.extend(paths.iter().map(|path| file(path, 0o666)));
        packs.push(stored(machine, &gzip(paths.concat().as_bytes())));
    }
    let index: String =
        lines.iter().map(|line| serde_json::to_string(line).unwrap() + "\n").collect();
    let destination = machine.path("/opt/app").to_str().unwrap().parse().unwrap();
    PackedTree {
        index: stored(machine, &gzip(index.as_bytes())),
        packs,
        large_files: vec![stored(machine, b"large")],
        ..PackedTree::unknown(destination, Default::default())
    }
}

fn names(machine: &TestMachine, folder: &str) -> String {
    let mut names: Vec<_> = disk::entries(machine.path(folder)).collect();
    names.sort();
    names.iter().map(|it| it.file_name().unwrap().to_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn remove_blob(machine: &TestMachine, blob: &Blob) {
    machine.downloads.borrow_mut().remove(&blob.sha256.to_string()).unwrap();
}

#[test]
fn the_result_is_the_same_whatever_was_there_and_then_needs_no_pack() {
    let starts: [fn(&TestMachine); 4] = [
        |_| {},
        |machine| machine.write("/opt/app/large", "old"),
        |machine| machine.write("/opt/app/a/7", "old"),
        |machine| {
            machine.write("/elsewhere/7", "old");
            machine.write("/opt/app/large", "large");
            symlink(machine.path("/elsewhere"), machine.path("/opt/app/a")).unwrap();
        },
    ];
    for prepare in starts {
        let machine = TestMachine::new();
        let tree = tree(&machine);
        prepare(&machine);
        assert!(matches!(machine.check(&tree).unwrap(), Check::Differs(_)));
        assert_eq!(machine.apply(&tree).unwrap(), Applied::Changed);
        assert_eq!(
            (names(&machine, "/opt"), names(&machine, "/opt/app")),
            ("app".into(), "a b empty large link".into())
        );
        for path in ["a/7", "a/39", "b/0", "large"] {
            assert_eq!(machine.read(&format!("/opt/app/{path}")), path);
            let found = machine.path(&format!("/opt/app/{path}")).metadata().unwrap();
            assert_eq!(found.mtime(), TIME.0, "{path}");
        }
        assert_eq!(machine.read("/opt/app/link"), "a/0");
        let modes = ["", "b", "empty", "b/1"].map(|path| machine.mode(&format!("/opt/app/{path}")));
        assert_eq!(modes, [0o755, 0o750, 0o700, 0o666]);

        tree.packs.iter().chain(&tree.large_files).for_each(|blob| remove_blob(&machine, blob));
        assert_eq!(machine.check(&tree).unwrap(), Check::InPlace);
        assert_eq!(machine.apply(&tree).unwrap(), Applied::Unchanged);
    }
}

#[test]
fn a_compressed_file_is_used_only_if_its_parts_hold_its_bytes() {
    // With a file in its place, it takes the ordinary merge.
    for (part, is_there) in [("large", false), ("large", true), ("LARGE", false), ("lar", true)] {
        let machine = TestMachine::new();
        let mut tree = tree(&machine);
        let file = tree.large_files.remove(0);
        remove_blob(&machine, &file);
        let parts = vec![stored(&machine, &gzip(part.as_bytes()))];
        tree.compressed_files = vec![CompressedFile { file, parts }];
        if is_there {
            machine.write("/opt/app/large", "old");
        }

        assert_eq!(machine.apply(&tree).is_ok(), part == "large");

        let found = std::fs::read_to_string(machine.path("/opt/app/large")).ok();
        let expected = if part == "large" { Some(part) } else { is_there.then_some("old") };
        assert_eq!(found.as_deref(), expected);
    }
}

#[test]
fn the_top_mode_is_for_a_folder_that_the_step_makes_without_a_mode_of_its_own() {
    for (is_there, mode, expected) in
        [(false, None, 0o700), (false, Some(0o750), 0o750), (true, None, 0o755)]
    {
        let machine = TestMachine::new();
        let attributes = mode.map(disk::with_mode).unwrap_or_default();
        let tree = PackedTree { top_mode: Some(Mode::new(0o700)), attributes, ..tree(&machine) };
        if is_there {
            machine.write("/opt/app/theirs", "");
        }
        machine.apply(&tree).unwrap();
        assert_eq!(machine.mode("/opt/app"), expected);
        assert_eq!(machine.check(&tree).unwrap(), Check::InPlace);
    }
}

#[test]
fn a_repair_reads_only_the_pack_of_the_changed_file() {
    let machine = TestMachine::new();
    let tree = tree(&machine);
    machine.apply(&tree).unwrap();
    assert_eq!(machine.mode("/opt/app/large"), 0o4755);
    machine.write("/opt/app/b/5", "B/5");
    remove_blob(&machine, &tree.packs[0]);
    assert_eq!(machine.apply(&tree).unwrap(), Applied::Changed);
    assert_eq!(machine.read("/opt/app/b/5"), "b/5");
}

#[test]
fn a_pack_that_is_missing_or_disagrees_with_the_index_leaves_nothing() {
    for is_missing in [true, false] {
        let machine = TestMachine::new();
        let mut tree = tree(&machine);
        match is_missing {
            true => remove_blob(&machine, &tree.packs[1]),
            false => tree.packs[1] = stored(&machine, &gzip(&[b'x'; 500])),
        }
        let error = format!("{:#}", machine.apply(&tree).unwrap_err());
        assert!(
            error.contains(if is_missing { "there is no" } else { "its index lists" }),
            "{error}"
        );
        assert_eq!(names(&machine, "/opt"), "");
    }
}
