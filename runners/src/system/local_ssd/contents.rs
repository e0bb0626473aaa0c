//! Whether samples of a device are zeros, noise or data.
//!
//! Google promises only that a new local SSD is blank and encrypted, so it may read as either of
//! the first two. Reading every byte would take minutes.

use std::io;

use super::device::{BLOCK, Reader};

const MIB: u64 = 1 << 20;
const SECTOR: usize = 512;
const SPACED_BLOCKS: u64 = 256;
/// md's usual chunk. An array's data, and so its filesystem's header, starts at a multiple of this.
const CHUNK: usize = 512 << 10;
/// Where md's superblock is. mdadm zeroes an old one before it writes the new one.
const SUPERBLOCK: (u64, u64) = (BLOCK, BLOCK);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Zeros,
    /// Random bytes throughout, as encrypted data is too.
    Noise,
    /// Anything else. Zeros in one place and noise in another mean that one of them was written.
    Data,
}

impl Contents {
    pub fn of_disk(reader: &Reader) -> io::Result<Self> {
        let after_superblock = Self::starting_at(reader, SUPERBLOCK.0 + SUPERBLOCK.1)?;
        let first_block = Self::of_bytes(&reader.read(0, BLOCK)?);
        let superblock = Self::of_bytes(&reader.read(SUPERBLOCK.0, SUPERBLOCK.1)?);
        let is_uniform = first_block == after_superblock
            && (superblock == after_superblock || superblock == Self::Zeros);
        Ok(if is_uniform { after_superblock } else { Self::Data })
    }

    /// Samples what follows `start`: both ends, where filesystems and partition tables write, the
    /// places where the data of an array that lost its superblocks would begin, and the rest evenly.
    pub fn starting_at(reader: &Reader, start: u64) -> io::Result<Self> {
        let (start, end) = (start / BLOCK * BLOCK, reader.size());
        if start >= end {
            return Err(io::Error::other("it has no room for data"));
        }
        let (head, tail) = ((end - start).min(8 * MIB), (end - start).min(2 * MIB));
        let chunks = (0..end.min(256 * MIB)).step_by(CHUNK).filter(|&offset| offset >= start);
        let samples = [(end - tail, tail)]
            .into_iter()
            .chain(chunks.map(|offset| (offset, BLOCK)))
            .chain(spaced_blocks(start, end));

        let first = Self::of_bytes(&reader.read(start, head)?);
        for (offset, length) in samples {
            if first == Self::Data || Self::of_bytes(&reader.read(offset, length)?) != first {
                return Ok(Self::Data);
            }
        }
        Ok(first)
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        if bytes.chunks(SECTOR).all(|sector| sector == [0; SECTOR]) {
            Self::Zeros
        } else if bytes.chunks(SECTOR).all(is_noise) {
            Self::Noise
        } else {
            Self::Data
        }
    }
}

/// The offset and length of blocks that are spread evenly from `start` to `end`.
pub fn spaced_blocks(start: u64, end: u64) -> impl Iterator<Item = (u64, u64)> {
    let stride = (end - start) / SPACED_BLOCKS / BLOCK * BLOCK;
    (0..SPACED_BLOCKS).map(move |index| (start + index * stride, BLOCK))
}

/// A random sector has about 221 different byte values, give or take 5, and each value about
/// twice. The limits are so wide that no sampled sector of a blank disk will ever miss them.
fn is_noise(sector: &[u8]) -> bool {
    let mut counts = [0u16; 256];
    for &byte in sector {
        counts[usize::from(byte)] += 1;
    }
    let different = counts.iter().filter(|&&count| count > 0).count();
    (176..=253).contains(&different) && counts.iter().all(|&count| count <= 24)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use super::*;

    /// Of a disk that is filled with noise. Those of zeros are sparse, and so can be larger.
    const SMALL: u64 = 16 * MIB;
    const LARGE: u64 = 1024 * MIB;

    fn noise(length: u64) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        fastrand::Rng::with_seed(length).fill(&mut bytes);
        bytes
    }

    fn disk(size: u64, writes: &[(u64, &[u8])]) -> File {
        let file = tempfile::tempfile().unwrap();
        file.set_len(size).unwrap();
        writes.iter().for_each(|(offset, bytes)| file.write_all_at(bytes, *offset).unwrap());
        file
    }

    fn contents(size: u64, writes: &[(u64, &[u8])]) -> Contents {
        Contents::of_disk(&Reader::new(disk(size, writes)).unwrap()).unwrap()
    }

    #[test]
    fn one_byte_among_zeros_is_data_wherever_it_is_sampled() {
        assert_eq!(contents(LARGE, &[]), Contents::Zeros);
        let spaced = spaced_blocks(2 * BLOCK, LARGE).nth(200).unwrap().0;
        for offset in [0, BLOCK, 8 * MIB, 129 * MIB + 1080, spaced, LARGE - 2 * MIB, LARGE - 1] {
            assert_eq!(contents(LARGE, &[(offset, &[1])]), Contents::Data, "{offset}");
        }
    }

    #[test]
    fn encrypted_or_compressed_bytes_among_zeros_are_data() {
        for (offset, length) in [(0, BLOCK), (BLOCK, BLOCK), (0, 9 * MIB), (LARGE - MIB, MIB)] {
            assert_eq!(contents(LARGE, &[(offset, &noise(length))]), Contents::Data, "{offset}");
        }
    }

    #[test]
    fn anything_but_noise_in_one_sector_of_noise_is_data() {
        let (noise, text) = (noise(SMALL), "Some notes that someone wrote. ".repeat(17));
        let counting: Vec<u8> = (0..=255).chain(0..=255).collect();
        for (offset, bytes, expected) in [
            (0, &[][..], Contents::Noise),
            (BLOCK, &[0; BLOCK as usize], Contents::Noise),
            (0, &[0; BLOCK as usize], Contents::Data),
            (BLOCK, &[0; 32], Contents::Data),
            (300_000, &text.as_bytes()[..SECTOR], Contents::Data),
            (MIB, &counting, Contents::Data),
            (12 * MIB, &[0; BLOCK as usize], Contents::Data),
            (SMALL - 32, &[0xff; 32], Contents::Data),
        ] {
            assert_eq!(contents(SMALL, &[(0, &noise), (offset, bytes)]), expected, "{offset}");
        }
    }

    #[test]
    fn a_member_is_judged_from_where_its_data_starts() {
        let from_data = |offset| {
            let reader = Reader::new(disk(LARGE, &[(offset, &[1])])).unwrap();
            Contents::starting_at(&reader, 129 * MIB).unwrap()
        };
        assert_eq!(
            [from_data(128 * MIB), from_data(130 * MIB + 1)],
            [Contents::Zeros, Contents::Data]
        );
    }

    #[test]
    fn what_cannot_be_read_is_an_error() {
        let file = disk(LARGE, &[]);
        let reader = Reader::new(file.try_clone().unwrap()).unwrap();
        assert!(Contents::starting_at(&reader, LARGE).is_err());
        file.set_len(LARGE / 2).unwrap();
        assert!(Contents::of_disk(&reader).is_err());
    }
}
