//! Files that a URL names.

use std::mem;

use anyhow::Result;
use bootpack_bundle::{Blob, Content, Digest, Origin};

use super::Packer;
use crate::lower::sources::PackedBlob;
use crate::spec::{Remote, WebPage};

impl Packer {
    /// A task's package, key or archive. Without `sha256`, the pins file must have the URL.
    pub fn remote(&mut self, url: &str, sha256: Option<Digest>) -> Result<Content> {
        self.remote_of_task(url, sha256, WebPage::Wrong)
    }

    pub fn remote_of_task(
        &mut self,
        url: &str,
        sha256: Option<Digest>,
        web_page: WebPage,
    ) -> Result<Content> {
        let url = url.to_owned();
        self.remote_file(&Remote { url, sha256, mirror: true, is_for_task: true, web_page })
    }

    /// Always a blob, so that the next publish finds it in the store by its pin.
    pub fn remote_file(&mut self, remote: &Remote) -> Result<Content> {
        Ok(Content::Blob(self.resolve(remote)?.0))
    }

    /// Where the downloads since the last call came from.
    pub fn take_origins(&mut self) -> Vec<Origin> {
        mem::take(&mut self.origins)
    }

    /// The bytes come too, if this machine has them. A size that is not known is given as 0.
    pub(super) fn resolve(&mut self, remote: &Remote) -> Result<(Blob, Option<PackedBlob>)> {
        let url = remote.parsed_url()?;
        let listed = self.pins.get(&remote.url);
        let listed = listed.filter(|it| remote.sha256.is_none_or(|given| given == it.sha256));
        let sha256 = remote.sha256.or(listed.map(|it| it.sha256));
        let (mut size, mut blob, mut bytes) = (listed.map(|it| it.size), None, None);
        match (&self.fetcher, sha256) {
            (Some(fetcher), None) if fetcher.is_for_review => {
                let placeholder = self.blob(format!("# __placeholder.download__ {url}\n").into());
                self.placeholders.insert(placeholder.sha256);
                blob = Some(placeholder);
            }
            (Some(fetcher), None) => return Err(fetcher.refuse_unpinned(&url)),
            (Some(fetcher), Some(pin)) if remote.mirror => {
                bytes = Some(fetcher.bytes(self.cache()?, remote, pin)?);
            }
            (Some(fetcher), Some(pin)) => {
                blob = Some(fetcher.describe_in_place(self.cache()?, remote, pin)?);
            }
            (None, Some(pin)) if remote.mirror => bytes = self.cache()?.get(&pin),
            (None, _) => {}
        }
        let blob = blob.or_else(|| bytes.clone().map(|bytes| self.keep(bytes)));
        size = blob.as_ref().map(|blob| blob.size).or(size);
        let origin = Origin { url: url.to_string(), sha256, size, in_place: !remote.mirror };
        if !self.origins.contains(&origin) {
            self.origins.push(origin);
        }
        self.remotes.push(remote.clone());
        let stand_in =
            || Blob::unchunked(sha256.unwrap_or(Digest::of(&remote.url)), size.unwrap_or(0));
        Ok((blob.unwrap_or_else(stand_in), bytes))
    }
}
