//! Asks a real server for a reply, and keeps it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, Result, ensure};
use bootpack_bundle::recording::Reply;
use bootpack_bundle::{Blob, BlobHasher, Digest};
use tempfile::NamedTempFile;

use crate::exchange::{Exchange, PassedOn};
use crate::library::Recorder;
use crate::message::{Body, Headers, Response};
use crate::tools;
use crate::url::{self, Url};

const MOST_BODY_BYTES: u64 = 64 << 30;
/// A private reply up to this size is searched for secrets. Tokens come in small replies.
const SEARCHED_BYTES: u64 = 1 << 20;
const MOST_REDIRECTS: usize = 5;
const KEPT_HEADERS: [&str; 7] = [
    "content-disposition",
    "content-encoding",
    "content-type",
    "etag",
    "link",
    "last-modified",
    "www-authenticate",
];
/// With these, a reply would depend on what the client has already.
const DROPPED_HEADERS: [&str; 7] = [
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "range",
    "upgrade",
];
/// Stands in a redirect in place of its query, which may be signed and will expire.
const TAG: &str = "bootpack-redirect=";
/// Says why a server could not be reached.
const WARNING_HEADER: &str = "warning";

/// The reply to a request while recording. `known` is the one that the library has.
pub fn reply(
    exchange: &Exchange,
    recorder: &Recorder,
    key: &str,
    known: Option<Reply>,
    client: &mut PassedOn<impl Write>,
) -> Result<Reply> {
    let library = exchange.library;
    let whole = Digest::of(exchange.url.to_string());
    let is_other_url = exchange.key().had_credentials
        && *library.state().first_urls.entry(key.to_owned()).or_insert(whole) != whole;
    let Some(known) = known.filter(|known| known.git.is_none()) else {
        return record(exchange, recorder, key, client);
    };
    if is_other_url {
        let reply = record(exchange, recorder, key, client)?;
        library.keep(key, &known);
        let outcome = |reply: &Reply| (reply.body.clone(), reply.headers.get("location").cloned());
        ensure!(
            outcome(&reply) == outcome(&known),
            "two URLs that differ only in a token give different files, and a recording keeps no \
             tokens: add the host to `live_hosts`, or make the files pinned sources"
        );
        return Ok(reply);
    }
    let tag = known.headers.get("location").and_then(|location| Some(location.split_once('?')?.1));
    if let Some(tag) = tag.filter(|tag| !library.state().redirects.contains_key(*tag)) {
        // The redirect is from an earlier run, whose client may not have followed it.
        let now = record(exchange, recorder, key, &mut client.muted())?;
        if now.headers.get("location") != known.headers.get("location") {
            library.state().redirects.remove(tag);
        }
        library.keep(key, &known);
    }
    Ok(known)
}

/// `None` for a reply that came from its server.
pub fn why_unreachable(reply: &Reply) -> Option<&str> {
    reply.headers.get(WARNING_HEADER).map(String::as_str)
}

fn record(
    exchange: &Exchange,
    recorder: &Recorder,
    key: &str,
    client: &mut PassedOn<impl Write>,
) -> Result<Reply> {
    let library = exchange.library;
    let mask = |text: &str| library.store.mask(text);
    let mut url = exchange.url.clone();
    let mut reply = Reply { is_private: exchange.has_credentials(), ..blank(502) };
    let tagged = url.query.as_ref().and_then(|tag| library.state().redirects.get(tag).cloned());
    if let Some((query, is_private)) = tagged {
        url.query = query;
        reply.is_private |= is_private;
    }
    ensure!(
        url.query.as_ref().is_none_or(|query| !query.starts_with(TAG)),
        "the redirect that led there has changed since it was recorded: record with --update"
    );
    let unreachable = |error: anyhow::Error| {
        let headers = BTreeMap::from([(WARNING_HEADER.to_owned(), mask(&format!("{error:#}")))]);
        Reply { headers, ..blank(502) }
    };
    let reply = match ask(exchange, recorder, url) {
        Err(error) => unreachable(error),
        Ok((Response { status, headers }, connection)) => {
            reply.status = status;
            let kept = headers.0.iter().filter(|(name, _)| KEPT_HEADERS.contains(&name.as_str()));
            reply.headers.extend(kept.map(|(name, value)| (name.clone(), mask(value))));
            if reply.is_private {
                // Its URLs may repeat the request's credentials.
                reply.headers.remove("link");
            }
            if let Some(location) = headers.get("location").filter(|_| is_redirect(status)) {
                let location = tagged_location(exchange, key, location, reply.is_private);
                reply.headers.insert("location".to_owned(), location);
            }
            if status != 200 {
                // Nothing of such a reply needs consent, unless it tells where a file is.
                Reply { is_private: reply.is_private && is_redirect(status), ..reply }
            } else {
                match keep_body(exchange, recorder, &reply, &headers, connection, client)? {
                    Ok(blob) => Reply { body: Some(blob), ..reply },
                    Err(error) => unreachable(error),
                }
            }
        }
    };
    library.keep(key, &reply);
    Ok(reply)
}

