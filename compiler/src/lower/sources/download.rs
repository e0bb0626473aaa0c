//! Downloading a URL into the cache, going on from where an earlier try stopped.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use backon::{BackoffBuilder, ExponentialBuilder};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Digest, Proxy};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use super::cache::Cache;
use super::content;
use super::local_blob::PackedBlob;
use super::reply::{Failure, Reply, Version, check_size};
use super::web::Web;
use crate::codes;
use crate::console::note;
use crate::gcp::objects;
use crate::spec::{Remote, RemoteUrl, pin_key};

/// A try that gets this much further does not count as a failed one.
const PROGRESS_BYTES: u64 = 64 << 10;

pub struct Download<'a> {
    pub cache: &'a Cache,
    pub remote: &'a Remote,
    /// The bundle's own, which is tried when the server cannot be reached in the usual way.
    pub proxy: Option<&'a Proxy>,
    /// The caller compares the result with it.
    pub pin: Option<Digest>,
}

impl Download<'_> {
    pub fn run(&self) -> Result<PackedBlob> {
        let shown = self.remote.shown();
        note!("Downloading {shown}");
        self.fill_and_adopt(self.pin.is_some())
            .with_code(codes::DOWNLOAD_FAILED, || format!("cannot download {shown}"))
    }

    /// With `trusts_pin`, parts are joined even if the server does not name their version.
    fn fill_and_adopt(&self, trusts_pin: bool) -> Result<PackedBlob> {
        let path = self.cache.partial_download(&self.remote.url);
        let key = pin_key(&self.remote.url);
        loop {
            let open = File::options().write(true).create(true).truncate(false).open(&path);
            let mut file = open.with_code(codes::LOCAL_FILE, || self.cache.cannot_write())?;
            // Another bootpack may be downloading it, and renames the file when it is done.
            let _ = file.lock();
            let served = self.pin.filter(|pin| self.cache.urls_of(pin).contains(&key));
            if let Some(done) = served.and_then(|pin| self.cache.get(&pin)) {
                return Ok(done);
            } else if path.metadata().map(|found| found.ino()).ok() != Some(file.metadata()?.ino())
            {
                continue;
            }
            let (start, version) = self.fill(&mut file, trusts_pin).inspect_err(|_| {
                if file.metadata().is_ok_and(|found| found.len() == 0) {
                    let _ = fs::remove_file(&path);
                }
            })?;
            let sent = self.cache.adopt(&path)?;
            let found = if version.is_gzipped { self.decoded_if_meant(sent) } else { Ok(sent) };
            // Pieces of two versions would look like a change upstream, with a hash of neither.
            if start > 0 && trusts_pin && !found.as_ref().is_ok_and(|found| self.is_pinned(found)) {
                return self.fill_and_adopt(false);
            }
            return found.inspect(|found| self.cache.add_url(&found.blob.sha256, &key));
        }
    }

    fn is_pinned(&self, found: &PackedBlob) -> bool {
        self.pin == Some(found.blob.sha256)
    }

    /// A pin may be of either form.
    fn decoded_if_meant(&self, sent: PackedBlob) -> Result<PackedBlob> {
        if self.is_pinned(&sent) {
            return Ok(sent);
        } else if content::is_meant_decoded(self.remote, &sent)? {
            return content::decode(&sent, self.cache);
        }
        let decoded = self.pin.and_then(|_| content::decode(&sent, self.cache).ok());
        Ok(decoded.filter(|decoded| self.is_pinned(decoded)).unwrap_or(sent))
    }

    /// Returns what the last [`Self::attempt`] does.
    fn fill(&self, file: &mut File, trusts_pin: bool) -> Result<(u64, Version)> {
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
        let pauses = pauses.with_max_times(4);
        let mut pauses_left = pauses.build();
        let mut furthest = file.metadata()?.len();
        let mut proxy = None;
        loop {
            let error = match self.attempt(file, trusts_pin, proxy) {
                Ok(filled) => return Ok(filled),
                Err(error) => error,
            };
            let reached = file.metadata()?.len();
            // Some servers give a long range only in pieces.
            let is_next_piece =
                reached > furthest && matches!(error.downcast_ref(), Some(Failure::Partial { .. }));
            if is_next_piece || reached >= furthest + PROGRESS_BYTES {
                pauses_left = pauses.build();
                furthest = reached;
            }
            match (error.downcast_ref(), pauses_left.next()) {
                _ if is_next_piece => {}
                (Some(Failure::Final(_)), _) | (_, None) => return Err(error),
                (Some(&Failure::Busy(_, wanted)), Some(pause)) => {
                    note!("Waiting {}: {error}", humantime::format_duration(wanted));
                    std::thread::sleep(wanted.max(pause));
                }
                (_, Some(pause)) => std::thread::sleep(pause),
            }
            if matches!(error.downcast_ref(), Some(Failure::Unreachable(_))) {
                proxy = self.proxy.filter(|_| proxy.is_none());
            }
        }
    }

    /// Returns the offset from which the file was filled, and its version.
    fn attempt(
        &self,
        file: &mut File,
        trusts_pin: bool,
        proxy: Option<&Proxy>,
    ) -> Result<(u64, Version)> {
        let question = ("version of the partial download", &self.remote.url);
        let known: Version = self.cache.recall(&question).unwrap_or_default();
        let may_resume = trusts_pin || known.validator().is_some();
        let offset = if may_resume { file.metadata()?.len() } else { 0 };
        let Reply { mut body, start, version } = self.request(offset, &known, proxy)?;
        version.size.map_or(Ok(()), check_size)?;
        let cannot_write =
            |error| Failure::Final(format!("{}: {error}", self.cache.cannot_write()));
        file.set_len(start).and(file.seek(SeekFrom::Start(start))).map_err(cannot_write)?;
        self.cache.remember(&question, &version);
        let bar = progress_bar(version.size).with_position(start);
        let mut buffer = vec![0; 256 << 10];
        while let count @ 1.. = body.read(&mut buffer).context("the download broke off")? {
            file.write_all(&buffer[..count]).map_err(cannot_write)?;
            bar.inc(count as u64);
            check_size(bar.position())?;
        }
        match version.size {
            Some(size) if size != bar.position() => {
                Err(Failure::Partial { sent: bar.position(), size }.into())
            }
            _ => Ok((start, version)),
        }
    }

    fn request(&self, offset: u64, known: &Version, proxy: Option<&Proxy>) -> Result<Reply> {
        match self.remote.parsed_url()? {
            RemoteUrl::Web(url) => {
                // With no pin yet, only TLS vouches for the bytes.
                let https_only = self.pin.is_none() && url.scheme() == "https";
                Web::new(proxy.map(|proxy| proxy.url.as_str()), https_only)?
                    .get(&url, offset, known)
            }
            // Calls to Google have been retried already.
            RemoteUrl::Object { bucket, name } => read_object(&bucket, &name, offset, known)
                .map_err(|error| Failure::Final(format!("{error:#}")).into()),
        }
    }
}

