//! Cloud Storage objects.

use anyhow::Result;
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::call::Call;
pub use super::download::Download;
use super::error::if_found;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    pub name: String,
    #[serde(deserialize_with = "number_in_string")]
    pub size: u64,
    #[serde(deserialize_with = "number_in_string")]
    pub generation: u64,
    pub time_created: Timestamp,
    /// Base64. Composed objects have none, and listings omit it under a customer's key.
    pub md5_hash: Option<String>,
    /// Base64.
    pub crc32c: Option<String>,
    pub content_encoding: Option<String>,
    #[serde(default)]
    pub temporary_hold: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub items: Vec<Object>,
    pub prefixes: Vec<String>,
}

fn call(method: Method, bucket: &str, name: &str) -> Call {
    Call::storage(method, &[bucket, "o", name])
}

pub fn download(bucket: &str, name: &str) -> Result<Option<Download>> {
    if_found(Download::open(call(Method::GET, bucket, name).query("alt", "media"), 0))
}

/// One version of an object, from `offset` on.
pub fn download_generation(
    bucket: &str,
    name: &str,
    generation: u64,
    offset: u64,
) -> Result<Download> {
    let call = call(Method::GET, bucket, name).query("alt", "media");
    Download::open(call.query("generation", generation), offset)
}

pub fn describe(bucket: &str, name: &str) -> Result<Option<Object>> {
    if_found(call(Method::GET, bucket, name).send())
}

/// With `one_level`, what lies deeper comes back as prefixes.
pub fn list(bucket: &str, prefix: &str, one_level: bool) -> Result<Listing> {
    let call = Call::storage(Method::GET, &[bucket, "o"]).query("prefix", prefix);
    let call = if one_level { call.query("delimiter", "/") } else { call };
    let mut all = Listing::default();
    for page in call.pages::<Listing>()? {
        all.items.extend(page.items);
        all.prefixes.extend(page.prefixes);
    }
    all.prefixes.dedup();
    Ok(all)
}

/// Deletes one generation, so that a repeated request cannot take a later one with it.
pub fn delete(bucket: &str, name: &str, generation: u64) -> Result<()> {
    let call = call(Method::DELETE, bucket, name).query("ifGenerationMatch", generation);
    if_found(call.send::<IgnoredAny>()).map(drop)
}

/// Does nothing where the object is gone.
pub fn set_hold(bucket: &str, name: &str, held: bool) -> Result<()> {
    let call = call(Method::PATCH, bucket, name).body(json!({ "temporaryHold": held }));
    if_found(call.send::<IgnoredAny>()).map(drop)
}

/// Google writes 64-bit integers as strings.
fn number_in_string<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    <String as serde::Deserialize>::deserialize(input)?.parse().map_err(serde::de::Error::custom)
}
