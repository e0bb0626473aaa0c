//! Reads the text that takes the place of a match, with Python's escapes and references to groups.

use bootpack_bundle::task::files::Piece;

use super::pattern::{Pattern, control_character};

/// An error completes the sentence "the replacement has ...".
pub fn pieces(python: &str, pattern: &Pattern) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    let mut rest = python.chars().peekable();
    while let Some(next) = rest.next() {
        if next != '\\' {
            push(&mut pieces, next);
            continue;
        }
        match rest.next().ok_or("a backslash at its end")? {
            '\\' => push(&mut pieces, '\\'),
            'g' if rest.next() == Some('<') && rest.clone().any(|next| next == '>') => {
                let name: String = rest.by_ref().take_while(|next| *next != '>').collect();
                pieces.push(group(&name, pattern)?);
            }
            first @ '1'..='9' => {
                let second = rest.next_if(char::is_ascii_digit);
                if second.is_some() && rest.peek().is_some_and(char::is_ascii_digit) {
                    return Err("an octal escape".into());
                }
                pieces.push(group(&String::from_iter([first].into_iter().chain(second)), pattern)?);
            }
            'b' => push(&mut pieces, '\x08'),
            letter if letter.is_ascii_alphanumeric() => {
                push(&mut pieces, control_character(letter)?)
            }
            other => ['\\', other].into_iter().for_each(|kept| push(&mut pieces, kept)),
        }
    }
    Ok(pieces)
}

fn push(pieces: &mut Vec<Piece>, character: char) {
    match pieces.last_mut() {
        Some(Piece::Text(text)) => text.push(character),
        _ => pieces.push(Piece::Text(character.into())),
    }
}

fn group(name: &str, pattern: &Pattern) -> Result<Piece, String> {
    let named = || Some(pattern.groups.iter().position(|it| it.as_deref() == Some(name))? + 1);
    let number = name.parse().ok().filter(|_| !name.starts_with('+')).or_else(named);
    (number.filter(|number| *number <= pattern.groups.len()).map(Piece::Group))
        .ok_or_else(|| format!("a reference to the group {name}, which the pattern lacks"))
}
