//! What the parts of the bundle want at each real path or setting.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use bootpack_bundle::{PackedTree, TreeEntry};

use super::layer::{Layer, Subject, Turn};
use super::places::Places;
use super::record::Claims;
use crate::disk::Held;
use crate::effects::{How, Setting, Target, Write};

/// A step may yet mount the filesystem that it writes to, so a wish goes by the path alone.
pub(super) struct Wish {
    setting: Option<Setting>,
    name: Box<str>,
    pub turn: Turn,
    pub how: How,
    pub held: Held,
}

#[derive(Default)]
pub(crate) struct Wishes {
    /// By name, and then in the order of the parts.
    sorted: Vec<Wish>,
    /// The folders that hold those paths, each with the first part that needs it.
    pub(super) folders: HashMap<PathBuf, Turn>,
    /// Where the links that the parts so far make will lead.
    links: HashMap<PathBuf, PathBuf>,
}

impl Claims {
    /// Leaves out the large trees that hold none of these subjects.
    pub(crate) fn wishes_near(
        &mut self,
        subjects: &[Rc<Subject>],
        entries_of: impl Fn(&PackedTree) -> Result<Vec<TreeEntry>>,
    ) -> Result<Wishes> {
        let mut wishes = Wishes::default();
        for (position, member) in self.roster.members.iter().enumerate() {
            for (number, part) in member.effects.parts.iter().enumerate() {
                for write in &part.writes {
                    wishes.add((position, number), write.clone(), &mut self.places);
                }
                let Some(tree) = &part.packed else { continue };
                let top = Path::new(tree.destination.as_str());
                let real = top.canonicalize().unwrap_or(top.to_owned());
                let is_inside = |path: &Path| path.starts_with(top) || path.starts_with(&real);
                if subjects.iter().filter_map(|subject| subject.path()).any(is_inside) {
                    let entries = entries_of(tree)?;
                    wishes.sorted.reserve(entries.len());
                    for entry in entries {
                        let write = Write::entry(top, &entry, part.named);
                        wishes.add((position, number), write, &mut self.places);
                    }
                }
            }
        }
        wishes.sorted.sort_unstable_by(|left, right| {
            (left.key(), left.turn).cmp(&(right.key(), right.turn))
        });
        Ok(wishes)
    }
}

impl Wish {
    fn key(&self) -> (Option<Setting>, &str) {
        (self.setting, &self.name)
    }
}

impl Wishes {
    fn add(&mut self, turn: Turn, write: Write, places: &mut Places) {
        let Write { target, how, held, .. } = write;
        let (setting, name) = match target {
            Target::Setting(setting, name) => (Some(setting), name.into()),
            Target::Path(path) => {
                let real = places.real(&self.past_link(&path).unwrap_or(path.clone()));
                if let (Held::Link(target), Some(folder)) = (&held, real.parent()) {
                    self.links.insert(path.clone(), folder.join(target));
                }
                for path in [&path, &real].into_iter().filter(|_| held != Held::Absent) {
                    let above = path.ancestors().skip(1);
                    let new = above.take_while(|above| !self.folders.contains_key(*above));
                    self.folders.extend(Vec::from_iter(new.map(|above| (above.to_owned(), turn))));
                }
                (None, real.to_string_lossy().into())
            }
        };
        self.sorted.push(Wish { setting, name, turn, how, held });
    }

    fn past_link(&self, path: &Path) -> Option<PathBuf> {
        let mut folders = path.ancestors().skip(1);
        folders.find_map(|above| Some(self.links.get(above)?.join(path.strip_prefix(above).ok()?)))
    }

    pub(super) fn at(&self, subject: &Subject) -> &[Wish] {
        match subject {
            Subject::Setting(setting, name) => self.named((Some(*setting), name)),
            Subject::Path(path, _) => self.named((None, path)),
        }
    }

    fn named(&self, key: (Option<Setting>, &str)) -> &[Wish] {
        let rest = &self.sorted[self.sorted.partition_point(|wish| wish.key() < key)..];
        &rest[..rest.iter().take_while(|wish| wish.key() == key).count()]
    }

    /// Whether what `top` has left must go before the bundle's first write there can be made.
    pub(super) fn conflict_with(&self, subject: &Subject, top: &Layer) -> bool {
        let Some(path) = subject.path().filter(|_| top.after.held != Held::Absent) else {
            return false;
        };
        let first = |path: &Path| {
            let wishes = self.named((None, &path.to_string_lossy()));
            wishes.iter().find(|wish| wish.how == How::Whole).map(|wish| &wish.held)
        };
        let is_no_folder = |held: &Held| !matches!(held, Held::Folder | Held::Absent);
        let is_inside_a_file =
            path.ancestors().skip(1).any(|above| first(above).is_some_and(is_no_folder));
        let is_in_the_way = match (&top.after.held, first(path)) {
            (_, Some(Held::Absent)) | (Held::Link(_), Some(Held::Link(_))) => false,
            (Held::Folder, wanted) => wanted.is_some_and(is_no_folder),
            (Held::Link(_), Some(_)) | (_, Some(Held::Folder)) => true,
            (_, Some(_)) => false,
            (_, None) => self.folders.contains_key(path),
        };
        is_in_the_way || is_inside_a_file
    }
}
