//! The modules that make VMs or images, and whose scripts those run.

use super::flow::Flow;
use super::module::Module;
use super::scope::Blueprint;
use crate::spec::value::{Node, Value};

/// The metadata key that lets a VM report to `wait` and `nodes`.
pub const REPORTS_KEY: &str = "enable-guest-attributes";

pub struct Machine {
    pub id: String,
    /// Where it is in the file, as a JSON pointer.
    pub pointer: String,
    /// The ids of the modules whose scripts it runs. It is among them if it makes one itself.
    pub script_makers: Vec<String>,
    pub is_arm: bool,
    pub metadata: Metadata,
}

/// What it takes to give a machine's metadata the key [`REPORTS_KEY`].
pub enum Metadata {
    /// It has the key, or nobody would ask it for a report.
    Settled,
    /// Its `metadata` is a mapping, or is not set.
    Mapping,
    /// Its `metadata` is this expression, in the blueprint's own syntax.
    Expression(String),
    /// It has no such input, or a value that bootpack cannot add to.
    OutOfReach,
}

impl<'a> Flow<'a> {
    /// The modules whose machines may run the script.
    pub fn machines(&self, module: &Module, all: &'a [Module<'a>]) -> Vec<&'a Module<'a>> {
        let receivers = self.receivers(module);
        let is_partition = |module: &Module| module.kind().ends_with("-partition");
        // These two also pass scripts on to other modules' nodes.
        let passes_on = |module: &Module| {
            module.is_slurm() && (is_partition(module) || module.kind().ends_with("-controller"))
        };
        let reaches_all_of_slurm = receivers.iter().any(|receiver| passes_on(receiver));
        let runs_it = |machine: &&Module| match machine.is_slurm() && reaches_all_of_slurm {
            true => !is_partition(machine),
            false => receivers.iter().any(|receiver| receiver.id == machine.id),
        };
        all.iter().filter(runs_it).collect()
    }
}

impl Blueprint<'_> {
    pub(super) fn machines<'a>(&mut self, flow: &Flow<'a>, all: &'a [Module<'a>]) -> Vec<Machine> {
        let givers = all.iter().filter(|module| module.only_makes_a_script(flow.folder));
        let reached: Vec<_> = givers.map(|giver| (giver.id, flow.machines(giver, all))).collect();
        let describe = |machine: &Module| {
            let mut script_makers = Vec::from_iter(machine.is_wrapper().then_some(machine.id));
            for (giver, machines) in &reached {
                script_makers
                    .extend(machines.iter().any(|other| other.id == machine.id).then_some(giver));
            }
            (!script_makers.is_empty()).then(|| Machine {
                id: machine.id.to_owned(),
                pointer: machine.pointer(),
                script_makers: script_makers.into_iter().map(str::to_owned).collect(),
                is_arm: self.is_arm(machine),
                metadata: self.metadata(machine),
            })
        };
        all.iter().filter_map(describe).collect()
    }

    fn metadata(&mut self, machine: &Module) -> Metadata {
        let own = machine.setting("metadata");
        let text = own.and_then(Node::scalar).unwrap_or_default();
        let evaluated = self.input(machine, "metadata");
        let has_key = text.contains(REPORTS_KEY)
            || evaluated.as_ref().is_some_and(|metadata| metadata.get(REPORTS_KEY).is_some());
        // Google runs the VMs of Batch jobs and of TPUs, and Packer deletes its own.
        let is_never_asked = machine.is_packer()
            || machine.kind() == "batch-job-template"
            || machine.kind().ends_with("-tpu");
        let has_input = own.is_some()
            || machine.is_slurm()
            || machine.is_wrapper() && machine.kind() != "batch-login-node";
        let expression = text.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')'));
        match (own.map(|own| &own.value), expression) {
            _ if has_key || is_never_asked => Metadata::Settled,
            _ if !has_input => Metadata::OutOfReach,
            // A module's own setting takes the place of the variable, and is not merged with it.
            (None, _) if evaluated.is_some() => Metadata::Expression("vars.metadata".to_owned()),
            (None | Some(Value::Map(_)), _) => Metadata::Mapping,
            (_, Some(expression)) => Metadata::Expression(expression.to_owned()),
            (_, None) => Metadata::OutOfReach,
        }
    }
}
