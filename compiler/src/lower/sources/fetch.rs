//! Getting the bytes of a pinned URL: from the cache, else from the store, else from upstream.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, Digest, Location, Origin, Proxy, ensure_with, layout};

use super::cache::Cache;
use super::content::is_web_page;
use super::download::{Download, describe_object, progress_bar};
use super::local_blob::{PackedBlob, measure};
use super::reply::LARGEST_DOWNLOAD;
use super::stored;
use crate::codes;
use crate::console::{note, warning};
use crate::gcp::objects;
use crate::spec::{self, Pin, Remote, RemoteUrl, Spec, WebPage, pin_key};
use crate::text::{printable, shell_word};

const WEB_PAGE_ADVICE: &str =
    "give the URL of the file itself, which must need no login in a browser";

#[derive(Debug, Clone)]
pub struct Fetcher {
    /// The name's folder in the store, where an earlier publish has left its downloads.
    pub(super) store: Option<Location>,
    /// Where the downloads of that folder's bundles came from.
    stored_origins: Arc<OnceLock<Vec<Origin>>>,
    proxy: Option<Proxy>,
    /// The spec's path, as a word of a command.
    spec: String,
    /// A placeholder takes the place of a download that has no pin.
    pub is_for_review: bool,
}

impl Fetcher {
    pub fn new(spec: &Spec, store: Option<Location>) -> Self {
        let path = spec.file.as_ref().map(|path| path.to_string_lossy());
        let word = path.map_or("SPEC".into(), |path| printable(&shell_word(&path)).into_owned());
        let proxy = spec.options.proxy.clone();
        Self { store, stored_origins: Arc::default(), proxy, spec: word, is_for_review: false }
    }

    /// For a bundle that is only looked at.
    pub fn for_review(spec: &Spec) -> Self {
        Self { is_for_review: true, ..Self::new(spec, None) }
    }

    pub fn refuse_unpinned(&self, url: &RemoteUrl) -> anyhow::Error {
        spec::codes::NOT_PINNED.error(format_args!(
            "{} is not pinned: run `bootpack pin {}`, or give it a `sha256`",
            printable(&url.to_string()),
            self.spec
        ))
    }

    pub fn bytes(&self, cache: &Cache, remote: &Remote, pin: Digest) -> Result<PackedBlob> {
        let found = match cache.get(&pin).or_else(|| self.copy_from_store(cache, pin)) {
            Some(copy) => self.confirmed(copy, cache, remote)?,
            None => self.download(cache, remote, pin)?,
        };
        self.check_pin(remote, pin, &found.blob)?;
        if remote.web_page != WebPage::Expected && is_web_page(&found)? {
            let problem = format!("{} is pinned to a web page: {WEB_PAGE_ADVICE}", remote.shown());
            ensure_with!(remote.web_page != WebPage::Wrong, codes::DOWNLOAD_FAILED, "{problem}");
            warning!("{problem}");
        }
        Ok(found)
    }

    pub(super) fn download(
        &self,
        cache: &Cache,
        remote: &Remote,
        pin: Digest,
    ) -> Result<PackedBlob> {
        Download { cache, remote, proxy: self.proxy.as_ref(), pin: Some(pin) }.run()
    }

    /// A copy may be of an earlier URL, whose hash the author has forgotten to change. So the server
    /// is asked once, unless this URL is known to have served it.
    fn confirmed(&self, copy: PackedBlob, cache: &Cache, remote: &Remote) -> Result<PackedBlob> {
        let pin = copy.blob.sha256;
        let key = pin_key(&remote.url);
        let mut urls = cache.urls_of(&pin);
        if !urls.contains(&key) {
            urls.extend(self.stored_urls_of(pin));
        }
        // A manifest has no query, so URLs that differ only there look the same.
        let place = remote.parsed_url()?.to_string();
        let is_like_it = |url: &String| url.split(' ').next() == Some(&place);
        let other = urls.first().filter(|_| !urls.iter().any(is_like_it));
        if urls.contains(&key) || (urls.contains(&place) && !place.contains('?')) {
            cache.add_url(&pin, &key);
            return Ok(copy);
        } else if remote.sha256.is_none() && other.is_none() {
            return Ok(copy);
        }
        let found = self.download(cache, remote, pin);
        match (found, other) {
            (Ok(found), _) => Ok(found),
            (Err(error), Some(other)) => {
                Err(error.context(format!("the pin is that of {}", printable(other))))
            }
            (Err(error), None) => {
                warning!("{error:#}; an earlier copy with the pinned hash is used");
                Ok(copy)
            }
        }
    }

