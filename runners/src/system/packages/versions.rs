//! Ordering the versions of packages as dpkg and rpm do, and matching wildcards.

use std::cmp::Ordering;

/// Whether `text` fits a pattern in which `*` is any text and `?` any one byte.
pub fn matches(pattern: &str, text: &str) -> bool {
    fn fits(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([b'*', rest @ ..], _) => (0..=text.len()).any(|taken| fits(rest, &text[taken..])),
            ([wanted, rest @ ..], [found, more @ ..]) => {
                (*wanted == b'?' || wanted == found) && fits(rest, more)
            }
            _ => pattern.is_empty() && text.is_empty(),
        }
    }
    fits(pattern.as_bytes(), text.as_bytes())
}

pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

pub fn compare_debian(left: &str, right: &str) -> Ordering {
    compare_parts(left, right, |mut left, mut right| {
        // A tilde comes before the end of the text, and letters before the other signs.
        let weights = |text: &str| {
            let weight = |byte: u8| match byte {
                b'~' => -1,
                _ if byte.is_ascii_alphabetic() => i32::from(byte),
                _ => i32::from(byte) + 256,
            };
            text.bytes().map(weight).chain([0]).collect::<Vec<_>>()
        };
        let mut order = Ordering::Equal;
        while order.is_eq() && !(left.is_empty() && right.is_empty()) {
            let is_other = |it: char| !it.is_ascii_digit();
            let (a, b) = (take(&mut left, is_other), take(&mut right, is_other));
            let is_digit = |it: char| it.is_ascii_digit();
            let (x, y) = (take(&mut left, is_digit), take(&mut right, is_digit));
            order = weights(a).cmp(&weights(b)).then(compare_numbers(x, y));
        }
        order
    })
}

pub fn compare_rpm(left: &str, right: &str) -> Ordering {
    /// The next part, after the rank of its kind: a tilde, the end, a caret, letters or digits.
    fn next<'a>(text: &mut &'a str) -> (u8, &'a str) {
        take(text, |it| !it.is_ascii_alphanumeric() && it != '~' && it != '^');
        match text.chars().next() {
            None => (1, ""),
            Some(sign @ ('~' | '^')) => {
                *text = &text[1..];
                (if sign == '~' { 0 } else { 2 }, "")
            }
            Some('0'..='9') => (4, take(text, |it| it.is_ascii_digit())),
            Some(_) => (3, take(text, |it| it.is_ascii_alphabetic())),
        }
    }
    compare_parts(left, right, |mut left, mut right| {
        let mut order = Ordering::Equal;
        while order.is_eq() && !(left.is_empty() && right.is_empty()) {
            order = match (next(&mut left), next(&mut right)) {
                ((4, a), (4, b)) => compare_numbers(a, b),
                (a, b) => a.cmp(&b),
            };
        }
        order
    })
}

/// Both write a version as `[EPOCH:]VERSION[-RELEASE]`.
fn compare_parts(left: &str, right: &str, compare: fn(&str, &str) -> Ordering) -> Ordering {
    let [left, right] = [left, right].map(|text| {
        let (epoch, rest) = text.split_once(':').unwrap_or(("0", text));
        let (version, release) = rest.rsplit_once('-').unwrap_or((rest, ""));
        [epoch, version, release]
    });
    left.iter().zip(right).fold(Ordering::Equal, |order, (a, b)| order.then(compare(a, b)))
}

fn compare_numbers(left: &str, right: &str) -> Ordering {
    let [left, right] = [left, right].map(|digits| digits.trim_start_matches('0'));
    (left.len(), left).cmp(&(right.len(), right))
}

fn take<'a>(text: &mut &'a str, is_taken: fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *text) = text.split_at(text.find(|it| !is_taken(it)).unwrap_or(text.len()));
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_rising(versions: &str, compare: fn(&str, &str) -> Ordering) {
        for (i, left) in versions.split(' ').enumerate() {
            for (j, right) in versions.split(' ').enumerate() {
                assert_eq!(compare(left, right), i.cmp(&j), "{left} and {right}");
            }
        }
    }

    #[test]
    fn versions_are_ordered_as_dpkg_and_rpm_order_them() {
        let debian = "1~~ 1~a 1 1-1~b 1-1 1-1+b 1-2 1a 1+a 1.0 1.2-3-1 1.9 1.10 2 1:0.1";
        assert_rising(debian, compare_debian);
        assert!(compare_debian("0:1.01-0", "1.1").is_eq());
        assert_rising("1~a-1 1-1 1-1.el8 1-2 1^a-1 1a-1 1.0-1 1.9-1 1.10-1 1:0-1", compare_rpm);
        assert!(compare_rpm("0:1_01-1", "1.1-1").is_eq());
    }

    #[test]
    fn wildcards_must_cover_the_whole_text() {
        let found =
            ["a*", "*c", "a?c", "a*b*c*", "*", "a", "?", "b*", "abc?"].map(|it| matches(it, "abc"));
        assert_eq!(found, [true, true, true, true, true, false, false, false, false]);
    }
}
