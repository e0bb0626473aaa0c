//! The URL that a request names, and the key under which a recording has its reply.

use std::fmt;

use anyhow::{Context, Result, bail};
use bootpack_bundle::recording::{URL_HASH_MARK, hashed_key};
use http::Uri;
use percent_encoding::percent_decode_str;

use crate::tools;

/// A parameter holds a credential if its name ends in one of these.
const CREDENTIAL_ENDINGS: [&str; 10] = [
    "api-key",
    "api_key",
    "apikey",
    "credential",
    "passwd",
    "password",
    "secret",
    "sig",
    "signature",
    "token",
];
/// The same for a header, besides those.
const HEADER_ENDINGS: [&str; 5] = ["-api", "-auth", "-key", "authorization", "cookie"];
/// On anaconda.org, a token follows this at the start of the path.
const TOKEN_IN_PATH: &str = "/t/";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub is_secure: bool,
    /// In lower case. An IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Debug, Clone)]
pub struct Url {
    pub origin: Origin,
    pub path: String,
    pub query: Option<String>,
}

/// A URL without anything that may be secret.
pub struct Key {
    pub text: String,
    pub had_credentials: bool,
}

impl Origin {
    /// Reads the `HOST:PORT` of a `CONNECT`.
    pub fn of_tunnel(target: &str) -> Result<Self> {
        Ok(Url::parse(&format!("https://{target}"), None)?.origin)
    }

    /// As certificates and resolvers want it.
    pub fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn authority(&self) -> String {
        match (self.is_secure, self.port) {
            (true, 443) | (false, 80) => self.host.clone(),
            (_, port) => format!("{}:{port}", self.host),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}", if self.is_secure { "https" } else { "http" }, self.authority())
    }
}

impl Url {
    /// `target` may be only a path where the request came through a tunnel to `tunnel`.
    pub fn parse(target: &str, tunnel: Option<&Origin>) -> Result<Self> {
        let uri: Uri = target.parse().context("its URL is malformed")?;
        let origin = match (tunnel, uri.scheme_str(), uri.host()) {
            (Some(tunnel), ..) => tunnel.clone(),
            (None, Some(scheme @ ("http" | "https")), Some(host)) if !host.is_empty() => {
                let is_secure = scheme == "https";
                let port = uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
                Origin { is_secure, host: host.to_ascii_lowercase(), port }
            }
            _ => bail!("it names no http:// or https:// URL"),
        };
        let query = uri.query().filter(|query| !query.is_empty()).map(str::to_owned);
        Ok(Self { origin, path: uri.path().to_owned(), query })
    }

    pub fn path_and_query(&self) -> String {
        match &self.query {
            Some(query) => format!("{}?{query}", self.path),
            None => self.path.clone(),
        }
    }

    /// `accept` is the request's header, and `mask` covers the secrets that the run knows.
    /// Credentials are left out even of the hash, so that a new token still finds its reply.
    pub fn key(&self, accept: &str, mask: &dyn Fn(&str) -> String) -> Key {
        let whole = tools::renamed(&self.to_string());
        let (place, query) = whole.split_once('?').unwrap_or((&whole, ""));
        let shown = without_path_token(&masked(place, mask), &self.origin);
        let kept = query.split('&').map(|pair| match pair.split_once('=') {
            Some((name, _)) if names_credential(name) => name.to_owned(),
            _ => masked(pair, mask),
        });
        let kept = Vec::from_iter(kept).join("&");
        let had_credentials = shown != place || kept != query;
        // An API may have several replies at one URL, and choose by `Accept`.
        let accept = if accept.contains('*') || accept == "text/html" { "" } else { accept };
        if !had_credentials && kept.is_empty() && accept.is_empty() {
            return Key { text: shown, had_credentials };
        }
        Key { text: hashed_key(&shown, &format!("{shown}?{kept} {accept}")), had_credentials }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.path_and_query())
    }
}

/// A key as messages show it.
pub fn shown(key: &str) -> String {
    key.split_once(URL_HASH_MARK)
        .map_or_else(|| key.to_owned(), |(place, _)| format!("{place}?..."))
}

fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

pub fn is_credential((name, value): &(String, String), mask: &dyn Fn(&str) -> String) -> bool {
    names_credential(name)
        || HEADER_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || mask(value) != *value
}

/// A client may have percent-encoded the secret.
pub fn masked(text: &str, mask: &dyn Fn(&str) -> String) -> String {
    let decoded = percent_decode_str(text).decode_utf8_lossy();
    match mask(&decoded) {
        covered if covered != decoded => covered.replace(char::is_whitespace, "+"),
        _ => mask(text),
    }
}

fn without_path_token(place: &str, origin: &Origin) -> String {
    let start = format!("{origin}{TOKEN_IN_PATH}");
    match place.strip_prefix(&start).and_then(|rest| rest.split_once('/')) {
        Some((token, rest)) if token.len() >= 16 => format!("{start}***/{rest}"),
        _ => place.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(url: &str) -> Key {
        Url::parse(url, None).unwrap().key("*/*", &|text| text.replace("s3cret word", "***"))
    }

    #[test]
    fn what_differs_between_machines_gives_one_key() {
        for (one, other) in [
            ("http://X.test:80/a", "http://x.test/a?"),
            ("https://me:pw@x.test:443", "https://x.test/"),
            ("http://us-east1.gce.archive.ubuntu.com/u/a.deb", "http://archive.ubuntu.com/u/a.deb"),
            ("https://m.test/mirrorlist?repo=a&countme=3", "https://m.test/mirrorlist?repo=a"),
            ("https://x.test/f?v=1&access_token=old", "https://x.test/f?v=1&access_token=new"),
        ] {
            assert_eq!(key(one).text, key(other).text);
        }
        assert_ne!(key("https://x.test/f?v=1").text, key("https://x.test/f?v=2").text);
        assert_ne!(key("https://x.test/f?key=a").text, key("https://x.test/f?key=b").text);
        assert_ne!(key("https://x.test/f").text, key("http://x.test/f").text);
    }

    #[test]
    fn a_key_holds_no_credential() {
        for url in [
            "https://x.test/f?X-Goog-Signature=s3cret",
            "https://x.test/f?v=s3cret%20word",
            "https://x.test/s3cret%20word/f",
            "https://x.test/t/s3cret-0123456789/channel/repodata.json",
        ] {
            let Key { text, had_credentials } = key(url);
            assert!(had_credentials && !text.contains("s3cret") && text.contains(' '), "{text}");
        }
        assert!(!key("https://x.test/f?v=1").had_credentials);
    }

    #[test]
    fn a_header_is_a_credential_by_its_name_or_by_a_secret_in_it() {
        let mask = |text: &str| text.replace("s3cret", "***");
        let is_one = |name: &str, value: &str| is_credential(&(name.into(), value.into()), &mask);
        assert!(
            is_one("private-token", "a")
                && is_one("authorization", "a")
                && is_one("x-licence", "s3cret")
        );
        assert!(!is_one("npm-auth-type", "web") && !is_one("user-agent", "curl"));
    }

    #[test]
    fn a_particular_accept_is_part_of_the_key() {
        let url = Url::parse("https://api.test/asset", None).unwrap();
        let key = |accept| url.key(accept, &str::to_owned).text;
        assert_eq!(key("text/*"), "https://api.test/asset");
        assert_ne!(key("application/octet-stream"), key("application/json"));
    }
}
