//! Keeps passwords, tokens and private keys out of what is quoted back to the author.

use std::ops::Range;

use bootpack_bundle::Proxy;

use crate::spec::credentials_in;

/// Stars out `known` passwords and whatever looks like one in a URL. Offsets stay as they were.
///
/// Passwords are also found by their form, because a file with a syntax error yields no settings.
pub fn line(text: &str, known: &[String]) -> String {
    let mut hidden = url_passwords(text);
    hidden.extend(credentials_in(text));
    // A key in a quoted string lies on the same line as its header.
    let key = text.find("PRIVATE KEY-----").map(|at| at + "PRIVATE KEY-----".len());
    hidden.extend(key.map(|start| start..text.len()));
    for password in known {
        hidden.extend(text.match_indices(password).map(|(at, _)| at..at + password.len()));
    }
    let mut bytes = text.as_bytes().to_vec();
    for range in hidden {
        bytes[range].fill(b'*');
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn url_passwords(text: &str) -> Vec<Range<usize>> {
    if !text.contains('@') {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut start = 0;
    for word in text.split_inclusive([' ', '\t']) {
        if word.contains("://") {
            found.extend(password_in(text, start..start + word.len()));
        }
        start += word.len();
    }
    // A proxy may lack its scheme, and a mistyped one may have spaces in its password.
    let lowered = text.to_ascii_lowercase();
    if let Some(key) = lowered.find("_proxy") {
        let value = text[key..].trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let value = value.trim_start_matches(['"', '\'', ':', '=', ' ', '\t']);
        found.extend(password_in(text, text.len() - value.len()..text.len()));
    }
    found
}

fn password_in(text: &str, url: Range<usize>) -> Option<Range<usize>> {
    let password = Proxy::password_range(&text[url.clone()])?;
    Some(url.start + password.start..url.start + password.end)
}

#[cfg(test)]
mod tests {
    use super::line;

    #[test]
    fn passwords_are_starred_and_addresses_are_not() {
        for (text, expected) in [
            ("url: http://me:s3@cr@host:1 # x", "url: http://me:*****@host:1 # x"),
            ("http_proxy: me:a b@host", "http_proxy: me:***@host"),
            (r#""http_proxy": "http://me:é@host""#, r#""http_proxy": "http://me:**@host""#),
            ("- user:ada@example.com", "- user:ada@example.com"),
            ("{source: 'https://x/f?t=ab', a: b}", "{source: 'https://x/f?****', a: b}"),
            (r#""curl \"http://tok@x/a?c\" # ok?""#, r#""curl \"http://***@x/a?*\" # ok?""#),
            ("word: hunter2", "word: *******"),
        ] {
            assert_eq!(line(text, &["hunter2".to_owned()]), expected);
        }
    }
}
