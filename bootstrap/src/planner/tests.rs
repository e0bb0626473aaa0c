use bootpack_bundle::{Arch, OsFamily, RunPolicy};
use bootpack_runners::RunName;
use serde_json::{Value, json};

use super::Decision::{RebootLoop, Run, Skip};
use super::RunReason::{Changed, Named, New, Repeats};
use super::*;
use crate::applied::{AppliedState, AppliedStep, Baked, Receipt, Update};
use crate::identity::{BootId, InstanceId};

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
}

fn planned<T>(
    before: &[Before],
    steps: &[Step],
    intent: Intent,
    look: impl FnOnce(Vec<PlannedStep>) -> T,
) -> T {
    let (this, name) =
        (InstanceId("this".to_owned()), |name: &str| RunName::inherited(name.to_owned()));
    let mut state = AppliedState::new(this.clone());
    let mut receipt = Receipt::default();
    let applied = |step: Step, rebooted| {
        let applied = AppliedStep::new(step.fingerprint(), rebooted || step.runs_once(), rebooted);
        Update::Applied(step.id, applied)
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
        }
    }
    let past = Past { state: &state, receipt: &receipt };
    let machine = MachineFacts {
        os_family: Some(OsFamily::Debian),
        arch: Arch::Amd64,
        boot: BootId("now".to_owned()),
    };
    look(plan(steps, &past, &machine, &intent).unwrap())
}

fn boot() -> Intent {
    Intent { stage: BundleStage::Boot, selection: Selection::All, ends_with_checks: false }
}

fn decisions(plan: Vec<PlannedStep>) -> Vec<Decision> {
    plan.iter().map(|step| step.decision).collect()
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
        (vec![Ran(Step { policy: Default::default(), ..file("a") })], file("a"), DONE, false),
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
            let step = &plan[0];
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
fn a_rerun_runs_the_named_step() {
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
        let found = planned(&before, &steps, Intent { selection, ..boot() }, decisions);
        assert_eq!(found, expected);
    }
}
