//! What a reviewer learns from a bundle's recordings. All of it follows from the manifest alone.

pub mod changes;
pub mod coverage;
pub mod inventory;
pub mod package;

/// A reply's key without the hash of its query.
pub fn place_of(key: &str) -> &str {
    key.split(' ').next().unwrap_or_default()
}

/// It also reads a URL with a variable in it, which no parser would.
fn host_of(url: &str) -> &str {
    let rest = url.split_once("://").map_or("", |(_, rest)| rest);
    let authority = rest.split(['/', '?', ' ']).next().unwrap_or_default();
    authority
        .rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .map_or(authority, |(host, _)| host)
}
