//! Reading an object as a stream that survives broken connections.

use std::io::{self, Read};

use anyhow::{Result, ensure};
use bytes::Bytes;
use reqwest::header::CONTENT_ENCODING;
use reqwest::{Response, StatusCode};

use super::call::Call;
use super::client::Client;
use super::retry::retry;

pub struct Download {
    client: &'static Client,
    /// Pinned to the generation that was opened.
    call: Call,
    reply: Response,
    offset: u64,
    unread: Bytes,
}

impl Download {
    pub(super) fn open(mut call: Call, offset: u64) -> Result<Self> {
        let client = Client::get()?;
        let reply = retry(|| client.runtime.block_on(call.attempt(client, offset)))?;
        check_resumed(&reply, offset)?;
        if let Some(Ok(generation)) = reply.headers().get("x-goog-generation").map(|it| it.to_str())
        {
            call = call.query("generation", generation);
        }
        Ok(Self { client, call, reply, offset, unread: Bytes::new() })
    }

    /// Whether the bytes come compressed, as those of `gcloud storage cp -Z` do.
    pub fn is_gzipped(&self) -> bool {
        is_gzipped(&self.reply)
    }

    fn next_piece(&mut self) -> Result<Option<Bytes>> {
        let (client, mut is_broken) = (self.client, false);
        retry(|| {
            if is_broken {
                self.reply = client.runtime.block_on(self.call.attempt(client, self.offset))?;
                check_resumed(&self.reply, self.offset)?;
            }
            is_broken = true;
            Ok(client.runtime.block_on(self.reply.chunk())?)
        })
    }
}

pub fn is_gzipped(reply: &Response) -> bool {
    let encoding = reply.headers().get(CONTENT_ENCODING).map(|value| value.as_bytes());
    encoding.is_some_and(|name| matches!(&*name.to_ascii_lowercase(), b"gzip" | b"x-gzip"))
}

fn check_resumed(reply: &Response, offset: u64) -> Result<()> {
    let is_the_rest = offset == 0 || reply.status() == StatusCode::PARTIAL_CONTENT;
    ensure!(is_the_rest, "the download broke off, and the server cannot resume it");
    Ok(())
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let piece = self.next_piece().map_err(|error| io::Error::other(format!("{error:#}")));
            let Some(piece) = piece? else { return Ok(0) };
            self.offset += piece.len() as u64;
            self.unread = piece;
        }
        let taken = self.unread.split_to(buffer.len().min(self.unread.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }
}
