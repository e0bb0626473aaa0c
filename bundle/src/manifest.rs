//! The manifest: everything that a bundle will do.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::recording::ScriptDownloads;
use crate::{
    Arch, Base, Blob, BundleKey, BundleStage, Constraints, Digest, Location, Origin, Proxy,
    PublicKey, Step,
};
use crate::{format_of, is_default, limits, upgrade};

/// The format that is written. Every earlier one can be read.
pub const FORMAT: u32 = 3;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// That of the stored bytes. The other fields are the same for all formats.
    pub format: u32,
    pub bundle: BundleKey,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: BundleStage,
    pub signer: PublicKey,
    pub built_with: BuiltWith,
    /// The `bootpack-vm` for each architecture.
    pub executables: BTreeMap<Arch, Blob>,
    /// The VM must match one of these, unless there are none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Vec<Base>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub constraints: Constraints,
    /// For every step's environment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proxy: Option<Proxy>,
    /// Whether a run takes back what the runners that are gone had written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune_removed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub script_downloads: Option<ScriptDownloads>,
    pub steps: Vec<Step>,
}

/// Makes the digest differ whenever the stub would, so that two builds of bootpack never want
/// different bytes under one object name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BuiltWith {
    pub bootpack: String,
    pub stub_template: Digest,
}

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("the manifest is over the limit of {} MiB", limits::MANIFEST_BYTES >> 20)]
    TooLarge,
    #[error("the manifest has {0} steps; the limit is {limit}", limit = limits::STEPS)]
    TooManySteps(usize),
    #[error(
        "the manifest has format {0}, and this bootpack reads formats up to {FORMAT}: upgrade it"
    )]
    UnknownFormat(u32),
    #[error("the manifest cannot be read: {0}")]
    Malformed(serde_json::Error),
    #[error("two steps have the id {0:?}")]
    RepeatedId(String),
    #[error("the chunks of blob {0} do not add up to its size")]
    BadChunks(Digest),
    #[error("the entry {path:?} of step {step:?} is not inside a folder of its tree")]
    MisplacedEntry { step: String, path: String },
}

impl Manifest {
    /// Reads a manifest without proving where it came from. To run one, use [`crate::verify`].
    pub fn parse(bytes: &[u8]) -> Result<Self, ManifestError> {
        check_size(bytes)?;
        let read = |bytes: &[u8]| serde_json::from_slice(bytes);
        let manifest: Self = match format_of(bytes).map_err(ManifestError::Malformed)? {
            1 | 2 => upgrade::from_format_2(bytes).and_then(|upgraded| read(&upgraded)),
            FORMAT => read(bytes),
            unknown => return Err(ManifestError::UnknownFormat(unknown)),
        }
        .map_err(ManifestError::Malformed)?;
        manifest.validate()?;
        Ok(manifest)
    }

    /// The stored form. Refuses whatever [`Manifest::parse`] would.
    pub fn to_bytes(&self) -> Result<Vec<u8>, ManifestError> {
        self.validate()?;
        let mut bytes = serde_json::to_vec_pretty(self).map_err(ManifestError::Malformed)?;
        bytes.push(b'\n');
        check_size(&bytes)?;
        Ok(bytes)
    }

    /// Each blob once, the executables included.
    pub fn blobs(&self) -> Vec<&Blob> {
        let mut seen = HashSet::new();
        self.blob_references().filter(|blob| seen.insert(blob.sha256)).collect()
    }

    pub fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.steps.iter().flat_map(|step| &step.origins)
    }

    /// The blobs that the store does not have, each with the object that VMs read instead.
    pub fn blobs_in_place(&self) -> BTreeMap<Digest, Location> {
        let in_place = self.origins().filter(|origin| origin.in_place);
        in_place.filter_map(|origin| Some((origin.sha256?, origin.url.parse().ok()?))).collect()
    }

    fn blob_references(&self) -> impl Iterator<Item = &Blob> {
        let of_steps = self.steps.iter().flat_map(|step| step.action.blobs());
        let recorded = self.script_downloads.iter().flat_map(ScriptDownloads::blobs);
        self.executables.values().chain(of_steps).chain(recorded)
    }

    fn validate(&self) -> Result<(), ManifestError> {
        if self.steps.len() > limits::STEPS {
            return Err(ManifestError::TooManySteps(self.steps.len()));
        }
        let mut ids = HashSet::new();
        for step in &self.steps {
            if !ids.insert(&step.id) {
                return Err(ManifestError::RepeatedId(step.id.clone()));
            }
            if let Some(tree) = step.action.parts().tree
                && let Some(path) = tree.misplaced_entry()
            {
                let (step, path) = (step.id.clone(), path.to_owned());
                return Err(ManifestError::MisplacedEntry { step, path });
            }
            let trees = step.action.packed_tree().into_iter();
            let mut compressed = trees.flat_map(|tree| &tree.compressed_files);
            if let Some(stored) = compressed.find(|stored| !stored.parts_cover_it()) {
                return Err(ManifestError::BadChunks(stored.file.sha256));
            }
        }
        match self.blob_references().find(|blob| !blob.chunks_cover_it()) {
            Some(blob) => Err(ManifestError::BadChunks(blob.sha256)),
            None => Ok(()),
        }
    }
}

fn check_size(bytes: &[u8]) -> Result<(), ManifestError> {
    if bytes.len() as u64 > limits::MANIFEST_BYTES { Err(ManifestError::TooLarge) } else { Ok(()) }
}
