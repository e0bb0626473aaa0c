//! `bootpack completions`: tab completion for a shell.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// Default: the one that SHELL names, else bash
    shell: Option<Shell>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let shell = args.shell.or_else(Shell::from_env).unwrap_or(Shell::Bash);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::Cli::command(), "bootpack", &mut script);
    super::print(script)?;
    Ok(ExitCode::SUCCESS)
}
