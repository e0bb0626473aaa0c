//! One repository, as a file of apt's or dnf's lists it.

use std::ops::Range;
use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, Result};

use crate::disk;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub file: PathBuf,
    pub lines: Range<usize>,
    pub first_line: String,
    /// The same for two entries of one repository. [`source`] makes it.
    pub source: String,
    pub is_ours: bool,
    /// It is not only for source code.
    pub has_binaries: bool,
}

/// What apt tells sources apart by: neither the scheme nor a password counts. dnf has no suites.
pub fn source(url: &str, suite: &str) -> String {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = authority.rsplit('@').next().unwrap_or_default();
    format!("{host}/{} {suite}", path.trim_end_matches('/')).trim_end().to_owned()
}

impl Entry {
    /// Takes the entry's lines out of its file, and removes the file if nothing else is in it.
    /// Does nothing if they are no longer there, as when another run has just done the same.
    pub fn remove(&self) -> Result<()> {
        let bytes = match fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read.with_context(|| format!("cannot read {}", self.file.display()))?,
        };
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').enumerate();
        let first = lines.clone().nth(self.lines.start).map_or(&[][..], |(_, line)| line);
        if !String::from_utf8_lossy(first).contains(&self.first_line) {
            return Ok(());
        }
        let others = lines.filter(|(number, _)| !self.lines.contains(number));
        let rest: Vec<u8> = others.flat_map(|(_, line)| line.iter().copied()).collect();
        match rest.trim_ascii().is_empty() {
            true => disk::remove_file(&self.file).map(drop),
            false => disk::write_bytes(&self.file, &rest, &Default::default()).map(drop),
        }
    }
}
