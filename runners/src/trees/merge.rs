//! Compares a tree with its destination, and writes the entries that differ.
//!
//! The destination holds other people's things too. What the tree has made follows it in every way.
//! The others' folders, modes and links are left alone.

use std::cell::{LazyCell, OnceCell};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Content, Mode, Tree, TreeEntry, TreeNode};
use nix::unistd::geteuid;

use super::descent::Descent;
use crate::claims::{Edit, ReplacedFolder, Subject, Untouched};
use crate::codes::FILE_NOT_WRITTEN;
use crate::disk::{self, Batch, Folder, Held, Metadata};
use crate::effects::{How, Named, Write};
use crate::{Pass, StepContext};

const OPEN_FILES: usize = 128;
const STICKY: u32 = 0o1000;
const OTHER_RIGHTS: &str = "has another mode or owner";
/// The kernel stamps files from a clock that moves in steps of this size at most.
const FILE_TIME_LAG: Duration = Duration::from_millis(10);

pub struct Merge<'a> {
    tree: &'a Tree,
    pass: &'a Pass<'a>,
    pub top: PathBuf,
    /// For a top folder that is ours, unless the tree has a mode.
    top_mode: Option<Mode>,
    owns_top: bool,
    metadata: Metadata,
    has_replaced_folders: OnceCell<bool>,
}

pub struct Differing {
    top: bool,
    /// For each entry, whether it has to be written.
    pub entries: Vec<bool>,
    /// For each entry, whether it is a later step's.
    pub is_covered: Vec<bool>,
    /// Empty if anything differs, since a write could reach one of these through a link.
    pub untouched: Untouched,
    /// The first difference.
    first: Option<String>,
    is_news: bool,
}

impl Differing {
    pub fn is_any(&self) -> bool {
        self.first.is_some()
    }
}

impl<'a> Merge<'a> {
    pub fn new(tree: &'a Tree, top_mode: Option<Mode>, pass: &'a Pass) -> Result<Self> {
        let top = pass.step.workspace.place_of(&tree.destination)?;
        let metadata = Metadata::resolve(&tree.attributes, disk::FILE_MODE)?;
        let has_replaced_folders = OnceCell::new();
        let mut merge =
            Self { tree, pass, top, top_mode, owns_top: false, metadata, has_replaced_folders };
        merge.owns_top =
            merge.top.metadata().is_err() || merge.has_made(&merge.top) || merge.is_top_waiting();
        Ok(merge)
    }

    /// [`Self::compare`] and [`Self::announce`].
    pub fn prepare(&self) -> Result<Differing> {
        let differing = self.compare()?;
        self.announce(&differing).map(|()| differing)
    }

    pub fn compare(&self) -> Result<Differing> {
        let count = self.tree.entries.len();
        let top = folder_difference(Folder::find(&self.top), &self.top_metadata());
        let top_edit = Edit::whole(Held::Folder);
        let top = top.filter(|_| !self.is_covered(&self.top, &top_edit, None));
        let first = top.map(|how| format!("{} {how}", self.top.display()));
        let mut found = Differing {
            top: top.is_some(),
            entries: vec![false; count],
            is_covered: vec![false; count],
            untouched: Untouched::default(),
            first,
            is_news: top.is_some() && !self.pass.repeats(&self.top, &top_edit),
        };
        let mut descent = Descent::default();
        for (path, positions) in self.by_folder(|_| true) {
            let folder = descent.find(&path);
            let replaced = LazyCell::new(|| self.replaced_folder(&path));
            for at in positions {
                let entry = &self.tree.entries[at];
                let path = self.top.join(&entry.path);
                if let Some(subject) =
                    folder.and_then(|folder| self.untouched(folder, entry, &path))
                {
                    found.untouched.insert(subject);
                    continue;
                }
                let Some(how) = self.difference(folder, entry, &path)? else {
                    self.hold(entry);
                    continue;
                };
                let edit = self.edit(entry, &path);
                found.is_covered[at] = self.is_covered(&path, &edit, replaced.as_ref());
                found.entries[at] = !found.is_covered[at];
                if found.entries[at] {
                    found.first.get_or_insert_with(|| format!("{} {how}", path.display()));
                    found.is_news = found.is_news || !self.pass.repeats(&path, &edit);
                }
            }
        }
        if found.is_any() {
            found.untouched = Untouched::default();
        }
        Ok(found)
    }

    fn replaced_folder(&self, folder: &Path) -> Option<ReplacedFolder> {
        let mut claims = self.pass.step.claims.borrow_mut();
        let has_any = self.has_replaced_folders.get_or_init(|| claims.has_replaced_folders());
        has_any.then(|| claims.replaced_folder(self.pass.step.turn, folder))?
    }

