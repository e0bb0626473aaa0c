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
    // The crate's own parser would add a regular expression engine to bootpack-vm.
    let version = |[epoch, upstream, revision]: [&str; 3]| debversion::Version {
        epoch: epoch.parse().ok(),
        upstream_version: upstream.to_owned(),
        debian_revision: (!revision.is_empty()).then(|| revision.to_owned()),
    };
    version(parts(left)).cmp(&version(parts(right)))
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
    let compare = |(mut left, mut right): (&str, &str)| {
        let mut order = Ordering::Equal;
        while order.is_eq() && !(left.is_empty() && right.is_empty()) {
            order = match (next(&mut left), next(&mut right)) {
                ((4, a), (4, b)) => compare_numbers(a, b),
                (a, b) => a.cmp(&b),
            };
        }
        order
    };
    parts(left).into_iter().zip(parts(right)).map(compare).fold(Ordering::Equal, Ordering::then)
}

/// Both write a version as `[EPOCH:]VERSION[-RELEASE]`.
fn parts(text: &str) -> [&str; 3] {
    let (epoch, rest) = text.split_once(':').unwrap_or(("0", text));
    let (version, release) = rest.rsplit_once('-').unwrap_or((rest, ""));
    [epoch, version, release]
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
