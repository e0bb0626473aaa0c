//! One request to a JSON API.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::layout::url_segment;
use reqwest::{Method, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::Client;
use super::credentials::SIGN_IN;
use super::error::ApiError;
use super::retry::{WAS_ONLINE, retry};
use super::settings::endpoint;
use crate::codes;

/// A page of 500 instances, each with all the metadata that it may have, still fits.
const REPLY_BYTES: usize = 512 << 20;
const ERROR_BYTES: usize = 64 << 10;

/// Every call is made again after a temporary failure, so each must be safe to repeat.
#[derive(Clone)]
pub(super) struct Call {
    method: Method,
    url: String,
    query: Vec<(&'static str, String)>,
    body: Option<Value>,
    blocks: bool,
}

impl Call {
    /// Each part of `path` is one segment of the URL, whatever it holds.
    pub fn new(method: Method, service: &str, path: &[&str]) -> Self {
        let path: Vec<_> = path.iter().map(|part| url_segment(part)).collect();
        let url = format!("{}/{}", endpoint(service), path.join("/"));
        Self { method, url, query: Vec::new(), body: None, blocks: false }
    }

    /// `path` continues `/storage/v1/b`.
    pub fn storage(method: Method, path: &[&str]) -> Self {
        Self::new(method, "storage", &[&["storage", "v1", "b"], path].concat())
    }

    /// Adds a custom method, which follows the path after a colon.
    pub fn verb(self, verb: &str) -> Self {
        Self { url: format!("{}:{verb}", self.url), ..self }
    }

    /// Takes the place of an earlier value.
    pub fn query(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.retain(|(earlier, _)| *earlier != name);
        self.query.push((name, value.to_string()));
        self
    }

    pub fn body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    /// Marks a call that the server may leave unanswered for two minutes.
    pub fn blocking(self) -> Self {
        Self { blocks: true, ..self }
    }

    /// An empty reply reads as null.
    pub fn send<T: DeserializeOwned>(&self) -> Result<T> {
        let client = Client::get()?;
        let fetch = async || read_up_to(self.attempt(client, 0).await?, REPLY_BYTES).await;
        let bytes = retry(|| client.runtime.block_on(fetch()))?;
        let fits = bytes.len() <= REPLY_BYTES;
        ensure_with!(fits, codes::INPUT_TOO_LARGE, "the reply of {} is over 512 MiB", self.url);
        let json = if bytes.is_empty() { b"null" } else { &bytes[..] };
        serde_json::from_slice(json)
            .with_code(codes::GOOGLE_UNAVAILABLE, || format!("cannot read {}'s reply", self.url))
    }

    /// Every page of a listing. One can be empty and still not the last.
    pub fn pages<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            next_page_token: Option<String>,
            #[serde(flatten)]
            content: T,
        }

        let (mut pages, mut call) = (Vec::new(), self.clone());
        loop {
            let page: Page<T> = call.send()?;
            pages.push(page.content);
            match page.next_page_token.filter(|token| !token.is_empty()) {
                Some(token) => call = self.clone().query("pageToken", token),
                None => return Ok(pages),
            }
        }
    }

    /// Makes the call once, for the reply's body from `offset` on.
    pub async fn attempt(&self, client: &Client, offset: u64) -> Result<Response> {
        let no_token = || format!("cannot get a Google token (if a login has expired, {SIGN_IN})");
        let headers =
            client.login.authorization().await.with_code(codes::NO_CREDENTIALS, no_token)?;
        let mut request = client.http(self.blocks)?.request(self.method.clone(), &self.url);
        request = request.query(&self.query).headers(headers);
        if offset > 0 {
            request = request.header("Range", format!("bytes={offset}-"));
        }
        request = match &self.body {
            Some(body) => request.json(body),
            // Google's front ends answer 411 to a POST without a length.
            None if self.method == Method::POST => request.header("Content-Length", "0"),
            None => request,
        };
        let reply = request.send().await?;
        WAS_ONLINE.store(true, Relaxed);
        if reply.status().is_success() {
            return Ok(reply);
        }
        Err(ApiError::new(reply.status().as_u16(), &read_up_to(reply, ERROR_BYTES).await?).into())
    }
}

/// Stops as soon as it has more than `limit` bytes.
async fn read_up_to(mut reply: Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(piece) = reply.chunk().await?
    {
        body.extend_from_slice(&piece);
    }
    Ok(body)
}
