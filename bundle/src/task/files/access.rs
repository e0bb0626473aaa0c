//! The owner, group and mode that a task gives a file.

use serde::{Deserialize, Serialize};

use crate::is_default;

/// Every step runs with this mask.
const UMASK: u32 = 0o022;

/// What is unset stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Access {
    /// Octal, or symbolic as in `u=rwX,go-w`. A copy can also have [`Access::SOURCE_MODE`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
}

impl Access {
    pub const SOURCE_MODE: &str = "preserve";

    /// The permission bits of a file that had `current`. `None` if the mode is malformed.
    pub fn mode_after(&self, current: u32, is_folder: bool) -> Option<u32> {
        self.apply(current, is_folder, false)
    }

    /// Whether an `X`, `u`, `g` or `o` in the mode reads bits that an earlier part of it changes.
    /// Ansible 8 reads the bits that the file had, and later versions read the changed ones.
    pub fn reads_its_own_changes(&self) -> bool {
        (0..=0o777).any(|bits| self.apply(bits, false, true) != self.apply(bits, false, false))
    }

    fn apply(&self, current: u32, is_folder: bool, reads_current: bool) -> Option<u32> {
        let current = current & 0o7777;
        let Some(mode) = &self.mode else { return Some(current) };
        if mode.starts_with(|first: char| first.is_ascii_digit()) {
            return u32::from_str_radix(mode, 8).ok().filter(|bits| *bits <= 0o7777);
        }
        let read = reads_current.then_some(current);
        mode.split(',')
            .try_fold(current, |bits, clause| after_clause(bits, clause, is_folder, read))
    }
}

/// Applies a clause such as `go+r-w`. Letters that read bits take them from `read`, if it is set.
fn after_clause(mut bits: u32, clause: &str, is_folder: bool, read: Option<u32>) -> Option<u32> {
    const OPERATORS: [char; 3] = ['+', '-', '='];
    let (classes, actions) = clause.split_at(clause.find(OPERATORS)?);
    let allowed = if classes.is_empty() { !UMASK } else { !0 };
    let classes = if matches!(classes, "" | "a") { "ugo" } else { classes };
    for (operator, letters) in actions.matches(OPERATORS).zip(actions[1..].split(OPERATORS)) {
        for class in classes.chars() {
            let (shift, special_letter, special_bit) = class_bits(class)?;
            let read = read.unwrap_or(bits);
            let mut named = 0;
            for letter in letters.chars() {
                named |= match letter {
                    'r' => (4 << shift) & allowed,
                    'w' => (2 << shift) & allowed,
                    'x' => (1 << shift) & allowed,
                    'X' => u32::from(is_folder || read & 0o111 != 0) << shift,
                    's' | 't' if letter == special_letter => special_bit,
                    's' | 't' => 0,
                    other => ((read >> class_bits(other)?.0) & 7) << shift,
                };
            }
            bits = match operator {
                "+" => bits | named,
                "-" => bits & !named,
                _ => bits & !((7 << shift) | special_bit) | named,
            };
        }
    }
    Some(bits)
}

/// Where a class of users has its three bits, and the letter and value of its special bit.
fn class_bits(class: char) -> Option<(u32, char, u32)> {
    match class {
        'u' => Some((6, 's', 0o4000)),
        'g' => Some((3, 's', 0o2000)),
        'o' => Some((0, 't', 0o1000)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mode_that_reads_its_own_changes_is_told_from_one_that_does_not() {
        for (mode, reads) in
            [("u=rwX,go=rX", false), ("g=u", false), ("a-x,a+X", true), ("u=rw,g=u", true)]
        {
            let access = Access { mode: Some(mode.to_owned()), ..Access::default() };
            assert_eq!(access.reads_its_own_changes(), reads, "{mode}");
        }
    }

    #[test]
    fn a_mode_is_octal_or_changes_the_current_one() {
        for (mode, current, is_folder, wanted) in [
            ("0640", 0o777, false, Some(0o640)),
            ("u=rw,g=r,o=", 0o4777, false, Some(0o640)),
            ("+w", 0o444, false, Some(0o644)),
            ("a+X", 0o644, false, Some(0o644)),
            ("a+X", 0o644, true, Some(0o755)),
            ("g=u-w,+t", 0o700, true, Some(0o1750)),
            ("ug+s", 0o755, false, Some(0o6755)),
            ("0999", 0, false, None),
            ("17777", 0, false, None),
            ("rwx", 0, false, None),
            ("au+r", 0, false, None),
            ("u+q", 0, false, None),
        ] {
            let access = Access { mode: Some(mode.to_owned()), ..Access::default() };
            assert_eq!(access.mode_after(current, is_folder), wanted, "{mode}");
        }
    }
}
