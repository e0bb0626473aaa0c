//! Takes layers off a path, from the top down.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use bootpack_bundle::{Attributes, Digest, Scope};

use super::undoing::{Undoing, Undone};
use crate::claims::{
    Layer, Loss, Original, Released, Subject, Wishes, inherited, remove_layer, repeats_an_edit,
};
use crate::disk::marked_block::Block;
use crate::disk::{self, Folder, Found, Held};
use crate::effects::{How, Named};
use crate::owed::Debt;
use crate::system::systemd;

const CHANGED_SINCE: &str = "something else has changed it since it was written";
const REMOVED_SINCE: &str = "something else has removed it, so its original is not put back";

struct Stack<'a> {
    subject: &'a Rc<Subject>,
    path: &'a Path,
    layers: Vec<Layer>,
    /// For each layer, whether it is to be taken back.
    goes: Vec<bool>,
    now: Found,
}

/// Returns the layers that remain.
pub fn undo(claim: Released, layers: Vec<Layer>, undoing: &mut Undoing) -> Result<Vec<Layer>> {
    let mut stack = Stack::new(&claim.subject, layers, claim.goes, undoing)?;
    stack.share_copies();
    let found = stack.now.held.clone();
    let reported = undoing.results.len();
    while let Some(at) = stack.next() {
        stack.take_back(at, undoing)?;
    }
    let is_ours = |top: &Layer| {
        top.is_left && std::mem::discriminant(&top.after.held) == std::mem::discriminant(&found)
    };
    if claim.is_in_the_way && stack.now.held == found && stack.layers.last().is_some_and(is_ours) {
        undoing.results.truncate(reported);
        return stack.move_aside(undoing).map(|()| Vec::new());
    }
    Ok(stack.layers)
}

/// Makes a path and its layers what they were before a later bundle came to them.
pub fn restore_snapshot(
    subject: &Rc<Subject>,
    wishes: &Wishes,
    undoing: &mut Undoing,
) -> Result<()> {
    let claims = undoing.step.claims;
    let Some(snapshot) = claims.borrow_mut().snapshot_to_restore(subject, wishes)? else {
        return Ok(());
    };
    // The handlers of both versions are due. A script's change comes back with the file.
    let mut layers = [claims.borrow().layers(subject), &snapshot.layers].concat();
    layers.retain(|layer| layer.how != How::Unclaimed);
    let mut stack = Stack::new(subject, layers, Vec::new(), undoing)?;
    // A claim must come before its file, or a kill could leave a file that nothing claims.
    if undoing.acts && claims.borrow().layers(subject).is_empty() && stack.now.held != Held::Folder
    {
        stack.take_snapshot(Loss::Undo, undoing)?;
        claims.borrow_mut().replace(subject, snapshot.layers.clone());
        claims.borrow_mut().save(false)?;
    }
    if stack.replace_with(0, Some(&snapshot.original), undoing)? {
        undoing.removals.sync()?;
        claims.borrow_mut().note_restored(subject, snapshot);
    }
    Ok(())
}

impl<'a> Stack<'a> {
    fn new(
        subject: &'a Rc<Subject>,
        layers: Vec<Layer>,
        goes: Vec<bool>,
        undoing: &Undoing,
    ) -> Result<Self> {
        let path = subject.path().expect("the caller has checked that it is a path");
        let now = undoing.step.claims.borrow().look(subject)?;
        Ok(Self { subject, path, layers, goes, now })
    }

    /// A step that found its edit in place has made no copy, but the step that came next may have.
    fn share_copies(&mut self) {
        for at in (1..self.layers.len()).rev() {
            if let [.., below, above] = &mut self.layers[..=at]
                && let (Some(lacking), Some(kept)) = (&mut below.before, &above.before)
                && lacking.copy.is_none()
                && matches!(lacking.found.held, Held::File(_))
                && lacking.found.held == kept.found.held
            {
                lacking.copy = kept.copy.clone();
                lacking.kept_for = kept.kept_for;
            }
        }
    }

