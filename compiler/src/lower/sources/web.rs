//! One request for a file on the web.

use std::io::{self, Read};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{
    ACCEPT_ENCODING, CONTENT_RANGE, DATE, ETAG, HeaderName, IF_RANGE, LAST_MODIFIED, RANGE,
    RETRY_AFTER,
};
use reqwest::{Client, Response, StatusCode};
use tokio::runtime::{Builder, Runtime};
use url::Url;

use super::reply::{Failure, Reply, Version};
use crate::gcp;

const LONGEST_WAIT: Duration = Duration::from_secs(300);

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

pub struct Web {
    client: Client,
    runtime: &'static Runtime,
}

impl Web {
    /// Without `proxy`, the environment's is used. `https_only` also holds for redirects.
    pub fn new(proxy: Option<&str>, https_only: bool) -> Result<Self> {
        let mut builder =
            gcp::client_builder(gcp::stall_limit()).https_only(https_only).cookie_store(true);
        if let Some(proxy) = proxy {
            builder = builder.proxy(reqwest::Proxy::all(proxy).map_err(translate)?);
        }
        let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("{error}"))?;
        // Ranges and a publisher's hash are of the bytes as they are sent.
        let client = builder.no_gzip().no_brotli().no_zstd().no_deflate().build();
        Ok(Self { client: client.map_err(translate)?, runtime })
    }

    /// Gives the bytes from `offset` on if the file is still the `known` version, and else from its
    /// start.
    pub fn get(&self, url: &Url, offset: u64, known: &Version) -> Result<Reply> {
        let reply = self.send(url, offset, known)?;
        let status = reply.status();
        if offset > 0 && status == StatusCode::RANGE_NOT_SATISFIABLE {
            return self.get(url, 0, known);
        } else if !matches!(status, StatusCode::OK | StatusCode::PARTIAL_CONTENT) {
            return Err(refusal(&reply));
        }
        let Some((start, version)) = place_of(&reply, offset, known) else {
            if offset > 0 {
                return self.get(url, 0, known);
            }
            let problem =
                "the server sent a part of the file, and did not say how large the whole is";
            return Err(Failure::Final(problem.to_owned()).into());
        };
        let body = Box::new(Body { reply, runtime: self.runtime, unread: Bytes::new() });
        Ok(Reply { body, start, version })
    }

    fn send(&self, url: &Url, offset: u64, known: &Version) -> Result<Response> {
        let mut request = self.client.get(url.clone()).header(ACCEPT_ENCODING, "identity");
        if offset > 0 {
            request = request.header(RANGE, format!("bytes={offset}-"));
            if let Some(validator) = known.validator() {
                request = request.header(IF_RANGE, validator);
            }
        }
        self.runtime.block_on(async { request.send().await }).map_err(translate)
    }
}

fn header(reply: &Response, name: HeaderName) -> Option<&str> {
    reply.headers().get(name)?.to_str().ok()
}

/// Where the body starts, and in which version. `None` if it cannot be used after `offset` bytes of
/// the `known` version. Many servers ignore `If-Range`, so the reply itself has to show that.
fn place_of(reply: &Response, offset: u64, known: &Version) -> Option<(u64, Version)> {
    let (start, size) = match header(reply, CONTENT_RANGE).and_then(parse_range) {
        Some(range) => range,
        None if reply.status() == StatusCode::OK => (0, reply.content_length()),
        None => return None,
    };
    let mut version = Version {
        tag: header(reply, ETAG).map(str::to_owned),
        modified: None,
        size,
        is_gzipped: gcp::is_gzipped(reply),
    };
    if version.validator().is_none() {
        // A file that has changed in this second can change again, and keep its time.
        let modified =
            header(reply, LAST_MODIFIED).filter(|time| Some(*time) != header(reply, DATE));
        version.modified = modified.map(str::to_owned);
    }
    let has_known_name = Version { size: known.size, ..version.clone() } == *known;
    if offset > 0 && has_known_name && (start > 0 || known.validator().is_some()) {
        if size.zip(known.size).is_some_and(|(now, before)| now != before) {
            return None;
        }
        version.size = size.or(known.size);
    }
    let has_an_end = version.size.is_some() || reply.status() == StatusCode::OK;
    (has_an_end && (start == 0 || (start == offset && has_known_name))).then_some((start, version))
}

/// The first byte and the whole file's size, from `bytes FIRST-LAST/SIZE`.
fn parse_range(text: &str) -> Option<(u64, Option<u64>)> {
    let (first, rest) = text.strip_prefix("bytes ")?.split_once('-')?;
    Some((first.trim().parse().ok()?, rest.split_once('/')?.1.trim().parse().ok()))
}

fn refusal(reply: &Response) -> anyhow::Error {
    let status = reply.status();
    let message = format!("the server answered {status}");
    if !status.is_server_error() && !matches!(status.as_u16(), 408 | 429) {
        return Failure::Final(message).into();
    }
    match wanted_pause(reply) {
        Some(pause) if pause > LONGEST_WAIT => {
            let pause = humantime::format_duration(pause);
            Failure::Final(format!("{message}, and asks to be left alone for {pause}")).into()
        }
        Some(pause) => Failure::Busy(message, pause).into(),
        None => anyhow!(message),
    }
}

/// `Retry-After` holds seconds, or a time on the server's clock.
fn wanted_pause(reply: &Response) -> Option<Duration> {
    let text = header(reply, RETRY_AFTER)?.trim();
    let parse_time = |text| DateTimeParser::new().parse_timestamp(text).ok();
    let until_then = || {
        let now = header(reply, DATE).and_then(parse_time).unwrap_or_else(Timestamp::now);
        (parse_time(text)?.as_second() - now.as_second()).try_into().ok()
    };
    text.parse().ok().or_else(until_then).map(Duration::from_secs)
}

fn translate(error: reqwest::Error) -> anyhow::Error {
    let is_final = error.is_redirect() || error.is_builder();
    let is_unreachable = error.is_connect();
    // The URL can hold a credential.
    let message = format!("{:#}", anyhow::Error::new(error.without_url()));
    match (is_final, is_unreachable) {
        (true, _) => Failure::Final(message).into(),
        (false, true) => Failure::Unreachable(message).into(),
        (false, false) => anyhow!(message),
    }
}

struct Body {
    reply: Response,
    runtime: &'static Runtime,
    unread: Bytes,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let piece = self.runtime.block_on(self.reply.chunk());
            match piece.map_err(|error| io::Error::other(error.without_url()))? {
                Some(piece) => self.unread = piece,
                None => return Ok(0),
            }
        }
        (&self.unread.split_to(buffer.len().min(self.unread.len()))[..]).read(buffer)
    }
}
