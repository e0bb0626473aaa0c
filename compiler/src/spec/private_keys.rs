//! Finds private keys in the bytes that a bundle would carry.

use std::io::{self, Read};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use bootpack_bundle::PublicKey;
use memchr::memmem;
use p256::pkcs8::DecodePrivateKey;
use regex::bytes::Regex;

use crate::signing::PrivateKey;

/// A header alone may be a script that looks for keys, so some of a body must follow it.
pub const PRIVATE_KEY_PATTERN: &str = concat!(
    r"(?:BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?----|PuTTY-User-Key-File-[0-9]:)",
    r"[[:ascii:]]{0,300}?[A-Za-z0-9+/]{40}",
);
static PRIVATE_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(PRIVATE_KEY_PATTERN).expect("the pattern is fixed"));
/// Longer than any key that can sign bundles, however it is indented.
const KEY_BYTES: usize = 1024;
/// How far before a key its notice is looked for.
const NOTICE_BYTES: usize = 128;
const PIECE_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub struct Found {
    pub has_private_key: bool,
    /// Whether one of them follows the line that bootpack starts its key files with.
    pub has_bootpack_key: bool,
    /// The public halves of those that are of a kind that signs bundles.
    pub signing_keys: Vec<PublicKey>,
}

pub fn search(mut bytes: impl Read) -> io::Result<Found> {
    let (mut window, mut found) = (Vec::new(), Found::default());
    while (&mut bytes).take(PIECE_BYTES).read_to_end(&mut window)? > 0 {
        // Most specs have no key, and so never pay for compiling the pattern.
        if ["PRIVATE KEY", "PuTTY-"].iter().any(|it| memmem::find(&window, it.as_bytes()).is_some())
        {
            for key in PRIVATE_KEY.find_iter(&window) {
                found.has_private_key = true;
                let before = &window[key.start().saturating_sub(NOTICE_BYTES)..key.start()];
                found.has_bootpack_key |=
                    memmem::find(before, PrivateKey::FILE_NOTICE.as_bytes()).is_some();
                let end = window.len().min(key.start() + KEY_BYTES);
                found.signing_keys.extend(public_half(&window[key.start()..end]));
            }
        }
        window.drain(..window.len().saturating_sub(KEY_BYTES));
    }
    Ok(found)
}

/// The public halves of the private keys in these bytes that could sign bundles.
pub fn signing_keys_in(bytes: &[u8]) -> Vec<PublicKey> {
    search(bytes).unwrap_or_default().signing_keys
}

/// `pem` starts at a key's `BEGIN`. It may be indented, or be in a string with escaped line ends.
fn public_half(pem: &[u8]) -> Option<PublicKey> {
    let pem = String::from_utf8_lossy(pem);
    let body = pem.split("-----").nth(1)?.replace(r"\n", "").replace(r"\r", "");
    let body = body.replace(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c), "");
    let der = BASE64_STANDARD.decode(body).ok()?;
    let p256 = || {
        let key = p256::SecretKey::from_pkcs8_der(&der).ok();
        key.or_else(|| p256::SecretKey::from_sec1_der(&der).ok())
    };
    let key = match ed25519_dalek::SigningKey::from_pkcs8_der(&der) {
        Ok(key) => PrivateKey::Ed25519(key),
        Err(_) => PrivateKey::P256(p256()?.into()),
    };
    Some(key.public_key())
}

#[cfg(test)]
mod tests {
    use p256::pkcs8::{EncodePrivateKey, LineEnding};

    use super::*;

    #[test]
    fn a_signing_key_is_recognised_in_each_form_and_at_any_offset() {
        let ed25519 = ed25519_dalek::SigningKey::from_bytes(&[7; 32]);
        let p256 = p256::SecretKey::from_slice(&[7; 32]).unwrap();
        let p256_public = PrivateKey::P256(p256.clone().into()).public_key();
        for (pem, public) in [
            (
                ed25519.to_pkcs8_pem(LineEnding::LF).unwrap(),
                PrivateKey::from_seed(&[7; 32]).public_key(),
            ),
            (p256.to_pkcs8_pem(LineEnding::CRLF).unwrap(), p256_public.clone()),
            (p256.to_sec1_pem(LineEnding::LF).unwrap(), p256_public),
        ] {
            for text in [
                pem.replace('\n', "\n    "),
                serde_json::to_string(&*pem).unwrap(),
                "\0".repeat(PIECE_BYTES as usize - 100) + &pem,
            ] {
                assert!(search(text.as_bytes()).unwrap().signing_keys.contains(&public));
            }
        }
        assert!(!search(&b"grep -r 'BEGIN PRIVATE KEY-----' /home"[..]).unwrap().has_private_key);
    }
}
