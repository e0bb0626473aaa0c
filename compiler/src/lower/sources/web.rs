//! One request for a file on the web.

use std::io::{self, Read};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_RANGE, ETAG, IF_RANGE, LAST_MODIFIED, RANGE};
use reqwest::{Client, Response, StatusCode};
use tokio::runtime::{Builder, Runtime};
use url::Url;

use crate::gcp;

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

/// A file, or the rest of one.
pub struct Reply {
    pub body: Box<dyn Read>,
    /// Where in the file the body starts.
    pub start: u64,
    pub size: Option<u64>,
    /// What names this version of the file, if the server says.
    pub version: Option<String>,
}

/// A failure that another try cannot cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

pub struct Web {
    client: Client,
    runtime: &'static Runtime,
}

impl Web {
    /// Without `proxy`, the environment's is used. `https_only` also holds for redirects.
    pub fn new(proxy: Option<&str>, https_only: bool) -> Result<Self> {
        let mut builder = gcp::client_builder(gcp::stall_limit()).https_only(https_only);
        if let Some(proxy) = proxy {
            builder = builder.proxy(reqwest::Proxy::all(proxy)?);
        }
        let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("{error}"))?;
        // The pin is of the bytes as they are sent, as curl saves them.
        Ok(Self { client: builder.no_gzip().no_brotli().no_zstd().no_deflate().build()?, runtime })
    }

    /// Asks for the bytes from `offset` on, provided that the file still has that `version`.
    pub fn get(&self, url: &Url, offset: u64, version: Option<&str>) -> Result<Reply> {
        let mut request = self.client.get(url.clone()).header(ACCEPT_ENCODING, "identity");
        if offset > 0 {
            request = request.header(RANGE, format!("bytes={offset}-"));
            request = version.into_iter().fold(request, |it, version| it.header(IF_RANGE, version));
        }
        let reply = self.runtime.block_on(async { request.send().await }).map_err(|error| {
            let is_final = error.is_redirect() || error.is_builder();
            // The URL can hold a credential.
            let error = anyhow::Error::new(error.without_url());
            if is_final { Refused(format!("{error:#}")).into() } else { error }
        })?;
        let header = |name| Some(reply.headers().get(name)?.to_str().ok()?.to_owned());
        let is_the_rest =
            header(CONTENT_RANGE).is_some_and(|it| it.starts_with(&format!("bytes {offset}-")));
        let start = match reply.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT if is_the_rest => offset,
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE if offset > 0 => {
                return self.get(url, 0, None);
            }
            status if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                return Err(anyhow!("the server answered {status}"));
            }
            status => return Err(Refused(format!("the server answered {status}")).into()),
        };
        let version = header(ETAG).filter(|tag| !tag.starts_with("W/")).or(header(LAST_MODIFIED));
        let size = reply.content_length().map(|rest| start.saturating_add(rest));
        let body = Box::new(Body { reply, runtime: self.runtime, unread: Bytes::new() });
        Ok(Reply { body, start, size, version })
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
