//! Which of the pins file's recordings a spec's bundles get.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use bootpack_bundle::recording::DownloadMode;

use super::model::Spec;
use super::recorded::Recorded;
use crate::text::{printable, shell_word};

impl Spec {
    /// A role that no runner names has the steps of the bundle without a role, and so its recording.
    pub fn recorded_role<'a>(&self, role: Option<&'a str>) -> Option<&'a str> {
        let mut named = self.runners.iter().flat_map(|runner| &runner.roles);
        role.filter(|role| named.any(|name| name == role))
    }

    /// Those of every role: the bundle's own first, and otherwise the newest first.
    pub fn all_recordings(&self) -> Vec<&Recorded> {
        let role = self.recorded_role(self.key.role.as_deref());
        let mut all = Vec::from_iter(&self.pins.recordings);
        all.retain(|recorded| recorded.bundle_name == self.key.name);
        all.sort_by_key(|recorded| {
            let age = Reverse(&recorded.recording.recorded_at);
            (recorded.role.as_deref() != role, recorded.stage != self.stage, age)
        });
        all
    }

    /// What the pinned bundle of a role carries, with those of the spec's own stage first. Every role
    /// runs the runners that have none, so the bundle without a role can do with any role's.
    pub fn recordings_of(&self, role: Option<&str>) -> Vec<&Recorded> {
        let mut all = self.all_recordings();
        let first_role = || all.iter().map(|recorded| recorded.role.clone()).min()?;
        let role = self.recorded_role(role).map(str::to_owned).or_else(first_role);
        all.retain(|recorded| recorded.role == role);
        all
    }

    /// The roles that have a bundle of their own, and `None` for the bundle without one.
    pub fn roles_to_record(&self) -> BTreeSet<Option<&str>> {
        let named = self.runners.iter().flat_map(|runner| &runner.roles).map(|role| Some(&**role));
        named.chain([self.recorded_role(self.key.role.as_deref())]).collect()
    }

    /// Those that any of the spec's bundles carries, each once.
    pub fn pinned_recordings(&self) -> Vec<&Recorded> {
        let is_pinned = self.options.downloads.mode == Some(DownloadMode::Pinned);
        let roles = self.roles_to_record();
        let mut all = self.all_recordings();
        all.retain(|recorded| is_pinned && roles.contains(&recorded.role.as_deref()));
        all
    }

    /// For messages.
    pub fn record_command(&self, role: Option<&str>) -> String {
        let path = self.file.as_ref().map(|path| path.to_string_lossy());
        let mut command =
            format!("bootpack record {}", path.as_deref().map_or("SPEC".into(), shell_word));
        for (flag, value) in
            [("module", self.review.module.as_deref()), ("role", self.recorded_role(role))]
        {
            command.extend(value.map(|value| format!(" --{flag} {}", shell_word(value))));
        }
        printable(&command).into_owned()
    }
}