    fn stored_urls_of(&self, pin: Digest) -> BTreeSet<String> {
        let origins = self
            .stored_origins
            .get_or_init(|| self.store.iter().flat_map(stored::origins).collect());
        let with_pin = origins.iter().filter(|origin| origin.sha256 == Some(pin));
        with_pin.map(|origin| origin.url.clone()).collect()
    }

    /// For an object that VMs read where it is. It must be as pinned now, whatever is cached.
    pub fn describe_in_place(&self, cache: &Cache, remote: &Remote, pin: Digest) -> Result<Blob> {
        let found = hash_object(cache, &remote.parsed_url()?)?;
        self.check_pin(remote, pin, &found)?;
        Ok(found)
    }

    fn check_pin(&self, remote: &Remote, pin: Digest, found: &Blob) -> Result<()> {
        let shown = remote.shown();
        let cure = match remote.sha256 {
            Some(_) => "change the pin in the spec".to_owned(),
            None if shown == remote.url => {
                format!("run `bootpack pin {} --update {}`", self.spec, shell_word(&shown))
            }
            None => format!("run `bootpack pin {} --update URL`", self.spec),
        };
        ensure_with!(
            found.sha256 == pin,
            spec::codes::PIN_MISMATCH,
            "{shown} is not what it was pinned to\n  pinned: {pin}\n  found:  {}\n\
         Find out why it changed. If the new file is right, {cure}.",
            found.sha256
        );
        Ok(())
    }

    pub(super) fn copy_from_store(&self, cache: &Cache, pin: Digest) -> Option<PackedBlob> {
        let stored = stored::open(&self.store.as_ref()?.join(&layout::blob(&pin)))?;
        let mut stored = progress_bar(None).wrap_read(stored.take(LARGEST_DOWNLOAD));
        let copy = cache.add(|file| Ok(io::copy(&mut stored, file).map(drop)?));
        copy.ok().filter(|copy| copy.blob.sha256 == pin)
    }
}

/// What the URL holds now.
pub fn download_unpinned(cache: &Cache, remote: &Remote, proxy: Option<&Proxy>) -> Result<Pin> {
    if !remote.mirror {
        let Blob { sha256, size, .. } = hash_object(cache, &remote.parsed_url()?)?;
        return Ok(Pin { sha256, size });
    }
    let found = Download { cache, remote, proxy, pin: None }.run()?;
    let Blob { sha256, size, .. } = found.blob;
    let otherwise = match remote.web_page {
        WebPage::Suspect => {
            format!(". If the page is what you want, give its hash in the spec: {sha256}")
        }
        WebPage::Expected | WebPage::Wrong => String::new(),
    };
    ensure_with!(
        remote.web_page == WebPage::Expected || !is_web_page(&found)?,
        codes::DOWNLOAD_FAILED,
        "{} is a web page (HTML): {WEB_PAGE_ADVICE}{otherwise}",
        remote.shown()
    );
    Ok(Pin { sha256, size })
}

/// Reads each generation of the object once, and keeps only its digests.
fn hash_object(cache: &Cache, url: &RemoteUrl) -> Result<Blob> {
    let shown = printable(&url.to_string()).into_owned();
    let hash = || {
        let RemoteUrl::Object { bucket, name } = url else {
            anyhow::bail!("it is not in Cloud Storage")
        };
        let object = describe_object(bucket, name)?;
        ensure!(
            object.content_encoding.as_deref().is_none_or(|it| it == "identity"),
            "it has a Content-Encoding, so VMs could not read it in ranges: remove `mirror: false`"
        );
        let question = ("digests", bucket, name, object.generation, object.size, &object.crc32c);
        if let Some(known) = cache.recall(&question) {
            return Ok(known);
        }
        note!("Reading {shown}");
        let bytes = objects::download_generation(bucket, name, object.generation, 0)?;
        let (blob, _) = measure(progress_bar(Some(object.size)).wrap_read(bytes), object.size)?;
        cache.remember(&question, &blob);
        Ok(blob)
    };
    hash().with_code(codes::DOWNLOAD_FAILED, || format!("cannot read {shown}"))
}
