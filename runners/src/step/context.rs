//! All that one step may use.

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::Result;
use bootpack_bundle::recording::Recording;
use bootpack_bundle::{Blob, BundleStage, Content};

use crate::claims::{Claims, Turn};
use crate::disk::Source;
use crate::owed::Owed;
use crate::{Machine, RunName, Supervisor, Workspace};

pub struct StepContext<'a> {
    pub id: &'a str,
    pub turn: Turn,
    /// Whether something calls for the step's work, so that later steps' work does not stand for it.
    pub is_called_for: bool,
    pub run: &'a RunName,
    pub stage: BundleStage,
    pub machine: &'a Machine,
    pub workspace: &'a Workspace,
    pub claims: &'a RefCell<Claims>,
    pub owed: &'a dyn Owed,
    pub supervisor: &'a dyn Supervisor,
    pub downloads: &'a dyn Downloads,
}

pub type TakeBlob<'a> = &'a (dyn Fn(usize, &mut dyn Read) -> Result<()> + Sync);

/// The bytes that a step needs and the manifest does not hold.
pub trait Downloads {
    /// Fills an empty file with a blob. After an error the file holds unverified bytes.
    fn blob(&self, blob: &Blob, file: &File) -> Result<()>;

    /// A verified blob in memory, for what is known to be small.
    fn small_blob(&self, blob: &Blob) -> Result<Vec<u8>>;

    /// Gives `take` the position and the verified bytes of each blob, in any order and from any
    /// thread. Each is held in memory meanwhile.
    fn each_blob(&self, blobs: &[&Blob], take: TakeBlob) -> Result<()> {
        let mut blobs = blobs.iter().enumerate();
        blobs.try_for_each(|(number, blob)| take(number, &mut &self.small_blob(blob)?[..]))
    }

    /// Says that these blobs will be asked for soon, in this order, to fill `bytes` of files.
    fn expect(&self, _blobs: &[&Blob], _bytes: u64) {}

    /// The value of a Secret Manager version.
    fn secret(&self, version: &str) -> Result<Vec<u8>>;

    /// What the bundle has recorded of its scripts' downloads, on each image.
    fn recordings(&self) -> &[Recording] {
        &[]
    }

    /// The folder of apt's package lists, if the run does not use the system's.
    fn apt_lists(&self) -> Option<PathBuf> {
        None
    }

    /// The packages that only the recording of the bundle before this one has.
    fn leftover_packages(&self) -> Vec<String> {
        Vec::new()
    }

    /// A small file from outside the bundle, through its proxy and with retries. Not verified.
    fn url(&self, url: &str) -> Result<Vec<u8>>;
}

impl StepContext<'_> {
    /// Verified content in memory, for what is known to be small.
    pub fn read(&self, content: &Content) -> Result<Vec<u8>> {
        match content {
            Content::Text(text) => Ok(text.clone().into_bytes()),
            Content::Blob(blob) => self.downloads.small_blob(blob),
            Content::Secret(version) => self.downloads.secret(version),
        }
    }

    /// Gives `act` the content in a form that is fetched only if it has to be written.
    pub(crate) fn with_source<T>(
        &self,
        content: &Content,
        act: impl FnOnce(Source) -> Result<T>,
    ) -> Result<T> {
        match content {
            Content::Text(text) => act(Source::Bytes(text.as_bytes())),
            Content::Blob(blob) => act(Source::Blob(blob, &|file| self.downloads.blob(blob, file))),
            Content::Secret(version) => act(Source::Bytes(&self.downloads.secret(version)?)),
        }
    }

    /// This run's private folder, which outlasts reboots and image bakes.
    pub fn state_folder(&self) -> PathBuf {
        self.machine.path("/var/lib/bootpack/state").join(self.run.as_str())
    }
}
