//! The software that a recording puts on a machine, or finds there.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use bootpack_bundle::Digest;
use bootpack_bundle::recording::{Recording, Reply};
use regex::Regex;
use serde::Serialize;
use url::Url;

use super::package::{Kind, Package};
use super::place_of;

const MOST_REDIRECTS: usize = 10;

pub struct Item<'a> {
    pub package: Package,
    pub arrival: Arrival,
    /// Unset for a package of the image.
    pub step: Option<&'a str>,
    /// The keys of its replies, from the URL that was asked for to the one that gave the bytes.
    pub keys: Vec<&'a str>,
    pub sha256: Option<Digest>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrival {
    /// dpkg or rpm had it after the run.
    Installed,
    /// A step fetched it. What the step then did with it is not known.
    Fetched,
    Image,
}

/// Whether the URL is that of a package manager's list of packages, and so not of any software.
pub fn is_index(key: &str) -> bool {
    static INDEX: LazyLock<Regex> = LazyLock::new(|| {
        let apt = r"/(InRelease|Release(\.gpg)?|(Packages|Sources|Translation-\w+)(\.\w+)?)$|/dists/.*/(by-hash|dep11|cnf)/";
        let dnf = r"/repodata/[^/]+$|/(mirrorlist|metalink)$";
        let others = r"/simple/[^/]+/$|\.whl\.metadata$|/(current_)?repodata(_shards)?\.[a-z.2]+$";
        Regex::new(&[apt, dnf, others].join("|")).expect("a fixed pattern")
    });
    INDEX.is_match(place_of(key))
}

/// A package that steps replaced is listed only in its last version.
pub fn items(recording: &Recording) -> Vec<Item<'_>> {
    let mut items = system_packages(recording);
    let identity = |package: &Package| {
        (package.kind, package.name.clone(), package.version_without_epoch().to_owned())
    };
    let mut positions = HashMap::<_, Vec<usize>>::new();
    for (position, item) in
        items.iter().enumerate().filter(|(_, item)| item.arrival == Arrival::Installed)
    {
        positions.entry(identity(&item.package)).or_default().push(position);
    }
    for fetched in fetched(recording) {
        let arch = fetched.package.qualifiers.get("arch");
        // Only a package of a foreign architecture is known to have one.
        let fitting =
            positions.get(&identity(&fetched.package)).into_iter().flatten().filter(|&&position| {
                let Item { package, keys, .. } = &items[position];
                keys.is_empty()
                    && package.qualifiers.get("arch").is_none_or(|own| Some(own) == arch)
            });
        match fitting.copied().max() {
            Some(position) => {
                let installed = &mut items[position];
                installed.package.qualifiers = fetched.package.qualifiers;
                installed.keys = fetched.keys;
                installed.sha256 = fetched.sha256;
            }
            None => items.push(fetched),
        }
    }
    items
}

fn system_packages(recording: &Recording) -> Vec<Item<'_>> {
    let changed = recording.installed_versions();
    let of_image = recording.image.packages.iter();
    // A VM writes every rpm's epoch, and few debs have one.
    let is_rpm = of_image.clone().chain(&changed).all(|(_, version)| version.contains(':'));
    let kind = if is_rpm { Kind::Rpm } else { Kind::Deb };
    let of_image =
        of_image.filter(|(name, _)| !changed.contains_key(*name)).map(|package| (None, package));
    let of_steps = (recording.installed.iter()).flat_map(|(step, versions)| {
        versions.iter().map(move |package| (Some(step.as_str()), package))
    });
    let items = of_image.chain(of_steps).map(|(step, (name, version))| {
        let (name, arch) =
            name.split_once(':').map_or((name.as_str(), None), |(name, arch)| (name, Some(arch)));
        let mut package = Package::new(kind, name, version);
        package.qualifiers.extend(arch.map(|arch| ("arch", arch.to_owned())));
        let arrival = if step.is_some() { Arrival::Installed } else { Arrival::Image };
        Item { package, arrival, step, keys: Vec::new(), sha256: None }
    });
    items.collect()
}

/// A file goes by the first name on its way that is a package's, and else by the one asked for.
fn fetched(recording: &Recording) -> Vec<Item<'_>> {
    let mut by_place = HashMap::<&str, Vec<&str>>::new();
    for key in recording.replies.keys() {
        by_place.entry(place_of(key)).or_default().push(key);
    }
    let next: HashMap<&str, &str> = (recording.replies.iter())
        .filter_map(|(key, reply)| match by_place.get(destination(key, reply)?.as_str())?[..] {
            [only] if only != key => Some((key.as_str(), only)),
            _ => None,
        })
        .collect();
    let targets = HashSet::<&str>::from_iter(next.values().copied());
    let mut items = Vec::new();
    for (key, first) in recording.replies.iter().filter(|(key, _)| !targets.contains(key.as_str()))
    {
        let way = std::iter::successors(Some(key.as_str()), |key| next.get(key).copied());
        let keys = Vec::from_iter(way.take(MOST_REDIRECTS));
        let last_key = keys[keys.len() - 1];
        let last = &recording.replies[last_key];
        let Some(body) = last.body.as_ref().filter(|_| !is_index(key)) else { continue };
        let item = |package, sha256| Item {
            package,
            arrival: Arrival::Fetched,
            step: Some(&first.step),
            keys: keys.clone(),
            sha256,
        };
        if let Some(git) = &last.git {
            let commits = git
                .commits
                .iter()
                .map(|commit| Package::new(Kind::Git, place_of(last_key), commit));
            items.extend(commits.map(|package| item(package, None)));
        } else {
            let named = keys
                .iter()
                .map(|key| Package::of_file(place_of(key)))
                .find(|package| package.kind != Kind::File);
            items.push(item(
                named.unwrap_or_else(|| Package::of_file(place_of(key))),
                Some(body.sha256),
            ));
        }
    }
    items
}

/// Where a redirect leads, without the query.
fn destination(key: &str, reply: &Reply) -> Option<Url> {
    let mut url = Url::parse(place_of(key)).ok()?.join(reply.headers.get("location")?).ok()?;
    url.set_query(None);
    Some(url)
}
