//! A bundle in Cloud Storage.

use std::io::{self, Read};
use std::sync::Arc;

use bootpack_bundle::{Proxy, layout};

use super::interface::{MISSING, Opened, Source};
use crate::net::{Endpoint, Fault, Paced, broken_off};
use crate::platform::{Call, Cures, Platform};

const CURES: Cures = Cures {
    role: "the account needs roles/storage.objectViewer on the bucket (a new grant can take \
           minutes), and the VM the devstorage.read_only scope",
    scope: "the VM needs the devstorage.read_only, cloud-platform.read-only or cloud-platform scope",
    missing: MISSING,
};

pub struct Bucket {
    name: String,
    /// Empty, or the bundle's folder and a slash.
    prefix: String,
    endpoint: Endpoint,
    platform: Arc<dyn Platform>,
}

impl Bucket {
    pub fn new(
        name: String,
        folder: String,
        platform: Arc<dyn Platform>,
        proxy: Option<&Proxy>,
    ) -> Self {
        let endpoint = Endpoint::storage(proxy);
        Self {
            name,
            prefix: if folder.is_empty() { folder } else { folder + "/" },
            endpoint,
            platform,
        }
    }
}

impl Source for Bucket {
    fn open(&self, object: &str, range: Option<(u64, u64)>) -> Result<Opened, Fault> {
        let name = layout::url_segment(&format!("{}{object}", self.prefix));
        let path = format!("/storage/v1/b/{}/o/{name}?alt=media", self.name);
        let header = range.map(|(first, last)| format!("bytes={first}-{last}"));
        let reply =
            self.platform.call_api(&self.endpoint, &path, Call::Get(header.as_deref()), &CURES)?;
        if reply.status() == 206 {
            let content_range = reply.headers().get("content-range").and_then(|v| v.to_str().ok());
            let size = content_range.and_then(|text| text.rsplit_once('/')?.1.parse().ok());
            return Ok(Opened { reader: Box::new(Paced::new(reply)), size });
        }
        // The whole object came, as it does from servers that ignore ranges.
        let size = reply.body().content_length();
        let mut reader = Paced::new(reply);
        let unwanted = range.map_or(0, |(first, _)| first);
        io::copy(&mut reader.by_ref().take(unwanted), &mut io::sink()).map_err(broken_off)?;
        Ok(Opened { reader: Box::new(reader), size })
    }

    fn url(&self, object: &str) -> String {
        format!("gs://{}/{}{object}", self.name, self.prefix)
    }

    fn cannot_read(&self, object: &str) -> String {
        format!("cannot fetch {} as {}", self.url(object), self.platform.account())
    }
}
