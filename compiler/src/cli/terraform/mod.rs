//! `bootpack terraform`: the calls that the Terraform module makes.

mod bundles;
mod destroy;
mod operations;
mod query;
mod workspace;

use std::process::ExitCode;
use std::{env, io};

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;

use self::query::{QUERY_BYTES, Query};
use crate::codes;
use crate::executables::ExecutableArgs;
use crate::files;
use crate::gcp;

#[derive(clap::Args)]
pub struct Args {
    operation: Operation,
    #[command(flatten)]
    executables: ExecutableArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Operation {
    Check,
    Stubs,
    Stage,
    Publish,
    Audit,
    Release,
    RemoveBundles,
    RemoveViewers,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // A data source writes its query to standard input; a provisioner has only the environment.
    let query = match args.operation {
        Operation::Check | Operation::Stubs | Operation::Stage | Operation::Audit => {
            files::read_stream(io::stdin(), QUERY_BYTES)
                .context("cannot read the module's settings")?
        }
        _ => env::var("BOOTPACK_TERRAFORM_QUERY").unwrap_or_default().into(),
    };
    let mut query: Query = serde_json::from_slice(&query)
        .with_code(codes::MODULE_MISMATCH, || "this command is for the Terraform module")?;
    query.vm_binary = args.executables.vm_binary;
    if !query.token.is_empty() {
        gcp::use_provider_token(query.token.clone());
    }
    match args.operation {
        Operation::Check => super::print_json(&operations::check(&query)?),
        Operation::Stubs => super::print_json(&operations::stubs(&query)?),
        Operation::Stage => super::print_json(&operations::stage(&query)?),
        Operation::Audit => super::print_json(&operations::audit(&query)?),
        Operation::Publish => operations::publish(&query),
        Operation::Release => destroy::refuse_if_locked(&query),
        Operation::RemoveBundles => destroy::remove_bundles(&query),
        Operation::RemoveViewers => destroy::remove_viewers(&query),
    }?;
    Ok(ExitCode::SUCCESS)
}
