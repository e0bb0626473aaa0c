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
    let values = json!({
        "bundle": manifest.bundle.to_string(),
        "attribute": report::attribute_name(&manifest.bundle),
        "store": utf8_percent_encode(&folder.to_string(), ENCODED).to_string(),
        "in_bucket": matches!(folder, Location::Bucket { .. }),
        "manifest": digest,
        "key": manifest.signer,
        "executables": executables,
        "proxy": manifest.proxy.as_ref().map(shortened),
    });
    let stub = templates::render(TEMPLATE, &values)?;
    ensure!(
        (stub.len() as u64) < limits::STUB_BYTES,
        "the startup script would be {} bytes, and must stay under {}: shorten the store's path",
        stub.len(),
        limits::STUB_BYTES
    );
    Ok(stub)
}

/// The stub only talks to Cloud Storage, so a long list of exempt hosts can be cut short as long
/// as the answer for that host stays. The manifest has the whole list.
fn shortened(proxy: &Proxy) -> Proxy {
    let mut room = NO_PROXY_BYTES;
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
        shortened(&Proxy { url: "http://proxy:3128".into(), no_proxy: no_proxy.into() }).no_proxy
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
