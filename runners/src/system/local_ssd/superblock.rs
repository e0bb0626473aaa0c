//! The version 1.2 superblock that md puts on each member (`mdp_superblock_1` in Linux).
//!
//! Reading it here lets a boot that finds everything in place start no program.

use std::io;

use super::contents::Contents;
use super::device::{BLOCK, Reader};

/// The name that the Cluster Toolkit gives its array too.
pub const ARRAY_NAME: &str = "localssd";
const MAGIC: u32 = 0xa92b_4efc;

/// A member of a RAID 0 array called [`ARRAY_NAME`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Membership {
    pub uuid: u128,
    pub disks: usize,
    pub data_offset: u64,
}

impl Membership {
    pub fn read(disk: &Reader) -> io::Result<Option<Self>> {
        Ok(Self::parse(&disk.read(0, 2 * BLOCK)?))
    }

    fn parse(start_of_disk: &[u8]) -> Option<Self> {
        let (before, block) = start_of_disk.split_at(BLOCK as usize);
        let word = |offset| u32::from_le_bytes(field(block, offset));
        let name = field::<32>(block, 32);
        // The name is `HOST:NAME`, or bare.
        let name = name.split(|&b| b == 0).next()?.rsplit(|&b| b == b':').next()?;
        let (magic, version, level) = (word(0), word(4), word(72));
        // md leaves the first block blank. Data there came later, and the superblock is stale.
        let ours = Contents::of_bytes(before) != Contents::Data
            && (magic, version, level) == (MAGIC, 1, 0)
            && name == ARRAY_NAME.as_bytes();
        ours.then(|| Self {
            uuid: u128::from_be_bytes(field(block, 16)),
            disks: word(92) as usize,
            data_offset: u64::from_le_bytes(field(block, 128)).saturating_mul(512),
        })
    }
}

fn field<const N: usize>(block: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| block[offset + index])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member_with(offset: usize, bytes: &[u8]) -> Option<Membership> {
        let mut disk = vec![0; 8192];
        let base: [(usize, &[u8]); 6] = [
            (4096, &[0xfc, 0x4e, 0x2b, 0xa9, 1]),
            (4096 + 31, &[7]),
            (4096 + 32, b"any:localssd"),
            (4096 + 92, &[2]),
            (4096 + 128, &[0, 8]),
            (offset, bytes),
        ];
        for (offset, bytes) in base {
            disk[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        Membership::parse(&disk)
    }

    #[test]
    fn only_raid_0_with_our_name_is_ours() {
        let ours = Some(Membership { uuid: 7, disks: 2, data_offset: 1 << 20 });
        assert_eq!(member_with(0, b""), ours);
        let mut noise = [0; 4096];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        assert_eq!(member_with(0, &noise), ours);
        assert_eq!(member_with(4096 + 32, b"localssd\0"), ours);
        assert_eq!(member_with(4096 + 32, b"node-1:localssd"), ours);
        assert_eq!(member_with(4096 + 32, b"any:localssd2"), None);
        assert_eq!(member_with(4096 + 32, b"localssd:data"), None);
        assert_eq!(member_with(4096 + 72, &[1]), None, "a mirror");
        assert_eq!(member_with(4096, &[0]), None, "no magic");
        assert_eq!(member_with(510, &[0x55, 0xaa]), None, "partitioned since");
    }
}
