//! Our lines in someone else's file. It is handled as bytes, since it can be in any encoding.

use std::collections::BTreeSet;

use bootpack_bundle::{Digest, Scope};

const BEGIN: &[u8] = b"# BEGIN bootpack";
const END: &[u8] = b"# END bootpack";
/// In front of a line that the block overrides.
const OVERRIDDEN: &[u8] = b"#bootpack# ";

pub struct Block<'a> {
    pub section: Option<&'a [u8]>,
    /// The [`settings`] that the block has held. `pip config set` rewrites a file without its
    /// comments, and leaves them behind unmarked.
    pub written: &'a BTreeSet<Digest>,
}

impl<'a> Block<'a> {
    pub fn new(scope: &'a Scope, written: &'a BTreeSet<Digest>) -> Self {
        let section = if let Scope::Section(name) = scope { Some(name.as_bytes()) } else { None };
        Self { section, written }
    }

    pub fn insert(&self, file: &[u8], ours: &[u8]) -> Vec<u8> {
        let (mut kept, old_place) = self.others_lines(file);
        let end = match self.section {
            Some(section) => override_settings(&mut kept, section, ours),
            None => kept.len(),
        };
        let block = [BEGIN].into_iter().chain(lines(ours)).chain([END]);
        let place = old_place.unwrap_or(end);
        kept.splice(place..place, block.map(<[u8]>::to_vec));
        join(&kept)
    }

    pub fn remove(&self, file: &[u8]) -> Vec<u8> {
        join(&self.others_lines(file).0)
    }

    /// Whether `file` has nothing but blank lines and the header of our section.
    pub fn is_vacant(&self, file: &[u8]) -> bool {
        let is_our_header = |line| header(line).is_some_and(|name| Some(name) == self.section);
        lines(file).all(|line| line.trim_ascii().is_empty() || is_our_header(line))
    }

    /// The file as it would be without us, and where the block was if that was in its section.
    fn others_lines(&self, file: &[u8]) -> (Vec<Vec<u8>>, Option<usize>) {
        let (mut kept, mut place, mut section) = (Vec::new(), None, None);
        let mut rest = lines(file);
        while let Some(line) = rest.next() {
            section = header(line).or(section);
            let in_section = self.section.is_none() || section == self.section;
            if line.trim_ascii() == BEGIN {
                // A first marker without a second must not take the lines after it along.
                if let Some(end) = rest.clone().position(|line| line.trim_ascii() == END) {
                    rest.nth(end);
                }
                place = in_section.then_some(kept.len());
            } else if !in_section || self.written.is_disjoint(&settings(line)) {
                kept.push(line.strip_prefix(OVERRIDDEN).unwrap_or(line).to_vec());
            }
        }
        (kept, place)
    }
}

/// Identifies each `key = value` line, however it is spaced.
pub fn settings(text: &[u8]) -> BTreeSet<Digest> {
    let digest = |(key, value)| Digest::of([key, &b"="[..], value].concat());
    lines(text).filter_map(setting).map(digest).collect()
}

/// Comments out the section's lines that set our keys, and returns where the section ends.
fn override_settings(file: &mut Vec<Vec<u8>>, section: &[u8], ours: &[u8]) -> usize {
    let keys: Vec<_> = lines(ours).filter_map(setting).map(|(key, _)| key).collect();
    let (mut inside, mut end) = (false, None);
    for (index, line) in file.iter_mut().enumerate() {
        inside = header(line).map_or(inside, |name| name == section);
        if inside && setting(line).is_some_and(|(key, _)| keys.contains(&key)) {
            *line = [OVERRIDDEN, line].concat();
        }
        if inside && !line.trim_ascii().is_empty() {
            end = Some(index + 1);
        }
    }
    end.unwrap_or_else(|| {
        file.push([b"[", section, b"]"].concat());
        file.len()
    })
}

fn header(line: &[u8]) -> Option<&[u8]> {
    let rest = line.trim_ascii().strip_prefix(b"[")?;
    Some(&rest[..rest.iter().position(|&byte| byte == b']')?])
}

fn setting(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = line.iter().position(|byte| b"=:".contains(byte))?;
    Some((line[..at].trim_ascii(), line[at + 1..].trim_ascii()))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split_inclusive(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line))
}

fn join(lines: &[Vec<u8>]) -> Vec<u8> {
    lines.iter().flat_map(|line| line.iter().chain(b"\n")).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    static NOTHING: BTreeSet<Digest> = BTreeSet::new();
    const MAIN: Block = Block { section: Some(b"main"), written: &NOTHING };
    const ANYWHERE: Block = Block { section: None, written: &NOTHING };

    #[test]
    fn a_section_gains_the_block_and_loses_its_own_value_until_removal() {
        let before = b"[main]\r\nproxy = old\nbest=1\n\n[extras]\nproxy=theirs\n";
        let after = MAIN.insert(before, b"proxy=new\n");
        assert_eq!(
            after,
            b"[main]\r\n#bootpack# proxy = old\nbest=1\n# BEGIN bootpack\nproxy=new\n\
             # END bootpack\n\n[extras]\nproxy=theirs\n"
        );
        assert_eq!(MAIN.insert(&after, b"proxy=new\n"), after);
        assert_eq!(
            MAIN.insert(&after, b"proxy=newer\n"),
            String::from_utf8_lossy(&after).replace("=new\n", "=newer\n").as_bytes()
        );
        assert_eq!(MAIN.remove(&after), before);
    }

    #[test]
    fn a_missing_section_is_added_and_leaves_nothing_worth_keeping() {
        let after = MAIN.insert(b"", b"proxy=new\n");
        assert_eq!(after, b"[main]\n# BEGIN bootpack\nproxy=new\n# END bootpack\n");
        assert!(MAIN.is_vacant(&MAIN.remove(&after)));
        assert!(!MAIN.is_vacant(&MAIN.remove(&[&after[..], b"best=1\n"].concat())));
    }

    #[test]
    fn lines_added_after_the_block_neither_move_it_nor_go_with_it() {
        let file = [&ANYWHERE.insert(b"first", b"ours\n")[..], b"last\n"].concat();
        assert_eq!(ANYWHERE.insert(&file, b"ours\n"), file);
        assert_eq!(ANYWHERE.remove(&file), b"first\nlast\n");
    }

    #[test]
    fn an_unclosed_marker_takes_no_lines_with_it() {
        assert_eq!(ANYWHERE.remove(b"a\n# BEGIN bootpack\nb\n"), b"a\nb\n");
    }

    #[test]
    fn our_setting_is_known_after_a_rewrite_drops_the_markers() {
        let block = Block { written: &settings(b"proxy=http://a:1\n"), ..MAIN };
        let rewritten = b"[main]\nproxy = http://a:1\nbest = 1\n[extras]\nproxy = http://a:1\n";
        assert_eq!(block.remove(rewritten), b"[main]\nbest = 1\n[extras]\nproxy = http://a:1\n");
        let theirs_was_the_same = MAIN.insert(b"[main]\nproxy=http://a:1\n", b"proxy=http://a:1\n");
        assert_eq!(block.remove(&theirs_was_the_same), b"[main]\nproxy=http://a:1\n");
    }
}
