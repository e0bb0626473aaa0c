//! Media, multipart and resumable uploads.

use std::io::{self, Read, Write};
use std::mem;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bootpack_bundle::layout::url_segment;
use serde_json::{Value, json};

use super::Shared;
use super::buckets::{merge, text};
use super::content::{Content, Spool};
use super::http::{Request, parse_json};
use super::objects::{Object, check_preconditions};
use super::reply::{Outcome, Reply};

/// A resumable upload keeps only whole multiples of this, until its end.
const QUANTUM: u64 = 256 << 10;

/// An object that its writer has been allowed to create.
struct Upload {
    bucket: String,
    settings: Value,
    query: Vec<(String, String)>,
    may_replace: bool,
    server: SocketAddr,
}

pub(super) struct Session {
    upload: Upload,
    received: Spool,
    finished: Option<Value>,
}

impl From<io::Error> for Reply {
    fn from(error: io::Error) -> Self {
        Self::error(500, "backendError", error.to_string())
    }
}

pub(super) fn serve(world: &Shared, request: &mut Request, body: &mut impl Read) -> Outcome {
    if let Some(id) = request.param("upload_id") {
        let session = world.lock().uploads.get(id).cloned();
        let session = session.ok_or_else(|| Reply::not_found(id))?;
        return session.lock().unwrap().resume(world, request, body);
    }
    let (settings, content) = match request.required("uploadType")? {
        "media" => (json!({ "contentType": request.header("content-type") }), Content::read(body)?),
        "multipart" => read_multipart(request, body)?,
        "resumable" => return start_session(world, request, body),
        other => return Err(Reply::invalid(format!("Unknown uploadType {other}."))),
    };
    Ok(Reply::json(&Upload::begin(world, request, settings)?.finish(world, content)?))
}

impl Upload {
    fn begin(world: &Shared, request: &Request, mut settings: Value) -> Result<Self, Reply> {
        let segments = request.segments();
        let bucket = match &segments[..] {
            [.., b, bucket, o] if b == "b" && o == "o" && request.method == "POST" => bucket,
            _ => return Err(Reply::not_found(&request.path)),
        };
        if let Some(name) = request.param("name") {
            settings["name"] = name.into();
        }
        let name = text(&settings["name"]);
        if !(1..=1024).contains(&name.len()) || name.contains(['\r', '\n']) {
            return Err(Reply::invalid("The specified object name is not valid."));
        }
        let world = world.lock();
        world.allow_in(request, "storage.objects.create", bucket, Some(name))?;
        let may_replace =
            world.allow_in(request, "storage.objects.delete", bucket, Some(name)).is_ok();
        check_preconditions(&request.query, world.buckets[bucket].objects.get(name))?;
        let (bucket, query) = (bucket.clone(), request.query.clone());
        Ok(Self { bucket, settings, query, may_replace, server: request.server })
    }

    fn finish(&self, world: &Shared, content: Content) -> Result<Value, Reply> {
        for (key, actual) in
            [("crc32c", &content.crc32c), ("md5Hash", &content.md5.clone().unwrap_or_default())]
        {
            if let Some(given) = self.settings[key].as_str().filter(|given| given != actual) {
                let message = format!("Provided {key} {given:?} doesn't match {actual:?}.");
                return Err(Reply::invalid(message));
            }
        }
        let mut world = world.lock();
        let object = Object::new(&self.bucket, &self.settings, world.next_number(), content);
        let bucket = world.buckets.get_mut(&self.bucket);
        let objects = &mut bucket.ok_or_else(|| Reply::not_found(&self.bucket))?.objects;
        let name = text(&self.settings["name"]);
        check_preconditions(&self.query, objects.get(name))?;
        if let Some(old) = objects.get(name) {
            if !self.may_replace {
                return Err(Reply::error(403, "forbidden", "No storage.objects.delete access."));
            }
            old.check_not_held()?;
        }
        let resource = object.shown_at(self.server);
        objects.insert(name.to_owned(), object);
        Ok(resource)
    }
}

