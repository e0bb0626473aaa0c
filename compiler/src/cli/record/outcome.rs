//! What `record` says of the recording that it has saved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use bootpack_bundle::BundleStage;
use bootpack_bundle::recording::{DownloadMode, Versions};
use indicatif::HumanBytes;
use serde::Serialize;

use super::export::host_of;
use crate::console::{note, warning};
use crate::spec::{Recorded, Spec};
use crate::text::{count, listed, printable};

#[derive(Serialize)]
pub struct Saved<'a> {
    pins_file: &'a Path,
    bundle_name: &'a str,
    role: Option<&'a str>,
    stage: BundleStage,
    image: String,
    recorded_at: &'a str,
    replies: usize,
    bytes: u64,
    /// The number of replies of each.
    hosts: BTreeMap<String, usize>,
    packages: Versions,
    /// The URLs whose server was down or failed.
    server_errors: Vec<&'a str>,
    replaced: Vec<Replaced<'a>>,
    is_changed: bool,
    /// The steps that fetched something in a replaced recording, and nothing in this one.
    #[serde(skip)]
    dropped_steps: BTreeSet<&'a str>,
}

#[derive(Serialize)]
struct Replaced<'a> {
    image: String,
    recorded_at: &'a str,
}

impl<'a> Saved<'a> {
    pub fn new(spec: &'a Spec, new: &'a Recorded, replaced: &'a [Recorded]) -> Self {
        let replies = &new.recording.replies;
        let mut hosts = BTreeMap::new();
        for host in replies.keys().filter_map(|key| host_of(key)) {
            *hosts.entry(host).or_default() += 1;
        }
        let bodies = replies.values().filter_map(|reply| reply.body.as_ref());
        let sizes: BTreeMap<_, _> = bodies.map(|body| (body.sha256, body.size)).collect();
        let failed = replies.iter().filter(|(_, reply)| reply.status >= 500);
        let old_steps: BTreeSet<_> = replaced.iter().flat_map(steps_that_fetched).collect();
        let describe = |old: &'a Recorded| Replaced {
            image: old.recording.image.to_string(),
            recorded_at: &old.recording.recorded_at,
        };
        Self {
            pins_file: &spec.pins.path,
            bundle_name: &new.bundle_name,
            role: new.role.as_deref(),
            stage: new.stage,
            image: new.recording.image.to_string(),
            recorded_at: &new.recording.recorded_at,
            replies: replies.len(),
            bytes: sizes.values().sum(),
            hosts,
            packages: new.recording.installed_versions(),
            server_errors: failed.map(|(key, _)| key.as_str()).collect(),
            replaced: replaced.iter().map(describe).collect(),
            is_changed: replaced != std::slice::from_ref(new),
            dropped_steps: &old_steps - &steps_that_fetched(new).collect(),
        }
    }

    pub fn text(&self) -> String {
        let replies = if self.replies == 1 { "reply" } else { "replies" };
        let mut text = format!(
            "Recorded {} {replies} ({}) and {} on {}\n",
            self.replies,
            HumanBytes(self.bytes),
            count(self.packages.len(), "package"),
            printable(&self.image)
        );
        for (host, number) in &self.hosts {
            text += &format!("  {number:>5}  {}\n", printable(host));
        }
        for Replaced { image, recorded_at } in self.replaced.iter().filter(|_| self.is_changed) {
            let old = format!("{recorded_at} on {image}");
            text += &format!("It replaces the recording of {}\n", printable(&old));
        }
        text
    }

    pub fn advise(&self, spec: &Spec) {
        if !self.server_errors.is_empty() {
            warning!(
                "a server was down or failed, and pinned runs will get the same error until you \
                 record with --update: {}",
                listed(&self.server_errors)
            );
        }
        if !self.dropped_steps.is_empty() {
            warning!(
                "the replies of these steps are gone: {}. If they are of another spec that shares \
                 the pins file, restore the file and give each spec its own `bundle_name`",
                listed(&self.dropped_steps)
            );
        }
        let file = self.pins_file.display();
        if !self.is_changed {
            note!("Nothing has changed in {file}");
        } else if self.pins_file.components().any(|part| part.as_os_str() == ".ghpc") {
            warning!(
                "{file} is the deployment's copy: copy it over the blueprint's before you deploy again"
            );
        } else {
            note!(
                "Wrote {file}: keep it with the spec, in git. The replies are only in this machine's cache until you publish"
            );
        }
        if spec.options.downloads.mode != Some(DownloadMode::Pinned) {
            note!("note: set `script_downloads: pinned` to boot from the recording");
        }
    }
}

fn steps_that_fetched(recorded: &Recorded) -> impl Iterator<Item = &str> {
    recorded.recording.replies.values().map(|reply| reply.step.as_str())
}
