//! Arguments in one string: `path=/etc/motd state=absent`, or a command with `creates=` in it.

use anyhow::Result;

use super::needs_ansible::leave;
use super::value::Value;

/// The argument that holds the words which are no `NAME=VALUE`.
pub const FREE_FORM: &str = "free_form";
/// In a command, any other `NAME=VALUE` is a part of the command.
const COMMAND_OPTIONS: [&str; 8] = [
    "chdir",
    "creates",
    "executable",
    "removes",
    "stdin",
    "stdin_add_newline",
    "strip_empty_ends",
    "warn",
];

pub fn parse(text: &str, is_command: bool) -> Result<Vec<(String, Value)>> {
    if text.starts_with("  ") || text.trim_start_matches(' ').starts_with('\n') {
        leave!(
            "ansible-core 2.15 cannot read arguments that start with an empty line or two spaces"
        );
    }
    let (mut arguments, mut free_form) = (Vec::<(String, Value)>::new(), None::<String>);
    for word in words(text)? {
        let decoded = unescape(&word)?;
        let is_separator = |&(at, _): &(usize, _)| at > 0 && !decoded[..at].ends_with('\\');
        let kept = match decoded.match_indices('=').find(is_separator) {
            Some((at, _)) if !is_command || COMMAND_OPTIONS.contains(&&decoded[..at]) => {
                let (name, value) = (decoded[..at].trim(), unquote(decoded[at + 1..].trim()));
                arguments.retain(|(earlier, _)| earlier != name);
                arguments.push((name.to_owned(), Value::Text(value.to_owned())));
                continue;
            }
            None if decoded.contains('=') => decoded.replace(r"\=", "="),
            _ => word,
        };
        let command = free_form.get_or_insert_default();
        if !command.is_empty() && !command.ends_with('\n') {
            command.push(' ');
        }
        command.push_str(&kept);
    }
    match free_form {
        Some(words) if !is_command => leave!("`{}` is not of the form NAME=VALUE", words.trim()),
        words => arguments.extend(words.map(|words| (FREE_FORM.to_owned(), Value::Text(words)))),
    }
    Ok(arguments)
}

/// Splits at the spaces outside quotes and Jinja. Further spaces and a line break stay at the end
/// of their word, and a `\` that stands alone joins two lines.
fn words(text: &str) -> Result<Vec<String>> {
    fn extend_last(words: &mut Vec<String>, text: &str) {
        match words.last_mut() {
            Some(last) => last.push_str(text),
            None => words.push(text.to_owned()),
        }
    }
    let (mut words, mut open) = (Vec::new(), Open::default());
    for line in text.split_inclusive('\n') {
        let mut ends_here = line.ends_with('\n');
        for (place, piece) in line.trim_end_matches('\n').split(' ').enumerate() {
            let space = if place == 0 { "" } else { " " };
            if piece == r"\" && open.quote.is_none() {
                ends_here = false;
                continue;
            } else if piece.is_empty() || open.is_any() {
                extend_last(&mut words, &format!("{space}{piece}"));
            } else {
                words.push(piece.to_owned());
            }
            open.read(piece);
        }
        if ends_here {
            extend_last(&mut words, "\n");
        }
    }
    if open.is_any() {
        leave!("a quote or a Jinja block in the arguments is not closed");
    }
    words.retain(|word| !word.is_empty());
    Ok(words)
}

#[derive(Default)]
struct Open {
    quote: Option<char>,
    /// How many expressions, statements and comments of Jinja.
    depths: [usize; 3],
}

impl Open {
    fn is_any(&self) -> bool {
        self.quote.is_some() || self.depths != [0; 3]
    }

    fn read(&mut self, piece: &str) {
        let quotes = piece.char_indices().filter(|(_, c)| matches!(c, '"' | '\''));
        for (_, quote) in quotes.filter(|(at, _)| !piece[..*at].ends_with('\\')) {
            self.quote = match self.quote {
                None => Some(quote),
                open => open.filter(|open| *open != quote),
            };
        }
        let marks = [("{{", "}}"), ("{%", "%}"), ("{#", "#}")];
        for (depth, (start, end)) in self.depths.iter_mut().zip(marks) {
            *depth =
                (*depth + piece.matches(start).count()).saturating_sub(piece.matches(end).count());
        }
    }
}

fn unquote(text: &str) -> &str {
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).filter(|inside| !inside.ends_with('\\')).unwrap_or(text)
}

/// Python's escapes of one letter and of hexadecimal digits. Any other backslash stays.
pub fn unescape(text: &str) -> Result<String> {
    let (mut decoded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        let hexadecimal = |count: usize| {
            let digits =
                after.get(1..=count).filter(|it| it.bytes().all(|b| b.is_ascii_hexdigit()))?;
            Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, 1 + count))
        };
        let escape = match after.chars().next() {
            Some('x') => hexadecimal(2),
            Some('u') => hexadecimal(4),
            Some('U') => hexadecimal(8),
            Some('N') if after.starts_with("N{") => leave!(r"the escape `\N` is not compiled"),
            letter => {
                let mut escapes = "\\'\"abfnrtv".chars().zip("\\'\"\x07\x08\x0c\n\r\t\x0b".chars());
                escapes.find(|(name, _)| Some(*name) == letter).map(|(_, meaning)| (meaning, 1))
            }
        };
        let (character, length) = escape.unwrap_or(('\\', 0));
        decoded.push_str(before);
        decoded.push(character);
        rest = &after[length..];
    }
    Ok(decoded + rest)
}
