//! Reads a tar archive.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::Mode;
use tar::{Archive, Entry, EntryType, Header};

use super::collector::{Collector, utf8};
use super::sparse::SparseFile;

const HEADER_BYTES: usize = 512;

/// Whether the bytes start with a header whose checksum holds.
pub fn is_header(start: &[u8]) -> bool {
    let Some(found) = start.get(..HEADER_BYTES).map(Header::from_byte_slice) else { return false };
    let mut summed = found.clone();
    summed.set_cksum();
    found.cksum().is_ok_and(|stated| summed.cksum().ok() == Some(stated))
}

/// An archive with no entry is two blocks of zeros, and perhaps more.
pub fn is_empty(start: &[u8]) -> bool {
    start.len() >= HEADER_BYTES && start.iter().all(|&byte| byte == 0)
}

pub fn open(mut stream: impl Read) -> Result<Archive<impl Read>> {
    let mut start = Vec::new();
    (stream.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut start))
        .context("it is cut short or damaged")?;
    ensure!(!is_empty(&start), "it holds nothing");
    ensure!(is_header(&start), "it is compressed, but what it holds is not a tar archive");
    // `tar --label` starts with the volume's name, in a header that has no size.
    if Header::from_byte_slice(&start).entry_type().as_byte() == b'V' {
        start.clear();
    }
    Ok(Archive::new(Cursor::new(start).chain(stream)))
}

pub fn read(stream: &mut dyn Read, collector: &mut Collector) -> Result<()> {
    for entry in open(stream)?.entries()? {
        read_entry(entry.context("it is cut short or damaged")?, collector)?;
    }
    Ok(())
}

fn read_entry(mut entry: Entry<impl Read>, collector: &mut Collector) -> Result<()> {
    let kind = entry.header().entry_type();
    // `git archive` starts with one.
    if kind.is_pax_global_extensions() {
        return Ok(());
    }
    let name = &utf8(&entry.path_bytes())?.to_owned();
    let target = &utf8(&entry.link_name_bytes().unwrap_or_default())?.to_owned();
    let mode = Mode::new(entry.header().mode()?);
    match kind {
        EntryType::Directory => collector.folder(name, mode),
        EntryType::Regular if name.ends_with('/') => collector.folder(name, mode),
        EntryType::Symlink => collector.link(name, target),
        EntryType::Link => collector.hard_link(name, target),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            match SparseFile::of(&mut entry)
                .with_context(|| format!("cannot read {name:?} in it"))?
            {
                Some(sparse) => {
                    let name = sparse.name.clone().unwrap_or_else(|| name.clone());
                    collector.file(&name, mode, sparse.size, sparse.filled_from(entry))
                }
                None => collector.file(name, mode, entry.size(), entry),
            }
        }
        EntryType::Char | EntryType::Block | EntryType::Fifo => {
            bail!("{name:?} is a device or a pipe")
        }
        _ => bail!("{name:?} is not a file, folder or link"),
    }
}
