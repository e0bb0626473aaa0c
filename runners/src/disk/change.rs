//! Whether something had to be done.

use std::ops::{BitOr, BitOrAssign};

/// `a | b` is `Changed` when either is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Changed,
    Unchanged,
}

impl BitOr for Change {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        if self == Self::Changed { self } else { other }
    }
}

impl BitOrAssign for Change {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
