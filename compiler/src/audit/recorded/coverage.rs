//! Which of the fetches that scripts spell out a recording covers. Where the text leaves a doubt, a
//! fetch counts as not covered.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::LazyLock;

use bootpack_bundle::recording::{DownloadMode, Recording, ScriptDownloads};
use indicatif::HumanBytes;
use regex::Regex;
use serde::Serialize;

use super::{host_of, place_of};
use crate::audit::findings::{self, Finding, Kind, Level};
use crate::spec::is_live_host;

const PINNED_SCRIPT: &str = "The recording pins what is run, but that was not searched.";

/// The commands whose requests the proxy never sees, each with the reason.
static DETOURS: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    let detours = [
        (
            r"\bExec\w+=|\b(systemd-run|crontab|at\s+now)\b|@reboot\b|(^|\s)(\*\S*\s+){2}",
            "It is not recorded, since a unit or cron runs it.",
        ),
        (
            r"\b(docker|podman|apptainer|singularity|enroot)\s+([\w=-]+\s+)*(pull|run|build|import)\b|\bsnap\s",
            "Container images and snaps are not recorded.",
        ),
        (
            r"\b(gsutil|gcloud|scp|sftp|svn)\s|\b(gs|s3|ftp|git|ssh)://|\bgit@|--recv-key",
            "Only HTTP and HTTPS are recorded, and no request to Google's APIs.",
        ),
        (
            r"(?i:\buse_proxy:\s*(no|false))|\benv\s+(-i?|--ignore-environment)\s|--no-?proxy\b|(?i:\b(no|https?)_proxy=|-u\s*https?_proxy)|--proxy\b|\bcurl\s(.*\s)?-x",
            "It is not recorded, since it goes round the proxy.",
        ),
    ];
    detours.map(|(pattern, reason)| (Regex::new(pattern).expect("a fixed pattern"), reason))
});

/// What `inspect` says of `script_downloads`.
#[derive(Serialize)]
pub struct Overview {
    pub mode: DownloadMode,
    /// With those that are always live.
    live_hosts: Vec<String>,
    record_to: Option<String>,
    recordings: Vec<Summary>,
}

#[derive(Serialize)]
struct Summary {
    image: String,
    recorded_at: String,
    replies: usize,
    bytes: u64,
    /// The number of replies of each.
    hosts: BTreeMap<String, usize>,
    installed: BTreeMap<String, String>,
}

impl Overview {
    pub fn of(downloads: &ScriptDownloads) -> Self {
        Self {
            mode: downloads.mode,
            live_hosts: downloads.all_live_hosts().map(str::to_owned).collect(),
            record_to: downloads.record_to.clone(),
            recordings: downloads.recordings.iter().map(Summary::of).collect(),
        }
    }

    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let mode = match self.mode {
            DownloadMode::Record => "live, and the VM records them",
            DownloadMode::Pinned if self.recordings.is_empty() => "pinned, but not recorded yet",
            DownloadMode::Pinned => {
                "pinned: a request to the proxy that was not recorded fails its step"
            }
        };
        let mut facts = vec![("Downloads", mode.to_owned())];
        facts.extend(self.record_to.clone().map(|folder| ("Record to", folder)));
        for Summary { image, recorded_at, replies, bytes, hosts, installed } in &self.recordings {
            let hosts = Vec::from_iter(hosts.keys().map(String::as_str)).join(", ");
            let counts = format!(
                "packages: {}, replies: {replies}, {}",
                installed.len(),
                HumanBytes(*bytes)
            );
            facts.push(("Recording", format!("{recorded_at} on {image} ({counts}) from {hosts}")));
        }
        if self.mode == DownloadMode::Pinned {
            facts.extend([
                ("Not covered", format!("the live hosts {}", self.live_hosts.join(", "))),
                (
                    "Not covered",
                    "containers, checks, units, cron and jobs, and any client that goes round the proxy"
                        .to_owned(),
                ),
                (
                    "Proof",
                    "`bootpack try` has no network, so a spec that boots there needs none"
                        .to_owned(),
                ),
            ]);
        }
        facts
    }
}