    /// What a script did is taken back only along with the layer below it.
    fn next(&self) -> Option<usize> {
        (0..self.layers.len()).rfind(|&at| self.goes[at] && self.layers[at].how != How::Unclaimed)
    }

    fn take_back(&mut self, at: usize, undoing: &mut Undoing) -> Result<()> {
        let is_replaced = self.layers[at + 1..].iter().any(|above| above.how == How::Whole);
        let layer = &self.layers[at];
        let has_a_second_holder =
            self.layers.iter().filter(|other| other.how == layer.how).count() > 1;
        match layer.how.clone() {
            _ if is_replaced => self.reset_rights(at, self.handed_down(at, undoing), undoing)?,
            How::Block(_) if has_a_second_holder => self.remove(at),
            How::Block(scope) => self.remove_block(at, &scope, undoing)?,
            How::Attributes => self.reset_rights(at, layer.named, undoing)?,
            _ => self.restore(at, undoing)?,
        }
        Ok(())
    }

    fn remove(&mut self, at: usize) {
        let removed = remove_layer(&mut self.layers, at);
        self.goes.remove(at);
        let same = self.layers.iter_mut().filter(|other| other.how == removed.how);
        same.for_each(|other| other.settings.extend(&removed.settings));
    }

    /// The layer stays in the record with its original, as a part of the machine.
    fn leave(&mut self, at: usize, why: Option<&str>, undoing: &mut Undoing) {
        for (layer, goes) in self.layers.iter_mut().zip(&mut self.goes) {
            layer.is_left |= std::mem::take(goes);
            layer.awaits_writer = false;
        }
        self.layers[at].is_left = true;
        self.layers[at].left_by = None;
        undoing
            .results
            .extend(why.map(|why| Undone::Kept(format!("{} stays: {why}", self.path.display()))));
    }

    /// The attributes of a file that the layers above have only inherited from this one. The file
    /// of a `once` step is its user's, and keeps them.
    fn handed_down(&self, at: usize, undoing: &Undoing) -> Named {
        let claims = undoing.step.claims.borrow();
        let (layer, above) = (&self.layers[at], &self.layers[at + 1..]);
        let is_file = |held: &Held| matches!(held, Held::File(_));
        let inherits =
            |above: &Layer| is_file(&above.after.held) && !claims.writer(above).runs_once;
        let has_written_file = is_file(&layer.after.held) && *layer.held_before() != Held::Folder;
        if !(has_written_file || is_file(layer.held_before())) || !above.iter().all(inherits) {
            return Named::default();
        }
        inherited(layer.decides(), above)
    }

    /// Takes the layer out, and gives the `chosen` attributes the values that they had before it.
    fn reset_rights(&mut self, at: usize, chosen: Named, undoing: &mut Undoing) -> Result<()> {
        let layer = &self.layers[at];
        let is_as_left = self.layers.last().is_some_and(|top| top.after.rights == self.now.rights);
        if let Some(now) = self.now.rights.filter(|_| is_as_left)
            && let wanted = layer.reset(chosen, now)
            && wanted != now
        {
            if undoing.will_lose(Some(self.path), &self.layers[at..=at])? {
                self.take_snapshot(Loss::Rights, undoing)?;
                disk::set_metadata(self.path, &wanted.into())?;
            }
            // That is not worth a line if the path itself goes next.
            if !self.goes[..at].contains(&true) {
                let path = self.path.display();
                undoing.report(["put back"; 2], format_args!("the mode and owner of {path}"));
            }
            self.now.rights = Some(wanted);
            self.layers[at..].iter_mut().for_each(|layer| layer.after.rights = Some(wanted));
        }
        self.remove(at);
        Ok(())
    }

