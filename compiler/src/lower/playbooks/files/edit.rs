//! `lineinfile`, `blockinfile` and `replace`.

use anyhow::Result;
use bootpack_bundle::task::NodeFact;
use bootpack_bundle::task::files::{
    Block, Edit, IfMissing, Line, LineTest, Piece, Position, Replace, RewriteLine, TextChange,
};

use super::super::arguments::Arguments;
use super::super::needs_ansible::{leave, needs_ansible};
use super::common::{self, is_set};
use crate::lower::playbooks::pattern::{self, Pattern, Usage};
use crate::lower::playbooks::replacement;

pub fn lineinfile(arguments: &mut Arguments) -> Result<Edit> {
    let is_present = is_present(arguments)?;
    let if_missing = match (is_set(arguments, "create")?, is_present) {
        (_, false) => IfMissing::DoNothing,
        (true, true) => IfMissing::Create,
        (false, true) => IfMissing::Fail,
    };
    if arguments.has(&["search_string"]) && arguments.has(&["regexp", "regex", "backrefs"]) {
        leave!("`search_string` comes with `regexp` or `backrefs`");
    }
    let regexp = arguments.text(&["regexp", "regex"])?;
    let pattern = regexp.map(|it| translate("regexp", &it, Usage::Line)).transpose()?;
    let contained = arguments.text_with_facts(&["search_string"])?.map(LineTest::Contains);
    let test = pattern.as_ref().map(|it| LineTest::Matches(it.translated.clone())).or(contained);
    let line = arguments.text_with_facts(&["line", "value"])?;
    let (position, _) = position(arguments, true)?;
    let (first_match, backrefs) =
        (is_set(arguments, "firstmatch")?, is_set(arguments, "backrefs")?);
    let change = match (line, pattern) {
        (line, _) if !is_present => match test.or(line.map(LineTest::Equals)) {
            Some(test) => TextChange::RemoveLines(test),
            None => leave!("`lineinfile` does not say which lines to remove"),
        },
        (None, _) => leave!("`lineinfile` lacks `line`"),
        (Some(text), _) if !backrefs => {
            TextChange::Line(Line { text, replaces: test, position, first_match })
        }
        (Some(_), None) => leave!("`backrefs` needs `regexp`"),
        (Some(line), Some(pattern)) => {
            let line = pieces("line", &line, &pattern)?;
            TextChange::RewriteLine(RewriteLine { pattern: pattern.translated, line, first_match })
        }
    };
    edit(arguments, change, if_missing)
}

pub fn blockinfile(arguments: &mut Arguments) -> Result<Edit> {
    let is_present = is_present(arguments)?;
    let if_missing = match (is_set(arguments, "create")?, is_present) {
        (false, _) => IfMissing::Fail,
        (true, true) => IfMissing::Create,
        (true, false) => IfMissing::DoNothing,
    };
    let marker = arguments.text(&["marker"])?;
    let marker = marker.as_deref().unwrap_or("# {mark} ANSIBLE MANAGED BLOCK");
    let mut marker_line = |name, default: &str| match arguments.text(&[name])? {
        Some(mark) if mark.contains('\\') => leave!("`{name}` has a backslash"),
        mark => Ok(marker.replace("{mark}", mark.as_deref().unwrap_or(default))),
    };
    let (first_line, last_line) =
        (marker_line("marker_begin", "BEGIN")?, marker_line("marker_end", "END")?);
    let text = arguments.text_with_facts(&["block", "content"])?.filter(|_| is_present);
    let (position, spans_lines) = position(arguments, false)?;
    if spans_lines && if_missing == IfMissing::Create {
        leave!("Ansible fails to create a file for a block whose pattern has `(?m)`");
    }
    arguments.refuse_newer(&["prepend_newline", "append_newline"])?;
    let block = Block {
        first_line,
        last_line,
        text: text.unwrap_or_default(),
        position,
        spans_lines,
        blank_line_before: false,
        blank_line_after: false,
    };
    edit(arguments, TextChange::Block(block), if_missing)
}

pub fn replace(arguments: &mut Arguments) -> Result<Edit> {
    arguments.choice(&["encoding"], &["utf-8", "utf8", "UTF-8"])?;
    let regexp = arguments.required(&["regexp"], Arguments::text)?;
    let pattern = translate("regexp", &regexp, Usage::Replacement)?;
    let with =
        pieces("replace", &arguments.text_with_facts(&["replace"])?.unwrap_or_default(), &pattern)?;
    let after = arguments.text(&["after"])?.unwrap_or_default();
    let before = arguments.text(&["before"])?.unwrap_or_default();
    let between = if after.is_empty() || before.is_empty() { ".*" } else { ".*?" };
    let within = if after.is_empty() && before.is_empty() {
        None
    } else {
        for (name, part) in [("after", &after), ("before", &before)] {
            if translate(name, part, Usage::Section)?.has_outer_alternatives {
                leave!("`{name}` has a `|` outside any group");
            }
        }
        let whole = format!("{after}(?P<section>{between}){before}");
        Some(translate("before", &whole, Usage::Section)?.translated)
    };
    let change = TextChange::Replace(Replace { pattern: pattern.translated, with, within });
    edit(arguments, change, IfMissing::Fail)
}

fn edit(arguments: &mut Arguments, change: TextChange, if_missing: IfMissing) -> Result<Edit> {
    let path = common::named_path(arguments, &["path", "dest", "destfile", "name"])?;
    if path.ends_with('/') {
        leave!("`path` ends with a slash");
    }
    let (access, safeguards) = (common::access(arguments)?, common::safeguards(arguments)?);
    Ok(Edit { path, change, if_missing, access, safeguards })
}

fn is_present(arguments: &mut Arguments) -> Result<bool> {
    Ok(arguments.choice(&["state"], &["present", "absent"])? != Some("absent"))
}

/// With whether its pattern has the flag `(?m)`.
fn position(arguments: &mut Arguments, is_for_line: bool) -> Result<(Position, bool)> {
    let (after, before) = (arguments.text(&["insertafter"])?, arguments.text(&["insertbefore"])?);
    let (name, python, position): (_, _, fn(_) -> _) = match (after.as_deref(), before.as_deref()) {
        (Some(_), Some(_)) => leave!("`insertafter` comes with `insertbefore`"),
        (None | Some("EOF"), None) => return Ok((Position::End, false)),
        (None, Some("BOF")) => return Ok((Position::Start, false)),
        (Some("BOF"), None) if is_for_line => return Ok((Position::Start, false)),
        (Some(""), _) | (_, Some("")) => leave!("`insertafter` or `insertbefore` is empty"),
        (Some(python), None) => ("insertafter", python, Position::After),
        (None, Some(python)) => ("insertbefore", python, Position::Before),
    };
    let pattern = translate(name, python, Usage::Line)?;
    Ok((position(pattern.translated), pattern.is_multiline))
}

fn translate(name: &str, python: &str, usage: Usage) -> Result<Pattern> {
    pattern::translate(python, usage).map_err(|what| needs_ansible(format!("`{name}` has {what}")))
}

fn pieces(name: &str, python: &str, pattern: &Pattern) -> Result<Vec<Piece>> {
    let before_facts = python.match_indices(NodeFact::MARK).map(|(at, _)| &python[..at]);
    if before_facts
        .map(|it| it.trim_end_matches(|c: char| c.is_ascii_digit()))
        .any(|it| it.ends_with('\\'))
    {
        leave!("`{name}` has a fact of the node right after a backslash or a group's number");
    }
    replacement::pieces(python, pattern)
        .map_err(|what| needs_ansible(format!("`{name}` has {what}")))
}