impl Summary {
    fn of(recording: &Recording) -> Self {
        let mut hosts = BTreeMap::new();
        for key in recording.replies.keys() {
            *hosts.entry(host_of(key).to_owned()).or_default() += 1;
        }
        let bodies = recording.replies.values().filter_map(|reply| reply.body.as_ref());
        let sizes: BTreeMap<_, _> = bodies.map(|body| (body.sha256, body.size)).collect();
        Self {
            image: recording.image.to_string(),
            recorded_at: recording.recorded_at.clone(),
            replies: recording.replies.len(),
            bytes: sizes.values().fold(0, |sum, size| size.saturating_add(sum)),
            hosts,
            installed: recording.installed_versions(),
        }
    }
}

/// One finding for each step that fetched something with credentials.
pub fn private_replies(downloads: &ScriptDownloads) -> Vec<Finding> {
    let replies = downloads.recordings.iter().flat_map(|recording| &recording.replies);
    let private = replies.filter(|(_, reply)| reply.is_private);
    let hosts = BTreeSet::from_iter(private.map(|(key, reply)| (&reply.step, host_of(key))));
    hosts
        .into_iter()
        .map(|(step, host)| Finding::new(Kind::PrivateReply, step, Some(host), None))
        .collect()
}

/// The recordings that answer a bundle's steps: its own, or those of the bundle that runs it.
#[derive(Clone)]
pub struct Coverage {
    live_hosts: Vec<String>,
    places: HashSet<String>,
    /// Those that have asked for something.
    steps: HashSet<String>,
    /// In a nested bundle, every request counts for this step of the outer one.
    outer_step: Option<String>,
}

impl Coverage {
    pub fn of(downloads: &ScriptDownloads) -> Option<Self> {
        let replies = downloads.recordings.iter().flat_map(|recording| &recording.replies);
        (downloads.mode == DownloadMode::Pinned).then(|| Self {
            live_hosts: downloads.live_hosts.clone(),
            places: replies.clone().map(|(key, _)| plain(place_of(key)).to_owned()).collect(),
            steps: replies.map(|(_, reply)| reply.step.clone()).collect(),
            outer_step: None,
        })
    }

    pub fn inside(&self, step: &str) -> Self {
        Self { outer_step: self.outer_step.clone().or(Some(step.to_owned())), ..self.clone() }
    }

    /// Returns whether the finding is settled. One that stays says why, if it is about a fetch.
    /// `is_run` says whether a step other than a check runs the text that it is in.
    pub fn settles(&self, finding: &mut Finding, is_run: bool) -> bool {
        if !matches!(finding.kind, Kind::Download | Kind::PipedDownload | Kind::PackageInstall) {
            return false;
        }
        match self.doubt(finding, is_run) {
            Some(reason) => finding.why = reason,
            None if finding.kind == Kind::PipedDownload => {
                finding.level = Level::Note;
                finding.why = PINNED_SCRIPT;
            }
            None => return true,
        }
        false
    }

    pub fn doubt(&self, finding: &Finding, is_run: bool) -> Option<&'static str> {
        let command = &finding.command;
        let urls = Vec::from_iter(findings::urls(command));
        let step = self.outer_step.as_ref().or(finding.step.as_ref());
        let is_installation = finding.kind == Kind::PackageInstall;
        Some(
            if let Some((_, reason)) = DETOURS.iter().find(|(pattern, _)| pattern.is_match(command))
            {
                reason
            } else if !is_run {
                "It is in a check, or in a file that no step is known to run, and those get no recorded replies."
            } else if urls.iter().any(|url| is_live_host(host_of(url), &self.live_hosts)) {
                "Its host is live, so the signature does not cover what is fetched."
            } else if is_installation && !self.live_hosts.is_empty()
                || !is_installation && urls.is_empty()
            {
                "It is recorded unless its host is a live one, which the command does not show."
            } else if is_installation && step.is_some_and(|step| self.steps.contains(step))
                || !is_installation && urls.iter().all(|url| self.has(url))
            {
                return None;
            } else {
                "The recording has nothing of it: it did not run then, or it goes round the proxy."
            },
        )
    }

    /// Of a URL with a variable, the part before that must name a host and start a recorded URL.
    fn has(&self, url: &str) -> bool {
        let url = url.split(['?', '#']).next().unwrap_or_default();
        match url.split_once(['$', '{']) {
            Some((start, _)) => {
                start.matches('/').count() > 2
                    && self.places.iter().any(|place| place.starts_with(start))
            }
            None => self.places.contains(plain(url)),
        }
    }
}

/// Without the endings that git and curl may add.
fn plain(url: &str) -> &str {
    url.trim_end_matches('/').trim_end_matches(".git")
}
