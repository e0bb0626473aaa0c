//! Reading HTTP/1.1 requests.

use std::io::{self, BufRead, Read};
use std::net::SocketAddr;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::reply::Reply;

pub(super) struct Request {
    pub method: String,
    /// Still percent-encoded.
    pub path: String,
    pub query: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    /// Empty for an upload, whose content is streamed.
    pub body: Vec<u8>,
    /// Where it arrived. Its Host header may name Google, which no reply must send a client to.
    pub server: SocketAddr,
}

impl Request {
    /// Reads up to the body. None when the client has left.
    pub fn read_head(reader: &mut impl BufRead, server: SocketAddr) -> io::Result<Option<Self>> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if reader.read_until(b'\n', &mut head)? == 0 {
                return Ok(None);
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let target = parsed.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let header = |header: &httparse::Header| {
            (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        };
        Ok(Some(Self {
            method: parsed.method.unwrap_or_default().to_owned(),
            path: path.to_owned(),
            query: parse_form(query),
            headers: parsed.headers.iter().map(header).collect(),
            body: Vec::new(),
            server,
        }))
    }

    pub fn header(&self, lower_case_name: &str) -> Option<&str> {
        find(&self.headers, lower_case_name)
    }

    pub fn remove_header(&mut self, lower_case_name: &str) {
        self.headers.retain(|(name, _)| name != lower_case_name);
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        find(&self.query, name)
    }

    pub fn required(&self, name: &str) -> Result<&str, Reply> {
        let missing = || Reply::error(400, "required", format!("Required parameter: {name}"));
        self.param(name).ok_or_else(missing)
    }

    pub fn segments(&self) -> Vec<String> {
        self.path.split('/').skip(1).map(decode).collect()
    }

    pub fn json(&self) -> Result<Value, Reply> {
        if !self.header("content-type").is_some_and(|kind| kind.starts_with("application/json")) {
            return Err(Reply::invalid("The body must be application/json."));
        }
        parse_json(&self.body)
    }
}

pub(super) fn parse_json(bytes: &[u8]) -> Result<Value, Reply> {
    let parsed = serde_json::from_slice(bytes).ok().filter(Value::is_object);
    parsed.ok_or_else(|| Reply::error(400, "parseError", "Parse Error"))
}

pub(super) fn parse_form(text: &str) -> Vec<(String, String)> {
    let pair = |pair: &str| {
        let pair = pair.replace('+', " ");
        let (key, value) = pair.split_once('=').unwrap_or((&pair, ""));
        (decode(key), decode(value))
    };
    text.split('&').filter(|pair| !pair.is_empty()).map(pair).collect()
}

pub(super) fn find<'a>(pairs: &'a [(String, String)], name: &str) -> Option<&'a str> {
    pairs.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// A request's body, by length or in chunks. One that ends early is an error.
pub(super) struct Body<R> {
    reader: R,
    /// In the whole body, or in this chunk.
    left: u64,
    more_chunks: bool,
    pub received: u64,
    pub cut_after: Option<u64>,
}

impl<R: BufRead> Body<R> {
    pub fn new(request: &Request, reader: R) -> Self {
        let left = request.header("content-length").and_then(|text| text.parse().ok());
        let more_chunks = request.header("transfer-encoding") == Some("chunked");
        Self { reader, left: left.unwrap_or(0), more_chunks, received: 0, cut_after: None }
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.reader.read_line(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line.trim().to_owned()),
        }
    }

    fn next_chunk(&mut self) -> io::Result<()> {
        if self.received > 0 {
            self.line()?;
        }
        self.left = u64::from_str_radix(&self.line()?, 16).map_err(io::Error::other)?;
        if self.left == 0 {
            self.more_chunks = false;
            while !self.line()?.is_empty() {}
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Body<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 && self.more_chunks {
            self.next_chunk()?;
        }
        if self.left == 0 || buffer.is_empty() {
            return Ok(0);
        }
        let allowed = self.cut_after.map_or(self.left, |cut| self.left.min(cut - self.received));
        let count = self.reader.by_ref().take(allowed).read(buffer)?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.left -= count as u64;
        self.received += count as u64;
        Ok(count)
    }
}
