//! Which bundle keys hold which files and units, and how those were before.
//!
//! An entry is saved before its change is made and dropped after that is undone. The ledger is
//! about the disk and not the instance, so it stays true in an image.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bootpack_bundle::{Attributes, Digest, Mode, Scope, format_of};
use serde::{Deserialize, Serialize};

use crate::{Host, disk};

const FORMAT: u32 = 1;
const FOLDER: &str = "/var/lib/bootpack/ledger";
const FILE_NAME: &str = "ledger.json";

/// The bundle keys that want something. The last to let go of it undoes it.
pub type Holders = BTreeSet<String>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entries {
    pub files: Vec<FileEntry>,
    /// The units that a bundle enabled.
    pub units: BTreeMap<String, Holders>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    pub path: PathBuf,
    pub scope: Scope,
    pub holders: Holders,
    pub original: Original,
    /// Of each content written to a whole file, or each setting written to a section.
    pub written: BTreeSet<Digest>,
    pub restarts: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Original {
    Absent,
    Link(PathBuf),
    /// Its bytes are at [`original_copy`], if the whole file was replaced.
    File(Attributes),
}

#[derive(Serialize)]
struct Stored<'a> {
    format: u32,
    #[serde(flatten)]
    entries: &'a Entries,
}

/// The ledger, locked against other bundles until dropped.
pub struct Ledger {
    pub entries: Entries,
    saved: Entries,
    _lock: File,
}

impl Ledger {
    /// Most machines have none, and their boots should not pay for making one.
    pub fn open_existing() -> Result<Option<Self>> {
        Path::new(FOLDER).join(FILE_NAME).exists().then(Self::open).transpose()
    }

    pub fn open() -> Result<Self> {
        let folder = Path::new(FOLDER);
        disk::create_folder(folder, &with_mode(0o700))?;
        let lock = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
        let lock = lock.with_context(|| format!("cannot lock {FOLDER}"))?;
        let path = folder.join(FILE_NAME);
        let entries = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Entries::default()),
            bytes => bytes.map_err(Into::into).and_then(|bytes| parse(&bytes)),
        };
        let entries = entries.with_context(|| {
            format!("cannot read {} (without it, unset options are not undone)", path.display())
        })?;
        Ok(Self { saved: entries.clone(), entries, _lock: lock })
    }

    pub fn save(&mut self) -> Result<()> {
        if self.entries != self.saved {
            let stored = Stored { format: FORMAT, entries: &self.entries };
            let path = Path::new(FOLDER).join(FILE_NAME);
            disk::write_bytes(&path, &serde_json::to_vec_pretty(&stored)?, &with_mode(0o600))?;
            self.saved = self.entries.clone();
        }
        Ok(())
    }
}

/// The running bundle's name among [`Holders`].
pub fn holder(host: &dyn Host) -> String {
    host.state_folder().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn original_copy(path: &Path) -> PathBuf {
    let name = Digest::of(path.as_os_str().as_encoded_bytes()).short();
    Path::new(FOLDER).join(format!("{name}.original"))
}

pub fn with_mode(bits: u32) -> Attributes {
    Attributes { mode: Some(Mode::new(bits)), ..Attributes::default() }
}

fn parse(bytes: &[u8]) -> Result<Entries> {
    let format = format_of(bytes)?;
    ensure!(format == FORMAT, "it has format {format}, from a newer bootpack");
    Ok(serde_json::from_slice(bytes)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_and_a_later_one_is_refused() {
        let frozen = r#"{"format": 1, "units": {"docker.service": ["a"]}, "files": [
            {"path": "/a", "scope": "file", "holders": ["a", "b"], "restarts": ["docker.service"],
             "original": {"file": {"mode": "0640", "owner": "0", "group": "4"}},
             "written": ["e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"]},
            {"path": "/b", "scope": {"section": "main"}, "holders": ["a"], "restarts": [],
             "original": "absent", "written": []},
            {"path": "/c", "scope": "block", "holders": ["a"], "restarts": [],
             "original": {"link": "/d"}, "written": []}]}"#;
        let entries = parse(frozen.as_bytes()).unwrap();
        assert!(entries.files[0].written.contains(&Digest::of("")));
        assert_eq!(entries.files[1].scope, Scope::Section("main".into()));
        assert_eq!(entries.files[2].original, Original::Link("/d".into()));
        assert!(entries.units["docker.service"].contains("a"));

        let error = parse(br#"{"format": 2, "other": []}"#).unwrap_err();
        assert!(error.to_string().contains("newer bootpack"), "{error}");
    }
}
