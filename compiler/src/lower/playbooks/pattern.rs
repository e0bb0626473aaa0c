//! Translates Python's regular expressions into those of `regex-lite`, which the VM has.
//!
//! Only what both engines match in the same way is translated.

use bootpack_bundle::task::files::OTHER_LETTERS;

/// What `\s` matches in text, as ranges.
const UNICODE_SPACE: [(u32, u32); 10] = [
    (0x09, 0x0d),
    (0x1c, 0x20),
    (0x85, 0x85),
    (0xa0, 0xa0),
    (0x1680, 0x1680),
    (0x2000, 0x200a),
    (0x2028, 0x2029),
    (0x202f, 0x202f),
    (0x205f, 0x205f),
    (0x3000, 0x3000),
];

/// An error completes the sentence "the pattern has ...".
type Result<T> = std::result::Result<T, String>;

/// How a module uses a pattern.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    /// Searched for in the bytes of one line, with its ending.
    Line,
    /// Replaced throughout a text, where `^` and `$` match at each line.
    Replacement,
    /// Searched for once in a text, where `.` also matches a line break.
    Section,
}

pub struct Pattern {
    pub translated: String,
    /// The name of each group, if it has one. The first is group 1.
    pub groups: Vec<Option<String>>,
    pub is_multiline: bool,
    pub has_outer_alternatives: bool,
}

pub fn translate(python: &str, usage: Usage) -> Result<Pattern> {
    let (flags, body) = split_flags(python);
    let ignores_case = flags.contains('i');
    if ignores_case && usage != Usage::Line && !body.is_ascii() {
        return Err("`(?i)` with characters outside ASCII".into());
    }
    let mut rest: Vec<char> = match usage {
        Usage::Line => body.bytes().map(char::from).collect(),
        _ => body.chars().collect(),
    };
    rest.reverse();
    let is_multiline = flags.contains('m') || usage == Usage::Replacement;
    let dot_is_all = flags.contains('s') || usage == Usage::Section;
    let flags = [("i", ignores_case), ("s", dot_is_all)].map(|(f, on)| if on { f } else { "" });
    let pattern = Pattern {
        translated: format!("(?m{})", flags.concat()),
        groups: Vec::new(),
        is_multiline,
        has_outer_alternatives: false,
    };
    let mut parser = Parser { rest, usage, pattern, prefers_less: false, depth: 0 };
    let can_be_empty = parser.alternatives()?;
    if !parser.rest.is_empty() {
        return Err("a `)` that closes nothing".into());
    }
    // After an empty match Python looks for a longer one at the same place, which `regex-lite`
    // cannot do. There is none unless the pattern prefers a shorter match to a longer one.
    if usage == Usage::Replacement && can_be_empty && parser.prefers_less {
        return Err("a way to prefer an empty match to a longer one".into());
    }
    regex_lite::Regex::new(&parser.pattern.translated)
        .map_err(|error| format!("a part that cannot be compiled ({error})"))?;
    Ok(parser.pattern)
}

fn split_flags(python: &str) -> (&str, &str) {
    let split = python.strip_prefix("(?").and_then(|rest| rest.split_once(')'));
    let are_flags = |flags: &str| !flags.is_empty() && flags.chars().all(|c| "ims".contains(c));
    split.filter(|(flags, _)| are_flags(flags)).unwrap_or(("", python))
}

/// The methods that read a part of the pattern return whether it can match the empty string.
struct Parser {
    /// In reverse order.
    rest: Vec<char>,
    usage: Usage,
    pattern: Pattern,
    prefers_less: bool,
    depth: usize,
}

enum Escape {
    Character(char),
    /// As it is written inside brackets.
    Class(String),
}

impl Parser {
    fn eat(&mut self, wanted: char) -> bool {
        self.rest.pop_if(|next| *next == wanted).is_some()
    }

    fn emit(&mut self, text: &str) {
        self.pattern.translated.push_str(text);
    }

