//! The recordings of a pins file: whose each is, which a bundle gets, and which a new one replaces.

use std::cmp::Reverse;

use bootpack_bundle::BundleStage;
use bootpack_bundle::recording::{Image, Recording};
use serde::{Deserialize, Serialize};

use super::model::Spec;
use crate::text::{printable, shell_word};

/// The deployment's name is no part of it, so that one recording serves every deployment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recorded {
    pub bundle_name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    pub stage: BundleStage,
    pub recording: Recording,
}

/// Which of the recordings of the same name, role and stage a new one takes the place of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replacing {
    SameImage,
    /// A renewal is often made on a newer image, and must not leave the older one's behind.
    SameSystem,
}

impl Recorded {
    pub fn replaces(&self, old: &Self, replacing: Replacing) -> bool {
        let image = &self.recording.image;
        let old_image = &old.recording.image;
        let is_same_image = image.name == old_image.name || image.packages == old_image.packages;
        self.owner() == old.owner()
            && system(image) == system(old_image)
            && (is_same_image || replacing == Replacing::SameSystem)
    }

    /// Its place in the pins file.
    pub(super) fn order(&self) -> impl Ord + use<> {
        let Image { os, version, arch, name, .. } = &self.recording.image;
        let image = (os.clone(), version.clone(), *arch, name.clone());
        (self.bundle_name.clone(), self.role.clone(), self.stage == BundleStage::Image, image)
    }

    fn owner(&self) -> (&str, Option<&str>, BundleStage) {
        (&self.bundle_name, self.role.as_deref(), self.stage)
    }
}

/// Rocky 8.9 and 8.10 are one system, but Ubuntu 24.04 and 24.10 are two.
fn system(image: &Image) -> impl PartialEq {
    let major = image.version.split('.').next().filter(|_| image.os != "ubuntu");
    (&image.os, major.unwrap_or(&image.version), image.arch)
}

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