    /// [`Pass::is_covered`]. What is `replaced` above the path is looked up once for each folder.
    fn is_covered(&self, path: &Path, edit: &Edit, replaced: Option<&ReplacedFolder>) -> bool {
        let turn = self.pass.step.turn;
        let is_folder = edit.held == Held::Folder;
        let itself = is_folder.then(|| self.replaced_folder(path)).flatten();
        let mut claims = self.pass.step.claims.borrow_mut();
        replaced.or(itself.as_ref()).is_some_and(|it| claims.covers_inside(turn, it, path, edit))
            || path != self.top && (!is_folder || path.exists()) && claims.covers(turn, path, edit)
    }

    /// The entry's subject, if one look shows both that it is in place and that its claim holds.
    fn untouched(&self, folder: &Folder, entry: &TreeEntry, path: &Path) -> Option<Rc<Subject>> {
        let step = self.pass.step;
        let (subject, made) = step.claims.borrow_mut().as_made(step.turn, path)?;
        let rights = made.rights?;
        let is_wanted = |mode: &Mode| self.metadata.with_mode(*mode).over(rights) == rights;
        let is_untouched = match (&entry.node, &made.held) {
            (TreeNode::Folder { mode }, Held::Folder) => {
                is_wanted(mode) && disk::glance(path) == made
            }
            (TreeNode::File { mode, content: Content::Blob(blob) }, Held::File(_)) => {
                is_wanted(mode)
                    && disk::is_known_in_place(
                        folder,
                        split(entry).1.as_ref(),
                        blob,
                        &rights.into(),
                    )
            }
            _ => false,
        };
        is_untouched.then_some(subject)
    }

    /// Tells the pass of the differences, and enters them in the record of claims.
    pub fn announce(&self, differing: &Differing) -> Result<()> {
        let entries =
            self.tree.entries.iter().zip(&differing.entries).filter(|(_, differs)| **differs);
        let paths = entries.map(|(entry, _)| self.top.join(&entry.path));
        self.pass.list(|found| {
            let step = self.pass.step;
            let mut others = step.claims.borrow().losing_attributes(step.turn);
            found.entries.extend(paths.inspect(|path| _ = others.remove(path)));
            found.entries.extend(others);
        });
        let Some(first) = &differing.first else { return Ok(()) };
        self.pass.announce(first, differing.is_news)?;
        if self.tree.destination.is_temporary() {
            return Ok(());
        }
        let top = if self.owns_top { Edit::whole(Held::Folder) } else { Edit::attributes() };
        let is_top_new = self.owns_top && !self.has_made(&self.top);
        let top =
            (differing.top || is_top_new).then(|| (real(&self.top), top.with(self.top_metadata())));
        let by_folder = self.by_folder(|at| differing.entries[at]).into_iter();
        let edits = by_folder.flat_map(|(_, positions)| positions).map(|at| {
            let entry = &self.tree.entries[at];
            let path = self.top.join(&entry.path);
            let edit = self.edit(entry, &path);
            (path, edit)
        });
        self.pass.enter(top.into_iter().chain(edits))
    }

    pub fn write(&self, differing: &Differing, step: &StepContext) -> Result<()> {
        if !differing.is_any() {
            return Ok(());
        }
        let failed = |path: &Path| format!("cannot write {}", path.display());
        let create_top =
            || Folder::create(&self.top, &self.metadata)?.set_metadata(&self.top_metadata());
        create_top().with_code(FILE_NOT_WRITTEN, || failed(&self.top))?;
        let mut wanted = self.metadata;
        wanted.mode = wanted.mode.or(self.top_mode);
        if self.top.metadata().is_ok_and(|found| !wanted.matches(&found)) {
            let top = self.top.display();
            step.supervisor.log(&format!("{top} was there before, so it keeps its owner and mode"));
        }
        for (path, positions) in self.by_folder(|at| differing.entries[at]) {
            let folder = Folder::create(&path, &self.metadata)
                .with_code(FILE_NOT_WRITTEN, || failed(&path))?;
            for positions in positions.chunks(OPEN_FILES) {
                let mut batch = Batch::new(&folder);
                for entry in positions.iter().map(|&at| &self.tree.entries[at]) {
                    self.write_entry(&folder, &mut batch, entry, step)
                        .with_code(FILE_NOT_WRITTEN, || failed(&self.top.join(&entry.path)))?;
                }
                batch.commit().with_code(FILE_NOT_WRITTEN, || failed(&path))?;
            }
            folder.sync().with_code(FILE_NOT_WRITTEN, || failed(&path))?;
        }
        Ok(())
    }

    /// A folder that was there before keeps its owner. It keeps its mode too, unless the runner
    /// sets one for a destination that is neither shared nor another user's.
    pub fn top_metadata(&self) -> Metadata {
        if self.owns_top {
            return self
                .metadata
                .mode
                .or(self.top_mode)
                .map_or(self.metadata, |mode| self.metadata.with_mode(mode));
        }
        let may_set_mode = self.top.metadata().is_ok_and(|found| {
            found.mode() & STICKY == 0
                && [Some(geteuid().as_raw()), self.metadata.owner].contains(&Some(found.uid()))
        });
        self.metadata
            .mode
            .filter(|_| may_set_mode)
            .map_or(Metadata::UNSET, |mode| Metadata::UNSET.with_mode(mode))
    }

