use std::io::Write;

use ::tar::{Builder, EntryType, Header};
use bootpack_bundle::{Attributes, PackedTree, TreeIndex, TreeNode};

use super::*;

const AS_ROOT: Purpose = Purpose::Runner { owner: None, group: None };

/// A name that ends with `/` is a folder's. The owner and the group have one name.
fn add(archive: &mut Builder<Vec<u8>>, name: &str, mode: u32, owner: &str) {
    let mut header = Header::new_ustar();
    header.as_mut_bytes()[..name.len()].copy_from_slice(name.as_bytes());
    let is_folder = name.ends_with('/');
    header.set_entry_type(if is_folder { EntryType::Directory } else { EntryType::Regular });
    let content: &[u8] = if is_folder { b"" } else { b"the content" };
    header.set_size(content.len() as u64);
    header.set_mode(mode);
    header.set_mtime(1_600_000_000);
    header.set_uid(if owner == "root" { 0 } else { 1234 });
    header.set_gid(if owner == "root" { 0 } else { 1234 });
    header.set_username(owner).unwrap();
    header.set_groupname(owner).unwrap();
    header.set_cksum();
    archive.append(&header, content).unwrap();
}

fn tar_of(entries: &[(&str, u32, &str)]) -> Vec<u8> {
    let mut archive = Builder::new(Vec::new());
    entries.iter().for_each(|(name, mode, owner)| add(&mut archive, name, *mode, owner));
    archive.into_inner().unwrap()
}

fn unpacked(
    bytes: &[u8],
    strip: usize,
    purpose: Purpose,
) -> Result<(PackedTree, TreeIndex, Details)> {
    let cache = Cache::temporary()?;
    let (packs, details) =
        unpack(&PackedBlob::of_bytes(bytes.to_vec()), "a", strip, purpose, &cache)?;
    let tree = packs.tree("/opt/a".parse()?, Attributes::default(), &details.without_set_id)?;
    let stored = packs.into_blobs().next().unwrap().open()?;
    let index = tree.read_index(flate2::read::GzDecoder::new(stored))?;
    Ok((tree, index, details))
}

#[test]
fn pax_records_count_whatever_lines_an_attribute_has() {
    let name = "n".repeat(120);
    let mut archive = Builder::new(Vec::new());
    let note = ("SCHILY.xattr.user.note", b"one\n\n14 path=other\n".as_slice());
    let records = [note, ("path", name.as_bytes()), ("mtime", b"17.5"), note];
    archive.append_pax_extensions(records).unwrap();
    add(&mut archive, "short", 0o644, "root");
    add(&mut archive, "plain", 0o644, "root");

    let (_, index, _) = unpacked(&archive.into_inner().unwrap(), 0, AS_ROOT).unwrap();

    let paths: Vec<_> = index.tree.entries.iter().map(|entry| entry.path.as_str()).collect();
    assert_eq!(paths, [&name, "plain"]);
    assert_eq!(index.modified, [Some((17, 500_000_000)), Some((1_600_000_000, 0))]);
}

#[test]
fn zeros_after_a_compressed_archive_do_not_hide_its_checksum() {
    let tar = tar_of(&[("file", 0o644, "root")]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    let mut bzip = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    let mut xz = liblzma::write::XzEncoder::new(Vec::new(), 0);
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zstd.include_checksum(true).unwrap();
    for encoder in [&mut gzip as &mut dyn Write, &mut bzip, &mut xz, &mut zstd] {
        encoder.write_all(&tar).unwrap();
    }
    // Each with the distance from its end to a byte of a checksum.
    let streams = [(gzip.finish(), 6), (bzip.finish(), 2), (xz.finish(), 11), (zstd.finish(), 2)];
    for (number, (stream, checksum)) in streams.into_iter().enumerate() {
        let mut bytes = stream.unwrap();
        let end = bytes.len();
        bytes.resize(10240, 0);
        assert_eq!(unpacked(&bytes, 0, AS_ROOT).unwrap().0.files, 1, "format {number}");
        bytes[end - checksum] ^= 1;
        assert!(unpacked(&bytes, 0, AS_ROOT).is_err(), "format {number}");
    }
}

#[test]
fn a_program_runs_as_its_owner_only_if_the_archive_has_that_owner() {
    let tar = tar_of(&[("a", 0o6755, "root"), ("b", 0o6755, "ada"), ("c/", 0o2775, "ada")]);
    let runner = |owner, group| Purpose::Runner { owner, group };
    let cases = [
        (AS_ROOT, [0o6755, 0o755, 0o2775]),
        (runner(Some("ada"), None), [0o2755, 0o4755, 0o2775]),
        (runner(Some("bob"), Some("1234")), [0o755, 0o2755, 0o2775]),
        (Purpose::Task, [0o6755, 0o6755, 0o2775]),
    ];
    let as_in_the_archive = unpacked(&tar, 0, Purpose::Task).unwrap().1.tree.into_fingerprint();
    for (purpose, expected) in cases {
        let (tree, index, _) = unpacked(&tar, 0, purpose).unwrap();
        let modes = index.tree.entries.iter().map(|entry| match entry.node {
            TreeNode::File { mode, .. } | TreeNode::Folder { mode } => mode.bits(),
            TreeNode::Link { .. } => 0,
        });
        assert_eq!(modes.collect::<Vec<_>>(), expected);
        assert_eq!(tree.fingerprint, as_in_the_archive);
    }
}

#[test]
fn the_destination_is_as_private_as_the_folders_that_it_stands_for() {
    let cases: [(&[(&str, u32)], _, _); 6] = [
        (&[("./", 0o700), ("./f", 0o644)], 0, Some(0o700)),
        (&[("./", 0o777), ("./f", 0o644)], 0, None),
        (&[("top/", 0o550), ("top/f", 0o644)], 1, Some(0o750)),
        (&[("top/", 0o700), ("top/f", 0o644)], 0, None),
        (&[("a/", 0o751), ("a/b/", 0o755), ("a/b/f", 0o644)], 2, Some(0o751)),
        (&[("empty/", 0o700), ("top/f", 0o644)], 1, None),
    ];
    for (entries, strip, expected) in cases {
        let owned: Vec<_> = entries.iter().map(|&(name, mode)| (name, mode, "root")).collect();
        let (.., details) = unpacked(&tar_of(&owned), strip, AS_ROOT).unwrap();
        assert_eq!(details.top_mode, expected.map(Mode::new), "{entries:?}");
    }
}

/// The digest of a task's index is part of the task's fingerprint.
#[test]
fn a_task_has_its_times_among_its_members_and_not_in_its_index() {
    let (_, index, details) = unpacked(&tar_of(&[("f", 0o644, "ada")]), 0, Purpose::Task).unwrap();
    assert_eq!(index.modified, [None]);
    assert_eq!(details.members.unwrap().listed["f"].modified, (1_600_000_000, 0));
}