    fn alternatives(&mut self) -> Result<bool> {
        let mut any_is_empty = false;
        loop {
            let mut is_empty = true;
            while let Some(next) = self.rest.pop_if(|next| !matches!(next, '|' | ')')) {
                let atom_is_empty = self.atom(next)?;
                is_empty &= self.repetition(atom_is_empty, next == '(')?;
            }
            any_is_empty |= is_empty;
            if !self.eat('|') {
                return Ok(any_is_empty);
            }
            self.prefers_less |= is_empty;
            self.pattern.has_outer_alternatives |= self.depth == 0;
            self.emit("|");
        }
    }

    fn atom(&mut self, first: char) -> Result<bool> {
        let anchor = match first {
            '^' if self.pattern.is_multiline => "^",
            '^' => r"\A",
            // Python's `$` also matches before a final line break, which in one line is the only one.
            '$' if self.pattern.is_multiline || self.usage == Usage::Line => "$",
            '$' => return Err("`$` without `(?m)`".into()),
            '\\' if self.eat('A') => r"\A",
            '\\' if self.eat('Z') => r"\z",
            // In text, Python's also knows the letters outside ASCII, so it stays an unknown escape.
            '\\' if self.usage == Usage::Line && self.eat('b') => r"\b",
            '(' => return self.group(),
            _ => {
                let text = self.one_character(first)?;
                self.emit(&text);
                return Ok(false);
            }
        };
        self.emit(anchor);
        Ok(true)
    }

    fn one_character(&mut self, first: char) -> Result<String> {
        Ok(match first {
            '.' => ".".into(),
            '[' => self.class()?,
            '*' | '+' | '?' => return Err(format!("a `{first}` that repeats nothing")),
            '{' if self.bounds().is_some() => return Err("a `{` that repeats nothing".into()),
            '\\' if self.usage != Usage::Line && self.eat('W') => format!(r"[^\w{OTHER_LETTERS}]"),
            '\\' => match self.escape()? {
                Escape::Character(character) => literal(character),
                Escape::Class(class) => format!("[{class}]"),
            },
            _ => literal(first),
        })
    }

    fn group(&mut self) -> Result<bool> {
        if !self.eat('?') {
            self.pattern.groups.push(None);
            self.emit("(");
        } else if self.eat(':') {
            self.emit("(?:");
        } else if self.eat('P') && self.eat('<') {
            let in_name = |next: &mut char| next.is_ascii_alphanumeric() || *next == '_';
            let name: String = std::iter::from_fn(|| self.rest.pop_if(in_name)).collect();
            if !self.eat('>') {
                return Err("a malformed name of a group".into());
            }
            self.emit(&format!("(?P<{name}>"));
            self.pattern.groups.push(Some(name));
        } else {
            return Err("a look-ahead, a look-behind or another special group".into());
        }
        self.depth += 1;
        if self.depth > 20 {
            return Err("groups that are nested too deeply".into());
        }
        let is_empty = self.alternatives()?;
        self.depth -= 1;
        self.emit(")");
        if self.eat(')') { Ok(is_empty) } else { Err("a `(` that is not closed".into()) }
    }

    fn repetition(&mut self, atom_is_empty: bool, is_group: bool) -> Result<bool> {
        let next = self.rest.pop();
        let bounds = match next {
            Some('*') => Some((0, None)),
            Some('+') => Some((1, None)),
            Some('?') => Some((0, Some(1))),
            Some('{') => self.bounds(),
            _ => None,
        };
        let Some((least, most)) = bounds else {
            self.rest.extend(next);
            return Ok(atom_is_empty);
        };
        // The engines end a loop over an empty match at different points.
        if atom_is_empty && !(is_group && most == Some(1)) {
            return Err("a repetition of something that can be empty".into());
        }
        if most == Some(0) {
            return Err("a repetition of zero times".into());
        }
        self.emit(&match (least, most) {
            (0, None) => "*".into(),
            (1, None) => "+".into(),
            (0, Some(1)) => "?".into(),
            (_, None) => format!("{{{least},}}"),
            (_, Some(most)) => format!("{{{least},{most}}}"),
        });
        if self.eat('?') {
            self.prefers_less = true;
            self.emit("?");
        }
        Ok(atom_is_empty || least == 0)
    }

