//! Sparse files in the three pax forms of GNU tar, which bsdtar writes too. The `tar` crate reads
//! only GNU's older form, and would give these under a made-up name and without their holes.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use tar::Entry;

use super::collector::utf8;

const BLOCK_BYTES: usize = 512;
const DAMAGED: &str = "its list of holes is damaged";
const LONGEST_LIST_BYTES: usize = 64 << 20;

pub struct SparseFile {
    pub name: Option<String>,
    pub size: u64,
    /// The parts that are stored, in order. All else is zeros.
    parts: VecDeque<Range<u64>>,
}

impl SparseFile {
    /// `None` for an ordinary file. Leaves the entry at the first stored part.
    pub fn of(entry: &mut Entry<impl Read>) -> Result<Option<Self>> {
        let (mut name, mut size, mut numbers, mut is_listed_in_content) =
            (None, None, Vec::new(), false);
        // The crate cannot split a record whose value has a line break, as binary attributes do.
        for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let Some(key) = record.key_bytes().strip_prefix(b"GNU.sparse.") else { continue };
            let value = utf8(record.value_bytes())?;
            match key {
                b"name" => name = Some(value.to_owned()),
                b"size" | b"realsize" => size = Some(value.parse().context(DAMAGED)?),
                b"major" => is_listed_in_content = value == "1",
                b"offset" | b"numbytes" | b"map" => {
                    numbers.extend(parse(value.split_terminator(','))?)
                }
                _ => {}
            }
        }
        let Some(size) = size else { return Ok(None) };
        if is_listed_in_content {
            numbers = read_list(entry)?;
        }
        let (mut parts, mut end) = (VecDeque::new(), 0);
        for pair in numbers.chunks(2) {
            let &[offset, length] = pair else { anyhow::bail!(DAMAGED) };
            ensure!(offset >= end && length <= size && offset <= size - length, DAMAGED);
            end = offset + length;
            parts.extend((length > 0).then_some(offset..end));
        }
        Ok(Some(Self { name, size, parts }))
    }

    pub fn filled_from(self, stored: impl Read) -> impl Read {
        Filled { file: self, stored, position: 0 }
    }
}

fn parse<'a>(numbers: impl Iterator<Item = &'a str>) -> Result<Vec<u64>> {
    numbers.map(|number| number.parse().context(DAMAGED)).collect()
}

/// Whole blocks of lines: the number of parts, and then the offset and the length of each.
fn read_list(content: &mut impl Read) -> Result<Vec<u64>> {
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
