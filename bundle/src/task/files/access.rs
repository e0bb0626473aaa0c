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
        let current = current & 0o7777;
        let Some(mode) = &self.mode else { return Some(current) };
        if mode.starts_with(|first: char| first.is_ascii_digit()) {
            return u32::from_str_radix(mode, 8).ok().filter(|bits| *bits <= 0o7777);
        }
        mode.split(',').try_fold(current, |bits, clause| after_clause(bits, clause, is_folder))
    }
}

/// Applies a clause such as `go+r-w`.
fn after_clause(mut bits: u32, clause: &str, is_folder: bool) -> Option<u32> {
    const OPERATORS: [char; 3] = ['+', '-', '='];
    let (classes, actions) = clause.split_at(clause.find(OPERATORS)?);
    let allowed = if classes.is_empty() { !UMASK } else { !0 };
    let classes = if matches!(classes, "" | "a") { "ugo" } else { classes };
    for (operator, letters) in actions.matches(OPERATORS).zip(actions[1..].split(OPERATORS)) {
        for class in classes.chars() {
            let (shift, special_letter, special_bit) = class_bits(class)?;
            let mut named = 0;
            for letter in letters.chars() {
                named |= match letter {
                    'r' => (4 << shift) & allowed,
                    'w' => (2 << shift) & allowed,
                    'x' => (1 << shift) & allowed,
                    'X' => u32::from(is_folder || bits & 0o111 != 0) << shift,
                    's' | 't' if letter == special_letter => special_bit,
                    's' | 't' => 0,
                    other => ((bits >> class_bits(other)?.0) & 7) << shift,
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
