//! Adds, changes and removes the line of one mount in the text of fstab.

use bootpack_bundle::task::files::Mount;

use super::lines::decode;

/// `None` if the text has the line already.
pub fn with_mount(text: &str, mount: &Mount) -> Option<String> {
    let given = [mount.source.as_deref().unwrap_or_default(), &mount.path];
    let wanted: Vec<_> =
        given.into_iter().chain(mount.fields.iter().map(String::as_str)).map(escaped).collect();
    let ours = wanted.join(" ");
    let (mut is_listed, mut differs) = (false, false);
    let mut edited = String::new();
    for line in text.lines() {
        let fields = own_fields(line, mount);
        let is_ours = fields.is_some();
        is_listed |= is_ours;
        differs |= fields.is_some_and(|fields| fields != wanted);
        edited.extend([if is_ours && differs { &ours } else { line }, "\n"]);
    }
    if !is_listed {
        edited.extend([&ours, "\n"]);
    }
    (differs || !is_listed).then_some(edited)
}

/// Whether the mount's line names its source. `None` if the text has no such line.
pub fn has_source(text: &str, mount: &Mount) -> Option<bool> {
    let fields = text.lines().rev().find_map(|line| own_fields(line, mount))?;
    Some(fields[0] == escaped(mount.source.as_deref()?))
}

fn own_fields<'a>(line: &'a str, mount: &Mount) -> Option<Vec<&'a str>> {
    let fields = Vec::from_iter(line.split('#').next()?.split_ascii_whitespace());
    ((4..=6).contains(&fields.len()) && describes(&fields, mount)).then_some(fields)
}

/// `None` if the text has no such line. Ansible finds only a line that has all six fields.
pub fn without_mount(text: &str, mount: &Mount) -> Option<String> {
    let stays = |line: &&str| {
        let fields: Vec<_> = line.split_ascii_whitespace().collect();
        fields.len() != 6 || fields[0].starts_with('#') || !describes(&fields, mount)
    };
    Some(text.split_inclusive('\n').filter(stays).collect()).filter(|edited| edited != text)
}

/// Every swap area has the path `none`, so its source tells it from the others.
fn describes(fields: &[&str], mount: &Mount) -> bool {
    let is_other_swap = fields[1..3] == ["none", "swap"]
        && mount.source.as_ref().is_some_and(|source| escaped(source) != fields[0]);
    fields[1] == escaped(&mount.path) && !is_other_swap
}

fn escaped(field: &str) -> String {
    decode(field).replace('\\', r"\134").replace(' ', r"\040").replace('&', r"\046")
}
