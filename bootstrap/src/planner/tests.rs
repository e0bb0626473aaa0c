use bootpack_bundle::{Arch, OsFamily, RunPolicy};
use bootpack_runners::RunName;
use bootpack_runners::kinds::{self, UndoRecord};
use serde_json::{Value, json};

use super::Decision::{RebootLoop, Run, Skip};
use super::RunReason::{Changed, Named, New, Repeats};
use super::*;
use crate::applied::{AppliedState, AppliedStep, Baked, Receipt, Update};
use crate::identity::{BootId, InstanceId};
use crate::purpose::Purpose;

mod live;

const DONE: Decision = Skip(SkipReason::Done { rebooted: false });
const BAKED: Decision = Skip(SkipReason::Baked { rebooted: false });

fn step(id: &str, action: Value) -> Step {
    Step::new(id, serde_json::from_value(action).unwrap())
}

fn always(name: &str, version: &str) -> Step {
    let file = json!({"destination": name, "content": {"text": version}});
    step(&format!("runner:{name}"), json!({"script": {"interpreter": "shell", "file": file}}))
}

fn with_once(mut step: Step) -> Step {
    step.policy.run = RunPolicy::Once;
    step
}

fn once(name: &str, version: &str) -> Step {
    with_once(always(name, version))
}

fn staged(stage: StepStage, mut step: Step) -> Step {
    step.policy.stage = stage;
    step
}

fn data(content: Value) -> Step {
    with_once(step("runner:/x", json!({"file": {"destination": "/x", "content": content}})))
}

