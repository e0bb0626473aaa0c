//! The bodies of a bundle's recorded replies. The pins file describes them fully, so only an upload
//! needs their bytes.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use bootpack_bundle::recording::ScriptDownloads;
use bootpack_bundle::{Blob, Digest, Location, ensure_with};

use super::{Cache, Fetcher, PackedBlob};
use crate::spec::{self, Remote, Spec, WebPage};
use crate::text::printable;
use crate::{codes, parallel};

const CONNECTIONS: usize = 8;

#[derive(Debug)]
pub struct RecordedBodies {
    bodies: Vec<Body>,
    fetcher: Fetcher,
    record_command: String,
}

#[derive(Debug)]
struct Body {
    blob: Blob,
    key: String,
    /// The key is the whole of the request that gave these bytes.
    can_be_asked_for: bool,
}

impl RecordedBodies {
    /// A bundle that is only looked at has none.
    pub fn new(downloads: Option<&ScriptDownloads>, spec: &Spec, fetcher: Fetcher) -> Self {
        let recordings = downloads.iter().flat_map(|downloads| &downloads.recordings);
        let recordings = recordings.filter(|_| !fetcher.is_for_review);
        let mut bodies = BTreeMap::<Digest, Body>::new();
        for (key, reply) in recordings.flat_map(|recording| &recording.replies) {
            let Some(blob) = reply.body.clone() else { continue };
            if bodies.get(&blob.sha256).is_none_or(|known| !known.can_be_asked_for) {
                let can_be_asked_for =
                    !key.contains(' ') && reply.git.is_none() && !reply.is_private;
                bodies.insert(blob.sha256, Body { blob, key: key.clone(), can_be_asked_for });
            }
        }
        let record_command = spec.record_command(spec.key.role.as_deref());
        Self { bodies: bodies.into_values().collect(), fetcher, record_command }
    }

    /// For a bundle that goes elsewhere than to `folder`, where earlier publishes have left the bodies.
    pub fn look_in(&mut self, folder: Location) {
        self.fetcher.store = Some(folder);
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.bodies.iter().map(|body| &body.blob)
    }

    /// Those that this machine has.
    pub fn cached(&self) -> Vec<PackedBlob> {
        let cache = self.bodies.first().and_then(|_| Cache::open().ok());
        self.blobs().filter_map(|blob| cache.as_ref()?.get(&blob.sha256)).collect()
    }

    pub fn fetch(&self) -> Result<Vec<PackedBlob>> {
        if self.bodies.is_empty() {
            return Ok(Vec::new());
        }
        let cache = Cache::open()?;
        parallel::try_map(&self.bodies, CONNECTIONS, |body| self.fetch_one(&cache, body))
    }

    fn fetch_one(&self, cache: &Cache, body: &Body) -> Result<PackedBlob> {
        let pin = body.blob.sha256;
        let key = printable(&body.key);
        let found = match cache.get(&pin).or_else(|| self.fetcher.copy_from_store(cache, pin)) {
            Some(copy) => copy,
            None => self.download(cache, body).map_err(|cause| {
                codes::RECORDED_REPLY_LOST.error(format_args!(
                    "the recorded reply of {key} is neither in the cache nor in the store, and \
                     {cause:#}\nPublish from the machine that made the recording, or renew it with \
                     `{} --update`.",
                    self.record_command
                ))
            })?,
        };
        ensure_with!(
            found.blob == body.blob,
            spec::codes::BAD_PINS_FILE,
            "the pins file has the wrong size or chunks for {key}: restore the file, or run `{} --update`",
            self.record_command
        );
        Ok(found)
    }

    fn download(&self, cache: &Cache, body: &Body) -> Result<PackedBlob> {
        ensure!(body.can_be_asked_for, "its request cannot be made again");
        let pin = body.blob.sha256;
        let remote = Remote {
            url: body.key.clone(),
            sha256: Some(pin),
            mirror: true,
            is_for_task: false,
            web_page: WebPage::Expected,
        };
        let found = self.fetcher.download(cache, &remote, pin)?;
        ensure!(found.blob.sha256 == pin, "its server now gives other bytes");
        Ok(found)
    }
}
