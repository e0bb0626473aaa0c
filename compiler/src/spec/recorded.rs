//! A recording in a pins file: whose it is, and which others it replaces.

use bootpack_bundle::BundleStage;
use bootpack_bundle::recording::{Image, Recording};
use serde::{Deserialize, Serialize};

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

    /// In whole days.
    pub fn age(&self) -> Option<u64> {
        let recorded_at = humantime::parse_rfc3339(&self.recording.recorded_at).ok()?;
        Some(recorded_at.elapsed().unwrap_or_default().as_secs() / (24 * 3600))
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
