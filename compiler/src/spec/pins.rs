//! The pins file, which says what each URL of a spec must hold, and what its scripts fetched.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bootpack_bundle::Digest;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::recording::{URL_HASH_DIGITS, URL_HASH_MARK, hashed_key};
use serde::{Deserialize, Serialize};

use super::{Recorded, RemoteUrl, Replacing, codes, limits};
use crate::files::{read_file, replace_file};

pub const DEFAULT_PINS_FILE: &str = "bootpack.pins.json";
const FORMAT: u32 = 1;
const FORMAT_WITH_RECORDINGS: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub sha256: Digest,
    pub size: u64,
}

#[derive(Debug, Clone, Default)]
pub struct PinsFile {
    pub path: PathBuf,
    /// By [`pin_key`], or by [`key_with_password`] where that is needed to tell two apart.
    pins: BTreeMap<String, Pin>,
    /// The file has a URL in full that can hold a credential, as earlier releases wrote it.
    pub shows_credentials: bool,
    pub recordings: Vec<Recorded>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format: u32,
    pins: BTreeMap<String, Pin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    recordings: Vec<Recorded>,
}

impl PinsFile {
    /// A file that is missing or empty has no pins.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let bytes =
                if path.try_exists()? { read_file(path, limits::FILE_BYTES)? } else { Vec::new() };
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            if text.trim().is_empty() {
                return Ok(Stored::default());
            }
            let format = serde_json::from_str::<serde_json::Value>(&text)?["format"].as_u64();
            ensure!(
                format.is_none_or(|format| [FORMAT, FORMAT_WITH_RECORDINGS]
                    .map(u64::from)
                    .contains(&format)),
                "it is of a format that this bootpack does not read: upgrade bootpack"
            );
            let stored: Stored = serde_json::from_str(&text)?;
            ensure!(
                stored.recordings.iter().all(|recorded| recorded.age().is_some()),
                "a `recorded_at` is no time in UTC, such as 2027-01-31T09:30:00Z"
            );
            Ok(stored)
        };
        let cannot = || format!("cannot read the pins file {}", path.display());
        let Stored { pins: stored, recordings, .. } =
            read().with_code(codes::BAD_PINS_FILE, cannot)?;
        let (pins, in_full): (BTreeMap<_, _>, BTreeMap<_, _>) =
            stored.into_iter().partition(|(key, _)| is_hashed(key) || pin_key(key) == *key);
        let mut file = Self {
            path: path.to_owned(),
            pins,
            shows_credentials: !in_full.is_empty(),
            recordings,
        };
        for (url, pin) in in_full {
            if *file.pins.entry(pin_key(&url)).or_insert(pin) != pin {
                file.pins.insert(key_with_password(&url), pin);
            }
        }
        Ok(file)
    }

    pub fn empty(path: PathBuf) -> Self {
        Self { path, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.pins.is_empty() && self.recordings.is_empty()
    }

    /// `url` is as the spec has it.
    pub fn get(&self, url: &str) -> Option<Pin> {
        self.pins.get(&self.key_of(url)).copied()
    }

    fn key_of(&self, url: &str) -> String {
        let exact = Some(key_with_password(url)).filter(|key| self.pins.contains_key(key));
        exact.unwrap_or_else(|| pin_key(url))
    }

    /// Sets these pins, each under its URL. The others are read again, since several specs can share
    /// the file.
    pub fn save<'a>(path: &Path, pins: impl IntoIterator<Item = (&'a str, Pin)>) -> Result<()> {
        let _turn = lock_folder_of(path);
        let mut file = Self::read(path)?;
        for (url, pin) in pins {
            file.pins.insert(file.key_of(url), pin);
        }
        file.write()
    }

    /// Returns the recordings that the new one has replaced.
    pub fn save_recording(
        path: &Path,
        new: Recorded,
        replacing: Replacing,
    ) -> Result<Vec<Recorded>> {
        let _turn = lock_folder_of(path);
        let mut file = Self::read(path)?;
        let replaced = file.recordings.extract_if(.., |old| new.replaces(old, replacing)).collect();
        file.recordings.push(new);
        file.recordings.sort_by_cached_key(Recorded::order);
        file.write().map(|()| replaced)
    }

    fn write(self) -> Result<()> {
        let Self { path, pins, recordings, .. } = self;
        let format = if recordings.is_empty() { FORMAT } else { FORMAT_WITH_RECORDINGS };
        let write = || {
            let text = serde_json::to_string_pretty(&Stored { format, pins, recordings })?;
            let text = with_one_line_for_each_reply(&text);
            ensure!(
                text.len() as u64 <= limits::FILE_BYTES,
                "it would be over the limit of {} MiB: give this spec a `pins_file` of its own",
                limits::FILE_BYTES >> 20
            );
            replace_file(&path, text.as_bytes())
        };
        write().with_code(codes::BAD_PINS_FILE, || {
            format!("cannot write the pins file {}", path.display())
        })
    }
}

