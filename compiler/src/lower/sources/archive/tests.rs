use std::io::Write;

use ::tar::{Builder, EntryType, Header};
use bootpack_bundle::{Tree, TreeIndex, TreeNode};

use super::*;

/// A purpose, with the runner's owner and group.
type Use<'a> = (Purpose, Option<&'a str>, Option<&'a str>);

const AS_ROOT: Use = (Purpose::Runner, None, None);
const AS_TASK: Use = (Purpose::Task, None, None);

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

fn request(strip: usize, (purpose, owner, group): Use) -> Request {
    let attributes =
        Attributes { mode: None, owner: owner.map(Into::into), group: group.map(Into::into) };
    let destination = "/opt/a".parse().unwrap();
    Request { destination, attributes, strip, purpose, needs_blobs: true }
}

fn unpacked(bytes: &[u8], strip: usize, used: Use) -> Result<(PackedTree, TreeIndex, Unpacked)> {
    let archive = PackedBlob::of_bytes(bytes.to_vec());
    let unpacked = unpack(&archive, "a", &request(strip, used), &Cache::temporary()?)?;
    let index = unpacked.tree.read_index(unpacked.blobs[0].open()?)?;
    Ok((unpacked.tree.clone(), index, unpacked))
}

fn tar_with(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = Header::new_ustar();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, *content).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn a_large_or_much_repeated_file_is_stored_once_and_compressed_where_that_pays() {
    let text = vec![b'a'; 17 << 20];
    let mut noise = vec![0; 5 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let repeated = &text[..3 << 20];
    let files = [("text", &text[..]), ("noise", &noise), ("one", repeated), ("two", repeated)];

    let (tree, index, _) = unpacked(&tar_with(&files), 0, AS_ROOT).unwrap();

    let compressed = tree.compressed_files.iter();
    let mut compressed =
        Vec::from_iter(compressed.map(|one| (one.file.size >> 20, one.parts.len())));
    compressed.sort();
    assert_eq!(compressed, [(3, 1), (17, 2)]);
    assert_eq!(tree.large_files, [bootpack_bundle::Blob::of(&noise)]);
    assert!(tree.packs.is_empty());
    assert_eq!(index.tree.entries.len(), 4);
}

#[test]
fn a_tree_is_described_without_blobs_and_gets_them_when_they_are_needed() {
    let archive =
        PackedBlob::of_bytes(tar_with(&[("a/small", b"x"), ("large", &vec![0; 5 << 20])]));
    let cache = Cache::temporary().unwrap();
    let [described, stored, recalled] = [false, true, true].map(|needs_blobs| {
        unpack(&archive, "a", &Request { needs_blobs, ..request(0, AS_ROOT) }, &cache).unwrap()
    });

    let summary = |tree: &PackedTree| (tree.fingerprint, tree.files, tree.bytes);
    assert_eq!(summary(&described.tree), summary(&stored.tree));
    assert_eq!([&described, &stored, &recalled].map(|one| one.blobs.len()), [0, 3, 3]);
    assert_eq!(recalled.tree, stored.tree);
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
    let runner = |owner, group| (Purpose::Runner, owner, group);
    let cases = [
        (AS_ROOT, [0o6755, 0o755, 0o2775]),
        (runner(Some("ada"), None), [0o2755, 0o4755, 0o2775]),
        (runner(Some("bob"), Some("1234")), [0o755, 0o2755, 0o2775]),
        (AS_TASK, [0o6755, 0o6755, 0o2775]),
    ];
    let as_in_the_archive = unpacked(&tar, 0, AS_TASK).unwrap().1.tree;
    for (purpose, expected) in cases {
        let (tree, index, _) = unpacked(&tar, 0, purpose).unwrap();
        let modes = index.tree.entries.iter().map(|entry| match entry.node {
            TreeNode::File { mode, .. } | TreeNode::Folder { mode } => mode.bits(),
            TreeNode::Link { .. } => 0,
        });
        assert_eq!(modes.collect::<Vec<_>>(), expected);
        let unchanged = Tree { attributes: tree.attributes, ..as_in_the_archive.clone() };
        assert_eq!(tree.fingerprint, unchanged.into_fingerprint());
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
        let (tree, ..) = unpacked(&tar_of(&owned), strip, AS_ROOT).unwrap();
        assert_eq!(tree.top_mode, expected.map(Mode::new), "{entries:?}");
    }
}

/// The digest of a task's index is part of the task's fingerprint.
#[test]
fn a_task_has_its_times_among_its_members_and_not_in_its_index() {
    let (_, index, details) = unpacked(&tar_of(&[("f", 0o644, "ada")]), 0, AS_TASK).unwrap();
    assert_eq!(index.modified, [None]);
    assert_eq!(details.members.unwrap().listed["f"].modified, (1_600_000_000, 0));
}
