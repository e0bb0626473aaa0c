//! How the recordings of two bundles differ: first as versions of packages, and then every reply
//! that those do not account for.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bootpack_bundle::Blob;
use bootpack_bundle::recording::{Image, Recording, Reply};
use serde::Serialize;

use super::host_of;
use super::inventory::{self, Arrival, Item};
use super::package::Kind;
use crate::text::printable;

#[derive(PartialEq, Serialize)]
pub struct RecordingChange {
    /// That of the new side, if it has one.
    image: String,
    /// When each side was recorded.
    from: Option<String>,
    to: Option<String>,
    packages: Vec<PackageChange>,
    pub replies: Vec<ReplyChange>,
}

#[derive(PartialEq, Serialize)]
struct PackageChange {
    #[serde(rename = "type")]
    kind: Kind,
    name: String,
    /// A run may fetch several versions of a wheel or a repository.
    from: BTreeSet<String>,
    to: BTreeSet<String>,
    /// It is the image's own on both sides.
    is_of_image: bool,
    /// Those that it now comes from, and that gave no reply before.
    new_hosts: BTreeSet<String>,
}

#[derive(PartialEq, Serialize)]
pub struct ReplyChange {
    pub url: String,
    is_index: bool,
    from: Option<Reply>,
    to: Option<Reply>,
    /// A unified diff of the bodies, where they are short texts.
    pub diff: String,
}

/// Each new recording is compared with the old one of its image, or else with one of its system.
pub fn between(old: &[Recording], new: &[Recording]) -> Vec<RecordingChange> {
    let likenesses: [fn(&Recording, &Recording) -> bool; 3] = [
        |old, new| old == new,
        |old, new| old.image.to_string() == new.image.to_string(),
        |old, new| (&old.image.os, old.image.arch) == (&new.image.os, new.image.arch),
    ];
    let mut unpaired = Vec::from_iter(old);
    let mut pairs = Vec::from_iter(new.iter().map(|new| (None, Some(new))));
    for is_like in likenesses {
        for (old, new) in pairs.iter_mut().filter(|(old, _)| old.is_none()) {
            let position = unpaired.iter().position(|old| new.is_some_and(|new| is_like(old, new)));
            *old = position.map(|position| unpaired.remove(position));
        }
    }
    pairs.extend(unpaired.into_iter().map(|old| (Some(old), None)));
    pairs
        .into_iter()
        .filter(|(old, new)| old != new)
        .map(|(old, new)| RecordingChange::new(old, new))
        .collect()
}

impl RecordingChange {
    fn new(old: Option<&Recording>, new: Option<&Recording>) -> Self {
        let items = [old, new].map(|side| side.map(inventory::items).unwrap_or_default());
        let mut by_name = BTreeMap::<_, [Vec<&Item>; 2]>::new();
        for (side, items) in items.iter().enumerate() {
            for item in items.iter().filter(|item| item.package.kind != Kind::File) {
                by_name.entry((item.package.kind, &item.package.name)).or_default()[side]
                    .push(item);
            }
        }
        let old_keys = || old.iter().flat_map(|old| old.replies.keys());
        let old_hosts: HashSet<_> = old_keys().map(|key| host_of(key)).collect();
        let mut packages = Vec::new();
        let mut accounted_for = HashSet::new();
        for ((kind, name), sides) in by_name {
            let [from, to] = sides.each_ref().map(|items| {
                BTreeSet::from_iter(items.iter().map(|item| item.package.shown_version()))
            });
            let is_of_image = sides.iter().flatten().all(|item| item.arrival == Arrival::Image);
            // A recording that is added or removed changes no image.
            if from == to || is_of_image && old.and(new).is_none() {
                continue;
            }
            // Other bytes for a version that both sides have are a change of their own.
            let comes_or_goes = |item: &&&Item| {
                let version = item.package.shown_version();
                from.contains(&version) != to.contains(&version)
            };
            accounted_for.extend(
                sides.iter().flatten().filter(comes_or_goes).flat_map(|item| &item.keys).copied(),
            );
            let hosts = sides[1].iter().flat_map(|item| &item.keys).map(|key| host_of(key));
            let new_hosts =
                hosts.filter(|host| !old_hosts.contains(host)).map(str::to_owned).collect();
            packages.push(PackageChange {
                kind,
                name: name.clone(),
                from,
                to,
                is_of_image,
                new_hosts,
            });
        }
        packages.sort_by_key(|package| package.is_of_image);

        let keys: BTreeSet<_> =
            old_keys().chain(new.iter().flat_map(|new| new.replies.keys())).collect();
        let change = |key: &String| {
            let [from, to] = [old, new].map(|side| side?.replies.get(key).cloned());
            let is_private = to.as_ref().is_some_and(|reply| reply.is_private);
            let is_same = from.as_ref().map(describe) == to.as_ref().map(describe);
            let is_shown = !is_same && (is_private || !accounted_for.contains(key.as_str()));
            is_shown.then(|| ReplyChange {
                url: key.clone(),
                is_index: inventory::is_index(key),
                from,
                to,
                diff: String::new(),
            })
        };
        let mut replies = Vec::from_iter(keys.into_iter().filter_map(change));
        replies.sort_by_key(|reply| reply.is_index);
        let [from, to] = [old, new].map(|side| side.map(|recording| recording.recorded_at.clone()));
        let image =
            new.or(old).map(|recording| &recording.image).map(Image::to_string).unwrap_or_default();
        Self { image, from, to, packages, replies }
    }

