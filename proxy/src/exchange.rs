//! One request, and the heads of the replies to it.

use std::io::{self, Write};

use anyhow::Result;
use bootpack_bundle::recording::Reply;

use crate::library::{Library, Problem};
use crate::message::{Headers, Request, write_head};
use crate::tools;
use crate::url::{self, Key, Origin, Url};

pub struct Exchange<'a> {
    pub library: &'a Library,
    pub is_live: &'a dyn Fn(&Origin) -> bool,
    pub request: Request,
    pub url: Url,
}

impl Exchange<'_> {
    pub fn key(&self) -> Key {
        let accept = tools::accept_to_send(self.request.headers.get("accept").unwrap_or_default());
        self.url.key(accept, &|text| self.library.store.mask(text))
    }

    /// The headers that hold some.
    pub fn credentials(&self) -> Vec<(String, String)> {
        let mut headers = self.request.headers.passed_on("").0;
        headers.retain(|header| url::is_credential(header, &|text| self.library.store.mask(text)));
        headers
    }

    pub fn has_credentials(&self) -> bool {
        self.key().had_credentials || !self.credentials().is_empty()
    }

    /// Fails the step, and tells the client. An empty body leaves `curl | bash` nothing to run.
    pub fn fail(&self, problem: Problem, client: &mut impl Write) -> Result<bool> {
        self.library.note(problem);
        refuse(client, 403, "Refused by bootpack")?;
        Ok(false)
    }
}

/// Sends a body to the client while it is being recorded, since clients give up on a silent server.
pub struct PassedOn<'a, W> {
    client: W,
    request: &'a Request,
    pub has_begun: bool,
}

impl<'a, W: Write> PassedOn<'a, W> {
    pub fn new(client: W, request: &'a Request) -> Self {
        Self { client, request, has_begun: false }
    }

    /// For a reply that the client is not to get.
    pub fn muted(&self) -> PassedOn<'_, io::Sink> {
        PassedOn::new(io::sink(), self.request)
    }

    pub fn begin(&mut self, reply: &Reply, length: u64) {
        if self.request.method == "GET" && self.request.headers.get("range").is_none() {
            self.has_begun = true;
            let headers = headers_of(self.request, reply).with("content-length", length);
            let _ = write_head(&mut self.client, &status_line(200), &headers);
        }
    }

    /// The recording goes on when the client has gone.
    pub fn send(&mut self, bytes: &[u8]) {
        if self.has_begun {
            let _ = self.client.write_all(bytes).and_then(|()| self.client.flush());
        }
    }
}

pub fn headers_of(request: &Request, reply: &Reply) -> Headers {
    let headers = Headers(reply.headers.clone().into_iter().collect());
    let connection = if request.keeps_open { "keep-alive" } else { "close" };
    headers
        .with("accept-ranges", "bytes")
        .with("cache-control", "no-cache")
        .with("connection", connection)
}

pub fn status_line(status: u16) -> String {
    let code = http::StatusCode::from_u16(status).ok();
    format!(
        "HTTP/1.1 {status} {}",
        code.and_then(|code| code.canonical_reason()).unwrap_or("Unknown")
    )
}

pub fn refuse(client: &mut impl Write, status: u16, reason: &str) -> io::Result<()> {
    let headers = Headers::default().with("content-length", 0).with("connection", "close");
    write_head(client, &format!("HTTP/1.1 {status} {reason}"), &headers)
}
