//! Keeps secrets out of whatever is printed or stored.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use bootpack_bundle::Proxy;

const COVER: &[u8] = b"***";
const SHORTEST_LINE: usize = 4;
const SHORTEST_WORD: usize = 8;

/// Longest first, so that a secret which starts with another is covered whole.
static SECRETS: RwLock<Vec<Vec<u8>>> = RwLock::new(Vec::new());

pub fn secrets() -> RwLockReadGuard<'static, Vec<Vec<u8>>> {
    SECRETS.read().unwrap_or_else(PoisonError::into_inner)
}

/// Masks the value from now on, also without the newline that a shell would strip from it. A shell
/// or a program may print one line or word of it, so those are masked too, unless they are short.
pub fn hide(value: &[u8]) {
    hide_text(value);
    let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| line.len() >= SHORTEST_LINE).for_each(hide_text);
    let words = value.split(|byte| byte.is_ascii_whitespace() || b"\"'".contains(byte));
    words.filter(|word| word.len() >= SHORTEST_WORD).for_each(hide_text);
}

fn hide_text(value: &[u8]) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    let value = value.trim_ascii();
    if !value.is_empty() && !secrets.iter().any(|known| known == value) {
        let place = secrets.partition_point(|known| known.len() > value.len());
        secrets.insert(place, value.to_vec());
    }
}

pub fn hide_password_in(url: &str) {
    let proxy = Proxy { url: url.to_owned(), no_proxy: String::new() };
    if let Some(password) = proxy.password() {
        hide(password.as_bytes());
        hide(&percent_encoding::percent_decode_str(password).collect::<Vec<_>>());
    }
}

pub fn text(text: &str) -> String {
    String::from_utf8_lossy(&cover(&secrets(), text.as_bytes(), true).0).into_owned()
}

/// Masks output that comes in pieces, holding back what may be the start of a secret.
#[derive(Default)]
pub struct Masker {
    pub held: Vec<u8>,
}

impl Masker {
    pub fn feed(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        let (masked, used) = cover(&secrets(), &self.held, is_last);
        self.held.drain(..used);
        masked
    }
}

/// The masked bytes, and how much of the input they stand for.
fn cover(secrets: &[Vec<u8>], input: &[u8], is_last: bool) -> (Vec<u8>, usize) {
    if secrets.is_empty() {
        return (input.to_vec(), input.len());
    }
    let mut output = Vec::with_capacity(input.len());
    let mut at = 0;
    while at < input.len() {
        let rest = &input[at..];
        let may_start_here = |secret: &&Vec<u8>| {
            secret[0] == rest[0]
                && (rest.starts_with(secret) || !is_last && secret.starts_with(rest))
        };
        let (shown, used) = match secrets.iter().find(may_start_here) {
            Some(secret) if secret.len() > rest.len() => break,
            Some(secret) => (COVER, secret.len()),
            None => (&rest[..1], 1),
        };
        output.extend_from_slice(shown);
        at += used;
    }
    (output, at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_covered_wherever_the_output_is_cut() {
        hide(b"hunter2\n");
        hide(b"hunter2-and\nmore");
        let output = b"a hunter2 b hunter2-and\nmore hunthunter2 hunt";
        for size in 1..output.len() {
            let mut masker = Masker::default();
            let mut shown: Vec<u8> =
                output.chunks(size).flat_map(|piece| masker.feed(piece, false)).collect();
            shown.extend(masker.feed(b"", true));
            assert_eq!(
                String::from_utf8(shown).unwrap(),
                "a *** b *** hunt*** hunt",
                "size {size}"
            );
        }
    }
}