    pub fn heading(&self) -> String {
        let heading = match (&self.from, &self.to) {
            (Some(from), Some(to)) => {
                format!("Changed: the recording on {} ({from} -> {to})", self.image)
            }
            (None, time) => format!(
                "Added: the recording on {} ({})",
                self.image,
                time.as_deref().unwrap_or_default()
            ),
            (Some(time), None) => format!("Removed: the recording on {} ({time})", self.image),
        };
        printable(&heading).into_owned()
    }

    pub fn text(&self) -> String {
        let packages = |of_image| -> String {
            self.packages
                .iter()
                .filter(|package| package.is_of_image == of_image)
                .map(PackageChange::line)
                .collect()
        };
        let replies = |of_index| -> String {
            self.replies
                .iter()
                .filter(|reply| reply.is_index == of_index)
                .map(ReplyChange::text)
                .collect()
        };
        let sections = [
            ("Packages", packages(false)),
            ("Other replies", replies(false)),
            ("Packages of the image", packages(true)),
            ("Lists of packages", replies(true)),
        ];
        let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        let text: String = sections.map(|(title, lines)| format!("{title}\n{lines}")).collect();
        if text.is_empty() { "No package or reply changes.\n".to_owned() } else { text }
    }
}

impl PackageChange {
    fn line(&self) -> String {
        let list =
            |words: &BTreeSet<String>| Vec::from_iter(words.iter().map(String::as_str)).join(", ");
        let (mark, versions) = match (self.from.is_empty(), self.to.is_empty()) {
            (true, _) => ('+', list(&self.to)),
            (_, true) => ('-', list(&self.from)),
            _ => ('!', format!("{} -> {}", list(&self.from), list(&self.to))),
        };
        let hosts =
            (!self.new_hosts.is_empty()).then(|| format!(", from {}", list(&self.new_hosts)));
        let line = format!(
            "{mark} {:<5} {} {versions}{}",
            self.kind.name(),
            self.name,
            hosts.unwrap_or_default()
        );
        format!("{}\n", printable(&line))
    }
}

impl ReplyChange {
    /// The two bodies, if a reviewer may want to read their text and may be shown it.
    pub fn bodies(&self) -> Option<[Option<&Blob>; 2]> {
        let sides = [&self.from, &self.to];
        let is_plain =
            sides.into_iter().flatten().all(|reply| !reply.is_private && reply.git.is_none());
        (is_plain && !self.is_index).then(|| sides.map(|side| side.as_ref()?.body.as_ref()))
    }

    fn text(&self) -> String {
        let (mark, what) = match (self.from.as_ref().map(describe), self.to.as_ref().map(describe))
        {
            (Some(from), Some(to)) => {
                let only = |one: &[String], other: &[String]| {
                    let own = Vec::from_iter(
                        one.iter().filter(|part| !other.contains(part)).map(|part| shortened(part)),
                    );
                    if own.is_empty() { "nothing".to_owned() } else { own.join(", ") }
                };
                ('!', format!("{} -> {}", only(&from, &to), only(&to, &from)))
            }
            (from, to) => {
                let mark = if to.is_some() { '+' } else { '-' };
                let parts = to.or(from).unwrap_or_default();
                let telling = parts
                    .iter()
                    .filter(|part| !part.contains(": ") || part.starts_with("location: "));
                (mark, Vec::from_iter(telling.map(|part| shortened(part))).join(", "))
            }
        };
        format!("{}\n{}", printable(&format!("{mark} {} ({what})", self.url)), self.diff)
    }
}

const HASH: &str = "SHA-256 ";

/// All that a client gets from a reply.
fn describe(reply: &Reply) -> Vec<String> {
    let Reply { step: _, status, body, headers, git, package: _, is_private } = reply;
    let mut parts = Vec::from_iter((*status != 200).then(|| format!("status {status}")));
    parts.extend(body.iter().map(|body| format!("{HASH}{}", body.sha256)));
    parts.extend(git.iter().map(|git| format!("default branch {}", git.head)));
    parts.extend(is_private.then(|| "fetched with credentials".to_owned()));
    parts.extend(headers.iter().map(|(name, value)| format!("{name}: {value}")));
    parts
}

fn shortened(part: &str) -> &str {
    part.get(..HASH.len() + 12).filter(|_| part.starts_with(HASH)).unwrap_or(part)
}
