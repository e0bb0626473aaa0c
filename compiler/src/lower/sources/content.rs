//! Whether downloaded bytes are the file that the author meant.

use std::io::{self, Read};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use regex::bytes::Regex;

use super::cache::Cache;
use super::local_blob::PackedBlob;
use super::reply::{LARGEST_DOWNLOAD, check_size};
use crate::spec::{Remote, RemoteUrl};

/// What a file is, is told from this much of its start.
const START_BYTES: u64 = 8 << 10;

static WEB_PAGE: LazyLock<Regex> = LazyLock::new(|| {
    let preamble = r"(?:\xEF\xBB\xBF)?(?:\s|<\?xml.*?\?>|<!--.*?-->)*";
    let tag = r"<(?:!doctype\s+html|html|head|body|meta|script|title)[\s>]";
    Regex::new(&format!("(?is-u)^{preamble}{tag}")).expect("the pattern is fixed")
});

pub fn is_web_page(file: &PackedBlob) -> Result<bool> {
    Ok(WEB_PAGE.is_match(&start_of(file.open()?)?))
}

/// Whether a reply with `Content-Encoding: gzip` stands for what it holds. It does for Ansible and
/// for gcloud. curl saves it as it is, which is right for an archive that a server has mislabelled.
pub fn is_meant_decoded(remote: &Remote, sent: &PackedBlob) -> Result<bool> {
    let RemoteUrl::Web(url) = remote.parsed_url()? else { return Ok(true) };
    if remote.is_for_task {
        return Ok(true);
    }
    let is_named_compressed = url.path().ends_with("gz") || url.as_str().ends_with(".gz");
    let holds_text =
        start_of(MultiGzDecoder::new(sent.open()?)).is_ok_and(|start| !start.contains(&0));
    Ok(holds_text && !is_named_compressed)
}

pub fn decode(sent: &PackedBlob, cache: &Cache) -> Result<PackedBlob> {
    let mut decoded = MultiGzDecoder::new(sent.open()?).take(LARGEST_DOWNLOAD + 1);
    cache.add(|file| {
        let size = io::copy(&mut decoded, file).context("cannot decompress the server's reply")?;
        Ok(check_size(size)?)
    })
}

fn start_of(file: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(START_BYTES).read_to_end(&mut start)?;
    Ok(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_known_by_its_start_and_not_by_what_it_mentions() {
        for (text, expected) in [
            ("\n\n<!DOCTYPE html>\n<html>", true),
            ("\u{feff}<HTML lang=en>", true),
            ("<?xml version='1.0'?>\n<!-- log in\nfirst -->\n<html>", true),
            ("<script>location = '/login'</script>", true),
            ("#!/bin/sh\necho '<html>'", false),
            ("<?xml version='1.0'?><topology><html>", false),
            ("<Header>", false),
        ] {
            assert_eq!(is_web_page(&PackedBlob::of_bytes(text)).unwrap(), expected, "{text}");
        }
    }
}