/// Metadata, content, and perhaps more metadata with the checksums.
fn read_multipart(request: &mut Request, body: &mut impl Read) -> Result<(Value, Content), Reply> {
    let malformed = || Reply::invalid("Malformed multipart body.");
    let kind = request.header("content-type").unwrap_or_default();
    let (_, boundary) = kind.split_once("boundary=").ok_or_else(malformed)?;
    let boundary = format!("--{}", boundary.trim_matches(['"', '\'']));
    let mut bytes = Vec::new();
    body.read_to_end(&mut bytes)?;
    let start = position(&bytes, boundary.as_bytes()).ok_or_else(malformed)?;
    let mut rest = &bytes[start + boundary.len()..];
    let newline = if rest.starts_with(b"\r\n") { "\r\n" } else { "\n" };
    let mut take_until = |mark: String| {
        let at = position(rest, mark.as_bytes())?;
        let taken = &rest[..at];
        rest = &rest[at + mark.len()..];
        Some(taken)
    };
    let mut parts = Vec::new();
    while take_until(newline.repeat(2)).is_some() {
        parts.push(take_until(format!("{newline}{boundary}")).ok_or_else(malformed)?);
    }
    let [settings, content, trailers @ ..] = &parts[..] else { return Err(malformed()) };
    request.body = settings.to_vec();
    let mut settings = parse_json(settings)?;
    for trailer in trailers {
        merge(&mut settings, &parse_json(trailer)?);
    }
    Ok((settings, Content::read(*content)?))
}

/// The C library's search stays quick in a debug build, where megabytes would take seconds.
fn position(bytes: &[u8], mark: &[u8]) -> Option<usize> {
    let (start, wanted) = (bytes.as_ptr(), mark.as_ptr());
    // SAFETY: each pointer comes with the length of its own slice, and memmem only reads.
    let found = unsafe { nix::libc::memmem(start.cast(), bytes.len(), wanted.cast(), mark.len()) };
    (!found.is_null()).then(|| found.addr() - start.addr())
}

fn start_session(world: &Shared, request: &mut Request, body: &mut impl Read) -> Outcome {
    body.read_to_end(&mut request.body)?;
    let settings = if request.body.is_empty() { json!({}) } else { request.json()? };
    let upload = Upload::begin(world, request, settings)?;
    let mut world = world.lock();
    let id = world.next_number().to_string();
    let location = format!(
        "http://{}/upload/storage/v1/b/{}/o?uploadType=resumable&name={}&upload_id={id}",
        request.server,
        upload.bucket,
        url_segment(text(&upload.settings["name"])),
    );
    let session = Session { upload, received: Spool::default(), finished: None };
    world.uploads.insert(id, Arc::new(Mutex::new(session)));
    Ok(Reply::text(200, "").with("Location", location))
}

impl Session {
    fn resume(&mut self, world: &Shared, request: &Request, body: &mut impl Read) -> Outcome {
        if let Some(resource) = &self.finished {
            return Ok(Reply::json(resource));
        }
        let malformed = || Reply::invalid("Failed to parse Content-Range header.");
        let header = request.header("content-range").unwrap_or("bytes 0-*/*");
        let parts = header.strip_prefix("bytes ").and_then(|rest| rest.split_once('/'));
        let (range, total) = parts.ok_or_else(malformed)?;
        let mut total = total.parse().ok();
        if let Some((first, last)) = range.split_once('-') {
            let first: u64 = first.parse().map_err(|_| malformed())?;
            let repeated = (self.received.size().checked_sub(first))
                .ok_or_else(|| Reply::invalid("The upload offset exceeds the stored size."))?;
            io::copy(&mut body.take(repeated), &mut io::sink())?;
            let tail = self.receive_whole_quanta(body)?;
            let end = self.received.size() + tail.len() as u64;
            if last == "*" {
                total = total.or(Some(end));
            } else if last.parse::<u64>().map_err(|_| malformed())? + 1 != end {
                return Err(Reply::invalid("The body does not fill its Content-Range."));
            }
            if total == Some(end) {
                self.received.write_all(&tail)?;
            } else if !tail.is_empty() {
                return Err(Reply::invalid("Only the last chunk may be no multiple of 256 KiB."));
            }
        }
        match self.received.size() {
            size if Some(size) == total => self.finish(world, request),
            0 => Ok(Reply::text(308, "")),
            size => Ok(Reply::text(308, "").with("Range", format!("bytes=0-{}", size - 1))),
        }
    }

    /// Returns the bytes that are left over.
    fn receive_whole_quanta(&mut self, body: &mut impl Read) -> io::Result<Vec<u8>> {
        let mut block = Vec::with_capacity(QUANTUM as usize);
        while body.take(QUANTUM).read_to_end(&mut block)? as u64 == QUANTUM {
            self.received.write_all(&block)?;
            block.clear();
        }
        Ok(block)
    }

    fn finish(&mut self, world: &Shared, request: &Request) -> Outcome {
        let hashes = request.header("x-goog-hash").unwrap_or_default().split(',');
        for (name, value) in hashes.filter_map(|hash| hash.trim().split_once('=')) {
            self.upload.settings[if name == "md5" { "md5Hash" } else { name }] = value.into();
        }
        let resource = self.upload.finish(world, mem::take(&mut self.received).finish())?;
        Ok(Reply::json(self.finished.insert(resource)))
    }
}
