//! How far a package is installed.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Absent,
    /// Unpacked, or cut off while being set up.
    Partial,
    Installed,
}
