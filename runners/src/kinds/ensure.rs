//! The step that runs a built-in option's script when the option's goal does not hold.

use anyhow::Result;
use bootpack_bundle::{Arg, Ensure, ensure_with};

use super::{StepKind, script};
use crate::codes::GOAL_NOT_REACHED;
use crate::effects::{Effects, Reach};
use crate::system::probe;
use crate::{Machine, Pass};

impl StepKind for Ensure {
    /// Runners may rely on what the script installed, and nothing records what that was.
    fn effects(&self, _: &Machine) -> Effects {
        Effects {
            reach: Reach::System,
            stays: vec!["what its installer did".to_owned()],
            ..Effects::default()
        }
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        if probe::holds(pass.step, &self.goal)? {
            return Ok(());
        }
        pass.needs(format_args!("this does not hold: {}", self.goal))?;
        let mut script = self.script.clone();
        if let Some(inputs) = &self.inputs {
            inputs.converge(pass)?;
            let folder = pass.step.workspace.place_of(&inputs.destination)?;
            script.args.push(Arg::Literal(folder.to_string_lossy().into_owned()));
        }
        script::run(&script, pass)?;
        ensure_with!(
            probe::holds(pass.step, &self.goal)?,
            GOAL_NOT_REACHED,
            "the script succeeded, but this still does not hold: {}",
            self.goal
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{TestMachine, parse};
    use crate::{Applied, Check};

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
        let ensure = ensure(&machine, r#"cp "$1/wheel" "$GOAL""#);
        assert!(matches!(machine.check(&ensure).unwrap(), Check::Differs(_)));
        assert_eq!(machine.apply(&ensure).unwrap(), Applied::Changed);
        assert_eq!(machine.check(&ensure).unwrap(), Check::InPlace);
        assert_eq!(machine.read("/installed"), "x");
    }

    #[test]
    fn a_script_that_exits_0_without_reaching_the_goal_has_failed() {
        let machine = TestMachine::new();
        let error = machine.apply(&ensure(&machine, "true")).unwrap_err();
        assert!(error.to_string().contains("still does not hold"), "{error}");
    }
}
