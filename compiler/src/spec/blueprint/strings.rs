//! Finds the expressions in a blueprint's strings.

#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// With its `$(` and `)`.
    Expression(&'a str),
    /// A `$(` that is never closed, and all that follows it.
    Unclosed(&'a str),
}

pub fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some(at) = text.find("$(") {
        let plain = text[..at].trim_end_matches('\\').len();
        let backslashes = at - plain;
        pieces.push(Piece::Text(&text[..plain + backslashes / 2]));
        let rest = &text[at..];
        let (piece, length) = match backslashes.is_multiple_of(2).then(|| expression_length(rest)) {
            None => (Piece::Text("$("), 2),
            Some(Some(length)) => (Piece::Expression(&rest[..length]), length),
            Some(None) => (Piece::Unclosed(rest), rest.len()),
        };
        pieces.push(piece);
        text = &rest[length..];
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

fn expression_length(text: &str) -> Option<usize> {
    let (mut depth, mut in_string) = (0, false);
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => drop(bytes.next()),
            b'(' if !in_string => depth += 1,
            b')' if !in_string && depth == 1 => return Some(at + 1),
            b')' if !in_string => depth -= 1,
            _ => {}
        }
    }
    None
}
