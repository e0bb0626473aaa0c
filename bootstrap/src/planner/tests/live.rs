//! Updates, repairs and `prune_removed`.

use super::Before::{InLedger, Interrupted, Noted, Ran, Wrote};
use super::*;
use crate::planner::RunReason::{Affected, Drifted, Handler, Unfinished};

const SAME: Decision = Skip(SkipReason::Unchanged);

fn update() -> Intent {
    Intent { purpose: Purpose::Update, ..boot() }
}

fn file(path: &str, text: &str) -> Step {
    let file = json!({"destination": path, "content": {"text": text}});
    step(&format!("runner:{path}"), json!({ "file": file }))
}

fn tree(text: &str) -> Step {
    let node = json!({"file": {"mode": "0644", "content": {"text": text}}});
    let entries = json!([{"path": "x", "node": node}]);
    step("runner:/app", json!({"tree": {"destination": "/app", "entries": entries}}))
}

fn watching(watched: &Step, watcher: Step) -> Step {
    Step { watched: [(watched.id.clone(), watched.fingerprint())].into(), ..watcher }
}

fn task(name: &str, handler: Option<&str>) -> Step {
    let task =
        json!({"playbook": "p", "name": name, "line": 1, "handler": handler, "operations": []});
    step(&format!("runner:p#{name}"), json!({ "task": task }))
}

fn ran(steps: &[Step]) -> Vec<Before> {
    steps.iter().cloned().map(Ran).collect()
}

#[test]
fn an_update_runs_a_step_only_if_this_version_of_it_has_not_succeeded() {
    let (a, b, id) = (|| always("x", "a"), || always("x", "b"), || "runner:x".to_owned());
    let unfinished = || Noted(Update::Unfinished(id()));
    let table = [
        (vec![], a(), Run(New)),
        (vec![Ran(a())], a(), SAME),
        (vec![Ran(a())], b(), Run(Changed)),
        (vec![Ran(a())], once("x", "a"), SAME),
        (vec![Ran(once("x", "a"))], once("x", "a"), DONE),
        (vec![Ran(a()), unfinished()], a(), Run(Unfinished)),
        (vec![Ran(a()), unfinished(), Ran(a())], a(), SAME),
        (vec![Ran(a()), Interrupted("runner:x")], a(), Run(New)),
        (vec![Ran(once("x", "a")), Noted(Update::Due(id()))], once("x", "a"), Run(Affected)),
        (vec![Before::Baked(once("x", "a"), None), unfinished()], once("x", "a"), Run(Unfinished)),
        (vec![Ran(task("h", Some("h")))], task("h", Some("h")), Run(Handler)),
    ];
    for (row, (before, step, decision)) in table.into_iter().enumerate() {
        assert_eq!(planned(&before, &[step], update(), decisions), [decision], "row {row}");
    }
}

#[test]
fn a_later_step_for_the_same_file_or_for_a_changed_configuration_runs_too() {
    let config = |text| {
        let file = json!({"destination": "/etc/d", "content": {"text": text}});
        step("d.config", json!({"config": {"scope": "file", "file": file}}))
    };
    let units = step("d.units", json!({"units": {"names": ["d"]}}));
    let steps = |in_config, in_tree| {
        [config(in_config), units.clone(), tree(in_tree), file("/app/x", ""), file("/app/y", "")]
    };
    let before = ran(&steps("a", "a"));
    let (changed, affected) = (Run(Changed), Run(Affected));
    for (steps, expected) in [
        (steps("b", "a"), [changed, affected, SAME, SAME, SAME]),
        (steps("a", "b"), [SAME, SAME, changed, affected, SAME]),
    ] {
        assert_eq!(planned(&before, &steps, update(), decisions), expected);
    }
    let unset =
        [ran(&steps("a", "a")), vec![InLedger(UndoRecord::Units("gone".to_owned()))]].concat();
    assert_eq!(planned(&unset, &steps("a", "a"), update(), decisions)[1], affected);
}

#[test]
fn the_watchers_of_a_step_are_those_that_would_be_skipped_and_their_watchers() {
    let first = watching(&file("/x", ""), once("first", ""));
    let second = watching(&first, always("second", ""));
    let steps = [file("/x", ""), first, second, always("other", "")];
    let watchers =
        |intent| planned(&ran(&steps), &steps, intent, |it| it.steps[0].watchers.clone());
    assert_eq!((watchers(update()), watchers(boot())), (vec![1, 2], vec![1]));
}

#[test]
fn a_repair_runs_no_script_and_no_step_that_never_succeeded() {
    let steps =
        [file("/a", ""), file("/b", ""), always("c", ""), file("/new", ""), always("new", "")];
    let ids = ["/a", "c", "/new"].map(|name| format!("runner:{name}"));
    let repair =
        Intent { purpose: Purpose::Repair, selection: Selection::Drifted(ids.into()), ..boot() };
    let left_out = Skip(SkipReason::NotSelected);
    assert_eq!(
        planned(&ran(&steps[..3]), &steps, repair, decisions),
        [Run(Drifted), SAME, SAME, left_out, left_out]
    );
}

#[test]
fn pruning_forgets_a_removed_file_and_has_its_other_writers_run_again() {
    let gone = with_once(file("/app/x", ""));
    let mut before = ran(&[tree("a"), gone, once("script", "")]);
    before.push(Wrote("/app/x", &["runner:/app/x"]));
    for prunes in [false, true] {
        let found = planned(&before, &[tree("a")], Intent { prunes, ..update() }, |plan| {
            (plan.pruned.len(), plan.undo.len(), decisions(plan))
        });
        assert_eq!(found, if prunes { (1, 1, vec![Run(Affected)]) } else { (0, 0, vec![SAME]) });
    }
}

#[test]
fn the_tasks_of_a_playbook_that_goes_back_to_ansible_are_not_pruned() {
    let before = [Ran(task("t", None)), Wrote("/x", &["runner:p#t"])];
    let pruned = |steps: &[Step]| {
        planned(&before, steps, Intent { prunes: true, ..update() }, |plan| plan.pruned.len())
    };
    assert_eq!((pruned(&[always("p", "")]), pruned(&[always("q", "")])), (0, 1));
}

#[test]
fn a_finished_once_file_is_spared_when_the_tree_around_it_changes() {
    let mut seed = file("/app/x", "seed");
    seed.policy = once("x", "").policy;
    let before = ran(&[tree("a"), seed.clone()]);
    assert_eq!(planned(&before, &[tree("b"), seed], update(), decisions), [Run(Changed), DONE]);
}
