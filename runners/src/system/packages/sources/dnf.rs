//! dnf's repository files.

use std::path::Path;

use super::entry::{Entry, source};
use crate::Machine;
use crate::system::packages::placeholders::major_version;

pub const FOLDER: &str = "/etc/yum.repos.d";
const OUR_ID_PREFIX: &str = "bootpack-";

pub fn our_id(name: &str) -> String {
    format!("{OUR_ID_PREFIX}{name}")
}

pub fn our_section(name: &str, url: &str, keyring: &str) -> String {
    let id = our_id(name);
    format!("[{id}]\nname={name}\nbaseurl={url}\nenabled=1\ngpgcheck=1\ngpgkey=file://{keyring}\n")
}

/// The enabled repositories of a file. One whose signatures are not checked is left out, so that
/// it never takes the place of ours.
pub fn parse(machine: &Machine, file: &Path, text: &str) -> Vec<Entry> {
    if file.extension().is_none_or(|extension| extension != "repo") {
        return Vec::new();
    }
    let lines: Vec<_> = text.lines().map(str::trim).enumerate().collect();
    let sections = lines.chunk_by(|_, (_, next)| !next.starts_with('['));
    let entry = |section: &[(usize, &str)]| {
        let value = |key| {
            let mut pairs = section.iter().filter_map(|(_, line)| line.split_once('='));
            pairs.rfind(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
        };
        let is_off = |key| {
            value(key).is_some_and(|on| ["0", "no", "false", "off"].contains(&&*on.to_lowercase()))
        };
        let (first, header) = section[0];
        let url = value("baseurl")?.split([' ', ',']).next()?;
        (!is_off("enabled") && !is_off("gpgcheck")).then(|| Entry {
            file: file.to_owned(),
            lines: first..first + section.len(),
            first_line: header.to_owned(),
            source: source(&expand_variables(machine, url), ""),
            is_ours: header.trim_start_matches('[').starts_with(OUR_ID_PREFIX),
            has_binaries: true,
        })
    };
    sections.filter_map(entry).collect()
}

fn expand_variables(machine: &Machine, url: &str) -> String {
    let major = major_version(machine);
    let values =
        [("releasever_major", major), ("releasever", major), ("basearch", machine.arch.machine())];
    values.iter().fold(url.to_owned(), |url, (name, value)| {
        url.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
    })
}