    /// Reads the rest of `{2,5}`. To Python, a brace that starts nothing like it is a character.
    fn bounds(&mut self) -> Option<(u64, Option<u64>)> {
        let close = self.rest.iter().rposition(|next| *next == '}')?;
        let inside: String = self.rest[close + 1..].iter().rev().collect();
        let (least, most) = inside.split_once(',').unwrap_or((&inside, &inside));
        if inside.is_empty() || !least.chars().chain(most.chars()).all(|c| c.is_ascii_digit()) {
            return None;
        }
        self.rest.truncate(close);
        let number = |text: &str| (!text.is_empty()).then(|| text.parse().unwrap_or(u64::MAX));
        Some((number(least).unwrap_or(0), number(most)))
    }

    fn class(&mut self) -> Result<String> {
        let negation = if self.eat('^') { "^" } else { "" };
        let mut members = String::new();
        while members.is_empty() || !self.eat(']') {
            let first = self.class_member()?;
            let is_range = matches!(self.rest[..], [.., end, '-'] if end != ']') && self.eat('-');
            members += &match (first, is_range.then(|| self.class_member()).transpose()?) {
                (Escape::Class(class), None) => class,
                (Escape::Character(one), None) => literal(one),
                (Escape::Character(low), Some(Escape::Character(high))) if low <= high => {
                    format!("{}-{}", literal(low), literal(high))
                }
                _ => return Err("a malformed range".into()),
            };
        }
        Ok(format!("[{negation}{members}]"))
    }

    fn class_member(&mut self) -> Result<Escape> {
        match self.rest.pop().ok_or("a `[` that is not closed")? {
            '\\' => self.escape(),
            other => Ok(Escape::Character(other)),
        }
    }

    fn escape(&mut self) -> Result<Escape> {
        let letter = self.rest.pop().ok_or("a backslash at its end")?;
        let is_bytes = self.usage == Usage::Line;
        Ok(match letter {
            'd' | 'D' => Escape::Class(format!(r"\{letter}")),
            's' | 'S' | 'w' | 'W' if is_bytes => Escape::Class(format!(r"\{letter}")),
            'w' => Escape::Class(format!(r"\w{OTHER_LETTERS}")),
            's' => Escape::Class(ranges(UNICODE_SPACE.into_iter())),
            'S' => {
                let starts = [0].into_iter().chain(UNICODE_SPACE.map(|(_, high)| high + 1));
                let ends = UNICODE_SPACE.map(|(low, _)| low - 1).into_iter().chain([0x10_ffff]);
                Escape::Class(ranges(starts.zip(ends)))
            }
            'x' => {
                let digits = [self.rest.pop(), self.rest.pop()].map(|digit| digit?.to_digit(16));
                let [Some(high @ ..8), Some(low)] = digits else {
                    return Err(r"a `\x` that is not of an ASCII character".into());
                };
                Escape::Character(char::from((high * 16 + low) as u8))
            }
            _ if letter.is_ascii_alphanumeric() => Escape::Character(control_character(letter)?),
            _ => Escape::Character(letter),
        })
    }
}

/// What a backslash and this letter stand for, in a pattern and in a replacement.
pub fn control_character(letter: char) -> Result<char> {
    let index = "afnrtv".find(letter).ok_or_else(|| format!(r"`\{letter}`"))?;
    Ok(['\x07', '\x0c', '\n', '\r', '\t', '\x0b'][index])
}

fn ranges(ranges: impl Iterator<Item = (u32, u32)>) -> String {
    ranges.map(|(low, high)| format!(r"\x{{{low:x}}}-\x{{{high:x}}}")).collect()
}

fn literal(character: char) -> String {
    match character {
        ' '..='~' => regex_lite::escape(&character.to_string()),
        _ => format!(r"\x{{{:x}}}", u32::from(character)),
    }
}
