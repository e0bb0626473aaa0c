//! Answers one request from the library.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};
use bootpack_bundle::recording::Reply;

use crate::exchange::{Exchange, PassedOn, headers_of, refuse, status_line};
use crate::library::Problem;
use crate::message::{Request, Slice, write_head};
use crate::tools::{self, Rule};
use crate::upstream::Duplex;
use crate::{fetch, git, url};

/// Returns whether the connection can take another request.
pub fn answer(exchange: Exchange, client: &mut BufReader<impl Duplex>) -> Result<bool> {
    let Exchange { library, request, url, .. } = &exchange;
    if tools::follows(&url.to_string(), Rule::Absent) {
        refuse(client.get_mut(), 404, "Not Found")?;
        return Ok(false);
    }
    if let Some(repository) = git::repository(&exchange)
        && git::answer(&exchange, &repository, client)?
    {
        return Ok(false);
    }
    let client = client.get_mut();
    let key = exchange.key().text;
    let shown = url::shown(&key);
    if !matches!(request.method.as_str(), "GET" | "HEAD") || request.has_body() {
        return exchange.fail(Problem::Unrecordable(format!("{} {shown}", request.method)), client);
    }
    let mut passed_on = PassedOn::new(&mut *client, request);
    let found = library.in_turn(&key, || match (library.find(&key), &library.recorder) {
        (known, Some(recorder)) => {
            fetch::reply(&exchange, recorder, &key, known, &mut passed_on).map(Some)
        }
        (known, None) => Ok(known.filter(|reply| reply.git.is_none())),
    });
    let has_begun = passed_on.has_begun;
    let opened = found.and_then(|found| {
        let Some(reply) = found else { return Ok(None) };
        let open = |blob| anyhow::Ok(File::open(library.store.body(blob)?)?);
        let body = reply.body.as_ref().map(open).transpose()?;
        Ok(Some((reply, body)))
    });
    match opened.with_context(|| format!("cannot answer the request for {shown}")) {
        // A client must fail as it would have without us, and an HTTP error is a success to curl.
        Ok(Some((reply, _))) if fetch::why_unreachable(&reply).is_some() => {
            anyhow::bail!("the server is down")
        }
        Ok(Some(_)) if has_begun => Ok(request.keeps_open),
        Ok(Some((reply, body))) => {
            send(request, &reply, body, client)?;
            Ok(request.keeps_open)
        }
        Ok(None) => exchange.fail(Problem::NotRecorded(shown), client),
        Err(error) if has_begun => {
            library.note(Problem::Failed(error));
            anyhow::bail!("the reply cannot be finished")
        }
        Err(error) => exchange.fail(Problem::Failed(error), client),
    }
}

fn send(
    request: &Request,
    reply: &Reply,
    body: Option<File>,
    client: &mut impl Write,
) -> Result<()> {
    let headers = headers_of(request, reply);
    let (Some(mut body), Some(blob)) = (body, &reply.body) else {
        return Ok(write_head(
            client,
            &status_line(reply.status),
            &headers.with("content-length", 0),
        )?);
    };
    // The start of the file that such a client has may be that of another version.
    let range = request.headers.get("range").filter(|_| request.headers.get("if-range").is_none());
    let size = blob.size;
    let (status, part, headers) = match Slice::of(range, size) {
        Slice::Whole => (200, 0..size, headers),
        Slice::Part(part) => {
            let range = format!("bytes {}-{}/{size}", part.start, part.end - 1);
            (206, part, headers.with("content-range", range))
        }
        Slice::BeyondTheEnd => {
            (416, 0..0, headers.with("content-range", format!("bytes */{size}")))
        }
    };
    let length = part.end - part.start;
    write_head(client, &status_line(status), &headers.with("content-length", length))?;
    if request.method == "GET" {
        body.seek(SeekFrom::Start(part.start))?;
        io::copy(&mut BufReader::with_capacity(64 << 10, body.take(length)), client)?;
    }
    Ok(client.flush()?)
}
