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

/// `text` starts with `$(`. A string in the expression may hold `${…}`, and that more strings.
fn expression_length(text: &str) -> Option<usize> {
    let mut closers = Vec::new();
    let mut bytes = text.bytes().enumerate().skip(1).peekable();
    while let Some((at, byte)) = bytes.next() {
        let next = bytes.peek().map(|&(_, next)| next);
        match (closers.last().copied(), byte, next) {
            (Some(closer), ..) if closer == byte => drop(closers.pop()),
            (Some(b'"'), b'\\', _) | (Some(b'"'), b'$', Some(b'$')) => drop(bytes.next()),
            (Some(b'"'), b'$', Some(b'{')) => {
                bytes.next();
                closers.push(b'}');
            }
            (Some(b'"'), ..) => {}
            (_, b'"', _) => closers.push(b'"'),
            (_, b'(', _) => closers.push(b')'),
            (_, b'{', _) => closers.push(b'}'),
            _ => {}
        }
        if closers.is_empty() {
            return Some(at + 1);
        }
    }
    None
}