/// JSON has no line break inside a string, so a line's indentation is its depth.
fn with_one_line_for_each_reply(pretty: &str) -> String {
    const START: &str = r#"        "replies": {"#;
    const END: &str = "        }";
    const REPLY: &str = "          \"";
    let mut text = String::new();
    let mut is_in_replies = false;
    for line in pretty.lines() {
        is_in_replies &= !line.starts_with(END);
        if is_in_replies && !line.starts_with(REPLY) {
            text.pop();
            text += " ";
            text += line.trim_start_matches(' ');
        } else {
            text += line;
        }
        text += "\n";
        is_in_replies |= line == START;
    }
    text
}

/// The file itself is replaced, and a lock file would be left in the author's repository. Where the
/// filesystem has no locks, commands must not run side by side.
fn lock_folder_of(path: &Path) -> Option<File> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path)).ok()?;
    let folder = File::open(path.parent()?).ok()?;
    folder.lock().ok().map(|()| folder)
}

/// The URL itself, unless it can hold a credential. A password is left out even of the hash: it may
/// be short enough to guess, and does not choose the file.
pub fn pin_key(url: &str) -> String {
    match RemoteUrl::parse(url) {
        Ok(RemoteUrl::Web(mut web))
            if web.query().is_some()
                || web.fragment().is_some()
                || web.authority().contains('@') =>
        {
            let _ = web.set_password(None);
            key_with_password(web.as_str())
        }
        _ => url.to_owned(),
    }
}

fn key_with_password(url: &str) -> String {
    let shown = RemoteUrl::parse(url).map(|url| url.to_string()).unwrap_or_default();
    hashed_key(&shown, url)
}

fn is_hashed(key: &str) -> bool {
    key.rsplit_once(URL_HASH_MARK).is_some_and(|(_, hash)| hash.len() == URL_HASH_DIGITS)
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    fn pin(text: &str) -> Pin {
        Pin { sha256: Digest::of(text), size: text.len() as u64 }
    }

    #[test]
    fn a_file_with_urls_in_full_keeps_every_pin_and_loses_every_credential() {
        let urls = [
            "https://x.test/plain",
            "gs://bucket/name?not-a-query",
            "https://x.test/f?token=s3cret&v=1",
            "https://x.test/f?token=s3cret&v=2",
            "https://s3cret@x.test/f",
            "https://me:s3cret-1@x.test/f",
            "https://me:s3cret-2@x.test/f",
            "https://x.test/f#s3cret",
        ];
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(DEFAULT_PINS_FILE);
        let pins = BTreeMap::from(urls.map(|url| (url, pin(url))));
        fs::write(&path, serde_json::json!({"format": 1, "pins": pins}).to_string()).unwrap();

        for is_rewritten in [false, true] {
            let file = PinsFile::read(&path).unwrap();
            assert_eq!(urls.map(|url| file.get(url)), urls.map(|url| Some(pin(url))));
            assert_eq!(file.get("https://x.test/f?token=s3cret&v=3"), None);
            assert_eq!(file.shows_credentials, !is_rewritten);
            PinsFile::save(&path, []).unwrap();
        }
        let text = fs::read_to_string(&path).unwrap();
        assert!(!text.contains("s3cret") && text.contains("\"https://x.test/plain\""), "{text}");
    }

    #[test]
    fn writers_take_turns() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join(DEFAULT_PINS_FILE);
        let urls: Vec<_> = (0..40).map(|number| format!("https://x.test/{number}")).collect();
        thread::scope(|scope| {
            for url in &urls {
                scope.spawn(move || PinsFile::save(path, [(url.as_str(), pin(url))]).unwrap());
            }
        });
        assert_eq!(PinsFile::read(path).unwrap().pins.len(), urls.len());
    }
}
