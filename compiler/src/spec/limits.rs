//! Bounds on what a spec may hold. docs/reference/limits.md states them.

pub const FILE_BYTES: u64 = 64 << 20;
pub const DEPTH: usize = 64;
/// Of values, operators and variables within one another, which all take stack space.
pub const EVALUATION_DEPTH: usize = 256;
/// Once aliases and variables are expanded.
pub const VALUES: usize = 500_000;
pub const EXPANDED_BYTES: usize = 128 << 20;
/// Each value, operator, name and call counts every time that it is evaluated.
pub const EVALUATION_STEPS: usize = 2_000_000;
/// Of one setting that is written with commas or spaces between its items.
pub const SEPARATED_ITEMS: usize = 100_000;
/// Errors, and warnings, beyond this many are dropped.
pub const PROBLEMS: usize = 50_000;
pub const RUNNERS: usize = 10_000;

// These two are written into the stub, which has a size limit of its own.
pub const PROXY_BYTES: usize = 512;
/// Also keeps every object name under Cloud Storage's 1024 bytes.
pub const BUCKET_FOLDER_BYTES: usize = 512;

/// What `text` takes up there: a single quote needs four bytes.
pub fn bytes_in_stub(text: &str) -> usize {
    text.len() + 3 * text.matches('\'').count()
}

/// Linux starts no program with a longer argument or environment entry.
pub const WORD_BYTES: usize = (128 << 10) - 1;

pub fn too_deep() -> String {
    format!("values are nested deeper than the limit of {DEPTH} levels")
}

pub fn too_large() -> String {
    let mebibytes = EXPANDED_BYTES >> 20;
    format!("the file expands to more than the limit of {VALUES} values or {mebibytes} MiB")
}
