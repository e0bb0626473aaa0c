//! The store in Cloud Storage.

use std::fs::File;
use std::io::Read;

use anyhow::Result;
use bootpack_bundle::layout;
use indicatif::ProgressBar;

use super::{Backend, Entry};
use crate::gcp::checksums::IN_PARTS_FROM_BYTES;
use crate::gcp::objects::{self, Object};
use crate::gcp::parts;
use crate::gcp::upload::{self, Upload};
use crate::lower::sources::PackedBlob;

pub(super) struct Bucket {
    pub name: String,
    pub prefix: String,
}

impl Bucket {
    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn to_entry(&self, object: Object) -> Option<Entry> {
        Some(Entry {
            name: object.name.strip_prefix(&self.prefix)?.to_owned(),
            size: object.size,
            created: object.time_created,
            held: object.temporary_hold,
            generation: object.generation,
            md5: object.md5_hash.filter(|_| object.content_encoding.is_none()),
            crc32c: object.crc32c.filter(|_| object.content_encoding.is_none()),
        })
    }
}

impl Backend for Bucket {
    fn read(&self, name: &str) -> Result<Option<Box<dyn Read + Send>>> {
        Ok(objects::download(&self.name, &self.path(name))?.map(|it| Box::new(it) as _))
    }

    fn entry(&self, name: &str) -> Result<Option<Entry>> {
        Ok(objects::describe(&self.name, &self.path(name))?.and_then(|it| self.to_entry(it)))
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let listing = objects::list(&self.name, &self.path(prefix), false)?;
        Ok(listing.items.into_iter().filter_map(|object| self.to_entry(object)).collect())
    }

    fn folders(&self, prefix: &str) -> Result<Vec<String>> {
        let prefix = self.path(prefix);
        let bare = |path: &String| Some(path.strip_prefix(&prefix)?.strip_suffix('/')?.to_owned());
        Ok(objects::list(&self.name, &prefix, true)?.prefixes.iter().filter_map(bare).collect())
    }

    fn write(
        &self,
        name: &str,
        source: &PackedBlob,
        old: Option<&Entry>,
        progress: &ProgressBar,
    ) -> Result<bool> {
        let upload = Upload {
            open: &|| source.open(),
            range: 0..source.blob.size,
            checksums: &source.checksums()?,
            // These let the bucket browser show a file rather than save it.
            content_type: match name.rsplit_once('.') {
                Some((_, "json")) => "application/json",
                Some((_, "sh")) => "text/plain; charset=utf-8",
                _ => "application/octet-stream",
            },
            // A public bucket's objects are cached for an hour, and this one changes.
            cache_control: (name == layout::LOCK).then_some("no-store"),
            replaces: old.map_or(0, |entry| entry.generation),
            progress,
        };
        let written = if source.blob.size >= IN_PARTS_FROM_BYTES && parts::suits(&self.name) {
            let prefix = self.path(&format!("{}/{}.", layout::PARTS, source.blob.sha256));
            parts::upload_in_parts(&self.name, &self.path(name), &prefix, &upload)
        } else {
            upload::upload(&self.name, &self.path(name), &upload)
        };
        // A file that changed shows as a checksum error, so look for the real cause.
        written.or_else(|error| source.read_checked(|_| Ok(())).and(Err(error)))
    }

    fn delete(&self, entry: &Entry) -> Result<()> {
        objects::delete(&self.name, &self.path(&entry.name), entry.generation)
    }

    fn set_hold(&self, name: &str, held: bool) -> Result<()> {
        objects::set_hold(&self.name, &self.path(name), held)
    }

    fn exclude_others(&self) -> Result<Option<File>> {
        Ok(None)
    }

    fn check_removable(&self, _: &[Entry]) -> Result<()> {
        Ok(())
    }
}
