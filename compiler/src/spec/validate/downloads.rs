//! `script_downloads`, `live_hosts` and `record_to`.

use std::net::IpAddr;

use bootpack_bundle::Location;
use bootpack_bundle::recording::DownloadMode;

use super::field::{Field, field};
use super::validator::{Dialect, Validator};
use crate::spec::codes;
use crate::spec::keys::options::{DOWNLOAD_MODES, Downloads};
use crate::spec::model::Spec;
use crate::spec::names::is_made_of;
use crate::spec::pins::DEFAULT_PINS_FILE;
use crate::spec::value::Node;
use crate::text::printable;

const MOST_DAYS: u64 = 90;

impl Validator<'_> {
    pub(super) fn downloads(&mut self, settings: &Node) -> Downloads {
        let mode = field(settings, "script_downloads");
        let mode = match mode.and_then(|mode| self.choice(mode, DOWNLOAD_MODES)) {
            Some("pinned") => Some(DownloadMode::Pinned),
            Some("record") => Some(DownloadMode::Record),
            _ => None,
        };
        let record_to = field(settings, "record_to").and_then(|folder| {
            self.parsed(folder, bucket_folder, "gs://BUCKET or gs://BUCKET/FOLDER")
        });
        let mut live_hosts = Vec::new();
        for node in &self.comma_list(settings, "live_hosts") {
            let wanted =
                "a host's name or address with no scheme or port, such as license.example.com";
            live_hosts.extend(self.parsed(Field { name: "live_hosts", node }, host, wanted));
        }
        live_hosts.sort();
        live_hosts.dedup();
        Downloads { mode, live_hosts, record_to, builds_on_earlier: false }
    }

    /// These are warnings, since `bootpack record` reads the same spec.
    pub fn check_recordings(&mut self, settings: &Node, spec: &Spec) {
        let is_pinned = spec.options.downloads.mode == Some(DownloadMode::Pinned);
        let setting = field(settings, "script_downloads");
        let Some(setting) = setting.filter(|_| is_pinned) else {
            return;
        };
        let roles = spec.roles_to_record();
        for role in roles.into_iter().filter(|role| spec.recordings_of(*role).is_empty()) {
            let whose = role.map(|role| format!(" of the role {role}")).unwrap_or_default();
            let problem =
                format!("is pinned, but there is no recording{whose}, so `publish` will refuse it");
            let hint = format!("run `{}`", spec.record_command(role));
            self.warn(codes::NOT_RECORDED, setting, &problem, &hint);
        }
        for recorded in spec.pinned_recordings() {
            let Some(days) = recorded.age().filter(|days| *days > MOST_DAYS) else { continue };
            let image = recorded.recording.image.to_string();
            let whose = recorded
                .role
                .as_ref()
                .map(|role| format!(" of the role {role}"))
                .unwrap_or_default();
            let problem = format!(
                "is pinned to a recording{whose} on {} that is {days} days old, so VMs get no later fix",
                printable(&image)
            );
            let hint = format!(
                "renew it with `{} --update`",
                spec.record_command(recorded.role.as_deref())
            );
            self.warn(codes::OLD_RECORDING, setting, &problem, &hint);
        }
        if self.dialect == Dialect::Blueprint && settings.get("pins_file").is_none() {
            let problem = "needs the pins file, which gcluster does not copy into the deployment";
            let hint =
                format!("add the setting `pins_file: $(ghpc_stage(\"{DEFAULT_PINS_FILE}\"))`");
            self.warn(codes::NOT_RECORDED, setting, problem, &hint);
        }
    }
}

fn bucket_folder(text: &str) -> Option<String> {
    let location = text.trim_end_matches('/').parse::<Location>().ok()?;
    matches!(location, Location::Bucket { .. }).then(|| location.to_string())
}

/// Also takes a domain as `no_proxy` would have it.
fn host(text: &str) -> Option<String> {
    if let Ok(address) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Some(address.to_string());
    }
    let name = text.strip_prefix("*.").or(text.strip_prefix('.')).unwrap_or(text);
    let name = name.strip_suffix('.').unwrap_or(name);
    name.split('.').all(|label| is_made_of(label, "-_")).then(|| name.to_ascii_lowercase())
}
