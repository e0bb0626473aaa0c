//! How backslashes get through minijinja's parser, and how its operators are written.

use anyhow::Result;
use minijinja::machinery::ast::{BinOpKind, CompareOpKind};

use crate::lower::playbooks::needs_ansible::leave;

/// These stand in for `\`, and for a `'` or `"` after one, so that the parser undoes no escape.
const STAND_INS: [(char, char); 3] = [('\u{f0001}', '\\'), ('\u{f0002}', '\''), ('\u{f0003}', '"')];

pub fn with_stand_ins(text: &str) -> Result<String> {
    let [backslash, single, double] = STAND_INS.map(|(stand_in, _)| stand_in);
    if text.contains([backslash, single, double]) {
        leave!("a template has a character for private use");
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = text.replace(r"\\", &format!("{backslash}{backslash}"));
    let text = text.replace(r"\'", &format!("\\{single}")).replace("\\\"", &format!("\\{double}"));
    Ok(text.replace('\\', &backslash.to_string()))
}

pub fn without_stand_ins(text: &str) -> String {
    let original = |c| STAND_INS.iter().find(|(stand_in, _)| *stand_in == c).map_or(c, |it| it.1);
    text.chars().map(original).collect()
}

pub fn operator(kind: BinOpKind) -> &'static str {
    use BinOpKind::*;
    match kind {
        Eq => "==",
        Ne => "!=",
        Lt => "<",
        Lte => "<=",
        Gt => ">",
        Gte => ">=",
        In => "in",
        ScAnd => "and",
        ScOr => "or",
        Add => "+",
        Sub => "-",
        Mul => "*",
        Div => "/",
        FloorDiv => "//",
        Rem => "%",
        Pow => "**",
        Concat => "~",
    }
}

pub fn comparison(kind: CompareOpKind) -> &'static str {
    use CompareOpKind::*;
    match kind {
        Eq => "==",
        Ne => "!=",
        Lt => "<",
        Lte => "<=",
        Gt => ">",
        Gte => ">=",
        In => "in",
        NotIn => "not in",
    }
}
