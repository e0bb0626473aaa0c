//! `bootpack plan`

use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::{BundleKey, BundleStage, Step};
use serde::Serialize;

use crate::audit::describe::{self, Description};
use crate::console::print_each;
use crate::deployment::Deployment;
use crate::lower::{self, Packer, Verdict};
use crate::spec::{Spec, SpecArgs};
use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    spec: SpecArgs,
    /// Print the steps as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
pub struct Plan {
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    bundle: BundleKey,
    stage: BundleStage,
    steps: Vec<Description>,
    playbooks: Vec<Verdict>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    placeholders: Vec<String>,
    #[serde(skip)]
    compiles_playbooks: bool,
}

impl Plan {
    pub fn new(spec: &Spec, steps: &[Step], playbooks: Vec<Verdict>) -> Self {
        let steps = steps.iter().map(describe::step).collect();
        let compiles_playbooks = spec.options.compile_playbooks;
        Self {
            module: spec.review.module.clone(),
            bundle: spec.key.clone(),
            stage: spec.stage,
            steps,
            playbooks,
            placeholders: spec.review.placeholder_sentences(),
            compiles_playbooks,
        }
    }

    pub fn text(&self) -> String {
        let stage = if self.stage == BundleStage::Image { ", for an image build" } else { "" };
        let steps = count(self.steps.len(), "step");
        let mut text =
            format!("Plan for {}{stage}: {steps}\n{}", self.bundle, describe::list(&self.steps));
        if self.compiles_playbooks && !self.playbooks.is_empty() {
            text += "\nPlaybooks\n";
            for Verdict { runner, reason, .. } in &self.playbooks {
                let fate = reason
                    .as_ref()
                    .map_or("compiled".to_owned(), |it| format!("left to Ansible: {it}"));
                text += &format!("  {}\n", printable(&format!("{runner}: {fate}")));
            }
        }
        text + &describe::placeholders(&self.placeholders)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let plan = |spec: &Spec| {
        let (steps, playbooks) = lower::steps_and_verdicts(spec, &mut Packer::default())?;
        Ok(Plan::new(spec, &steps, playbooks))
    };
    let choices = &args.spec.choices;
    let specs = match Deployment::with_choices(&args.spec.spec, choices)? {
        Some(deployment) => {
            let modules = deployment.chosen(choices)?.into_iter();
            modules.map(|module| module.spec_to_show(choices)).collect()
        }
        None => args.spec.load_to_show(),
    };
    let plans = specs?.iter().map(plan).collect::<Result<Vec<_>>>()?;
    print_each(&plans, args.json, Plan::text)?;
    Ok(ExitCode::SUCCESS)
}