pub fn describe_object(bucket: &str, name: &str) -> Result<objects::Object> {
    objects::describe(bucket, name)?.context("there is no such object")
}

fn read_object(bucket: &str, name: &str, offset: u64, known: &Version) -> Result<Reply> {
    let object = describe_object(bucket, name)?;
    let tag = Some(object.generation.to_string());
    // Cloud Storage may decompress an object with an encoding, and then gives no ranges of it.
    let size = object.content_encoding.is_none().then_some(object.size);
    let can_resume = size.is_some_and(|size| offset < size) && known.tag == tag;
    let start = if can_resume { offset } else { 0 };
    let body = objects::download_generation(bucket, name, object.generation, start)?;
    let version = Version { tag, modified: None, size, is_gzipped: body.is_gzipped() };
    Ok(Reply { body: Box::new(body), start, version })
}

/// It shows only on a terminal.
pub fn progress_bar(size: Option<u64>) -> ProgressBar {
    static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
    let (bar, template) = match size {
        Some(size) => (ProgressBar::new(size), "{bar:30} {bytes}/{total_bytes} {bytes_per_sec}"),
        None => (ProgressBar::no_length(), "{bytes} {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are fixed");
    BARS.add(bar.with_style(style).with_finish(ProgressFinish::AndClear))
}
