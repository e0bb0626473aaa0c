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
        let fields: Vec<_> =
            line.split('#').next().unwrap_or(line).split_ascii_whitespace().collect();
        let is_ours = (4..=6).contains(&fields.len()) && describes(&fields, mount);
        is_listed |= is_ours;
        differs |= is_ours && fields != wanted;
        edited.extend([if is_ours && differs { &ours } else { line }, "\n"]);
    }
    if !is_listed {
        edited.extend([&ours, "\n"]);
    }
    (differs || !is_listed).then_some(edited)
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
