//! Finds the claims that are to be taken back, and takes each in turn.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;
use bootpack_bundle::PackedTree;
use bootpack_bundle::errors::WithCode;

use super::undoing::{BeforeUndo, Undoing, Undone};
use super::{paths, settings};
use crate::claims::{Released, Subject, Turn};
use crate::codes::UNDO_FAILED;
use crate::effects::{Setting, Write};
use crate::owed::Debt;
use crate::{StepContext, trees};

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
    let mut undoing =
        Undoing { step, before_undo, acts, results: Vec::new(), removed: HashSet::new() };
    let mut touched = Vec::new();
    if step.claims.borrow().rules.is_rollback {
        step.claims.borrow_mut().reclaim_left();
        touched = step.claims.borrow().touched_by_others();
    }
    let subjects = step.claims.borrow_mut().outdated(has_news);
    if subjects.is_empty() && touched.is_empty() {
        return Ok(Vec::new());
    }
    let writes = writes_near(&[&subjects[..], &touched].concat(), step)?;
    let mut released = step.claims.borrow_mut().release(&subjects, &writes);
    // Without a link that was in the way, the bundle's paths lead somewhere else.
    if released.iter().any(|claim| claim.is_in_the_way) {
        released.retain(|claim| claim.is_in_the_way);
        undo_all(released, &mut undoing)?;
        released = step.claims.borrow_mut().release(&subjects, &writes);
    }
    undo_all(released, &mut undoing)?;
    // If such a step comes back, its files have to be written again.
    let dispossessed = step.claims.borrow().dispossessed(&subjects);
    step.owed.add(&Vec::from_iter(dispossessed.into_iter().map(Debt::Step)))?;
    let spared = step.claims.borrow_mut().spare(&touched, &writes)?;
    spared
        .iter()
        .try_for_each(|(subject, theirs)| paths::give_back(subject, theirs, &mut undoing))?;
    step.claims.borrow_mut().save_undoing()?;
    Ok(undoing.results)
}

fn undo_all(mut released: Vec<Released>, undoing: &mut Undoing) -> Result<()> {
    // An earlier version of a package comes from the repositories as they were.
    released.sort_by_key(|claim| {
        matches!(*claim.subject, Subject::Setting(Setting::PackageVersion, _))
    });
    for claim in released {
        let subject = claim.subject.clone();
        let left = match &*subject {
            Subject::Path(..) => paths::undo(claim, undoing),
            Subject::Setting(setting, name) => {
                settings::undo((*setting, name), claim.layers, undoing)
            }
        };
        let left =
            left.with_code(UNDO_FAILED, || format!("cannot undo the change to {subject}"))?;
        undoing.step.claims.borrow_mut().replace(&subject, left);
    }
    Ok(())
}

/// All that the bundle writes, except in the large trees that hold none of these subjects.
fn writes_near(subjects: &[Rc<Subject>], step: &StepContext) -> Result<Vec<(Turn, Write)>> {
    let mut writes = Vec::new();
    let mut packed = Vec::<(Turn, PackedTree)>::new();
    for (position, member) in step.claims.borrow().roster.members.iter().enumerate() {
        for (number, part) in member.effects.parts.iter().enumerate() {
            writes.extend(part.writes.iter().map(|write| ((position, number), write.clone())));
            packed.extend(part.packed.clone().map(|tree| ((position, number), tree)));
        }
    }
    for (turn, tree) in packed {
        let top = std::path::Path::new(tree.destination.as_str());
        let real = top.canonicalize().unwrap_or(top.to_owned());
        let is_inside = |path: &std::path::Path| path.starts_with(top) || path.starts_with(&real);
        if subjects.iter().filter_map(|subject| subject.path()).any(is_inside) {
            let entries = trees::read_index(&tree, step)?.tree.entries;
            writes.extend(
                entries.iter().map(|entry| (turn, Write::entry(top, entry, Default::default()))),
            );
        }
    }
    // Of several parts that write one path, the first comes first.
    writes.sort_by_key(|(turn, _)| *turn);
    Ok(writes)
}
