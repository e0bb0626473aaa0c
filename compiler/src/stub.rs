//! The startup script: writing one, and reading back what it pins.

use anyhow::{Result, ensure};
use bootpack_bundle::{Digest, Location, Manifest, Pins, Proxy, limits, report};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::json;

use crate::templates::{self, Template, template};

pub const TEMPLATE: Template = template!("stub.sh.tera");

/// The stub holds its store percent-encoded, which is safe in both a script and a URL.
const ENCODED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b':').remove(b'-').remove(b'.').remove(b'_');

const STORAGE_HOST: &str = "storage.googleapis.com";
const NO_PROXY_BYTES: usize = 400;

/// `folder` is the name's folder in the store.
pub fn render(manifest: &Manifest, digest: Digest, folder: &Location) -> Result<String> {
    let executables: Vec<_> = (manifest.executables.iter())
        .map(|(arch, vm)| json!({"machine": arch.machine(), "sha256": vm.sha256, "size": vm.size}))
        .collect();
    let render = |no_proxy_bytes| {
        let values = json!({
            "bundle": manifest.bundle.to_string(),
            "has_room": no_proxy_bytes == NO_PROXY_BYTES,
            "attribute": report::attribute_name(&manifest.bundle),
            "store": utf8_percent_encode(&folder.to_string(), ENCODED).to_string(),
            "in_bucket": matches!(folder, Location::Bucket { .. }),
            "manifest": digest,
            "key": manifest.signer,
            "executables": executables,
            "proxy": manifest.proxy.as_ref().map(|proxy| shortened(proxy, no_proxy_bytes)),
        });
        templates::render(TEMPLATE, &values)
    };
    let fits = |stub: &str| (stub.len() as u64) < limits::STUB_BYTES;
    // Long names and proxies take room first from the comments, then from the exempt hosts and
    // from what only saves time, and last from the spaces.
    let mut stub = render(NO_PROXY_BYTES)?;
    if !fits(&stub) {
        stub = without_comments(&stub);
    }
    if !fits(&stub) {
        stub = without_comments(&render(STORAGE_HOST.len() + 1)?);
    }
    if !fits(&stub) {
        stub = without_spaces_at_operators(stub);
    }
    ensure!(
        fits(&stub),
        "the startup script would be {} bytes, and must stay under {}: shorten the store's path",
        stub.len(),
        limits::STUB_BYTES
    );
    Ok(stub)
}

/// Also without indentation and blank lines. The first two lines stay: they say what the script is.
fn without_comments(stub: &str) -> String {
    let lines = stub.lines().map(str::trim_start).enumerate();
    let kept =
        lines.filter(|(number, line)| *number < 2 || !(line.is_empty() || line.starts_with('#')));
    kept.flat_map(|(_, line)| [line, "\n"]).collect()
}

/// No name, store or proxy can hold a space, so this changes only the script's own text.
fn without_spaces_at_operators(stub: String) -> String {
    [" || ", " && ", " | ", " ;;"]
        .iter()
        .fold(stub, |stub, spaced| stub.replace(spaced, spaced.trim()))
}

/// The stub only talks to Cloud Storage, so a long list of exempt hosts can be cut short as long
/// as the answer for that host stays. The manifest has the whole list.
fn shortened(proxy: &Proxy, mut room: usize) -> Proxy {
    let portable = proxy.portable_no_proxy();
    let storage = (portable != "*" && proxy.exempts(STORAGE_HOST)).then_some(STORAGE_HOST);
    let kept = (storage.into_iter().chain(portable.split(',')))
        .filter(|entry| room.checked_sub(entry.len() + 1).map(|left| room = left).is_some());
    let no_proxy = kept.collect::<Vec<_>>().join(",");
    Proxy { url: proxy.url.clone(), no_proxy }
}

/// The store and the pins that a stub names. The rest of the script is not checked here: only its
/// signed digest shows that it is unchanged.
pub fn parse(stub: &str) -> Option<(Location, Pins)> {
    let value = |name: &str| stub.lines().find_map(|line| line.trim().strip_prefix(name));
    let folder = percent_decode_str(value("store=")?).decode_utf8().ok()?.parse().ok()?;
    let pins =
        Pins { manifest: value("manifest=")?.parse().ok()?, key: value("key=")?.parse().ok()? };
    Some((folder, pins))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exempt(no_proxy: &str) -> String {
        shortened(
            &Proxy { url: "http://proxy:3128".into(), no_proxy: no_proxy.into() },
            NO_PROXY_BYTES,
        )
        .no_proxy
    }

    #[test]
    fn a_long_no_proxy_list_keeps_its_answer_for_cloud_storage() {
        let others = "host.example.com,".repeat(500);
        let kept = exempt(&format!("{others}*.GoogleAPIs.com"));
        assert!(kept.starts_with("storage.googleapis.com,host.example.com,"));
        assert!(kept.len() <= NO_PROXY_BYTES);
        assert!(exempt("apis.com, *.lab.test").starts_with("apis.com,.lab.test,"));
        assert_eq!(exempt("*"), "*");
    }
}
