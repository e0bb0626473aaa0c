//! Keeps a program that runs as its owner or group from running as another.

use std::collections::BTreeMap;

use bootpack_bundle::Mode;

use super::collector::Collected;
use crate::lower::sources::listing::Entry;

const SET_USER_ID: u32 = 0o4000;
const SET_GROUP_ID: u32 = 0o2000;

/// Takes the setuid and setgid bits from the files that get another owner or group than the
/// archive gives them. Returns those files, each with the mode that it had.
pub fn drop_foreign_bits(
    archive: &mut Collected,
    owner: Option<&str>,
    group: Option<&str>,
) -> BTreeMap<String, Mode> {
    let mut changed = BTreeMap::new();
    for (path, entry) in &mut archive.listing.entries {
        let Entry::File(mode, _) = entry else { continue };
        let path = path.to_string_lossy();
        let Some(member) = archive.members.listed.get(&*path) else { continue };
        let mut bits = mode.bits();
        if !is_same_account(&member.owner, owner) {
            bits &= !SET_USER_ID;
        }
        if !is_same_account(&member.group, group) {
            bits &= !SET_GROUP_ID;
        }
        if bits != mode.bits() {
            changed.insert(path.into_owned(), std::mem::replace(mode, Mode::new(bits)));
        }
    }
    changed
}

/// As in tar, the archive's name counts before its number.
fn is_same_account((name, number): &(String, u32), on_the_vm: Option<&str>) -> bool {
    match on_the_vm {
        None | Some("root" | "0") => name == "root" || (name.is_empty() && *number == 0),
        Some(account) => account == name || account.parse() == Ok(*number),
    }
}
