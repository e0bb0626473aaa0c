//! The command line. Each command is one file with its `Args` and a `run`.

mod check;
mod expand;
mod key;
mod publish;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use serde::Serialize;

#[derive(Parser)]
#[command(name = "bootpack", version, about)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Report every problem in a spec or blueprint
    Check(check::Args),
    /// Print the evaluated settings as a JSON spec
    Expand(expand::Args),
    /// Compile, sign and upload a bundle, and print its startup script
    Publish(publish::Args),
    /// Make a signing key, or print its public half
    Key(key::Args),
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Check(args) => check::run(args),
            Self::Expand(args) => expand::run(args),
            Self::Publish(args) => publish::run(args),
            Self::Key(args) => key::run(args),
        }
    }
}

pub fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        anstream::eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Writes a result to standard output. A reader that has had enough, like `head`, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to standard output"))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}