pub fn blank(status: u16) -> Reply {
    let headers = BTreeMap::new();
    Reply {
        step: String::new(),
        status,
        body: None,
        headers,
        git: None,
        package: None,
        is_private: false,
    }
}

fn is_redirect(status: u16) -> bool {
    (300..400).contains(&status)
}

/// Follows the redirects that cannot be kept: those to a live host, and those with a secret.
pub fn ask(
    exchange: &Exchange,
    recorder: &Recorder,
    mut url: Url,
) -> Result<(Response, impl BufRead + use<>)> {
    let mask = |text: &str| exchange.library.store.mask(text);
    let mut headers = exchange.request.headers.clone().with("accept-encoding", "identity");
    headers.0.retain(|(name, _)| !DROPPED_HEADERS.contains(&name.as_str()));
    if let Some(accept) = exchange.request.headers.get("accept") {
        headers = headers.with("accept", tools::accept_to_send(accept));
    }
    for _ in 0..MOST_REDIRECTS {
        let (response, connection) =
            recorder.upstream.get(&url, &headers, &exchange.library.trust()?)?;
        let location = response.headers.get("location").filter(|_| is_redirect(response.status));
        let Some(location) = location else { return Ok((response, connection)) };
        let place = location.split('?').next().unwrap_or_default();
        let has_secret = url::masked(place, &mask) != place
            || place.split('/').nth(2).is_some_and(|authority| authority.contains('@'));
        let next = Url::parse(location, location.starts_with('/').then_some(&url.origin));
        match next {
            Ok(next) if has_secret || (exchange.is_live)(&next.origin) => {
                ensure!(
                    next.origin.is_secure || !url.origin.is_secure,
                    "it redirects to plain HTTP"
                );
                if next.origin != url.origin {
                    headers.0.retain(|header| !url::is_credential(header, &mask));
                }
                url = next;
            }
            _ => {
                ensure!(!has_secret, "it redirects to a place whose name holds a secret");
                return Ok((response, connection));
            }
        }
    }
    anyhow::bail!("it redirects more than {MOST_REDIRECTS} times")
}

fn tagged_location(exchange: &Exchange, key: &str, location: &str, is_private: bool) -> String {
    let location = location.split('#').next().unwrap_or_default();
    let (place, query) =
        location.split_once('?').map_or((location, None), |(place, query)| (place, Some(query)));
    if query.is_none() && !is_private {
        return place.to_owned();
    }
    let tag = format!("{TAG}{}", Digest::of(key).short());
    let meaning = (query.map(str::to_owned), is_private);
    exchange.library.state().redirects.insert(tag.clone(), meaning);
    format!("{place}?{tag}")
}

/// The inner error is the server's, and the outer one is this machine's.
fn keep_body(
    exchange: &Exchange,
    recorder: &Recorder,
    reply: &Reply,
    headers: &Headers,
    connection: impl BufRead,
    client: &mut PassedOn<impl Write>,
) -> Result<Result<Blob>> {
    let (length, mut body) =
        match headers.length().and_then(|length| Ok((length, Body::new(connection, headers)?))) {
            Ok(both) => both,
            Err(error) => return Ok(Err(error)),
        };
    let mut file = NamedTempFile::new_in(&recorder.folder)?;
    length.inspect(|&length| client.begin(reply, length));
    let mut buffer = vec![0; 64 << 10];
    let mut size = 0;
    loop {
        let count = match body.read(&mut buffer) {
            Ok(0) => break,
            Ok(count) => count,
            Err(error) => return Ok(Err(error).context("the reply broke off")),
        };
        size += count as u64;
        ensure!(size <= MOST_BODY_BYTES, "it is over the limit of {} GiB", MOST_BODY_BYTES >> 30);
        file.write_all(&buffer[..count])?;
        client.send(&buffer[..count]);
    }
    if reply.is_private && size <= SEARCHED_BYTES {
        let text = String::from_utf8_lossy(&std::fs::read(&file)?).into_owned();
        let token = exchange
            .request
            .headers
            .get("authorization")
            .and_then(|value| value.rsplit(' ').next());
        ensure!(
            exchange.library.store.mask(&text) == text
                && token.is_none_or(|token| !text.contains(token)),
            "its reply holds a secret, and so cannot be recorded: add the host to `live_hosts`"
        );
    }
    keep_file(recorder, file).map(Ok)
}

/// Gives a finished body its name.
pub fn keep_file(recorder: &Recorder, file: NamedTempFile) -> Result<Blob> {
    let mut hasher = BlobHasher::default();
    io::copy(&mut file.reopen()?, &mut hasher)?;
    let blob = hasher.finish();
    file.persist(recorder.folder.join(blob.sha256.to_string()))?;
    Ok(blob)
}
