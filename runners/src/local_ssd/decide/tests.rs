use super::super::superblock::Membership;
use super::*;

const BLANK: OnDisk = OnDisk::Nothing;
/// Members of array 1, of two disks.
const EMPTY: OnDisk = member(1, 2, false);
const USED: OnDisk = member(1, 2, true);

const fn member(uuid: u128, disks: usize, has_data: bool) -> OnDisk {
    OnDisk::Member { of: Membership { uuid, disks, data_offset: 0 }, has_data }
}

fn foreign() -> OnDisk {
    OnDisk::Other("swap".into())
}

fn filesystem(kind: &str) -> Option<OnArray> {
    Some(OnArray::Filesystem(kind.into()))
}

fn mount(source: &str, whole: bool) -> Mount {
    Mount { source: source.into(), target: "/ssd".into(), fs_type: "ext4".into(), whole }
}

fn found(disks: &[OnDisk], array: Option<OnArray>, begun: bool, mountpoint: Mountpoint) -> Found {
    let disk = |(holds, name): (&OnDisk, char)| Disk {
        device: Device(format!("sd{name}")),
        holds: holds.clone(),
    };
    let running =
        |holds| Array { device: Device("md127".into()), uuid: 1, holds, format_begun: begun };
    Found {
        disks: disks.iter().zip('a'..).map(disk).collect(),
        array: array.map(running),
        mountpoint,
    }
}

#[track_caller]
fn expect(found: &Found, expected: &str) {
    let decision = match decide(found, "ext4") {
        Ok(Move::Assemble(members)) => format!("Assemble {}", members.len()),
        Ok(next) => format!("{next:?}"),
        Err(refusal) => refusal.to_string(),
    };
    assert!(decision.starts_with(expected), "{found:?}\nwant: {expected}\ngot:  {decision}");
}

#[test]
fn disks_and_array() {
    let table: &[(&[OnDisk], Option<OnArray>, &str)] = &[
        (&[], None, "NoDisks"),
        (&[BLANK], None, "Create"),
        (&[BLANK, BLANK, BLANK], None, "Create"),
        (&[BLANK, foreign()], None, "/dev/sdb holds swap"),
        (&[USED, USED, foreign()], filesystem("ext4"), "/dev/sdc holds swap"),
        // A creation that was cut off, once and twice.
        (&[EMPTY, BLANK], None, "Create"),
        (&[member(2, 2, false), EMPTY], None, "Create"),
        (&[EMPTY, foreign()], None, "/dev/sdb holds swap"),
        // An array that lost a disk, or has one that is no local SSD.
        (&[BLANK, USED], None, "the array holds data, and 1 of its 2 disks"),
        (&[EMPTY], filesystem("ext4"), "the array holds data, and 1 of its 2 disks"),
        (&[EMPTY, member(2, 2, true)], None, "the local SSDs hold data of different arrays"),
        (&[USED, USED], None, "Assemble 2"),
        (&[EMPTY, EMPTY], None, "Assemble 2"),
        (&[USED, BLANK, USED], None, "Assemble 2"),
        (&[EMPTY, EMPTY], Some(OnArray::Nothing), "Format"),
        (&[USED, USED], filesystem("ext4"), "Mount"),
        (&[member(1, 1, true)], filesystem("ext4"), "Mount"),
        (&[USED, USED, BLANK], filesystem("ext4"), "Mount"),
        (&[USED, USED], filesystem("xfs"), "/dev/md127 holds xfs, and fs_type is ext4"),
        (&[USED, USED], Some(OnArray::Other("LUKS".into())), "/dev/md127 holds LUKS"),
        (&[USED, USED], Some(OnArray::Fragments), "/dev/md127 holds a damaged filesystem"),
    ];
    for (disks, array, expected) in table {
        expect(&found(disks, array.clone(), false, Mountpoint::Free), expected);
    }
}

#[test]
fn a_format_that_was_begun_is_redone_only_over_fragments() {
    for (array, expected) in [
        (Some(OnArray::Fragments), "Format"),
        (filesystem("ext4"), "Mount"),
        (filesystem("xfs"), "/dev/md127 holds xfs"),
        (Some(OnArray::Other("LUKS".into())), "/dev/md127 holds LUKS"),
    ] {
        expect(&found(&[USED, USED], array, true, Mountpoint::Free), expected);
    }
}

#[test]
fn mountpoint() {
    let ours = || Mountpoint::Holds(mount("/dev/md127", true));
    let nfs = || mount("filer:/x", true);
    for (mountpoint, array, expected) in [
        (ours(), filesystem("ext4"), "Done"),
        (ours(), filesystem("xfs"), "/dev/md127 holds xfs"),
        (ours(), Some(OnArray::Fragments), "/dev/md127 holds a mounted"),
        (Mountpoint::Holds(nfs()), filesystem("ext4"), "filer:/x is mounted at /ssd"),
        (Mountpoint::Above(nfs()), filesystem("ext4"), "filer:/x is mounted at /ssd"),
        (
            Mountpoint::Holds(mount("/dev/md127", false)),
            filesystem("ext4"),
            "/dev/md127 is mounted",
        ),
    ] {
        expect(&found(&[USED, USED], array, true, mountpoint), expected);
    }
    expect(&found(&[BLANK], None, false, Mountpoint::Holds(nfs())), "filer:/x is mounted");
    expect(&found(&[], None, false, Mountpoint::Holds(nfs())), "NoDisks");
}

#[test]
fn no_state_of_three_disks_leads_to_a_write_over_data() {
    let disks = [BLANK, EMPTY, USED, member(2, 2, false), member(2, 1, true), foreign()];
    let arrays = [None, Some(OnArray::Nothing), Some(OnArray::Fragments), filesystem("xfs")];
    let mut writes = 0;
    for index in 0..disks.len().pow(3) {
        let three = [1, 6, 36].map(|place| disks[index / place % 6].clone());
        for array in &arrays {
            let found = found(&three, array.clone(), false, Mountpoint::Free);
            let holds_data = |disk| matches!(disk, &OnDisk::Member { has_data: true, .. });
            match decide(&found, "ext4") {
                Ok(Move::Create) => assert!(!three.iter().any(holds_data), "{found:?}"),
                Ok(Move::Format(array)) => assert_eq!(array.holds, OnArray::Nothing),
                _ => continue,
            }
            assert!(!three.contains(&foreign()), "{found:?}");
            writes += 1;
        }
    }
    assert!(writes > 0);
}
