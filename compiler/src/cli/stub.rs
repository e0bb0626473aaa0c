//! `bootpack stub`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;

use crate::codes;
use crate::console::print;
use crate::deployment::Deployment;
use crate::spec::SpecChoices;

#[derive(clap::Args)]
pub struct Args {
    /// A folder that gcluster has deployed, or any folder with a Terraform state
    #[arg(value_name = "DEPLOYMENT")]
    deployment: PathBuf,
    /// The module whose script to print, if there are several
    #[arg(long, value_name = "ID")]
    module: Option<String>,
    /// Print this role's script, in place of the module's output `startup_script`
    #[arg(long, value_name = "NAME")]
    role: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let deployment = Deployment::find(&args.deployment)?.with_code(codes::BAD_TARGET, || {
        format!(
            "{} is no deployment: name the folder that gcluster has made, or one with a Terraform state",
            args.deployment.display()
        )
    })?;
    let choices = SpecChoices { module: args.module, role: args.role, ..SpecChoices::default() };
    print(deployment.one(&choices)?.stub(choices.role.as_deref())?)?;
    Ok(ExitCode::SUCCESS)
}
