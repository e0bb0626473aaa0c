//! The author's cache of downloads and packs, by hash. All of it can be made or fetched again, except
//! recorded replies that have not been published yet.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{env, io};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, Digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::local_blob::{BlobSource, PackedBlob};
use crate::codes;
use crate::files::{TemporaryFile, TemporaryFolder};
use crate::gcp::checksums::Checksums;

const FOLDER_VARIABLE: &str = "BOOTPACK_CACHE_DIR";
const KEPT_UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const RECORD: &str = "json";

/// Each blob is a file named by its digest, with a record of its hashes beside it.
#[derive(Debug, Clone)]
pub struct Cache {
    folder: PathBuf,
    temporary: Option<Arc<TemporaryFolder>>,
}

#[derive(Serialize, Deserialize)]
struct Hashes {
    blob: Blob,
    checksums: Checksums,
    /// A file with another time is hashed again.
    modified: SystemTime,
}

impl Cache {
    /// Where the user has no cache folder that can be written, this one lasts for the command.
    pub fn open() -> Result<Self> {
        let variable = |name| env::var_os(name).map(PathBuf::from).filter(|it| it != Path::new(""));
        let caches = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = variable(FOLDER_VARIABLE).or_else(|| Some(caches?.join("bootpack")));
        let can_write = |folder: &PathBuf| {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
            made.and_then(|()| tempfile::tempfile_in(folder)).is_ok()
        };
        if let Some(folder) = folder.map(|folder| folder.join("sources")).filter(can_write) {
            return Ok(Self { folder, temporary: None });
        }
        Self::temporary()
    }

    pub fn temporary() -> Result<Self> {
        let temporary = TemporaryFolder::new("bootpack-cache-")
            .with_code(codes::LOCAL_FILE, || {
                format!("there is no folder for a cache: name one in {FOLDER_VARIABLE}")
            })?;
        Ok(Self { folder: temporary.path().to_owned(), temporary: Some(Arc::new(temporary)) })
    }

    pub fn is_temporary(&self) -> bool {
        self.temporary.is_some()
    }

    pub fn get(&self, sha256: &Digest) -> Option<PackedBlob> {
        let path = self.path(sha256, "");
        let modified = path.metadata().and_then(|found| found.modified()).ok()?;
        match self.read_record::<Hashes>(sha256).filter(|known| known.modified == modified) {
            Some(Hashes { blob, checksums, .. }) => {
                Some(PackedBlob { blob, checksums: Some(checksums), source: self.source(path) })
            }
            None => self.adopt(&path).ok().filter(|found| found.blob.sha256 == *sha256),
        }
    }

    pub fn add(&self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<PackedBlob> {
        let draft = TemporaryFile::new_in(&self.folder, 0o600)?;
        let mut writer = BufWriter::with_capacity(256 << 10, draft.file());
        fill(&mut writer)?;
        writer.flush().with_code(codes::LOCAL_FILE, || self.cannot_write())?;
        self.adopt(draft.path())
    }

    /// Hashes a file in the cache's folder, and gives it the name of its digest.
    pub fn adopt(&self, file: &Path) -> Result<PackedBlob> {
        let adopt = || {
            File::open(file)?.sync_data()?;
            let modified = file.metadata()?.modified()?;
            let PackedBlob { blob, checksums, .. } = PackedBlob::of_file(file)?;
            let path = self.path(&blob.sha256, "");
            fs::rename(file, &path)?;
            if let Some(checksums) = checksums.clone() {
                self.write_record(
                    &blob.sha256,
                    &Hashes { blob: blob.clone(), checksums, modified },
                );
            }
            anyhow::Ok(PackedBlob { blob, checksums, source: self.source(path) })
        };
        let adopted = adopt().with_code(codes::LOCAL_FILE, || self.cannot_write());
        self.remove_unused_once();
        adopted
    }

    /// What [`Self::remember`] was given for the same question, by this version of bootpack.
    pub fn recall<T: DeserializeOwned>(&self, question: &impl Serialize) -> Option<T> {
        self.read_record(&key(question))
    }

    pub fn remember(&self, question: &impl Serialize, answer: &impl Serialize) {
        self.write_record(&key(question), answer);
    }

    /// The URLs that are known to have served these bytes, each as its key in a pins file.
    pub fn urls_of(&self, sha256: &Digest) -> BTreeSet<String> {
        self.recall(&("urls", sha256)).unwrap_or_default()
    }

    pub fn add_url(&self, sha256: &Digest, key: &str) {
        // Two downloads at once can give the same bytes.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        let mut urls = self.urls_of(sha256);
        urls.insert(key.to_owned());
        self.remember(&("urls", sha256), &urls);
    }

    /// Where an unfinished download of the URL stays.
    pub fn partial_download(&self, url: &str) -> PathBuf {
        self.path(&Digest::of(url), "part")
    }

    /// A file that goes away when it is closed.
    pub fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.folder).with_code(codes::LOCAL_FILE, || self.cannot_write())
    }

    pub fn cannot_write(&self) -> String {
        format!(
            "cannot write to the cache in {} ({FOLDER_VARIABLE} moves it)",
            self.folder.display()
        )
    }

    fn path(&self, digest: &Digest, extension: &str) -> PathBuf {
        self.folder.join(digest.to_string()).with_extension(extension)
    }

    fn source(&self, path: PathBuf) -> BlobSource {
        BlobSource::Cached(path, self.temporary.clone())
    }

    fn read_record<T: DeserializeOwned>(&self, name: &Digest) -> Option<T> {
        let file = File::open(self.path(name, RECORD)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        serde_json::from_reader(io::BufReader::new(file)).ok()
    }

    /// A record that is lost or cut short only makes the work be done again.
    fn write_record(&self, name: &Digest, record: &impl Serialize) {
        let _ = serde_json::to_vec(record).map(|bytes| fs::write(self.path(name, RECORD), bytes));
    }

    /// A blob was last used when its record was.
    fn remove_unused_once(&self) {
        static ONCE: std::sync::Once = std::sync::Once::new();
        let is_recent = |path: &Path| {
            let modified = path.metadata().and_then(|found| found.modified());
            modified.is_ok_and(|time| !time.elapsed().is_ok_and(|age| age > KEPT_UNUSED_FOR))
        };
        let is_ours = |path: &Path| {
            let name = path.file_stem().and_then(|name| name.to_str());
            name.is_some_and(|name| name.parse::<Digest>().is_ok())
        };
        ONCE.call_once(|| {
            for path in self.folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()) {
                if is_ours(&path) && !is_recent(&path) && !is_recent(&path.with_extension(RECORD)) {
                    let _ = fs::remove_file(path);
                }
            }
        });
    }
}

fn key(question: &impl Serialize) -> Digest {
    let question = serde_json::to_vec(&(env!("CARGO_PKG_VERSION"), question));
    Digest::of(question.expect("a question has no map in it"))
}
