//! The filters and tests that take one of Python's regular expressions.

use bootpack_bundle::task::files::{OTHER_LETTERS, Piece};
use minijinja::value::{Kwargs, Rest};
use minijinja::{Environment, Value as Jinja};
use regex_lite::{Captures, Regex};

use super::values::{MOST_BYTES, Result, refusal, too_large};
use crate::lower::playbooks::pattern::{self, Pattern, Usage};
use crate::lower::playbooks::replacement;

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("regex_replace", replace);
    environment.add_filter("regex_search", search);
    environment.add_filter("regex_findall", find_all);
    environment.add_filter("regex_escape", escape);
    for (name, only_at_start) in [("match", true), ("search", false), ("regex", false)] {
        environment.add_test(name, move |text: Jinja, pattern: &str, named: Kwargs| {
            let text =
                text.as_str().ok_or_else(|| refusal("a pattern is tested against no text"))?;
            let found = compile(text, pattern, &named)?.0.find(text);
            Result::Ok(found.is_some_and(|found| found.start() == 0 || !only_at_start))
        });
    }
}

/// For use on `text` alone.
fn compile(text: &str, python: &str, named: &Kwargs) -> Result<(Regex, Pattern)> {
    let flag = |name| Result::Ok(named.get::<Option<bool>>(name)? == Some(true));
    let (ignores_case, is_multiline) = (flag("ignorecase")?, flag("multiline")?);
    named.assert_all_used()?;
    // The translation makes `^` and `$` match at each line.
    let has_anchor = python.replace("[^", "").contains(['^', '$']);
    if !text.is_ascii()
        || has_anchor && text.contains('\n') && !is_multiline && !python.starts_with("(?m")
    {
        return Err(refusal(
            "a pattern is used on text that is not ASCII, or has `^` or `$` for several lines",
        ));
    }
    let python = format!("{}{python}", if ignores_case { "(?i)" } else { "" });
    let pattern = pattern::translate(&python, Usage::Replacement)
        .map_err(|part| refusal(format!("the pattern `{python}` has {part}")))?;
    let regex = Regex::new(&pattern.translated.replace(OTHER_LETTERS, ""));
    Ok((regex.map_err(|error| refusal(error.to_string()))?, pattern))
}

/// Unlike the crate's own iterator, and like Python, this finds an empty match right after another.
fn matches<'t>(
    regex: &Regex,
    text: &'t str,
) -> impl Iterator<Item = (std::ops::Range<usize>, Captures<'t>)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let groups = (from <= text.len()).then(|| regex.captures_at(text, from))??;
        let place = groups.get(0)?.range();
        from = place.end + usize::from(place.is_empty());
        Some((place, groups))
    })
}

fn pieces(python: &str, pattern: &Pattern) -> Result<Vec<Piece>> {
    replacement::pieces(python, pattern).map_err(|part| refusal(format!("`{python}` has {part}")))
}

fn group<'t>(groups: &Captures<'t>, number: usize) -> Option<&'t str> {
    groups.get(number).map(|group| group.as_str())
}

fn replace(text: &str, python: &str, with: Option<&str>, named: Kwargs) -> Result<String> {
    let (regex, pattern) = compile(text, python, &named)?;
    let with = pieces(with.unwrap_or_default(), &pattern)?;
    let (mut replaced, mut copied) = (String::new(), 0);
    for (place, groups) in matches(&regex, text) {
        replaced += &text[copied..place.start];
        copied = place.end;
        for piece in &with {
            replaced += match piece {
                Piece::Text(text) => text,
                Piece::Group(number) => group(&groups, *number).unwrap_or_default(),
            };
            if replaced.len() > MOST_BYTES {
                return Err(too_large());
            }
        }
    }
    Ok(replaced + &text[copied..])
}

/// The first match, or a list of the groups that the further arguments name, or null.
fn search(text: &str, python: &str, more: Rest<minijinja::value::ValueOrKwargs>) -> Result<Jinja> {
    let mut references = more.into_values();
    let named = references.pop_if(|last| last.is_kwargs()).unwrap_or_default();
    let (regex, pattern) = compile(text, python, &named.try_into()?)?;
    let Some(groups) = regex.captures(text) else { return Ok(().into()) };
    if references.is_empty() {
        return Ok(groups[0].into());
    }
    let referred = references.iter().map(|it| match pieces(&it.to_string(), &pattern)?[..] {
        [Piece::Group(number)] => Ok(Jinja::from(group(&groups, number))),
        _ => Err(refusal(format!("`{it}` names no group"))),
    });
    referred.collect()
}

fn find_all(text: &str, python: &str, named: Kwargs) -> Result<Jinja> {
    let (regex, pattern) = compile(text, python, &named)?;
    let wanted = pattern.groups.len();
    if wanted > 1 {
        return Err(refusal("`regex_findall` with several groups is not compiled"));
    }
    Ok(matches(&regex, text)
        .map(|(_, groups)| group(&groups, wanted).unwrap_or_default())
        .collect())
}

fn escape(text: &str) -> String {
    let is_special = |c: char| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c);
    text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
}
