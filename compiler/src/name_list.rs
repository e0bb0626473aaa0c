//! Naming many things on one line.

use crate::text::printable;

const SHOWN: usize = 20;

/// "a, b", "a, b, … and 480 more", or "none". The JSON output has every name.
pub fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(SHOWN).map(|name| printable(name.as_ref()).into_owned());
    match (shown.collect::<Vec<_>>(), names.count()) {
        (shown, _) if shown.is_empty() => "none".to_owned(),
        (shown, 0) => shown.join(", "),
        (shown, more) => format!("{} and {more} more", shown.join(", ")),
    }
}
