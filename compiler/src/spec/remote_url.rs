//! The URL of a remote source.

use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use bootpack_bundle::Location;
use percent_encoding::percent_decode_str;
use regex::Regex;
use url::Url;

/// A shorter part of a URL is too likely to be an ordinary word elsewhere.
const SHORTEST_CREDENTIAL: usize = 8;

/// Whether a source is a URL, and not a path.
pub fn is_url(source: &str) -> bool {
    source.contains("://")
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RemoteUrl {
    Web(Url),
    Object { bucket: String, name: String },
}

impl RemoteUrl {
    /// The error says what is wrong, in words that follow the name of the key.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.starts_with("gs://") {
            return match text.parse() {
                Ok(Location::Bucket { bucket, path })
                    if !path.is_empty() && !text.ends_with('/') && !path.contains(['\r', '\n']) =>
                {
                    Ok(Self::Object { bucket, name: path })
                }
                _ => Err("does not name one object, as gs://BUCKET/NAME does"),
            };
        }
        match Url::parse(text) {
            Ok(url) if !matches!(url.scheme(), "http" | "https") => {
                Err("is a URL, but not one of https://, http:// or gs://")
            }
            Ok(url) if !text.trim().contains(char::is_control) => Ok(Self::Web(url)),
            _ => Err("is not a well-formed URL"),
        }
    }
}

/// Leaves out the user, the password and the query, any of which can be a credential.
impl fmt::Display for RemoteUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object { bucket, name } => write!(f, "gs://{bucket}/{name}"),
            Self::Web(url) => {
                let query = if url.query().is_some() { "?***" } else { "" };
                write!(f, "{}{}{query}", url.origin().ascii_serialization(), url.path())
            }
        }
    }
}

/// Where the URLs in a text have a password, a user without one, or a query. Each can be a token.
pub fn credentials_in(text: &str) -> Vec<Range<usize>> {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        let login = r#"(?:[^\s"'/:@?]*:)?([^\s"'/@?]+)@"#;
        let query = r#"\?([^\s"']*[^\s"'\\])"#;
        let pattern = format!(r#"(?i)https?://(?:{login})?[^\s"'?]*(?:{query})?"#);
        Regex::new(&pattern).expect("the pattern is fixed")
    });
    let parts = URL.captures_iter(text).flat_map(|url| [url.get(1), url.get(2)]);
    parts.flatten().map(|part| part.range()).collect()
}

/// Stars out the `known` credentials, and whatever can be one in a URL.
pub fn without_credentials(text: &str, known: &[String]) -> String {
    let mut text = text.to_owned();
    for range in credentials_in(&text).into_iter().rev() {
        text.replace_range(range, "***");
    }
    known.iter().fold(text, |text, credential| text.replace(credential, "***"))
}

/// The parts of a URL that may be credentials, as they could be written apart from it.
pub fn url_credentials(text: &str) -> Vec<String> {
    let Ok(url) = Url::parse(text) else { return Vec::new() };
    let pairs = url.query().unwrap_or_default().split('&');
    let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let parts = url.query().into_iter().chain(values).chain([url.username()]).chain(url.password());
    let forms = parts.flat_map(|part| [part.into(), percent_decode_str(part).decode_utf8_lossy()]);
    forms.filter(|form| form.len() >= SHORTEST_CREDENTIAL).map(String::from).collect()
}

/// What it means if a download is a web page, as it is behind a login or a code browser's link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WebPage {
    Expected,
    Suspect,
    /// The download must be a script, a package, a key or an archive.
    Wrong,
}

impl WebPage {
    /// For a file that is only written. `has_hash` says that the spec has its SHA-256.
    pub fn for_file(url: &str, destination: &str, has_hash: bool) -> Self {
        let is_named_a_page = |path: &str| {
            let name = path.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
            name.split('.').skip(1).any(|ending| matches!(ending, "html" | "htm" | "xhtml"))
        };
        // A name with another ending says what the file is to be, whatever the URL is called.
        let is_page = is_named_a_page(destination)
            || (is_named_a_page(url.split(['?', '#']).next().unwrap_or_default())
                && std::path::Path::new(destination).extension().is_none());
        if has_hash || is_page { Self::Expected } else { Self::Suspect }
    }
}
