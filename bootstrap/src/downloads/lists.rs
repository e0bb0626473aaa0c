//! The package lists that a run's apt and dnf use in place of the system's.
//!
//! The system's may be newer than a recording, and apt never goes back to an older index.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::{Attributes, Digest};
use bootpack_proxy::tools::{APT_CONFIG, APT_LISTS, APT_LISTS_VARIABLE};
use bootpack_runners::system::apt;
use bootpack_runners::{RunName, StepContext, disk};

use crate::paths;

/// The replies of our own refresh count as those of a step with this id.
pub const STEP: &str = "script_downloads.lists";
const SYSTEMS_SETTINGS: &str = "/etc/apt/apt.conf";

pub struct Lists {
    pub folder: PathBuf,
    /// Identifies the recording that the lists come from.
    pub recording: Digest,
    /// An index that comes from its server now must not have expired.
    are_new: bool,
}

/// For a walk that only looks, and so has no proxy.
pub fn variables_to_look(run: &RunName) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let folder = folder_of(run);
    let variables = [("APT_CONFIG", APT_CONFIG), (APT_LISTS_VARIABLE, APT_LISTS)];
    let paths = variables.map(|(variable, name)| (variable, folder.join(name)));
    paths.into_iter().filter(|(_, path)| path.exists())
}

fn folder_of(run: &RunName) -> PathBuf {
    paths::downloads(run).join("lists")
}

impl Lists {
    /// Discards the lists of any other recording.
    pub fn open(run: &RunName, recording: Digest, are_new: bool) -> Result<Self> {
        let this = Self { folder: folder_of(run), recording, are_new };
        let source = this.folder.join("source");
        let digest = recording.to_string();
        if !fs::read_to_string(&source).is_ok_and(|noted| noted == digest) {
            disk::remove_tree(&this.folder)?;
            disk::write_bytes(&source, digest.as_bytes(), &Attributes::default())?;
        }
        disk::create_folder(&this.folder.join(APT_LISTS).join("partial"), &Attributes::default())?;
        disk::write_bytes(
            &this.folder.join("last.conf"),
            this.last_settings().as_bytes(),
            &Attributes::default(),
        )?;
        disk::write_bytes(
            &this.folder.join(APT_CONFIG),
            this.apt_settings().as_bytes(),
            &Attributes::default(),
        )?;
        Ok(this)
    }

    /// apt reads the file in `APT_CONFIG` first, and its main file last, so ours takes that place.
    pub fn apt_settings(&self) -> String {
        format!("Dir::Etc::Main \"{}/last.conf\";\n", self.folder.display())
    }

    fn last_settings(&self) -> String {
        let systems = Path::new(SYSTEMS_SETTINGS)
            .exists()
            .then(|| format!("#include \"{SYSTEMS_SETTINGS}\";\n"));
        let folder = self.folder.display();
        let proxies = ["http", "https"].map(|scheme| {
            let settings = ["Proxy", "Proxy-Auto-Detect", "ProxyAutoDetect"];
            settings.map(|setting| format!("#clear Acquire::{scheme}::{setting};\n")).concat()
        });
        let expiry = if self.are_new { "" } else { "Acquire::Check-Valid-Until \"false\";\n" };
        let (systems, proxies) = (systems.unwrap_or_default(), proxies.concat());
        format!("{systems}{proxies}{expiry}Dir::State::Lists \"{folder}/{APT_LISTS}/\";\n")
    }

    pub fn are_filled(&self) -> bool {
        self.stamp().exists()
    }

    /// Fills apt's lists, for a script that counts on those of its image.
    pub fn refresh(&self, context: &StepContext) -> Result<()> {
        if context.machine.find_program("apt-get").is_some() {
            // A source that is down matters only to a step that needs it, and that step will say so.
            apt::run_update(apt::update().arg("-oAcquire::Retries=0").captured(), context)?;
        }
        Ok(())
    }

    pub fn mark_filled(&self) -> Result<()> {
        Ok(fs::write(self.stamp(), "")?)
    }

    fn stamp(&self) -> PathBuf {
        self.folder.join("filled")
    }
}