    /// An empty folder that an earlier runner has just made or formatted is meant for this tree.
    fn is_top_waiting(&self) -> bool {
        let is_new = |time| time + FILE_TIME_LAG >= self.pass.step.machine.detected_at;
        self.top.metadata().is_ok_and(|found| {
            found.uid() == geteuid().as_raw()
                && found.mode() & STICKY == 0
                && found.created().is_ok_and(is_new)
        }) && disk::entries(&self.top).all(|entry| entry.ends_with("lost+found"))
    }

    fn has_made(&self, folder: &Path) -> bool {
        let step = self.pass.step;
        let mut claims = step.claims.borrow_mut();
        let own = claims.own_layer(step.turn, &real(folder));
        own.is_some_and(|own| own.how == How::Whole && own.after.held == Held::Folder)
    }

    fn entry_metadata(&self, entry: &TreeEntry, path: &Path) -> Metadata {
        let step = self.pass.step;
        match entry.node {
            TreeNode::Link { .. } => self.metadata,
            TreeNode::Folder { mode }
                if !path.exists() || !path.is_symlink() && self.has_made(path) =>
            {
                self.metadata.with_mode(mode)
            }
            TreeNode::Folder { .. } => Metadata::UNSET,
            // Someone else's file is replaced by one that gives its group and others no more than before.
            TreeNode::File { mode, .. } => {
                let theirs = step.claims.borrow_mut().mode_of_their_file(step.turn, path);
                self.metadata
                    .with_mode(Mode::new(mode.bits() & theirs.map_or(!0, |theirs| theirs | 0o700)))
            }
        }
    }

    fn edit(&self, entry: &TreeEntry, path: &Path) -> Edit {
        let mut metadata = self.entry_metadata(entry, path);
        metadata.mode.take_if(|_| matches!(entry.node, TreeNode::Link { .. }));
        Edit::whole(Write::entry(&self.top, entry, Named::default()).held).with(metadata)
    }

    fn hold(&self, entry: &TreeEntry) {
        let step = self.pass.step;
        if !self.tree.destination.is_temporary() {
            step.claims.borrow_mut().hold_entry(step.turn, &self.top, entry);
        }
    }

    /// The positions of the chosen entries, for each folder. A folder's path sorts before those
    /// inside it, so each is made before it is filled.
    fn by_folder(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<(PathBuf, Vec<usize>)> {
        let folder = |at: &usize| split(&self.tree.entries[*at]).0;
        let mut positions =
            Vec::from_iter((0..self.tree.entries.len()).filter(|at| is_chosen(*at)));
        positions.sort_by_key(folder);
        let groups = positions.chunk_by(|left, right| folder(left) == folder(right));
        groups.map(|group| (self.top.join(folder(&group[0])), group.to_vec())).collect()
    }

    fn difference(
        &self,
        folder: Option<&Folder>,
        entry: &TreeEntry,
        path: &Path,
    ) -> Result<Option<&'static str>> {
        let Some(folder) = folder else { return Ok(Some("is missing")) };
        let name = split(entry).1.as_ref();
        let metadata = self.entry_metadata(entry, path);
        match &entry.node {
            TreeNode::Folder { .. } => Ok(folder_difference(folder.find_child(name), &metadata)),
            TreeNode::File { content, .. } => self.pass.step.with_source(content, |source| {
                Ok(disk::file_difference(folder, name, source, &metadata))
            }),
            TreeNode::Link { target } => {
                Ok((!disk::has_link(folder, name, Path::new(target), &metadata))
                    .then_some("is not the link"))
            }
        }
    }

    fn write_entry<'b>(
        &self,
        folder: &Folder,
        batch: &mut Batch<'b>,
        entry: &'b TreeEntry,
        step: &StepContext,
    ) -> Result<()> {
        let name = split(entry).1.as_ref();
        let metadata = self.entry_metadata(entry, &self.top.join(&entry.path));
        match &entry.node {
            TreeNode::Folder { .. } => folder.child(name)?.set_metadata(&metadata),
            TreeNode::File { content, .. } => {
                step.with_source(content, |source| batch.add(name, source, metadata))
            }
            TreeNode::Link { target } => {
                disk::place_link(folder, name, Path::new(target), &metadata)
            }
        }
        .map(drop)
    }
}

/// A link to a folder stands for that folder.
fn real(folder: &Path) -> PathBuf {
    folder
        .is_symlink()
        .then(|| folder.canonicalize().ok())
        .flatten()
        .unwrap_or_else(|| folder.to_owned())
}

fn folder_difference(found: Result<Folder>, metadata: &Metadata) -> Option<&'static str> {
    match found {
        Ok(folder) => (!metadata.matches(folder.status())).then_some(OTHER_RIGHTS),
        Err(_) => Some("is missing"),
    }
}

/// The entry's folder and name.
fn split(entry: &TreeEntry) -> (&str, &str) {
    entry.path.rsplit_once('/').unwrap_or(("", &entry.path))
}
