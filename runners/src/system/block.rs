//! Our lines in someone else's file.

use std::collections::BTreeSet;

use bootpack_bundle::Digest;

const BEGIN: &str = "# BEGIN bootpack";
const END: &str = "# END bootpack";
/// In front of a line that the block overrides.
const OVERRIDDEN: &str = "#bootpack# ";

pub struct Block<'a> {
    pub section: Option<&'a str>,
    /// The [`settings`] that the block has held. `pip config set` rewrites a file without its
    /// comments, and leaves them behind unmarked.
    pub written: &'a BTreeSet<Digest>,
}

impl Block<'_> {
    pub fn insert(&self, file: &str, ours: &str) -> String {
        let (mut lines, old_place) = self.others_lines(file);
        let end = match self.section {
            Some(section) => override_settings(&mut lines, section, ours),
            None => lines.len(),
        };
        let block = [BEGIN].into_iter().chain(ours.lines()).chain([END]);
        let place = old_place.unwrap_or(end);
        lines.splice(place..place, block.map(str::to_owned));
        join(&lines)
    }

    pub fn remove(&self, file: &str) -> String {
        join(&self.others_lines(file).0)
    }

    /// Whether `file` holds no more than an insertion into nothing leaves after its removal.
    pub fn is_vacant(&self, file: &str) -> bool {
        let is_our_header = |line| header(line).is_some_and(|name| Some(name) == self.section);
        file.lines().all(|line| line.trim().is_empty() || is_our_header(line))
    }

    /// The file as it would be without us, and where the block was if that was in its section.
    fn others_lines(&self, file: &str) -> (Vec<String>, Option<usize>) {
        let (mut kept, mut place, mut section) = (Vec::new(), None, None);
        let mut lines = file.split_terminator('\n');
        while let Some(line) = lines.next() {
            section = header(line).or(section);
            let in_section = self.section.is_none() || section == self.section;
            if line.trim() == BEGIN {
                // A marker that has lost its partner must not swallow the lines after it.
                if let Some(end) = lines.clone().position(|line| line.trim() == END) {
                    lines.nth(end);
                }
                place = in_section.then_some(kept.len());
            } else if !in_section || self.written.is_disjoint(&settings(line)) {
                kept.push(line.strip_prefix(OVERRIDDEN).unwrap_or(line).to_owned());
            }
        }
        (kept, place)
    }
}

/// Identifies each `key = value` line, however it is spaced.
pub fn settings(text: &str) -> BTreeSet<Digest> {
    let digest = |(key, value)| Digest::of(format!("{key}={value}"));
    text.lines().filter_map(setting).map(digest).collect()
}

/// Comments out the section's lines that set our keys, and returns where the section ends.
fn override_settings(lines: &mut Vec<String>, section: &str, ours: &str) -> usize {
    let keys: Vec<_> = ours.lines().filter_map(setting).map(|(key, _)| key).collect();
    let (mut inside, mut end) = (false, None);
    for (index, line) in lines.iter_mut().enumerate() {
        inside = header(line).map_or(inside, |name| name == section);
        if inside && setting(line).is_some_and(|(key, _)| keys.contains(&key)) {
            line.insert_str(0, OVERRIDDEN);
        }
        if inside && !line.trim().is_empty() {
            end = Some(index + 1);
        }
    }
    end.unwrap_or_else(|| {
        lines.push(format!("[{section}]"));
        lines.len()
    })
}

fn header(line: &str) -> Option<&str> {
    Some(line.trim().strip_prefix('[')?.split_once(']')?.0)
}

fn setting(line: &str) -> Option<(&str, &str)> {
    line.split_once(['=', ':']).map(|(key, value)| (key.trim(), value.trim()))
}

fn join(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    static NOTHING: BTreeSet<Digest> = BTreeSet::new();
    const MAIN: Block = Block { section: Some("main"), written: &NOTHING };
    const ANYWHERE: Block = Block { section: None, written: &NOTHING };

    #[test]
    fn a_section_gains_the_block_and_loses_its_own_value_until_removal() {
        let before = "[main]\r\nproxy = old\nbest=1\n\n[extras]\nproxy=theirs\n";
        let after = MAIN.insert(before, "proxy=new\n");
        assert_eq!(
            after,
            "[main]\r\n#bootpack# proxy = old\nbest=1\n# BEGIN bootpack\nproxy=new\n\
             # END bootpack\n\n[extras]\nproxy=theirs\n"
        );
        assert_eq!(MAIN.insert(&after, "proxy=new\n"), after);
        assert_eq!(MAIN.insert(&after, "proxy=newer\n"), after.replace("=new\n", "=newer\n"));
        assert_eq!(MAIN.remove(&after), before);
    }

    #[test]
    fn a_missing_section_is_added_and_leaves_nothing_worth_keeping() {
        let after = MAIN.insert("", "proxy=new\n");
        assert_eq!(after, "[main]\n# BEGIN bootpack\nproxy=new\n# END bootpack\n");
        assert!(MAIN.is_vacant(&MAIN.remove(&after)));
        assert!(!MAIN.is_vacant(&MAIN.remove(&(after + "best=1\n"))));
    }

    #[test]
    fn lines_added_after_the_block_neither_move_it_nor_go_with_it() {
        let file = ANYWHERE.insert("first", "ours\n") + "last\n";
        assert_eq!(ANYWHERE.insert(&file, "ours\n"), file);
        assert_eq!(ANYWHERE.remove(&file), "first\nlast\n");
    }

    #[test]
    fn an_unclosed_marker_takes_no_lines_with_it() {
        assert_eq!(ANYWHERE.remove("a\n# BEGIN bootpack\nb\n"), "a\nb\n");
    }

    #[test]
    fn our_setting_is_known_after_a_rewrite_drops_the_markers() {
        let block = Block { written: &settings("proxy=http://a:1\n"), ..MAIN };
        let rewritten = "[main]\nproxy = http://a:1\nbest = 1\n[extras]\nproxy = http://a:1\n";
        assert_eq!(block.remove(rewritten), "[main]\nbest = 1\n[extras]\nproxy = http://a:1\n");
        let theirs_was_the_same = MAIN.insert("[main]\nproxy=http://a:1\n", "proxy=http://a:1\n");
        assert_eq!(block.remove(&theirs_was_the_same), "[main]\nproxy=http://a:1\n");
    }
}
