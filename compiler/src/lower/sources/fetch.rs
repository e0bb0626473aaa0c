//! Getting the bytes of a pinned URL: from the cache, else from the store, else from upstream.

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Result, ensure};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Blob, Digest, Location, Proxy, ensure_with, layout};

use super::cache::Cache;
use super::download::{Download, LARGEST_DOWNLOAD, describe_object, progress_bar};
use super::local_blob::{PackedBlob, measure};
use crate::codes;
use crate::console::note;
use crate::gcp::objects;
use crate::spec::{self, Pin, Remote, RemoteUrl, Spec};
use crate::text::{printable, shell_word};

#[derive(Debug, Clone)]
pub struct Fetcher {
    /// The name's folder in the store, where an earlier publish has left its downloads.
    store: Option<Location>,
    proxy: Option<Proxy>,
    /// The spec's path, as a word of a command.
    spec: String,
}

impl Fetcher {
    pub fn new(spec: &Spec, store: Option<Location>) -> Self {
        let path = spec.file.as_ref().map(|path| path.to_string_lossy());
        let word = path.map_or("SPEC".into(), |path| printable(&shell_word(&path)).into_owned());
        Self { store, proxy: spec.options.proxy.clone(), spec: word }
    }

    pub fn refuse_unpinned(&self, url: &RemoteUrl) -> anyhow::Error {
        spec::codes::NOT_PINNED.error(format_args!(
            "{} is not pinned: run `bootpack pin {}`, or give it a `sha256`",
            printable(&url.to_string()),
            self.spec
        ))
    }

    pub fn bytes(&self, cache: &Cache, remote: &Remote, pin: Digest) -> Result<PackedBlob> {
        if let Some(found) = cache.get(&pin).or_else(|| self.copy_from_store(cache, pin)) {
            return Ok(found);
        }
        let (text, url, proxy) = (&*remote.url, &remote.parsed_url()?, self.proxy.as_ref());
        let found = Download { cache, text, url, proxy, pin: Some(pin) }.run()?;
        self.check_pin(remote, pin, &found.blob)?;
        Ok(found)
    }

    /// For an object that VMs read where it is. It must be as pinned now, whatever is cached.
    pub fn describe_in_place(&self, cache: &Cache, remote: &Remote, pin: Digest) -> Result<Blob> {
        let found = hash_object(cache, &remote.parsed_url()?)?;
        self.check_pin(remote, pin, &found)?;
        Ok(found)
    }

    fn check_pin(&self, remote: &Remote, pin: Digest, found: &Blob) -> Result<()> {
        let shown = printable(&remote.parsed_url()?.to_string()).into_owned();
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

    /// The store's copy is only a shortcut, so any trouble with it is left for the upload to report.
    fn copy_from_store(&self, cache: &Cache, pin: Digest) -> Option<PackedBlob> {
        let stored: Box<dyn Read> = match self.store.as_ref()?.join(&layout::blob(&pin)) {
            Location::Bucket { bucket, path } => Box::new(objects::download(&bucket, &path).ok()??),
            // Opening a pipe would wait for ever.
            Location::Folder(path) if std::path::Path::new(&path).is_file() => {
                Box::new(File::open(path).ok()?)
            }
            Location::Folder(_) => return None,
        };
        let mut stored = progress_bar(None).wrap_read(stored.take(LARGEST_DOWNLOAD));
        let copy = cache.add(|file| Ok(io::copy(&mut stored, file).map(drop)?));
        copy.ok().filter(|copy| copy.blob.sha256 == pin)
    }
}

/// What the URL holds now.
pub fn download_unpinned(cache: &Cache, remote: &Remote, proxy: Option<&Proxy>) -> Result<Pin> {
    let (text, url) = (&*remote.url, &remote.parsed_url()?);
    let Blob { sha256, size, .. } = match remote.mirror {
        true => Download { cache, text, url, proxy, pin: None }.run()?.blob,
        false => hash_object(cache, url)?,
    };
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
