//! Lists in messages.

use std::collections::HashSet;

const MOST_SHOWN: usize = 5;

/// The first few, each once.
pub fn some_of(mut texts: Vec<String>, separator: &str) -> String {
    let mut seen = HashSet::new();
    texts.retain(|text| seen.insert(text.clone()));
    if texts.len() > MOST_SHOWN {
        let more = format!("and {} more", texts.len() - MOST_SHOWN);
        texts.splice(MOST_SHOWN.., [more]);
    }
    texts.join(separator)
}
