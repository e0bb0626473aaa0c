//! Which paths a step may come to, as far as its text tells.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Effects;
use crate::{PROGRAM_FOLDERS, disk};

impl Effects {
    /// Whether it reads the path, or its code may come to it.
    pub fn names(&self, path: &Path) -> bool {
        let is_around = |folder: &PathBuf| folder.parent().is_some() && path.starts_with(folder);
        self.reads.iter().any(|read| read.starts_with(path) || path.starts_with(read))
            || self.starts_in.iter().any(is_around)
            || !self.words.is_empty() && self.has_path(path)
    }

    /// Adds the other names that links on the machine give to the paths which it reads or names.
    pub fn follow_links(&mut self) {
        let is_in_path = |sign: char| sign.is_alphanumeric() || "/._-+@*".contains(sign);
        let named = self.words.split(|sign| !is_in_path(sign)).filter(|word| word.starts_with('/'));
        let mut paths = BTreeSet::from_iter(named.map(PathBuf::from));
        let patterns = paths.iter().filter(|path| path.to_string_lossy().contains('*'));
        let folders = patterns.filter_map(|pattern| pattern.parent());
        let listed = folders.chain(self.starts_in.iter().map(PathBuf::as_path));
        paths.extend(Vec::from_iter(
            listed.flat_map(disk::entries).filter(|path| path.is_symlink()),
        ));
        for other in paths.iter().flat_map(|path| disk::other_names(path)) {
            self.words.extend(["\n", &other.to_string_lossy()]);
        }
        for paths in [&mut self.reads, &mut self.starts_in] {
            paths.extend(Vec::from_iter(paths.iter().flat_map(|path| disk::other_names(path))));
        }
    }

    /// Whether the code has the path, one inside it, a `*` in its folder, or the path in two pieces,
    /// as after a `cd`. A program on the `PATH` needs only its name.
    fn has_path(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().skip(1).filter(|folder| folder.parent().is_some());
        self.after_word(path).next().is_some()
            || folders.any(|folder| {
                let is_parent = path.parent() == Some(folder);
                let has_rest = || {
                    path.strip_prefix(folder)
                        .is_ok_and(|rest| self.after_word(rest).next().is_some())
                };
                let is_searched =
                    is_parent && PROGRAM_FOLDERS.iter().any(|its| folder == Path::new(its));
                let mut sequels = self.after_word(folder);
                is_searched && has_rest()
                    || sequels.any(|after| match after.strip_prefix('/') {
                        Some(pattern) if pattern.starts_with('*') => is_parent,
                        Some(inside) if inside.starts_with(is_in_word) => false,
                        _ => has_rest(),
                    })
            })
    }

    /// What follows each place at which the code has this as a whole word.
    fn after_word(&self, word: &Path) -> impl Iterator<Item = &str> {
        let places = word.to_str().into_iter().flat_map(|word| self.words.match_indices(word));
        let starting = places.filter(|(at, _)| !self.words[..*at].ends_with(is_in_word));
        let sequels = starting.map(|(at, word)| &self.words[at + word.len()..]);
        sequels.filter(|after| !after.trim_start_matches(['.', '-']).starts_with(is_in_word))
    }
}

fn is_in_word(sign: char) -> bool {
    sign.is_alphanumeric() || sign == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_names_a_path_as_a_whole_word_or_through_its_folder() {
        for (words, path, is_named) in [
            ("sed -i s/a/b/ /etc/app.conf", "/etc/app.conf", true),
            ("cat \"/etc/app.conf\"", "/etc/app.conf", true),
            ("/opt/app/bin/start", "/opt/app", true),
            ("cat /etc/app.d/*.conf", "/etc/app.d/x.conf", true),
            ("cp ./settings.conf /etc", "settings.conf", true),
            ("cd /opt/app/ && cat ./conf/site", "/opt/app/conf/site", true),
            ("app=/opt/app; cat $app/site", "/opt/app/site", true),
            ("register --node", "/usr/local/bin/register", true),
            ("mkdir -p /opt/app", "/opt/app/site", false),
            ("cat /opt/app/other site", "/opt/app/site", false),
            ("cat /etc/app.conf.old /usr/etc/app.conf", "/etc/app.conf", false),
            ("/opt/app-2/start /opt/application", "/opt/app", false),
            ("ls /*", "/ran", false),
        ] {
            let effects = Effects { words: words.to_owned(), ..Effects::default() };
            assert_eq!(effects.names(Path::new(path)), is_named, "{words}");
        }
    }
}