    fn remove_block(&mut self, at: usize, scope: &Scope, undoing: &mut Undoing) -> Result<()> {
        let layer = &self.layers[at];
        let block = Block::new(scope, &layer.settings);
        let text = disk::read_if_present(self.path)?.unwrap_or_default();
        let rest = block.remove(&text);
        if rest != text {
            let is_removed = layer.before.is_none() && block.is_vacant(&rest);
            if undoing.will_lose(Some(self.path), &self.layers[at..=at])? {
                match is_removed {
                    true => disk::remove_file(self.path)?,
                    false => disk::write_bytes(self.path, &rest, &Attributes::default())?,
                };
            }
            undoing
                .report(["undo", "undid"], format_args!("the change to {}", self.path.display()));
            let held = if is_removed { Held::Absent } else { Held::File(Digest::of(rest)) };
            let had = std::mem::replace(&mut self.now.held, held.clone());
            let top = self.layers.last_mut().filter(|top| top.after.held == had);
            top.into_iter().for_each(|top| top.after.held = held.clone());
        }
        self.remove(at);
        Ok(())
    }

    fn restore(&mut self, mut at: usize, undoing: &mut Undoing) -> Result<()> {
        let layer = &self.layers[at];
        let has_rights =
            layer.before.as_ref().is_none_or(|before| before.found.rights == self.now.rights);
        let has_done_nothing = *layer.held_before() == layer.after.held && has_rights;
        // The folder that was removed has been made again, or its removal was cut off.
        let is_to_merge = self.now.held == Held::Folder
            && *layer.held_before() == Held::Folder
            && layer.before.as_ref().is_some_and(|before| before.copy.is_some());
        let was_cut_off = *layer.held_before() == self.now.held && has_rights && !is_to_merge;
        if has_done_nothing || was_cut_off {
            if has_done_nothing
                && at + 1 == self.layers.len()
                && self.layers[..at]
                    .iter()
                    .zip(&self.goes)
                    .all(|(below, goes)| below.is_left && !goes)
                && matches!(layer.after.held, Held::File(_))
                && layer.how == How::Whole
            {
                let why = "it was there already when its step first ran";
                undoing.results.push(Undone::Kept(format!("{} stays: {why}", self.path.display())));
            }
            self.remove(at);
            return Ok(());
        }
        let claims = undoing.step.claims.borrow();
        let is_lost_with_it = |at: usize| {
            self.goes[at]
                || claims.would_redo(&self.layers[at])
                || repeats_an_edit(&self.layers[..=at])
        };
        let can_put_back = |at: usize| {
            self.layers[at]
                .before
                .as_ref()
                .is_none_or(|before| claims.can_put_back(before, &self.now.held))
        };
        let is_intact = (is_to_merge
            || self.layers.last().is_some_and(|top| top.has_left(&self.now.held)))
            && (at + 1..self.layers.len())
                .all(|above| self.layers[above].follows && is_lost_with_it(above))
            && (layer.how == How::Whole
                || !self.layers[at..].iter().any(|above| above.is_side_effect));
        while at > 0 && self.layers[at].follows {
            let below = &self.layers[at - 1];
            // A folder that was left may have held anyone's files.
            let is_pruned = claims.rules.prunes
                && below.is_left
                && below.after.held != Held::Folder
                && claims.writer(below).run == claims.rules.run;
            if !(is_pruned
                || self.goes[at - 1] && !matches!(below.how, How::Block(_))
                || !can_put_back(at) && is_lost_with_it(at - 1))
            {
                break;
            }
            at -= 1;
        }
        let can_put_back = can_put_back(at);
        drop(claims);
        let original = self.layers[at].before.clone();
        let holds_things = self.now.held == Held::Folder
            && disk::entries(self.path).any(|entry| !undoing.removed.contains(&entry));
        let is_same_folder =
            self.now.held == Held::Folder && *self.layers[at].held_before() == Held::Folder;
        if self.now.held == Held::Absent && !is_intact {
            self.leave(at, original.and(Some(REMOVED_SINCE)), undoing);
        } else if holds_things && !is_same_folder {
            self.leave(at, None, undoing);
        } else if !is_intact {
            self.leave(at, Some(CHANGED_SINCE), undoing);
        } else if !can_put_back {
            self.leave(at, Some("there is no copy of what it replaced"), undoing);
        } else if !self.replace_with(at, original.as_deref(), undoing)? {
            self.leave(at, None, undoing);
        }
        Ok(())
    }

