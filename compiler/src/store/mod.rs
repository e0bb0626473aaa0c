//! A folder of objects, on disk or in a bucket. Every name is relative to that folder.

mod bucket;
pub mod destroy;
mod folder;
pub mod locks;
pub mod own_bucket;
pub mod publish;
pub mod target;
pub mod viewers;

use std::fs::File;
use std::io::{self, BufReader, Read};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Digest, Hasher, Location, ensure_with, layout};
use indicatif::ProgressBar;
use jiff::Timestamp;
use serde::Serialize;

use crate::codes;
use crate::gcp::checksums::IN_PARTS_FROM_BYTES;
use crate::lower::sources::{Cache, PackedBlob};
use crate::text::printable;

/// How many requests are made at once, where each changes one object or instance.
const THREADS: usize = 16;

/// A stored object.
#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    pub size: u64,
    /// By the store's clock. No signature covers it.
    pub created: Timestamp,
    /// Under a temporary hold.
    pub held: bool,
    generation: u64,
    /// Base64, of the bytes that a reader gets.
    md5: Option<String>,
    crc32c: Option<String>,
}

impl PackedBlob {
    /// Whether the object has these bytes, where its metadata settles that. Unlike its CRC, a given
    /// file's MD5 cannot be matched by other content.
    fn is_described_by(&self, entry: &Entry) -> Result<Option<bool>> {
        if entry.size != self.blob.size {
            return Ok(Some(false));
        } else if entry.md5.is_none() && entry.crc32c.is_none() {
            return Ok(None);
        }
        let checksums = self.checksums()?;
        Ok(match entry.md5.as_ref().zip(checksums.md5) {
            Some((stored, md5)) => Some(*stored == BASE64_STANDARD.encode(md5)),
            None => {
                entry.crc32c.as_ref().filter(|it| **it != checksums.encoded_crc32c()).map(|_| false)
            }
        })
    }
}

trait Backend: Send + Sync {
    fn read(&self, name: &str) -> Result<Option<Box<dyn Read + Send>>>;
    fn entry(&self, name: &str) -> Result<Option<Entry>>;
    /// `prefix` is empty or ends with a slash, here and in `folders`.
    fn list(&self, prefix: &str) -> Result<Vec<Entry>>;
    fn folders(&self, prefix: &str) -> Result<Vec<String>>;
    fn write(
        &self,
        name: &str,
        new: &PackedBlob,
        old: Option<&Entry>,
        bar: &ProgressBar,
    ) -> Result<bool>;
    fn delete(&self, entry: &Entry) -> Result<()>;
    fn set_hold(&self, name: &str, held: bool) -> Result<()>;
    fn exclude_others(&self) -> Result<Option<File>>;
    fn check_removable(&self, objects: &[Entry]) -> Result<()>;
}

/// Reading needs only the right to get and list objects.
pub struct Store {
    location: Location,
    backend: Box<dyn Backend>,
}

impl Store {
    /// Makes no request, and does not check that the store exists.
    pub fn open(location: &Location) -> Result<Self> {
        let backend: Box<dyn Backend> = match location {
            Location::Bucket { bucket, path } => {
                Box::new(bucket::Bucket { name: bucket.clone(), prefix: as_prefix(path) })
            }
            Location::Folder(path) => Box::new(folder::Folder(format!("{path}/").into())),
        };
        Ok(Self { location: location.clone(), backend })
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The whole object, or None if there is none. One of over `limit` bytes is an error.
    pub fn get(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some(reader) = self.read(name)? else { return Ok(None) };
        let mut bytes = Vec::new();
        let read = reader.take(limit.saturating_add(1)).read_to_end(&mut bytes);
        read.with_code(codes::STORE_ACCESS, || self.cannot("read", name))?;
        ensure_with!(
            bytes.len() as u64 <= limit,
            codes::INPUT_TOO_LARGE,
            "{} is over {limit} bytes long",
            self.show(name)
        );
        Ok(Some(bytes))
    }

    /// A stream, which the caller must bound, or None if there is no such object.
    pub fn read(&self, name: &str) -> Result<Option<Box<dyn Read + Send>>> {
        self.backend.read(name).with_code(codes::STORE_ACCESS, || self.cannot("read", name))
    }

    pub fn entry(&self, name: &str) -> Result<Option<Entry>> {
        self.backend.entry(name).with_code(codes::STORE_ACCESS, || self.cannot("read", name))
    }

    /// Every object under `folder` (empty for all), by name.
    pub fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        self.backend
            .list(&as_prefix(folder))
            .with_code(codes::STORE_ACCESS, || self.cannot("list", folder))
    }

    /// The bare names of the folders directly in `folder`, sorted.
    pub fn folders(&self, folder: &str) -> Result<Vec<String>> {
        self.backend
            .folders(&as_prefix(folder))
            .with_code(codes::STORE_ACCESS, || self.cannot("list", folder))
    }

