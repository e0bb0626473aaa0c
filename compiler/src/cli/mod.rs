//! The command line. Each command is one file with its `Args` and a `run`.

mod check;
mod completions;
mod destroy;
mod diff;
mod expand;
mod failure;
mod fleet_args;
mod history;
mod inspect;
mod key;
mod lock;
mod logs;
mod manual;
mod migrate;
mod nodes;
mod note;
mod pin;
mod plan;
mod publish;
mod record;
mod schema;
mod stub;
mod terraform;
mod trial;
mod unlock;
mod verify;
mod wait;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::console::{print, print_json};

const REF_HELP: &str =
    "A deployment's folder, a stub file, or a bundle's gs:// URL or folder in a store";
const SUBJECT_HELP: &str = "A spec or blueprint, a deployment's folder, a stub file, or a bundle's gs:// URL or folder in a store";

#[derive(Parser)]
#[command(name = "bootpack", version, about)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Switch a blueprint, and the Cluster Toolkit's modules that it uses, to bootpack
    Migrate(migrate::Args),
    /// Report every problem in a spec or blueprint
    Check(check::Args),
    /// Print the evaluated settings as a JSON spec
    Expand(expand::Args),
    /// Fetch the URLs that have no pin, and write the pins file
    Pin(pin::Args),
    /// Record what the scripts fetch, and add it to the pins file
    Record(record::Args),
    /// List the steps in order, with their final arguments
    Plan(plan::Args),
    /// Boot the spec in a throw-away sandbox, and show what ran and changed
    Try(trial::Args),
    /// Compile, sign and upload a bundle, and print its startup script
    Publish(publish::Args),
    /// Print the startup script that a deployment's Terraform state holds
    Stub(stub::Args),
    /// Show what a bundle or a spec runs as root
    Inspect(inspect::Args),
    /// Check a published bundle's signature and every digest
    Verify(verify::Args),
    /// Show what changed between two bundles or specs
    Diff(diff::Args),
    /// List the bundles that were published under a name
    History(history::Args),
    /// Follow the deployment's VMs until all have succeeded or failed
    Wait(wait::Args),
    /// List the bundle that each VM runs, and whether it is the one published last
    Nodes(nodes::Args),
    /// Show the VMs' reports from Cloud Logging, also those of VMs that are gone
    Logs(logs::Args),
    /// Hold a name's objects, protect the deployment's instances, and refuse new bundles
    Lock(lock::Args),
    /// Undo what `lock` did
    Unlock(unlock::Args),
    /// Remove a name's bundles from the store
    Destroy(destroy::Args),
    /// Make a signing key, or print its public half
    Key(key::Args),
    /// Write the man pages
    #[command(hide = true)]
    Manual(manual::Args),
    /// One of the processes that make up `try`
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Sandbox(crate::sandbox::StageArgs),
    /// Print the JSON Schema of specs, for editors
    Schema,
    /// Print a shell's tab completion script
    Completions(completions::Args),
    #[command(hide = true)]
    Terraform(terraform::Args),
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Migrate(args) => migrate::run(args),
            Self::Check(args) => check::run(args),
            Self::Expand(args) => expand::run(args),
            Self::Pin(args) => pin::run(args),
            Self::Record(args) => record::run(args),
            Self::Plan(args) => plan::run(args),
            Self::Try(args) => trial::run(args),
            Self::Publish(args) => publish::run(args),
            Self::Stub(args) => stub::run(args),
            Self::Inspect(args) => inspect::run(args),
            Self::Verify(args) => verify::run(args),
            Self::Diff(args) => diff::run(args),
            Self::History(args) => history::run(args),
            Self::Wait(args) => wait::run(args),
            Self::Nodes(args) => nodes::run(args),
            Self::Logs(args) => logs::run(args),
            Self::Lock(args) => lock::run(args),
            Self::Unlock(args) => unlock::run(args),
            Self::Destroy(args) => destroy::run(args),
            Self::Key(args) => key::run(args),
            Self::Schema => schema::run(),
            Self::Completions(args) => completions::run(args),
            Self::Terraform(args) => terraform::run(args),
            Self::Manual(args) => manual::run(args),
            #[cfg(target_os = "linux")]
            Self::Sandbox(args) => crate::sandbox::run_stage(&args).map(|()| ExitCode::SUCCESS),
        }
    }
}

pub fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    share_one_heap_under_a_cap();
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let json_flag = matches.subcommand().and_then(|(_, flags)| flags.try_get_one("json").ok()?);
    cli.command.run().unwrap_or_else(|error| {
        failure::report(&error, json_flag == Some(&true));
        ExitCode::FAILURE
    })
}

/// glibc reserves 64 MiB for each thread's own heap, which counts against a `ulimit -v`.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn share_one_heap_under_a_cap() {
    use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

    if getrlimit(Resource::RLIMIT_AS).is_ok_and(|(cap, _)| cap != RLIM_INFINITY) {
        // SAFETY: the call takes only numbers, and no other thread has started.
        unsafe { nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1) };
    }
}