    /// Returns false if a folder that holds things is in the way.
    fn replace_with(
        &mut self,
        at: usize,
        original: Option<&Original>,
        undoing: &mut Undoing,
    ) -> Result<bool> {
        let found = original.map_or(Held::Absent.into(), |original| original.found.clone());
        let is_folder = self.now.held == Held::Folder;
        let has_entries = is_folder && original.is_some_and(|original| original.copy.is_some());
        if let Some(original) = original.filter(|_| has_entries) {
            let clashes = undoing.step.claims.borrow_mut().rename_clashes(original, self.path)?;
            undoing.results.extend(clashes.iter().map(|(path, beside)| {
                let (path, beside) = (path.display(), beside.display());
                Undone::Kept(format!("{path} stays: it was made again, so the old one is {beside}"))
            }));
        }
        if found != self.now || has_entries {
            if undoing.will_lose(Some(self.path), &self.layers[at..])? {
                let loss = if found.held == self.now.held { Loss::Rights } else { Loss::Undo };
                self.take_snapshot(loss, undoing)?;
                if is_folder
                    && found.held != Held::Folder
                    && !undoing.removals.remove_empty_folder(self.path)
                {
                    return Ok(false);
                }
                self.write(original, undoing)?;
            } else if original.is_none() {
                undoing.removed.insert(self.path.to_owned());
            }
            let verbs = if original.is_none() { ["remove", "removed"] } else { ["put back"; 2] };
            undoing.report(verbs, self.path.display());
        }
        self.now = found;
        self.layers.truncate(at);
        self.goes.truncate(at);
        Ok(true)
    }

    /// It may hold someone's work by now, so it is renamed and not removed.
    fn move_aside(&self, undoing: &mut Undoing) -> Result<()> {
        let path = self.path;
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        let aside = format!("{}.replaced-{:08x}", name.display(), fastrand::u32(..));
        if undoing.will_lose(Some(path), &[])? {
            self.take_snapshot(Loss::Undo, undoing)?;
            Folder::find(folder)?.rename(name, aside.as_ref())?;
        }
        let to = if undoing.acts { format!(", to {aside}") } else { String::new() };
        undoing.report(["move", "moved"], format_args!("the old {} aside{to}", path.display()));
        Ok(())
    }

    fn take_snapshot(&self, loss: Loss, undoing: &Undoing) -> Result<()> {
        let (now, file) = disk::look(self.path)?;
        undoing.step.claims.borrow_mut().take_snapshot(self.subject, &now, file.as_ref(), loss)
    }

    fn write(&self, original: Option<&Original>, undoing: &mut Undoing) -> Result<()> {
        let step = undoing.step;
        if self.path.starts_with(step.machine.path(systemd::OWN_UNIT_FOLDER)) {
            step.owed.add(&[Debt::Reload])?;
            if original.is_none() {
                let keep = |link: &Path| {
                    step.claims.borrow_mut().snapshot_before_removal(link, Loss::Undo)
                };
                systemd::disable_before_removal(step, self.path, keep)?;
            }
        }
        let needs_room = original.is_none_or(|original| original.found.held == Held::Folder);
        if needs_room && self.now.held != Held::Folder {
            undoing.removals.remove_file(self.path)?;
        }
        original.map_or(Ok(()), |original| step.claims.borrow().put_back(original, self.path))
    }
}
