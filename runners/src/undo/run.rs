//! Finds the claims that are to be taken back, and takes each in turn.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;
use bootpack_bundle::PackedTree;
use bootpack_bundle::errors::WithCode;

use super::undoing::{BeforeUndo, Undoing, Undone};
use super::{paths, settings};
use crate::claims::{Layer, Released, Subject, Wishes};
use crate::codes::UNDO_FAILED;
use crate::disk::{Held, Removals};
use crate::effects::Setting;
use crate::owed::Debt;
use crate::system::systemd::UNMASKED;
use crate::{Pass, StepContext, trees};

/// Call this before the first step, and again once a step may have mounted a filesystem.
/// `has_news` says whether the bundle has a step that has not run here in this version.
pub fn take_back(
    step: &StepContext,
    has_news: bool,
    before_undo: BeforeUndo,
) -> Result<Vec<Undone>> {
    let acts = !step.claims.borrow().rules.only_looks;
    let before_undo =
        &mut |path: Option<&std::path::Path>, writers: &[_]| before_undo(path, writers);
    let mut undoing = Undoing {
        step,
        before_undo,
        acts,
        results: Vec::new(),
        unnamed: 0,
        removed: HashSet::new(),
        removals: Removals::default(),
    };
    let claims = step.claims;
    let mut touched = Vec::new();
    if claims.borrow().rules.is_rollback {
        claims.borrow_mut().reclaim_left();
        touched = claims.borrow().touched_by_others();
    } else {
        claims.borrow_mut().resume_left();
    }
    let mut subjects = claims.borrow_mut().outdated(has_news);
    if subjects.is_empty() && touched.is_empty() {
        return Ok(Vec::new());
    }
    let near = [&subjects[..], &touched].concat();
    let entries_of = |tree: &PackedTree| Ok(trees::read_index(tree, step)?.tree.entries);
    let wishes_now = || claims.borrow_mut().wishes_near(&near, entries_of);
    let mut wishes = wishes_now()?;

    // What the later bundle has added goes first, since it may be in the way of what comes back.
    let with_snapshots = claims.borrow().with_snapshots();
    subjects.retain(|subject| with_snapshots.binary_search(subject).is_err());
    undo_outdated(&subjects, &mut wishes, &wishes_now, &mut undoing)?;
    for subject in &with_snapshots {
        paths::restore_snapshot(subject, &wishes, &mut undoing)
            .with_code(UNDO_FAILED, || format!("cannot put back {subject}"))?;
    }
    // A snapshot can have layers of a bundle that failed.
    let rest = Vec::from_iter(with_snapshots.into_iter().rev());
    undo_outdated(&rest, &mut wishes, &wishes_now, &mut undoing)?;

    for (subject, copy) in claims.borrow_mut().keep_displaced(&subjects, &wishes) {
        let copy = copy.display();
        undoing.results.push(Undone::Kept(format!(
            "{subject} becomes this bundle's file, so the one that was there first stays in {copy}"
        )));
    }

    // If such a step comes back, its files have to be written again.
    let dispossessed = claims.borrow().dispossessed(&subjects);
    step.owed.add(&Vec::from_iter(dispossessed.into_iter().map(Debt::Step)))?;
    claims.borrow_mut().spare(&touched, &wishes)?;
    claims.borrow_mut().save(true)?;
    Ok(undoing.into_results())
}

fn undo_outdated(
    subjects: &[Rc<Subject>],
    wishes: &mut Wishes,
    wishes_now: &dyn Fn() -> Result<Wishes>,
    undoing: &mut Undoing,
) -> Result<()> {
    let claims = undoing.step.claims;
    let mut released = claims.borrow_mut().release(subjects, wishes);
    // Without a link that was in the way, the bundle's paths lead somewhere else.
    if released.iter().any(|claim| claim.is_in_the_way) {
        released.retain(|claim| claim.is_in_the_way);
        undo_all(released, undoing)?;
        drop(std::mem::take(wishes));
        *wishes = wishes_now()?;
        released = claims.borrow_mut().release(subjects, wishes);
    }
    undo_all(released, undoing)
}

fn undo_all(mut released: Vec<Released>, undoing: &mut Undoing) -> Result<()> {
    let claims = undoing.step.claims;
    let comes_last = |claim: &Released| match *claim.subject {
        // An earlier version of a package comes from the repositories as they were.
        Subject::Setting(Setting::PackageVersion, _) => true,
        // A unit cannot be disabled once it is masked again.
        Subject::Setting(Setting::UnitMask, _) => {
            let is_unmasking = |top: &Layer| top.after.held == Held::Value(UNMASKED.to_owned());
            claims.borrow().layers(&claim.subject).last().is_some_and(is_unmasking)
        }
        _ => false,
    };
    released.sort_by_key(comes_last);
    // A claim must outlast its file, or a power cut could bring back a file that nothing claims.
    let mut vacated = Vec::new();
    for claim in released {
        let subject = claim.subject.clone();
        let left = undo(claim, undoing)
            .with_code(UNDO_FAILED, || format!("cannot undo the change to {subject}"))?;
        if left.is_empty() && subject.path().is_some() && undoing.acts {
            vacated.push(subject);
        } else {
            undoing.removals.sync()?;
            undoing.step.claims.borrow_mut().replace(&subject, left);
        }
        if vacated.len() == Pass::BATCH {
            drop_claims(&mut vacated, undoing)?;
        }
    }
    drop_claims(&mut vacated, undoing)
}

/// Returns the layers that remain.
fn undo(claim: Released, undoing: &mut Undoing) -> Result<Vec<Layer>> {
    let subject = claim.subject.clone();
    let layers = undoing.step.claims.borrow().layers(&subject).to_vec();
    match &*subject {
        Subject::Path(..) => paths::undo(claim, layers, undoing),
        Subject::Setting(setting, name) => {
            settings::undo((*setting, name), layers, &claim.goes, undoing)
        }
    }
}

fn drop_claims(subjects: &mut Vec<Rc<Subject>>, undoing: &mut Undoing) -> Result<()> {
    undoing.removals.sync()?;
    let mut claims = undoing.step.claims.borrow_mut();
    subjects.drain(..).for_each(|subject| claims.replace(&subject, Vec::new()));
    Ok(())
}
