//! Sparse files in the older form of GNU tar and in its three pax forms, which bsdtar writes too.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::collector::utf8;
use super::tar_entries::{BLOCK_BYTES, TarEntry};

const DAMAGED: &str = "its list of holes is damaged";
const LONGEST_LIST_BYTES: usize = 64 << 20;

pub struct SparseFile {
    pub size: u64,
    /// The parts that are stored, in order. All else is zeros.
    parts: VecDeque<Range<u64>>,
}

impl SparseFile {
    /// `None` for an ordinary file. Leaves `content` at the first stored part.
    pub fn of(entry: &TarEntry, content: &mut dyn Read) -> Result<Option<Self>> {
        let mut size = entry.number("GNU.sparse.realsize")?.or(entry.number("GNU.sparse.size")?);
        let mut numbers = Vec::new();
        if entry.header.entry_type().is_gnu_sparse() {
            let header = entry.header.as_gnu().context(DAMAGED)?;
            size = Some(header.real_size()?);
            let more = entry.more_holes.iter().flat_map(|holes| holes.sparse());
            for part in header.sparse.iter().chain(more).filter(|part| !part.is_empty()) {
                numbers.extend([part.offset()?, part.length()?]);
            }
        }
        let Some(size) = size else { return Ok(None) };
        for (key, value) in &entry.records {
            if let Some(b"offset" | b"numbytes" | b"map") = key.strip_prefix(b"GNU.sparse.") {
                numbers.extend(parse(utf8(value)?.split_terminator(','))?);
            }
        }
        if entry.record("GNU.sparse.major") == Some(b"1") {
            numbers = read_list(content)?;
        }
        let (mut parts, mut end) = (VecDeque::new(), 0);
        for pair in numbers.chunks(2) {
            let &[offset, length] = pair else { anyhow::bail!(DAMAGED) };
            ensure!(offset >= end && length <= size && offset <= size - length, DAMAGED);
            end = offset + length;
            parts.extend((length > 0).then_some(offset..end));
        }
        Ok(Some(Self { size, parts }))
    }

    pub fn filled_from(self, stored: impl Read) -> impl Read {
        Filled { file: self, stored, position: 0 }
    }
}

fn parse<'a>(numbers: impl Iterator<Item = &'a str>) -> Result<Vec<u64>> {
    numbers.map(|number| number.parse().context(DAMAGED)).collect()
}

/// Whole blocks of lines: the number of parts, and then the offset and the length of each.
fn read_list(content: &mut dyn Read) -> Result<Vec<u64>> {
    let (mut text, mut lines) = (String::new(), 0);
    loop {
        let mut block = [0; BLOCK_BYTES];
        content.read_exact(&mut block).context(DAMAGED)?;
        lines += block.iter().filter(|&&byte| byte == b'\n').count();
        text += str::from_utf8(&block).context(DAMAGED)?;
        ensure!(text.len() <= LONGEST_LIST_BYTES, DAMAGED);
        let parts: usize = text.lines().next().and_then(|it| it.parse().ok()).context(DAMAGED)?;
        if lines > parts.saturating_mul(2) {
            return parse(text.lines().skip(1).take(2 * parts));
        }
    }
}

struct Filled<R> {
    file: SparseFile,
    stored: R,
    position: u64,
}

impl<R: Read> Read for Filled<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let next = self.file.parts.front().cloned().unwrap_or(self.file.size..self.file.size);
        let count = match next.start.checked_sub(self.position) {
            Some(hole @ 1..) => io::repeat(0).take(hole).read(buffer)?,
            _ => (&mut self.stored).take(next.end - self.position).read(buffer)?,
        };
        self.position += count as u64;
        if self.position == next.end {
            self.file.parts.pop_front();
        }
        Ok(count)
    }
}
