//! Splits a tar archive into its entries. The `tar` crate's own reader cuts pax records at each
//! line break, so an attribute of several lines would hide an entry's name or size from it.

use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use tar::{EntryType, GnuExtSparseHeader, Header};

pub const BLOCK_BYTES: usize = 512;
pub const DAMAGED: &str = "it is cut short or damaged";
/// Of a long name, or of all the pax records of one entry.
const LONGEST_EXTENSION: u64 = 64 << 20;

/// A key and its value.
type Record = (Vec<u8>, Vec<u8>);

pub struct TarEntry {
    pub header: Header,
    /// What the headers before it say, in order. GNU's long names are among them.
    pub records: Vec<Record>,
    /// The rest of the list of holes, for a sparse file in GNU's older form.
    pub more_holes: Vec<GnuExtSparseHeader>,
    /// How many bytes of the archive are its content.
    pub size: u64,
}

impl TarEntry {
    /// The last record with this key. One with an empty value takes back the earlier ones.
    pub fn record(&self, key: &str) -> Option<&[u8]> {
        let (_, value) = self.records.iter().rfind(|(found, _)| found == key.as_bytes())?;
        Some(value.as_slice()).filter(|value| !value.is_empty())
    }

    pub fn number(&self, key: &str) -> Result<Option<u64>> {
        let parse = |value| str::from_utf8(value).ok()?.parse().ok();
        let number = self.record(key).map(|value| parse(value).context(DAMAGED));
        number.transpose()
    }
}

/// Whether the bytes start with a header whose checksum holds.
pub fn is_header(start: &[u8]) -> bool {
    let Some(found) = start.get(..BLOCK_BYTES).map(Header::from_byte_slice) else { return false };
    let mut summed = found.clone();
    summed.set_cksum();
    found.cksum().is_ok_and(|stated| summed.cksum().ok() == Some(stated))
}

/// An archive ends with two blocks of zeros, and perhaps more.
pub fn is_end(start: &[u8]) -> bool {
    start.len() >= BLOCK_BYTES && start.iter().all(|&byte| byte == 0)
}

/// `visit` gets each entry with its content.
pub fn for_each(
    stream: &mut dyn Read,
    mut visit: impl FnMut(&TarEntry, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    let mut block = next_block(stream)?;
    ensure!(
        is_header(&block) || is_end(&block),
        "it is compressed, but what it holds is not a tar archive"
    );
    let mut for_all = Vec::new();
    let mut for_next = Vec::new();
    while !block.is_empty() && !is_end(&block) {
        ensure!(is_header(&block), DAMAGED);
        let header = Header::from_byte_slice(&block).clone();
        match header.entry_type().as_byte() {
            // `tar --label` starts with the volume's name, in a header that has no size.
            b'V' => {}
            b'g' => for_all.extend(pax_records(&extension(&header, stream)?).context(DAMAGED)?),
            b'x' | b'X' => {
                for_next.extend(pax_records(&extension(&header, stream)?).context(DAMAGED)?);
            }
            b'L' => for_next.insert(0, (b"path".into(), long_name(&header, stream)?)),
            b'K' => for_next.insert(0, (b"linkpath".into(), long_name(&header, stream)?)),
            _ => {
                let records = for_all.iter().cloned().chain(for_next.drain(..)).collect();
                let entry = entry(header, records, stream)?;
                with_content(stream, entry.size, |content| visit(&entry, content))?;
            }
        }
        block = next_block(stream)?;
    }
    ensure!(for_next.is_empty(), DAMAGED);
    Ok(())
}

fn entry(header: Header, records: Vec<Record>, stream: &mut dyn Read) -> Result<TarEntry> {
    let kind = header.entry_type();
    let mut more_holes = Vec::new();
    let mut goes_on = kind.is_gnu_sparse() && header.as_gnu().is_some_and(|gnu| gnu.is_extended());
    while goes_on {
        let mut holes = GnuExtSparseHeader::new();
        stream.read_exact(holes.as_mut_bytes()).context(DAMAGED)?;
        goes_on = holes.is_extended();
        more_holes.push(holes);
        ensure!((more_holes.len() * BLOCK_BYTES) as u64 <= LONGEST_EXTENSION, DAMAGED);
    }
    let mut entry = TarEntry { header, records, more_holes, size: 0 };
    entry.size = match (kind, entry.number("size")?) {
        (EntryType::Directory, _) | (EntryType::Link, None) => 0,
        (_, Some(size)) => size,
        (_, None) => entry.header.entry_size().context(DAMAGED)?,
    };
    Ok(entry)
}

/// Shorter than a block only at the end of the stream.
fn next_block(stream: &mut dyn Read) -> Result<Vec<u8>> {
    let mut block = Vec::with_capacity(BLOCK_BYTES);
    stream.take(BLOCK_BYTES as u64).read_to_end(&mut block).context(DAMAGED)?;
    Ok(block)
}

/// Leaves the stream at the next header, however much `read` has read.
fn with_content(
    stream: &mut dyn Read,
    size: u64,
    read: impl FnOnce(&mut dyn Read) -> Result<()>,
) -> Result<()> {
    let mut padded =
        stream.take(size.checked_next_multiple_of(BLOCK_BYTES as u64).context(DAMAGED)?);
    read(&mut padded.by_ref().take(size))?;
    io::copy(&mut padded, &mut io::sink()).context(DAMAGED)?;
    ensure!(padded.limit() == 0, DAMAGED);
    Ok(())
}

fn extension(header: &Header, stream: &mut dyn Read) -> Result<Vec<u8>> {
    let size = header.entry_size().context(DAMAGED)?;
    if size > LONGEST_EXTENSION {
        bail!("it has a header of {size} bytes");
    }
    let mut bytes = Vec::new();
    with_content(stream, size, |content| {
        content.read_to_end(&mut bytes).map(drop).context(DAMAGED)
    })?;
    Ok(bytes)
}

fn long_name(header: &Header, stream: &mut dyn Read) -> Result<Vec<u8>> {
    Ok(extension(header, stream)?.into_iter().take_while(|&byte| byte != 0).collect())
}

/// Each is `LENGTH KEY=VALUE` and a line break, where the length counts the whole record.
fn pax_records(mut bytes: &[u8]) -> Option<Vec<Record>> {
    let mut records = Vec::new();
    while bytes.first().is_some_and(|&byte| byte != 0) {
        let space = memchr::memchr(b' ', bytes)?;
        let length = str::from_utf8(&bytes[..space]).ok()?.parse().ok()?;
        let (record, rest) = bytes.split_at_checked(length)?;
        let record = record.get(space + 1..)?.strip_suffix(b"\n")?;
        let equals = memchr::memchr(b'=', record)?;
        records.push((record[..equals].to_vec(), record[equals + 1..].to_vec()));
        bytes = rest;
    }
    Some(records)
}