    /// Whether the object has exactly the source's content.
    pub fn matches(&self, entry: &Entry, source: &PackedBlob) -> Result<bool> {
        if let Some(verdict) = source.is_described_by(entry)? {
            return Ok(verdict);
        }
        // A generation's content never changes, so a large one is read back only once.
        let cache = entry.crc32c.as_ref().and_then(|_| Cache::open().ok());
        let question = self.intact_question(entry, source);
        if cache.as_ref().is_some_and(|cache| cache.recall(&question) == Some(true)) {
            return Ok(true);
        }
        let Some(reader) = self.read(&entry.name)? else { return Ok(false) };
        let mut reader = BufReader::with_capacity(256 << 10, reader.take(entry.size + 1));
        let mut hasher = Hasher::default();
        io::copy(&mut reader, &mut hasher)
            .with_code(codes::STORE_ACCESS, || self.cannot("read", &entry.name))?;
        let is_intact = hasher.finish() == source.blob.sha256;
        cache.inspect(|cache| cache.remember(&question, &is_intact));
        Ok(is_intact)
    }

    /// Like [`Self::matches`], but a CRC is enough, so that a plan downloads no large object.
    pub fn seems_to_match(&self, entry: &Entry, source: &PackedBlob) -> Result<bool> {
        match entry.crc32c {
            Some(_) => Ok(source.is_described_by(entry)?.unwrap_or(true)),
            None => self.matches(entry, source),
        }
    }

    fn intact_question(&self, entry: &Entry, source: &PackedBlob) -> impl Serialize + use<> {
        let object = self.location.join(&entry.name).to_string();
        ("intact", object, entry.generation, entry.created, source.blob.sha256)
    }

    /// Creates an object, or replaces `old`, atomically and only with bytes that have the source's
    /// digest. Returns false when another write came first, which may be a repeat of this one.
    pub fn write(
        &self,
        name: &str,
        new: &PackedBlob,
        old: Option<&Entry>,
        progress: &ProgressBar,
    ) -> Result<bool> {
        let is_written = (self.backend.write(name, new, old, progress))
            .with_code(codes::STORE_ACCESS, || self.cannot("write", name))?;
        if is_written
            && new.blob.size >= IN_PARTS_FROM_BYTES
            && let Ok(Some(entry)) = self.entry(name)
            && entry.crc32c.is_some()
            && let Ok(cache) = Cache::open()
        {
            cache.remember(&self.intact_question(&entry, new), &true);
        }
        Ok(is_written)
    }

    /// An object that is gone already is no error.
    pub fn delete(&self, entry: &Entry) -> Result<()> {
        self.backend
            .delete(entry)
            .with_code(codes::STORE_ACCESS, || self.cannot("delete", &entry.name))
    }

    /// Only a bucket has holds.
    pub fn set_hold(&self, name: &str, held: bool) -> Result<()> {
        let verb = if held { "put a hold on" } else { "release the hold on" };
        self.backend.set_hold(name, held).with_code(codes::STORE_ACCESS, || self.cannot(verb, name))
    }

    /// Keeps out other bootpack commands on this machine until the result is dropped. Only a folder
    /// needs this, since it has neither the holds nor the conditional writes of a bucket.
    fn exclude_others(&self) -> Result<Option<File>> {
        self.backend.exclude_others().with_code(codes::STORE_ACCESS, || self.cannot("lock", ""))
    }

    /// An object's URL or path, fit for a terminal.
    pub fn show(&self, name: &str) -> String {
        let location = if name.is_empty() { &self.location } else { &self.location.join(name) };
        printable(&location.to_string()).into_owned()
    }

    fn cannot(&self, verb: &str, name: &str) -> String {
        format!("cannot {verb} {}", self.show(name))
    }
}

/// Whether an object has a name that `publish` gives. Nothing else is ever held or removed.
fn is_bundle_object(name: &str) -> bool {
    let files = [layout::MANIFEST_FILE, layout::STUB_FILE, layout::SIGNATURE_FILE];
    match name.split('/').collect::<Vec<_>>()[..] {
        [layout::BLOBS, digest] => digest.parse::<Digest>().is_ok(),
        [layout::PARTS, part] => {
            part.split_once('.').is_some_and(|(digest, _)| digest.parse::<Digest>().is_ok())
        }
        [layout::BUNDLES, digest, file] => {
            digest.parse::<Digest>().is_ok()
                && (files.contains(&file) || layout::is_note_file(file))
        }
        _ => false,
    }
}

fn as_prefix(folder: &str) -> String {
    match folder.trim_end_matches('/') {
        "" => String::new(),
        folder => format!("{folder}/"),
    }
}

/// A location as a user types it: a `gs://` URL, or any path.
pub fn parse_location(text: &str) -> Result<Location> {
    if text.contains("://") {
        return Ok(text.parse()?);
    }
    let path = std::path::absolute(text).with_context(|| format!("{text:?} is not a folder"))?;
    // A VM need not have the folders that `..` passes through.
    let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
    let path = match path.components().any(|part| part == std::path::Component::ParentDir) {
        true => existing.canonicalize()?.join(path.strip_prefix(existing)?),
        false => path,
    };
    Ok(path.to_str().with_context(|| format!("the path {path:?} is not UTF-8"))?.parse()?)
}
