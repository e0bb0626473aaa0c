//! Replaces every match of a pattern, as Python's `re.sub` does.

use std::collections::BTreeSet;

use anyhow::Result;
use bootpack_bundle::task::files::{OTHER_LETTERS, Piece, Replace};
use regex_lite::{Captures, Regex};

/// A byte that is not UTF-8 is matched as the private-use character this far above its value.
const STRAY_BYTES: u32 = 0x10_ff00;

/// `None` if the file lacks the section that is to be edited.
pub fn replace(bytes: &[u8], wanted: &Replace) -> Result<Option<Vec<u8>>> {
    let text = decode(bytes);
    let letters: BTreeSet<_> = text.chars().filter(|it| is_other_letter(*it)).collect();
    let letters = String::from_iter(letters);
    let compile = |pattern: &str| Regex::new(&pattern.replace(OTHER_LETTERS, &letters));
    let mut range = 0..text.len();
    if let Some(within) = &wanted.within {
        let found = compile(within)?.captures(&text);
        let Some(section) = found.and_then(|groups| groups.name("section")) else {
            return Ok(None);
        };
        range = section.range();
    }
    let (pattern, section) = (compile(&wanted.pattern)?, &text[range.clone()]);
    let mut edited = text[..range.start].to_owned();
    let (mut copied, mut from) = (0, 0);
    // Unlike the crate's own iterator, this finds an empty match right after another match.
    while from <= section.len()
        && let Some(groups) = pattern.captures_at(section, from)
        && let Some(found) = groups.get(0)
    {
        edited += &section[copied..found.start()];
        edited += &expand(&wanted.with, &groups, |text| decode(text.as_bytes()));
        copied = found.end();
        let next = section[copied..].chars().next().map_or(1, char::len_utf8);
        from = copied + if found.is_empty() { next } else { 0 };
    }
    edited += &text[range.start + copied..];
    Ok(Some(encode(&edited)))
}

pub fn expand(pieces: &[Piece], groups: &Captures, decode: fn(&str) -> String) -> String {
    let text = |piece: &Piece| match piece {
        Piece::Text(text) => decode(text),
        Piece::Group(number) => groups.get(*number).map_or("", |it| it.as_str()).to_owned(),
    };
    pieces.iter().map(text).collect()
}

fn is_other_letter(character: char) -> bool {
    !character.is_ascii() && character.is_alphanumeric()
}

fn decode(bytes: &[u8]) -> String {
    let stand_in = |byte: &u8| char::from_u32(STRAY_BYTES + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if u32::from(character) < STRAY_BYTES {
                text.push(character);
            } else {
                text.extend(character.to_string().as_bytes().iter().filter_map(stand_in));
            }
        }
        text.extend(chunk.invalid().iter().filter_map(stand_in));
    }
    text
}

fn encode(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match u32::from(character).checked_sub(STRAY_BYTES) {
            Some(byte) => bytes.push(byte as u8),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}
