//! Bounds that the compiler and the VM both enforce. All lie far above real use.

pub const MANIFEST_BYTES: u64 = 64 << 20;
pub const SIGNATURE_BYTES: u64 = 64 << 10;
/// A stub is shorter than this, whatever the spec.
pub const STUB_BYTES: u64 = 8 << 10;
pub const STEPS: usize = 20_000;
/// Stubs running inside one another.
pub const NESTING: u32 = 16;
