//! Bounds that the compiler and the VM both enforce. All lie far above real use.

pub const MANIFEST_BYTES: u64 = 64 << 20;
pub const SIGNATURE_BYTES: u64 = 64 << 10;
/// A stub is shorter than this, whatever the spec.
pub const STUB_BYTES: u64 = 16 << 10;
pub const STEPS: usize = 20_000;
/// Stubs running inside one another.
pub const NESTING: u32 = 16;
/// Files, folders and links of one packed tree.
pub const TREE_ENTRIES: usize = 2_000_000;
/// A packed tree's index, decompressed.
pub const INDEX_BYTES: u64 = 1 << 30;
/// A larger file is never in a pack.
pub const PACKED_FILE_BYTES: u64 = 4 << 20;