/// One thing that has happened to the machine.
#[derive(Debug, Clone)]
enum Before {
    Ran(Step),
    RanAndRebooted(Step),
    RanOnAnotherInstance(Step),
    /// With the name of the bundle that baked it; none for the first release.
    Baked(Step, Option<&'static str>),
    Interrupted(&'static str),
    CutOffInBoot(&'static str),
    Settled,
    InLedger(UndoRecord),
    Noted(Update),
    /// With `prune_removed`, these steps changed this path.
    Wrote(&'static str, &'static [&'static str]),
}

fn planned<T>(
    before: &[Before],
    steps: &[Step],
    intent: Intent,
    look: impl FnOnce(Plan) -> T,
) -> T {
    let (this, name) =
        (InstanceId("this".to_owned()), |name: &str| RunName::inherited(name.to_owned()));
    let (mut state, mut receipt, mut ledger) =
        (AppliedState::new(this.clone()), Receipt::default(), Vec::new());
    let mut written = Vec::new();
    let applied = |step: Step, rebooted| {
        let (fingerprint, once, undo) =
            (step.fingerprint(), rebooted || runs_once(&step), kinds::undo_records(&step.action));
        Update::Applied(step.id, AppliedStep { fingerprint, once, rebooted, undo })
    };
    for event in before.iter().cloned() {
        match event {
            Before::Ran(step) => state.update(&this, applied(step, false)),
            Before::RanAndRebooted(step) => state.update(&this, applied(step, true)),
            Before::RanOnAnotherInstance(step) => {
                state.update(&InstanceId("other".to_owned()), applied(step, false))
            }
            Before::Baked(step, run) => receipt.add(
                step.id.clone(),
                Baked { fingerprint: step.fingerprint(), rebooted: false, run: run.map(name) },
            ),
            Before::Interrupted(id) => state.update(&this, Update::Forgotten(id.to_owned())),
            Before::CutOffInBoot(boot) => {
                state.update(&this, Update::CutOff("runner:x".to_owned(), BootId(boot.to_owned())))
            }
            Before::Settled => state.update(&this, Update::Settled),
            Before::InLedger(record) => ledger.push(record),
            Before::Noted(update) => state.update(&this, update),
            Before::Wrote(path, ids) => {
                written.push((path.into(), ids.iter().map(|&id| id.to_owned()).collect()))
            }
        }
    }
    let past = Past {
        run: &name("own"),
        state: &state,
        receipt: &receipt,
        ledger: &ledger,
        written: &written,
    };
    let machine = MachineFacts {
        os_family: Some(OsFamily::Debian),
        arch: Arch::Amd64,
        boot: BootId("now".to_owned()),
    };
    look(plan(steps, &past, &machine, &intent).unwrap())
}

fn boot() -> Intent {
    Intent {
        stage: BundleStage::Boot,
        purpose: Purpose::Boot,
        selection: Selection::All,
        prunes: false,
    }
}

fn decisions(plan: Plan) -> Vec<Decision> {
    plan.steps.iter().map(|step| step.decision).collect()
}

#[test]
fn a_step_is_skipped_only_when_its_own_fingerprint_was_applied_last() {
    use Before::*;
    let (a, b) = (|| once("x", "a"), || once("x", "b"));
    let (own, other) = (Some("own"), Some("other"));
    let file = |version| data(json!({"text": version}));
    let cut_off = |boots: [&'static str; 3]| boots.map(CutOffInBoot).to_vec();
    // What happened, the step, the decision, and whether a finished version must be forgotten first.
    let table = [
        (vec![], a(), Run(New), false),
        (vec![Ran(a())], a(), DONE, false),
        (vec![Ran(a())], b(), Run(Changed), true),
        (vec![Ran(a()), Ran(b())], a(), Run(Changed), true),
        (vec![Ran(a()), Ran(always("x", "b"))], a(), Run(Changed), false),
        (vec![Ran(a()), Interrupted("runner:x")], a(), Run(New), false),
        (vec![Ran(a())], always("x", "a"), Run(Repeats), false),
        (vec![Ran(a())], always("x", "b"), Run(Changed), true),
        (vec![Ran(always("x", "a"))], a(), Run(Repeats), false),
        (
            vec![RanAndRebooted(always("x", "a"))],
            always("x", "a"),
            Skip(SkipReason::Done { rebooted: true }),
            false,
        ),
        (vec![RanOnAnotherInstance(a())], a(), Run(New), false),
        (vec![Baked(a(), other)], a(), BAKED, false),
        (vec![Baked(a(), own)], staged(StepStage::Image, always("x", "a")), BAKED, false),
        (vec![Baked(a(), own)], always("x", "a"), Run(Repeats), false),
        (vec![Baked(a(), own)], staged(StepStage::Boot, a()), Run(Repeats), true),
        (vec![Baked(a(), own)], b(), Run(Changed), true),
        (vec![Baked(a(), own), Ran(b())], a(), Run(Changed), true),
        (vec![Baked(a(), own), Interrupted("runner:x")], a(), Run(New), false),
        (vec![Baked(a(), own), RanOnAnotherInstance(b())], a(), Run(New), false),
        (vec![Baked(a(), own), RanOnAnotherInstance(a())], a(), BAKED, false),
        (vec![Baked(a(), own), Baked(b(), own)], a(), Run(Changed), true),
        (vec![Baked(a(), own), Baked(b(), other)], a(), BAKED, false),
        (vec![Baked(a(), None), Baked(b(), None)], a(), BAKED, false),
        (vec![Baked(file("a"), None), Baked(file("b"), None)], file("a"), Run(Changed), true),
        (cut_off(["1", "2", "3"]), a(), RebootLoop, false),
        (cut_off(["1", "2", "now"]), a(), Run(New), false),
        ([cut_off(["1", "2", "3"]), vec![Settled]].concat(), a(), Run(New), false),
    ];
    for (row, (before, step, decision, replaces)) in table.into_iter().enumerate() {
        let found = planned(&before, &[step], boot(), |plan| {
            let step = &plan.steps[0];
            (step.decision, matches!(step.decision, Run(_)) && step.replaces_finished)
        });
        assert_eq!(found, (decision, replaces), "row {row}");
    }
}

#[test]
fn a_bake_and_another_system_leave_steps_out() {
    let mut for_rocky = always("rocky", "");
    for_rocky.when.os_family = Some(OsFamily::Rhel);
    let steps =
        [for_rocky, staged(StepStage::Boot, always("live", "")), data(json!({"secret": "s"}))];
    assert_eq!(
        planned(&[], &steps, boot(), decisions),
        [Skip(SkipReason::OtherSystem), Run(New), Run(New)]
    );
    assert_eq!(
        planned(&[], &steps, Intent { stage: BundleStage::Image, ..boot() }, decisions),
        [SkipReason::OtherSystem, SkipReason::NotInImages, SkipReason::SecretInImage].map(Skip)
    );
}

#[test]
fn a_rerun_runs_the_named_step_and_undoes_nothing() {
    let steps = [once("a", ""), once("b", ""), once("c", ""), always("d", "")];
    let before = [&steps[..], &[always("gone", "")]]
        .concat()
        .into_iter()
        .map(Before::Ran)
        .collect::<Vec<_>>();
    let (b, left_out) = (|| "runner:b".to_owned(), Skip(SkipReason::NotSelected));
    let table = [
        (Selection::Only(b()), [left_out, Run(Named), left_out, left_out]),
        (Selection::From(b()), [left_out, Run(Named), DONE, Run(Repeats)]),
    ];
    for (selection, expected) in table {
        let found = planned(&before, &steps, Intent { selection, ..boot() }, |plan| {
            (plan.undo.len(), decisions(plan))
        });
        assert_eq!(found, (0, expected.to_vec()));
    }
}

#[test]
fn a_step_that_is_gone_is_forgotten_unless_it_is_finished_and_nothing_took_its_place() {
    use Before::*;
    let (v1, v2, kept) = (|| once("v1", ""), || once("v2", ""), || always("kept", ""));
    let table: [(_, _, &[&str]); 8] = [
        (vec![Ran(v1()), Ran(kept())], vec![kept()], &[]),
        (vec![Ran(v1()), Ran(kept())], vec![kept(), v2()], &["runner:v1"]),
        (vec![Ran(v1()), Ran(kept())], vec![always("kept", "changed")], &["runner:v1"]),
        (vec![Ran(kept())], vec![], &["runner:kept"]),
        (vec![RanAndRebooted(v1())], vec![v2()], &[]),
        (vec![Baked(v1(), Some("own"))], vec![v2()], &["runner:v1"]),
        (vec![Baked(v1(), Some("other"))], vec![v2()], &[]),
        (vec![Baked(v1(), Some("own")), Interrupted("runner:v1")], vec![v2()], &[]),
    ];
    for (row, (before, steps, expected)) in table.into_iter().enumerate() {
        let id = |undo| if let Undo::Removed { id, .. } = undo { id } else { panic!("{undo:?}") };
        let removed = planned(&before, &steps, boot(), |plan| {
            plan.undo.into_iter().map(id).collect::<Vec<_>>()
        });
        assert_eq!(removed, expected, "row {row}");
    }
}

#[test]
fn what_the_ledger_holds_is_undone_once_when_no_option_for_this_system_wants_it() {
    let units = |id, name| step(id, json!({"units": {"names": [name]}}));
    let record = |name: &str| UndoRecord::Units(name.to_owned());
    let mut for_rocky = units("c.units", "c");
    for_rocky.when.os_family = Some(OsFamily::Rhel);
    let mut before = ["a", "b", "c"].map(|name| Before::InLedger(record(name))).to_vec();
    before.extend([units("a.old-name", "a"), units("b.units", "b")].map(Before::Ran));
    let removed = |id: &str| Undo::Removed { id: id.to_owned(), records: Vec::new() };
    assert_eq!(
        planned(&before, &[units("a.units", "a"), for_rocky], boot(), |plan| plan.undo),
        [
            Undo::Unset(record("b")),
            Undo::Unset(record("c")),
            removed("a.old-name"),
            removed("b.units")
        ]
    );
}
