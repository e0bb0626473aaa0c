//! Edits of a text file.
//!
//! Patterns are in the syntax of the `regex-lite` crate. Those of a line or a block see each byte
//! of the file as one character, and those of a replacement see UTF-8.

use serde::{Deserialize, Serialize};

use super::access::Access;
use super::copy::Safeguards;
use crate::is_default;

/// In a class of a pattern, this stands for all letters and digits outside ASCII.
pub const OTHER_LETTERS: &str = r"\x{10FF00}";

/// `lineinfile`, `blockinfile` and `replace`. A link at `path` is followed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub path: String,
    pub change: TextChange,
    pub if_missing: IfMissing,
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Access,
    #[serde(default, skip_serializing_if = "is_default")]
    pub safeguards: Safeguards,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IfMissing {
    Fail,
    /// With its folders.
    Create,
    DoNothing,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TextChange {
    Line(Line),
    RemoveLines(LineTest),
    /// Rewrites one line that matches, and adds none.
    RewriteLine(RewriteLine),
    Block(Block),
    Replace(Replace),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LineTest {
    Matches(String),
    Contains(String),
    /// Apart from the line's ending.
    Equals(String),
}

/// Where new text goes. If no line matches the pattern, that is the end.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    Start,
    #[default]
    End,
    Before(String),
    After(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaces: Option<LineTest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub position: Position,
    /// Of several lines that match, the first counts and not the last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_match: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RewriteLine {
    pub pattern: String,
    pub line: Vec<Piece>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_match: bool,
}

/// A part of the text that takes the place of a match.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    Text(String),
    Group(usize),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Block {
    pub first_line: String,
    pub last_line: String,
    /// Without any, the block is removed.
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub position: Position,
    /// Whether the pattern of `position` is searched for in the whole file, and not in each line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spans_lines: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub blank_line_before: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub blank_line_after: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replace {
    pub pattern: String,
    pub with: Vec<Piece>,
    /// Only the group named `section` of this pattern's first match is edited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub within: Option<String>,
}
