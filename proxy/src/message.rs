//! Reading and writing HTTP/1.1 messages, within bounds.

use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, Result, ensure};

const HEAD_BYTES: u64 = 64 << 10;
const MOST_HEADERS: usize = 128;
const CHUNK_LINE_BYTES: u64 = 1 << 10;
/// These describe one connection, and are not passed on to the next.
const OF_THE_CONNECTION: [&str; 5] =
    ["connection", "host", "keep-alive", "proxy-authorization", "proxy-connection"];

/// Names are in lower case.
#[derive(Debug, Clone, Default)]
pub struct Headers(pub Vec<(String, String)>);

#[derive(Debug)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub headers: Headers,
    /// The client can send another request on this connection.
    pub keeps_open: bool,
}

pub struct Response {
    pub status: u16,
    pub headers: Headers,
}

impl Headers {
    fn of(parsed: &[httparse::Header]) -> Self {
        let owned = |header: &httparse::Header| {
            let value = String::from_utf8_lossy(header.value);
            (header.name.to_ascii_lowercase(), value.trim().to_owned())
        };
        Self(parsed.iter().map(owned).collect())
    }

    pub fn get(&self, wanted: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.retain(|(other, _)| other != name);
        self.0.push((name.to_owned(), value.to_string()));
        self
    }

    /// For one request to `authority`, on a connection of its own.
    pub fn passed_on(&self, authority: &str) -> Self {
        let kept = self.0.iter().filter(|(name, _)| !OF_THE_CONNECTION.contains(&name.as_str()));
        Self(kept.cloned().collect()).with("host", authority).with("connection", "close")
    }

    /// `None` for a body in chunks, or one that ends with its connection.
    pub fn length(&self) -> Result<Option<u64>> {
        let length = self.get("content-length").filter(|_| !self.is_chunked());
        length.map(|text| text.parse().context("its Content-Length is no number")).transpose()
    }

    pub fn is_chunked(&self) -> bool {
        self.get("transfer-encoding").is_some_and(|value| value.eq_ignore_ascii_case("chunked"))
    }
}

impl Request {
    /// `None` if the client has closed the connection instead.
    pub fn read(input: &mut impl BufRead) -> Result<Option<Self>> {
        let Some(head) = read_head(input)? else { return Ok(None) };
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        ensure!(parsed.parse(&head)?.is_complete(), "the request ends early");
        let headers = Headers::of(parsed.headers);
        let closes = ["connection", "proxy-connection"]
            .iter()
            .any(|name| headers.get(name).is_some_and(|value| value.eq_ignore_ascii_case("close")));
        Ok(Some(Self {
            method: parsed.method.unwrap_or_default().to_owned(),
            target: parsed.path.unwrap_or_default().to_owned(),
            keeps_open: parsed.version == Some(1) && !closes,
            headers,
        }))
    }

    pub fn has_body(&self) -> bool {
        self.headers.is_chunked() || self.headers.length().map_or(true, |length| length > Some(0))
    }
}

impl Response {
    pub fn read(input: &mut impl BufRead) -> Result<Self> {
        let head = read_head(input)?.context("the server closed the connection")?;
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut parsed = httparse::Response::new(&mut headers);
        ensure!(parsed.parse(&head)?.is_complete(), "the reply ends early");
        Ok(Self { status: parsed.code.unwrap_or_default(), headers: Headers::of(parsed.headers) })
    }
}

fn read_head(input: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    let mut head = Vec::new();
    let mut input = input.take(HEAD_BYTES);
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        let count = match input.read_until(b'\n', &mut head) {
            // Few clients end an idle TLS connection in order.
            Err(_) if head.is_empty() => 0,
            count => count?,
        };
        if count == 0 {
            ensure!(input.limit() > 0, "its head is over {} KiB", HEAD_BYTES >> 10);
            break;
        }
    }
    Ok((!head.is_empty()).then_some(head))
}

pub fn write_head(output: &mut impl Write, first_line: &str, headers: &Headers) -> io::Result<()> {
    let mut head = format!("{first_line}\r\n");
    for (name, value) in &headers.0 {
        // A recorded header comes from a file that people edit.
        head += &format!("{name}: {value}").replace(['\r', '\n'], " ");
        head += "\r\n";
    }
    head += "\r\n";
    output.write_all(head.as_bytes())?;
    output.flush()
}

/// A message's body. Reading it fails if it ends before its head said that it would.
pub struct Body<R> {
    input: R,
    /// What is left of the body, or of its present chunk. Unset: all until the connection ends.
    left: Option<u64>,
    has_more_chunks: bool,
}

impl<R: BufRead> Body<R> {
    pub fn new(input: R, headers: &Headers) -> Result<Self> {
        let has_more_chunks = headers.is_chunked();
        let left = if has_more_chunks { Some(0) } else { headers.length()? };
        Ok(Self { input, left, has_more_chunks })
    }

    fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.input).take(CHUNK_LINE_BYTES).read_until(b'\n', &mut line)?;
        Ok(line)
    }

    fn next_chunk(&mut self) -> io::Result<u64> {
        let mut line = self.line()?;
        // This is the end of the chunk before.
        if line == b"\r\n" {
            line = self.line()?;
        }
        let has_digits = line.first().is_some_and(u8::is_ascii_hexdigit);
        match httparse::parse_chunk_size(&line) {
            Ok(httparse::Status::Complete((_, size))) if has_digits => Ok(size),
            _ => Err(io::Error::other("a chunk of the body is malformed")),
        }
    }
}

impl<R: BufRead> Read for Body<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == Some(0) && self.has_more_chunks {
            let size = self.next_chunk()?;
            self.left = Some(size);
            self.has_more_chunks = size > 0;
            if size == 0 {
                // Closing a connection with unread bytes would reset it.
                self.line()?;
            }
        }
        let Some(left) = self.left else { return self.input.read(buffer) };
        let count = (&mut self.input).take(left).read(buffer)?;
        if count == 0 && left > 0 && !buffer.is_empty() {
            return Err(io::Error::other("the body ends early"));
        }
        self.left = Some(left - count as u64);
        Ok(count)
    }
}

/// The part of a body that a `Range` header asks for.
#[derive(Debug, PartialEq, Eq)]
pub enum Slice {
    Whole,
    Part(std::ops::Range<u64>),
    BeyondTheEnd,
}

impl Slice {
    /// A server may send the whole body for any range, so that stands for all that is unusual.
    pub fn of(range: Option<&str>, size: u64) -> Self {
        let bounds = range.and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
        let Some((first, last)) = bounds else { return Self::Whole };
        let part = match (first.parse::<u64>(), last.parse::<u64>()) {
            (Ok(first), Ok(last)) if first <= last => first..last.saturating_add(1).min(size),
            (Ok(first), _) if last.is_empty() => first..size,
            (_, Ok(count)) if first.is_empty() => size.saturating_sub(count)..size,
            _ => return Self::Whole,
        };
        if part.is_empty() { Self::BeyondTheEnd } else { Self::Part(part) }
    }
}
