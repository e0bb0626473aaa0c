use super::super::superblock::Membership;
use super::*;

const ZEROS: OnDisk = OnDisk::Zeros;
const NOISE: OnDisk = OnDisk::Noise;
const NOISE_AFTER_USE: OnDisk = OnDisk::NoiseAfterUse;
/// Members of array 1, which has two disks.
const EMPTY: OnDisk = member(1, 2, Contents::Zeros, false);
const USED: OnDisk = member(1, 2, Contents::Data, false);
const NOISY: OnDisk = member(1, 2, Contents::Noise, false);
/// The same, where bootpack's own creation of the array is unfinished.
const NEW_NOISY: OnDisk = member(1, 2, Contents::Noise, true);
const NEW_USED: OnDisk = member(1, 2, Contents::Data, true);

const fn member(uuid: u128, disks: usize, contents: Contents, creation_begun: bool) -> OnDisk {
    OnDisk::Member { of: Membership { uuid, disks, data_offset: 0 }, contents, creation_begun }
}

fn foreign() -> OnDisk {
    OnDisk::Other("swap".into())
}

fn filesystem(kind: &str) -> Option<OnArray> {
    Some(OnArray::Filesystem(kind.into()))
}

fn mount(source: &str, whole: bool) -> Mount {
    Mount {
        source: source.into(),
        target: "/ssd".into(),
        fs_type: "ext4".into(),
        whole,
        is_read_only: false,
    }
}

/// The running array, if there is one, is that of the first member.
fn found(disks: &[OnDisk], array: Option<OnArray>, format_begun: bool) -> Found {
    let disk = |(holds, name): (&OnDisk, char)| Disk {
        device: Device(format!("sd{name}")),
        holds: holds.clone(),
    };
    let first_member = disks.iter().find(|disk| matches!(disk, OnDisk::Member { .. }));
    let creation_begun = matches!(first_member, Some(OnDisk::Member { creation_begun: true, .. }));
    let running = |holds| Array {
        device: Device("md127".into()),
        uuid: 1,
        holds,
        creation_begun,
        format_begun,
    };
    Found {
        disks: disks.iter().zip('a'..).map(disk).collect(),
        array: first_member.and(array).map(running),
        mountpoint: Mountpoint::Free,
    }
}

#[track_caller]
fn expect(found: &Found, expected: &str) {
    let decision = match decide(found, "ext4") {
        Ok(Operation::Assemble(members)) => format!("Assemble {}", members.len()),
        Ok(next) => format!("{next:?}"),
        Err(refusal) => refusal.to_string(),
    };
    assert!(decision.starts_with(expected), "{found:?}\nwant: {expected}\ngot:  {decision}");
}

#[test]
fn disks_that_read_as_zeros_when_blank() {
    let other_array = |contents| member(2, 2, contents, false);
    let table: &[(&[OnDisk], Option<OnArray>, &str)] = &[
        (&[], None, "NoDisks"),
        (&[ZEROS], None, "Create"),
        (&[ZEROS, ZEROS, ZEROS], None, "Create"),
        (&[ZEROS, foreign()], None, "/dev/sdb holds swap"),
        (&[USED, USED, foreign()], filesystem("ext4"), "/dev/sdc holds swap"),
        // A creation that was cut off, once and twice.
        (&[EMPTY, ZEROS], None, "Create"),
        (&[other_array(Contents::Zeros), EMPTY], None, "Create"),
        (&[EMPTY, foreign()], None, "/dev/sdb holds swap"),
        // An array that lost a disk, or has one that is no local SSD.
        (&[ZEROS, USED], None, "the array holds data, and 1 of its 2 disks"),
        (&[EMPTY], filesystem("ext4"), "the array holds data, and 1 of its 2 disks"),
        (&[EMPTY, other_array(Contents::Data)], None, "the local SSDs hold data of different"),
        (&[USED, USED], None, "Assemble 2"),
        (&[EMPTY, EMPTY], None, "Assemble 2"),
        (&[USED, ZEROS, USED], None, "Assemble 2"),
        (&[EMPTY, EMPTY], Some(OnArray::Zeros), "Format"),
        (&[USED, USED], filesystem("ext4"), "Mount"),
        (&[member(1, 1, Contents::Data, false)], filesystem("ext4"), "Mount"),
        (&[USED, USED, ZEROS], filesystem("ext4"), "Mount"),
        (&[USED, USED], filesystem("xfs"), "/dev/md127 holds xfs, and fs_type is ext4"),
        (&[USED, USED], Some(OnArray::Other("LUKS".into())), "/dev/md127 holds LUKS"),
        (&[USED, USED], Some(OnArray::Unrecognised), "/dev/md127 holds a damaged filesystem"),
    ];
    for (disks, array, expected) in table {
        expect(&found(disks, array.clone(), false), expected);
    }
}

