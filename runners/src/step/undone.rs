//! What came of undoing something.

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Undone {
    /// Says what was put back.
    Reverted(String),
    /// Says what stays, and why.
    Kept(String),
    NothingToDo,
}
