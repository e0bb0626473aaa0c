//! How backslashes and line breaks get through minijinja's parser, and how its operators are written.

use std::sync::LazyLock;

use anyhow::Result;
use minijinja::machinery::ast::{BinOpKind, CompareOpKind};
use regex::{Captures, Regex};

use crate::lower::playbooks::needs_ansible::leave;

/// These stand in for `\`, and for a `'` or `"` after one, so that the parser undoes no escape. The
/// last is for the line break after `{% raw %}`, which minijinja would drop and Jinja keeps.
const STAND_INS: [(char, char); 4] =
    [('\u{f0001}', '\\'), ('\u{f0002}', '\''), ('\u{f0003}', '"'), ('\u{f0004}', '\n')];

pub fn with_stand_ins(text: &str) -> Result<String> {
    static AFTER_RAW: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\{%[-+]?\s*raw\s*%\})\n(\s*\{%-\s*endraw)?").expect("a fixed pattern")
    });
    let stand_ins = STAND_INS.map(|(stand_in, _)| stand_in);
    if text.contains(stand_ins) {
        leave!("a template has a character for private use");
    }
    let [backslash, single, double, line_break] = stand_ins;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = AFTER_RAW.replace_all(&text, |found: &Captures| {
        let is_trimmed_anyway = found.get(2).is_some();
        if is_trimmed_anyway { found[0].to_owned() } else { format!("{}{line_break}", &found[1]) }
    });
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
