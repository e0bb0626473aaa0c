//! apt's lists of sources, in the one-line and the deb822 format.

use std::collections::BTreeMap;
use std::path::Path;

use super::entry::{Entry, source};

pub const MAIN_LIST: &str = "/etc/apt/sources.list";
pub const FOLDER: &str = "/etc/apt/sources.list.d";
/// The line is marked, and not the file, because others append to a file with the vendor's name.
const OUR_COMMENT: &str = "# added by bootpack";
/// The lines of earlier releases have no comment, but name a keyring of ours.
const OUR_KEYRING: &str = "signed-by=/etc/apt/keyrings/bootpack-";

pub fn our_line(keyring: &str, url: &str, suite: &str, component: &str) -> String {
    format!("deb [signed-by={keyring}] {url} {suite} {component} {OUR_COMMENT}\n")
}

/// The enabled entries of a file, if apt reads a file of that name.
pub fn parse(file: &Path, text: &str) -> Vec<Entry> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c));
    if !is_plain || name.starts_with('.') {
        Vec::new()
    } else if name.ends_with(".list") {
        text.lines().enumerate().filter_map(|(number, line)| one_line(file, number, line)).collect()
    } else if name.ends_with(".sources") {
        stanzas(file, text)
    } else {
        Vec::new()
    }
}

fn one_line(file: &Path, number: usize, line: &str) -> Option<Entry> {
    let (kind, rest) = line.split('#').next()?.trim().split_once(char::is_whitespace)?;
    let rest = match rest.trim_start().strip_prefix('[') {
        Some(options) => options.split_once(']')?.1,
        None => rest,
    };
    let mut words = rest.split_whitespace();
    Some(Entry {
        file: file.to_owned(),
        lines: number..number + 1,
        first_line: line.to_owned(),
        source: source(words.next()?, words.next()?),
        is_ours: line.trim_end().ends_with(OUR_COMMENT) || line.contains(OUR_KEYRING),
        has_binaries: kind == "deb",
    })
}

fn stanzas(file: &Path, text: &str) -> Vec<Entry> {
    let lines: Vec<_> = text.lines().enumerate().collect();
    let mut entries = Vec::new();
    for stanza in lines.split(|(_, line)| line.trim().is_empty()) {
        let (Some((first, first_line)), Some((last, _))) = (stanza.first(), stanza.last()) else {
            continue;
        };
        let fields = fields(stanza.iter().map(|(_, line)| *line));
        let words = |name: &str| fields.get(name).into_iter().flatten();
        if words("enabled").any(|word| ["no", "false", "off"].contains(&&*word.to_lowercase())) {
            continue;
        }
        for url in words("uris") {
            entries.extend(words("suites").map(|suite| Entry {
                file: file.to_owned(),
                lines: *first..last + 1,
                first_line: (*first_line).to_owned(),
                source: source(url, suite),
                is_ours: false,
                has_binaries: words("types").any(|kind| *kind == "deb"),
            }));
        }
    }
    entries
}

/// The words of each field, by its name in lower case. An indented line continues a field.
fn fields<'a>(lines: impl Iterator<Item = &'a str>) -> BTreeMap<String, Vec<&'a str>> {
    let (mut fields, mut name) = (BTreeMap::<_, Vec<_>>::new(), String::new());
    for mut line in lines.filter(|line| !line.starts_with('#')) {
        if !line.starts_with([' ', '\t'])
            && let Some((next, value)) = line.split_once(':')
        {
            (name, line) = (next.trim().to_lowercase(), value);
        }
        fields.entry(name.clone()).or_default().extend(line.split_whitespace());
    }
    fields
}
