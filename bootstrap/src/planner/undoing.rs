//! What is undone and forgotten because the bundle no longer has it.

use std::collections::{BTreeSet, HashSet};

use bootpack_runners::kinds::{self, UndoRecord};

use super::past::Past;
use super::plan::{Decision, Plan, PlannedStep, RunReason, SkipReason, Undo};
use super::policy::is_script;

/// A step that was applied here, or baked by this bundle.
struct Earlier<'a> {
    id: &'a str,
    once: bool,
    rebooted: bool,
    records: &'a [UndoRecord],
}

pub fn none(steps: Vec<PlannedStep>) -> Plan {
    Plan { undo: Vec::new(), pruned: BTreeSet::new(), taken_back: BTreeSet::new(), steps }
}

pub fn add_to<'a>(steps: Vec<PlannedStep<'a>>, past: &Past, prunes: bool) -> Plan<'a> {
    let is_for_this_system =
        |it: &&PlannedStep| it.decision != Decision::Skip(SkipReason::OtherSystem);
    // A task that was only renamed wants the same as the one that is gone.
    let wanting = steps
        .iter()
        .filter(is_for_this_system)
        .filter(|it| !it.step.is_runner() || it.step.action.task().is_some());
    let wanted: Vec<_> = wanting.flat_map(|it| kinds::undo_records(&it.step.action)).collect();
    let unset: Vec<_> = past.ledger.iter().filter(|record| !wanted.contains(record)).collect();

    let present: HashSet<_> = steps.iter().map(|it| it.step.id.as_str()).collect();
    let scripts: HashSet<_> =
        steps.iter().filter(|it| is_script(it.step)).map(|it| &*it.step.id).collect();
    // A playbook that Ansible runs again still wants what its compiled tasks did.
    let is_left_to_ansible = |id: &str| playbooks_of(id).any(|it| scripts.contains(it));
    let is_pruned = |id: &str| prunes && !present.contains(id) && !is_left_to_ansible(id);
    let holders = past.written.iter().flat_map(|(_, ids)| ids);
    let pruned: BTreeSet<_> = holders.filter(|id| is_pruned(id)).cloned().collect();

    let earlier = earlier_steps(past);
    let finished: HashSet<_> =
        steps.iter().filter(|it| it.decision.is_finished()).map(|it| &*it.step.id).collect();
    let is_taken_back = |it: &&Earlier| {
        is_pruned(it.id)
            && !it.records.iter().any(UndoRecord::is_of_script)
            && (pruned.contains(it.id) || !it.records.is_empty())
    };
    let mut taken_back: BTreeSet<_> = (earlier.iter().filter(is_taken_back))
        .flat_map(|it| playbooks_of(it.id).filter(|id| !finished.contains(id)).chain([it.id]))
        .map(str::to_owned)
        .collect();

    // A `once` runner that is merely left out stays finished. When another runner is new or
    // changed, that one may be its successor under another name, and overwrite its work. A
    // step that rebooted stays finished even then, so that two stubs cannot reboot in turn.
    let is_novel = |it: &PlannedStep| {
        matches!(it.decision, Decision::Run(RunReason::New | RunReason::Changed))
    };
    let has_successor = steps.iter().any(|it| it.step.is_runner() && is_novel(it));
    let is_removed = |it: &&Earlier| {
        !present.contains(it.id)
            && (taken_back.contains(it.id) || !it.rebooted && (!it.once || has_successor))
    };
    let removed = earlier.iter().filter(is_removed).map(|it| {
        let is_left = |record: &&UndoRecord| {
            !wanted.contains(record) && !past.ledger.contains(record) && !is_left_to_ansible(it.id)
        };
        let records = it.records.iter().filter(is_left).cloned().collect();
        Undo::Removed { id: it.id.to_owned(), records }
    });
    let undo = unset.iter().map(|&it| Undo::Unset(it.clone())).chain(removed).collect();
    let loses_work = |it: &&Earlier| it.records.iter().any(|record| unset.contains(&record));
    taken_back.extend(earlier.iter().filter(loses_work).map(|it| it.id.to_owned()));
    Plan { undo, pruned, taken_back, steps }
}

fn earlier_steps<'a>(past: &Past<'a>) -> Vec<Earlier<'a>> {
    let applied = past.state.steps().map(|(id, last)| Earlier {
        id,
        once: last.once,
        rebooted: last.rebooted,
        records: &last.undo,
    });
    let baked = (past.receipt.baked_by(past.run))
        .filter(|(id, it)| {
            past.state.step(id).is_none() && !past.state.overrides(id, it.fingerprint)
        })
        .map(|(id, baked)| Earlier { id, once: true, rebooted: baked.rebooted, records: &[] });
    applied.chain(baked).collect()
}

/// A compiled task's id is its runner's, then `#` and its name. Either part may have a `#` too.
fn playbooks_of(id: &str) -> impl Iterator<Item = &str> {
    id.match_indices('#').map(|(at, _)| &id[..at])
}
