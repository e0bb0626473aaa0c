//! The step that runs a built-in option's script when the option's goal does not hold.

use anyhow::Result;
use bootpack_bundle::{Arg, Ensure, ensure_with};

use super::{Applied, Check, StepKind, Undone, script, tree};
use crate::StepContext;
use crate::codes::GOAL_NOT_REACHED;
use crate::system::probe;

impl StepKind for Ensure {
    type UndoRecord = ();

    fn check(&self, step: &StepContext) -> Result<Check> {
        Ok(match probe::holds(step, &self.goal)? {
            true => Check::InPlace,
            false => Check::Differs(format!("this does not hold: {}", self.goal)),
        })
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        let mut script = self.script.clone();
        if let Some(inputs) = &self.inputs {
            inputs.apply(step)?;
            let folder = tree::top_folder(inputs, step)?;
            script.args.push(Arg::Literal(folder.to_string_lossy().into_owned()));
        }
        script::run(&script, step)?;
        ensure_with!(
            probe::holds(step, &self.goal)?,
            GOAL_NOT_REACHED,
            "the script succeeded, but this still does not hold: {}",
            self.goal
        );
        Ok(Applied::Changed)
    }

    fn undo_records(&self) -> Vec<()> {
        vec![()]
    }

    /// Runners may rely on what the script installed, and nothing records what that was.
    fn undo((): &(), step: &StepContext) -> Result<Undone> {
        Ok(Undone::Kept(format!(
            "what {} did stays, although its option is no longer set",
            step.id
        )))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{TestMachine, parse};

    fn ensure(machine: &TestMachine, script: &str) -> Ensure {
        parse(json!({
            "goal": {"exists": machine.path("/installed")},
            "script": {
                "interpreter": "shell",
                "env": {"GOAL": machine.path("/installed")},
                "file": {"destination": "install.sh", "content": {"text": script}},
            },
            "inputs": {"destination": "inputs", "entries": [
                {"path": "wheel", "node": {"file": {"mode": "0644", "content": {"text": "x"}}}},
            ]},
        }))
    }

    #[test]
    fn the_script_gets_its_inputs_and_reaches_the_goal() {
        let machine = TestMachine::new();
        let (ensure, step) = (ensure(&machine, r#"cp "$1/wheel" "$GOAL""#), machine.step());
        assert!(matches!(ensure.check(&step).unwrap(), Check::Differs(_)));
        assert_eq!(ensure.apply(&step).unwrap(), Applied::Changed);
        assert_eq!(ensure.check(&step).unwrap(), Check::InPlace);
        assert!(matches!(Ensure::undo(&(), &step).unwrap(), Undone::Kept(_)));
        assert_eq!(machine.read("/installed"), "x");
    }

    #[test]
    fn a_script_that_exits_0_without_reaching_the_goal_has_failed() {
        let machine = TestMachine::new();
        let error = ensure(&machine, "true").apply(&machine.step()).unwrap_err();
        assert!(error.to_string().contains("still does not hold"), "{error}");
    }
}