#[test]
fn disks_that_read_as_noise_when_blank() {
    let table: &[(&[OnDisk], Option<OnArray>, &str)] = &[
        (&[NOISE], None, "Create"),
        (&[NOISE, NOISE, NOISE], None, "Create"),
        (&[NOISE, foreign()], None, "/dev/sdb holds swap"),
        (&[NOISE, NOISE_AFTER_USE], None, "/dev/sdb holds random bytes"),
        // Where blank is zeros, someone wrote the noise.
        (&[ZEROS, NOISE], None, "/dev/sdb holds random bytes"),
        (&[NOISE, EMPTY], None, "/dev/sda holds random bytes"),
        (&[NEW_NOISY, ZEROS], None, "/dev/sda holds random bytes"),
        // Our own creation, cut off once and twice.
        (&[NEW_NOISY, NOISE], None, "Create"),
        (&[member(2, 2, Contents::Noise, true), NEW_NOISY], None, "Create"),
        (&[NEW_USED, NOISE], None, "the array holds data, and 1 of its 2 disks"),
        // What is left of another array may be one stripe of encrypted data.
        (&[NOISY, NOISE], None, "the array holds data, and 1 of its 2 disks"),
        (&[NOISY], None, "the array holds data, and 1 of its 2 disks"),
        (&[member(2, 2, Contents::Noise, true), NOISY], None, "the local SSDs hold data of"),
        // A whole array.
        (&[NOISY, NOISY], None, "Assemble 2"),
        (&[NEW_NOISY, NEW_NOISY], Some(OnArray::Noise), "Format"),
        (&[NOISY, NOISY], Some(OnArray::Noise), "/dev/md127 holds random bytes"),
        (&[NEW_NOISY, NEW_USED], Some(OnArray::Noise), "/dev/md127 holds random bytes"),
        (&[NEW_NOISY, NEW_NOISY], Some(OnArray::Unrecognised), "/dev/md127 holds a damaged"),
        (&[NEW_NOISY, NEW_NOISY], Some(OnArray::Other("dm".into())), "/dev/md127 holds dm"),
        (&[USED, NOISY], filesystem("ext4"), "Mount"),
        (&[USED, NOISY, NOISE], filesystem("ext4"), "Mount"),
    ];
    for (disks, array, expected) in table {
        expect(&found(disks, array.clone(), false), expected);
    }
}

#[test]
fn a_format_that_was_begun_is_redone_only_where_there_is_no_signature() {
    for (array, expected) in [
        (Some(OnArray::Unrecognised), "Format"),
        (Some(OnArray::Noise), "Format"),
        (filesystem("ext4"), "Mount"),
        (filesystem("xfs"), "/dev/md127 holds xfs"),
        (Some(OnArray::Other("LUKS".into())), "/dev/md127 holds LUKS"),
    ] {
        expect(&found(&[USED, USED], array, true), expected);
    }
}

#[test]
fn only_the_array_itself_may_be_mounted_at_or_below_the_mountpoint() {
    let ours = || Mountpoint::Holds(mount("/dev/md127", true));
    let nfs = || mount("filer:/x", true);
    let one_folder = Mountpoint::Holds(mount("/dev/md127", false));
    for (mountpoint, disks, array, expected) in [
        (ours(), &[USED, USED][..], filesystem("ext4"), "Done"),
        (ours(), &[USED, USED], filesystem("xfs"), "/dev/md127 holds xfs"),
        (ours(), &[USED, USED], Some(OnArray::Unrecognised), "/dev/md127 holds a mounted"),
        (ours(), &[NEW_NOISY, NEW_NOISY], Some(OnArray::Noise), "/dev/md127 holds a mounted"),
        (
            Mountpoint::Holds(nfs()),
            &[USED, USED],
            filesystem("ext4"),
            "filer:/x is mounted at /ssd",
        ),
        (
            Mountpoint::Above(nfs()),
            &[USED, USED],
            filesystem("ext4"),
            "filer:/x is mounted at /ssd",
        ),
        (one_folder, &[USED, USED], filesystem("ext4"), "/dev/md127 is mounted"),
        (Mountpoint::Holds(nfs()), &[ZEROS], None, "filer:/x is mounted"),
        (Mountpoint::Holds(nfs()), &[], None, "NoDisks"),
    ] {
        expect(&Found { mountpoint, ..found(disks, array, true) }, expected);
    }
}

#[test]
fn no_state_of_three_disks_leads_to_a_write_over_what_may_be_data() {
    let empty = [ZEROS, NOISE, EMPTY, NEW_NOISY, member(2, 2, Contents::Zeros, false)];
    let members_with_data = [USED, NEW_USED, NOISY, member(2, 1, Contents::Data, false)];
    let others_with_data = [NOISE_AFTER_USE, foreign()];
    let states = [&empty[..], &members_with_data, &others_with_data].concat();
    let (zeros, noise) = (Some(OnArray::Zeros), Some(OnArray::Noise));
    let arrays =
        [None, zeros.clone(), noise.clone(), Some(OnArray::Unrecognised), filesystem("xfs")];
    let (count, mut creations, mut formats) = (states.len(), 0, 0);
    for index in 0..count.pow(3) {
        let disks = [1, count, count * count].map(|place| states[index / place % count].clone());
        let all_empty = disks.iter().all(|disk| empty.contains(disk));
        for array in &arrays {
            let found = found(&disks, array.clone(), false);
            let running = found.array.as_ref().map(|array| array.holds.clone());
            match decide(&found, "ext4") {
                Ok(Operation::Create) => {
                    assert!(all_empty && [&None, &zeros, &noise].contains(&&running), "{found:?}");
                    creations += 1;
                }
                Ok(Operation::Format(array)) => {
                    let is_our_noise = running == noise && all_empty && array.creation_begun;
                    assert!(running == zeros || is_our_noise, "{found:?}");
                    assert!(!disks.iter().any(|disk| others_with_data.contains(disk)), "{found:?}");
                    formats += 1;
                }
                _ => {}
            }
        }
    }
    assert!(creations > 0 && formats > 0);
}
