//! Downloading a URL into the cache, going on from where an earlier try stopped.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result};
use backon::{BackoffBuilder, ExponentialBuilder};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Digest, Proxy};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use super::cache::Cache;
use super::local_blob::PackedBlob;
use super::web::{Refused, Reply, Web};
use crate::codes;
use crate::console::note;
use crate::gcp::objects;
use crate::spec::RemoteUrl;
use crate::text::printable;

pub const LARGEST_DOWNLOAD: u64 = 1 << 40;
/// A try that gets this much further does not count as a failed one.
const PROGRESS_BYTES: u64 = 64 << 10;

pub struct Download<'a> {
    pub cache: &'a Cache,
    /// As the spec has it.
    pub text: &'a str,
    pub url: &'a RemoteUrl,
    /// The bundle's own, which is tried when the server cannot be reached in the usual way.
    pub proxy: Option<&'a Proxy>,
    /// The caller compares the result with it.
    pub pin: Option<Digest>,
}

impl Download<'_> {
    pub fn run(&self) -> Result<PackedBlob> {
        let shown = printable(&self.url.to_string()).into_owned();
        note!("Downloading {shown}");
        self.fill_and_adopt()
            .with_code(codes::DOWNLOAD_FAILED, || format!("cannot download {shown}"))
    }

    fn fill_and_adopt(&self) -> Result<PackedBlob> {
        let path = self.cache.partial_download(self.text);
        loop {
            let open = File::options().write(true).create(true).truncate(false).open(&path);
            let mut file = open.with_code(codes::LOCAL_FILE, || self.cache.cannot_write())?;
            // Another bootpack may be downloading it, and renames the file when it is done.
            let _ = file.lock();
            if let Some(done) = self.pin.and_then(|pin| self.cache.get(&pin)) {
                return Ok(done);
            } else if path.metadata().map(|it| it.ino()).ok() != Some(file.metadata()?.ino()) {
                continue;
            }
            let was_resumed = self.fill(&mut file).inspect_err(|_| {
                if file.metadata().is_ok_and(|found| found.len() == 0) {
                    let _ = fs::remove_file(&path);
                }
            })?;
            let blob = self.cache.adopt(&path)?;
            // Pieces of two versions would look like a change upstream, with a hash of neither.
            if !was_resumed || self.pin.is_none_or(|pin| pin == blob.blob.sha256) {
                return Ok(blob);
            }
            return Self { pin: None, ..*self }.fill_and_adopt();
        }
    }

    /// Returns whether the file came in several pieces.
    fn fill(&self, file: &mut File) -> Result<bool> {
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
        let pauses = pauses.with_max_times(4);
        let (mut pauses_left, mut furthest, mut proxy) =
            (pauses.build(), file.metadata()?.len(), None);
        loop {
            let error = match self.attempt(file, proxy) {
                Ok(start) => return Ok(start > 0),
                Err(error) => error,
            };
            let reached = file.metadata()?.len();
            if reached >= furthest + PROGRESS_BYTES {
                (pauses_left, furthest) = (pauses.build(), reached);
            }
            let is_unreachable = error.downcast_ref().is_some_and(reqwest::Error::is_connect);
            match pauses_left.next().filter(|_| !error.is::<Refused>()) {
                Some(pause) => std::thread::sleep(pause),
                None => return Err(error),
            }
            if is_unreachable {
                proxy = self.proxy.filter(|_| proxy.is_none());
            }
        }
    }

    /// Returns the offset from which the file was filled.
    fn attempt(&self, file: &mut File, proxy: Option<&Proxy>) -> Result<u64> {
        let question = ("version of the partial download", self.text);
        let version: Option<String> = self.cache.recall(&question).flatten();
        let may_resume = version.is_some() || self.pin.is_some();
        let offset = if may_resume { file.metadata()?.len() } else { 0 };
        let mut reply = self.request(offset, version.as_deref(), proxy)?;
        let too_large =
            || Refused(format!("it is over the limit of {}", HumanBytes(LARGEST_DOWNLOAD)));
        let cannot_write = |error| Refused(format!("{}: {error}", self.cache.cannot_write()));
        if reply.size.is_some_and(|size| size > LARGEST_DOWNLOAD) {
            return Err(too_large().into());
        }
        file.set_len(reply.start)
            .and(file.seek(SeekFrom::Start(reply.start)))
            .map_err(cannot_write)?;
        self.cache.remember(&question, &reply.version);
        let bar = progress_bar(reply.size).with_position(reply.start);
        let mut buffer = vec![0; 256 << 10];
        while let count @ 1.. = reply.body.read(&mut buffer).context("the download broke off")? {
            file.write_all(&buffer[..count]).map_err(cannot_write)?;
            bar.inc(count as u64);
            if bar.position() > LARGEST_DOWNLOAD {
                return Err(too_large().into());
            }
        }
        Ok(reply.start)
    }

    fn request(&self, offset: u64, version: Option<&str>, proxy: Option<&Proxy>) -> Result<Reply> {
        match self.url {
            RemoteUrl::Web(url) => {
                // With no pin yet, only TLS vouches for the bytes.
                let https_only = self.pin.is_none() && url.scheme() == "https";
                Web::new(proxy.map(|proxy| proxy.url.as_str()), https_only)?
                    .get(url, offset, version)
            }
            // Calls to Google have been retried already.
            RemoteUrl::Object { bucket, name } => read_object(bucket, name, offset, version)
                .map_err(|error| Refused(format!("{error:#}")).into()),
        }
    }
}

pub fn describe_object(bucket: &str, name: &str) -> Result<objects::Object> {
    objects::describe(bucket, name)?.context("there is no such object")
}

fn read_object(bucket: &str, name: &str, offset: u64, version: Option<&str>) -> Result<Reply> {
    let object = describe_object(bucket, name)?;
    let generation = object.generation.to_string();
    let is_plain = object.content_encoding.is_none();
    let can_resume = is_plain && offset < object.size && version == Some(&generation);
    let start = if can_resume { offset } else { 0 };
    let body = Box::new(objects::download_generation(bucket, name, object.generation, start)?);
    Ok(Reply { body, start, size: is_plain.then_some(object.size), version: Some(generation) })
}

/// It shows only on a terminal.
pub fn progress_bar(size: Option<u64>) -> ProgressBar {
    let (bar, template) = match size {
        Some(size) => (ProgressBar::new(size), "{bar:30} {bytes}/{total_bytes} {bytes_per_sec}"),
        None => (ProgressBar::no_length(), "{bytes} {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are fixed");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
