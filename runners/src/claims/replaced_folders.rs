//! What lies in a folder that a later step removes, or replaces with a link, is that step's too.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::entering::Edit;
use super::layer::{Layer, Subject, Turn};
use super::record::Claims;
use super::snapshots::Loss;
use crate::disk::{self, Held};
use crate::effects::How;
use crate::owed::Debt;

pub(crate) struct ReplacedFolder {
    path: PathBuf,
    subject: Rc<Subject>,
    /// The position of the step that has replaced it.
    position: usize,
    is_by_script: bool,
    is_link: bool,
}

impl Claims {
    /// Whether there may be any, which saves a large tree from asking for each of its folders.
    pub(crate) fn has_replaced_folders(&self) -> bool {
        self.log.claims.values().flatten().any(replaces_folder)
    }

    /// The outermost one among `folder` and those above it.
    pub(crate) fn replaced_folder(&mut self, turn: Turn, folder: &Path) -> Option<ReplacedFolder> {
        Vec::from_iter(folder.ancestors()).into_iter().rev().find_map(|path| {
            let subject = self.subject_at(path)?;
            let mut layers =
                self.log.layers(&subject).iter().filter(|layer| replaces_folder(layer));
            let ((position, _), layer) = layers.find_map(|layer| {
                Some((self.place_in_order(layer).filter(|its| *its > turn)?, layer))
            })?;
            let is_by_script = layer.how == How::Unclaimed;
            let is_link = path.is_symlink();
            Some(ReplacedFolder { path: path.to_owned(), subject, position, is_by_script, is_link })
        })
    }

    /// [`Self::covers`] for the folder itself, or for a path inside it.
    pub(crate) fn covers_inside(
        &mut self,
        turn: Turn,
        folder: &ReplacedFolder,
        path: &Path,
        edit: &Edit,
    ) -> bool {
        let is_covered = match (folder.is_link, folder.is_by_script) {
            // A write through the link would replace files that no first boot touches.
            (true, false) => true,
            (true, true) => self.is_foreign_behind_link(turn, folder, path, edit),
            (false, _) => self.stays_removed(turn, folder),
        };
        if is_covered {
            let paths = [path.to_owned(), self.places.real(path), folder.path.clone()];
            self.covered.extend(paths.map(|path| (path, turn)));
        } else if !folder.is_link
            && !self.roster.members[turn.0].is_news
            && let Some(subject) = self.subject_at(path)
        {
            // To write it again only for the removal is no change that a watcher has to hear of.
            self.uncovered.entry(subject).or_insert(vec![(Some(turn), edit.held.clone())]);
        }
        is_covered
    }

    /// Whether a task's part is left out, because all that it writes is in such folders.
    pub(super) fn covers_part_inside(&mut self, turn: Turn) -> bool {
        let writes = self.roster.part(turn).writes.iter();
        let paths = Vec::from_iter(writes.map(|write| write.as_path().map(Path::to_owned)));
        let mut is_covered = |path: &PathBuf| {
            let folder = path.parent().and_then(|folder| self.replaced_folder(turn, folder));
            folder.is_some_and(|folder| !folder.is_link && self.stays_removed(turn, &folder))
        };
        !paths.is_empty() && paths.iter().all(|path| path.as_ref().is_some_and(&mut is_covered))
    }

    /// Call this before a folder goes. A later step may make the files in it anew, and a rollback
    /// then needs the modes and owners that earlier steps had handed down to them.
    pub(super) fn snapshot_rights_inside(&mut self, folder: &Path) -> Result<()> {
        let shared = self.log.claims.iter().filter(|(_, layers)| layers.len() > 1);
        let subjects = Vec::from_iter(shared.map(|(subject, _)| subject.clone()));
        for subject in &subjects {
            if subject.path().is_some_and(|path| path.starts_with(folder) && path.is_file()) {
                self.take_snapshot(subject, &self.look(subject)?, None, Loss::Rights)?;
            }
        }
        Ok(())
    }

    /// The later task that has to remove the folder again, once the part has written to it.
    pub(super) fn removal_to_repeat(&mut self, turn: Turn, folder: &Path) -> Option<Debt> {
        let replaced = self.rules.is_live.then(|| self.replaced_folder(turn, folder))??;
        let remover = self.roster.members.get(replaced.position)?;
        let is_due = !replaced.is_link && !replaced.is_by_script && !remover.is_finished;
        is_due.then(|| Debt::Step(remover.id.clone()))
    }

    /// A boot makes the folder again, since it takes each step in between as if for the first time.
    fn stays_removed(&self, turn: Turn, folder: &ReplacedFolder) -> bool {
        let mut between = self.roster.members.iter().take(folder.position).skip(turn.0 + 1);
        let is_inside = |path: &Path| path.starts_with(&folder.path);
        let has_work_inside = between.any(|step| {
            (step.is_news || step.will_run) && step.effects.written_paths().any(is_inside)
        });
        let is_needed = !self.rules.is_live
            || self.roster.members[turn.0].is_news
            || has_work_inside
            || self.is_needed(turn, &folder.subject);
        !is_needed || self.has_finished_layer(turn, &folder.subject) && !folder.is_by_script
    }

    /// A script may have moved our files behind its link, and those follow each new version. Any
    /// other file there is not ours.
    fn is_foreign_behind_link(
        &mut self,
        turn: Turn,
        folder: &ReplacedFolder,
        path: &Path,
        edit: &Edit,
    ) -> bool {
        let (Subject::Path(real, mount_point), Ok(rest)) =
            (&*folder.subject, path.strip_prefix(&folder.path))
        else {
            return false;
        };
        if self.own_layer(turn, path).is_some() {
            return false;
        }
        let as_it_was = Subject::Path(format!("{real}/{}", rest.display()), mount_point.clone());
        let own = self.log.layers(&as_it_was).iter().rfind(|layer| self.is_of_step(turn, layer));
        let written = own.map(|own| &own.after.held);
        let is_ours = |held: &Held| *held == Held::Absent || Some(held) == written;
        written == Some(&edit.held) || !disk::look(path).is_ok_and(|(now, _)| is_ours(&now.held))
    }
}

/// A removal that has been repeated still has the original of its first time, which may be nothing.
fn replaces_folder(layer: &Layer) -> bool {
    layer.heir.is_none()
        && matches!(
            (layer.held_before(), &layer.after.held),
            (Held::Folder | Held::Absent, Held::Absent) | (Held::Folder, Held::Link(_))
        )
}
