//! Just enough OpenPGP (RFC 4880) to split a key file into its keys and name each one.
//!
//! Stock images may lack gpg, and an OpenPGP crate would double the size of this program.
//! Signatures are checked by apt and rpm, never here.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const SECRET_KEY_TAG: u8 = 5;
const PUBLIC_KEY_TAG: u8 = 6;
const SUBKEY_TAG: u8 = 14;
const NOT_A_KEY_FILE: &str = "it is not an OpenPGP public key file";

/// A primary key, with the user ids, subkeys and signatures that follow it.
pub struct Key {
    /// Known for version 4 keys, the only kind that is pinned.
    pub fingerprint: Option<String>,
    pub packets: Vec<u8>,
}

pub fn parse(file: &[u8]) -> Result<Vec<Key>> {
    let bytes = match file.first() {
        Some(first) if first & 0x80 != 0 => file.to_vec(),
        _ => dearmour(&String::from_utf8_lossy(file)).context(NOT_A_KEY_FILE)?,
    };
    let (mut keys, mut rest) = (Vec::new(), &bytes[..]);
    while !rest.is_empty() {
        let (tag, body, after) = split_packet(rest).context(NOT_A_KEY_FILE)?;
        // A secret key starts a new key too, and would pass as part of the pinned one before it.
        ensure!(tag != SECRET_KEY_TAG, NOT_A_KEY_FILE);
        if tag == PUBLIC_KEY_TAG {
            keys.push(Key { fingerprint: fingerprint(body), packets: Vec::new() });
        }
        keys.last_mut().context(NOT_A_KEY_FILE)?.packets.extend(&rest[..rest.len() - after.len()]);
        rest = after;
    }
    ensure!(!keys.is_empty(), NOT_A_KEY_FILE);
    Ok(keys)
}

impl Key {
    /// The fingerprints of the key itself and of its subkeys.
    pub fn all_fingerprints(&self) -> Vec<String> {
        let first = split_packet(&self.packets);
        let packets = std::iter::successors(first, |(_, _, after)| split_packet(after));
        let keys = packets.filter(|(tag, ..)| matches!(*tag, PUBLIC_KEY_TAG | SUBKEY_TAG));
        keys.filter_map(|(_, body, _)| fingerprint(body)).collect()
    }
}

/// The packets as text, which is the only form that rpm reads.
pub fn armour(packets: &[u8]) -> String {
    let lines = packets.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n");
    let checksum = BASE64_STANDARD.encode(&crc24(packets).to_be_bytes()[1..]);
    format!("{BEGIN}\n\n{}={checksum}\n{END}\n", lines.collect::<String>())
}

fn dearmour(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for block in text.split(BEGIN).skip(1) {
        let lines = block.split_once(END)?.0.lines().map(str::trim);
        let is_data =
            |line: &&str| !(line.contains(':') || line.len() == 5 && line.starts_with('='));
        bytes.extend(BASE64_STANDARD.decode(lines.filter(is_data).collect::<String>()).ok()?);
    }
    Some(bytes)
}

/// The first packet's tag and body, and what follows it. Keys never use the open-ended lengths.
fn split_packet(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    let number = |range| Some(rest.get::<std::ops::Range<usize>>(range)?.iter());
    let number = |range| Some(number(range)?.fold(0, |sum, &byte| sum << 8 | usize::from(byte)));
    let (tag, header, length) = match (first >> 6, first & 3, *rest.first()?) {
        (0b11, _, ..192) => (first & 0x3f, 1, number(0..1)?),
        (0b11, _, 192..224) => (first & 0x3f, 2, number(0..2)? - (192 << 8) + 192),
        (0b11, _, 255) => (first & 0x3f, 5, number(1..5)?),
        (0b10, kind @ ..3, _) => (first >> 2 & 0xf, 1 << kind, number(0..1 << kind)?),
        _ => return None,
    };
    let (body, after) = rest[header..].split_at_checked(length)?;
    Some((tag, body, after))
}

fn fingerprint(body: &[u8]) -> Option<String> {
    let length = u16::try_from(body.len()).ok().filter(|_| body.first() == Some(&4))?;
    let hashed = [&[0x99][..], &length.to_be_bytes(), body].concat();
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, &hashed);
    Some(hash.as_ref().iter().map(|byte| format!("{byte:02X}")).collect())
}

fn crc24(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| if crc & 0x80_0000 == 0 { crc << 1 } else { crc << 1 ^ 0x186_4cfb };
    bytes.iter().fold(0xb7_04ce, |crc, &byte| (0..8).fold(crc ^ u32::from(byte) << 16, shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two keys as GnuPG exported them, with the fingerprints that it printed.
    const FIRST: (&str, &str) =
        (include_str!("fixtures/first.asc"), "C44BD6ED6509490C851A2ECB48C62746F1855310");
    const SECOND: (&str, &str) =
        (include_str!("fixtures/second.asc"), "6633350C341E2FD38E1D923647496E307DD37B35");

    #[test]
    fn keys_are_split_named_and_written_as_gnupg_does() {
        let armoured =
            parse([FIRST.0, SECOND.0].concat().replace('\n', "\r\n").as_bytes()).unwrap();
        let binary: Vec<_> = armoured.iter().flat_map(|key| key.packets.clone()).collect();
        for keys in [armoured, parse(&binary).unwrap()] {
            let found: Vec<_> = keys
                .iter()
                .map(|key| (armour(&key.packets), key.fingerprint.clone().unwrap()))
                .collect();
            assert_eq!(found, [FIRST, SECOND].map(|(text, name)| (text.into(), name.into())));
        }
    }

    #[test]
    fn other_files_and_cut_keys_are_refused() {
        let key = &parse(FIRST.0.as_bytes()).unwrap()[0].packets;
        let with_secret_key = [key, &[0xc5, 1, 4][..]].concat();
        let cut_text = &FIRST.0.as_bytes()[..200];
        for file in [b"", &b"<html>"[..], &key[..key.len() - 1], cut_text, &with_secret_key] {
            assert!(parse(file).is_err());
        }
        (0..key.len()).for_each(|cut| drop(parse(&key[..cut])));
    }
}
