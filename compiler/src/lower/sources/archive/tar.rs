//! Reads a tar archive.

use std::io::Read;

use anyhow::{Context, Result, bail};
use bootpack_bundle::Mode;
use bootpack_bundle::task::files::Member;
use tar::EntryType;

use super::collector::{Collector, utf8};
use super::sparse::SparseFile;
use super::tar_entries::{self, DAMAGED, TarEntry};

pub fn read(stream: &mut dyn Read, collector: &mut Collector) -> Result<()> {
    tar_entries::for_each(stream, |entry, content| read_entry(entry, content, collector))
}

fn read_entry(entry: &TarEntry, content: &mut dyn Read, collector: &mut Collector) -> Result<()> {
    let header = &entry.header;
    let short_name = header.path_bytes();
    let name =
        utf8(entry.record("GNU.sparse.name").or(entry.record("path")).unwrap_or(&short_name))?;
    let short_target = header.link_name_bytes().unwrap_or_default();
    let target = utf8(entry.record("linkpath").unwrap_or(&short_target))?;
    let mode = Mode::new(header.mode()?);
    let member = member(entry)?;
    match header.entry_type() {
        EntryType::Directory => collector.folder(name, member, mode),
        EntryType::Regular if name.ends_with('/') => collector.folder(name, member, mode),
        EntryType::Symlink => collector.link(name, member, target),
        EntryType::Link => collector.hard_link(name, member, target),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            let sparse = SparseFile::of(entry, content);
            match sparse.with_context(|| format!("cannot read {name:?} in it"))? {
                Some(file) => {
                    collector.file(name, member, mode, file.size, file.filled_from(content))
                }
                None => collector.file(name, member, mode, entry.size, content),
            }
        }
        EntryType::Char | EntryType::Block | EntryType::Fifo => {
            bail!("{name:?} is a device or a pipe")
        }
        _ => bail!("{name:?} is not a file, folder or link"),
    }
}

fn member(entry: &TarEntry) -> Result<Member> {
    let header = &entry.header;
    let name = |key, in_header| {
        String::from_utf8_lossy(entry.record(key).or(in_header).unwrap_or_default()).into_owned()
    };
    let id = |key, in_header: Option<u64>| {
        let id = entry.number(key)?.or(in_header);
        anyhow::Ok(id.and_then(|id| id.try_into().ok()).unwrap_or(0))
    };
    let modified = match entry.record("mtime") {
        Some(text) => parse_time(text).context(DAMAGED)?,
        None => (header.mtime().unwrap_or(0).cast_signed(), 0),
    };
    Ok(Member {
        owner: (name("uname", header.username_bytes()), id("uid", header.uid().ok())?),
        group: (name("gname", header.groupname_bytes()), id("gid", header.gid().ok())?),
        modified,
        same_as: None,
    })
}

fn parse_time(text: &[u8]) -> Option<(i64, u32)> {
    let text = str::from_utf8(text).ok()?;
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    Some((seconds.parse().ok()?, format!("{fraction:0<9.9}").parse().ok()?))
}
