//! The command line of `bootpack-vm`.

use std::env;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Digest, Location, Pins, Proxy, PublicKey};
use bootpack_runners::Unsupervised;
use bootpack_runners::codes::LOCAL_SSD_FAILED;
use bootpack_runners::system::local_ssd::{self, Goal};
use clap::{Parser, Subcommand};
use serde_json::json;

use crate::commands::{
    self, blame, collect, drift, health, logs, recording, rerun, rollback, rollout, status, update,
};
use crate::downloads::debs;
use crate::engine::{self, Lineage, RunRequest};
use crate::failure::Failure;
use crate::planner::Selection;
use crate::purpose::Purpose;
use crate::{console, downloads, nss, panic, process};

/// Runs a bootpack bundle on this machine, and tells how that went
#[derive(Parser)]
#[command(name = "bootpack-vm", bin_name = "bootpack-vm", version)]
enum Command {
    /// Say how start-up went in this boot; exit 0 for success, 1 for failure, 3 if not finished
    Status(status::Args),
    /// Show what the steps printed
    Logs(logs::Args),
    /// List the steps, slowest first
    Blame(blame::Args),
    /// Run one step again, or all from one step on
    Rerun(rerun::Args),
    /// Move this running machine to another bundle, running only the steps that differ
    Update(update::Args),
    /// Go back to the bundle that this machine ran before
    Rollback(rollback::Args),
    /// Compare this machine with its bundle; exit 1 if they differ
    Drift(drift::Args),
    /// Run the bundle's checks; exit 0 if all pass, 1 if one fails, 3 while a run is under way
    Health(health::Args),
    /// On a Slurm controller: update the cluster's nodes in waves, between jobs
    Rollout(rollout::Args),
    /// Write what this machine has recorded, for `bootpack record --from`
    Recording(recording::Args),
    /// Write an archive for a bug report, without secrets or the bundle's files
    Collect(collect::Args),
    /// Fetch, verify and run a bundle; this is what the start-up script calls
    Boot {
        /// The bundle name's folder: gs://BUCKET/.../DEPLOYMENT/NAME, or an absolute path
        #[arg(long, value_name = "LOCATION")]
        store: Location,
        /// The manifest's SHA-256
        #[arg(long, value_name = "DIGEST")]
        manifest: Digest,
        /// The signer's public key
        #[arg(long, value_name = "BASE64")]
        key: PublicKey,
    },
    /// Bring the local SSDs back after a stop; this is what their systemd units call
    #[command(subcommand)]
    LocalSsd(LocalSsd),
    #[command(hide = true)]
    Drain,
    #[command(hide = true)]
    Relay,
}

#[derive(Subcommand)]
enum LocalSsd {
    /// Assemble or build the array, and format it if it is blank
    Create,
    /// The same, then mount it
    Mount,
}

/// glibc would reserve 64 MiB for each thread, which is more than a `ulimit -v` of 512 MiB allows.
fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes only numbers, and no other thread has started.
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
}

/// Any failure is exit status 1, the only one that `wait-for-startup` takes for a failure.
pub fn main() -> ExitCode {
    nss::use_built_in_services();
    share_one_heap();
    panic::note_locations();
    if env::args_os().next().is_some_and(|name| Path::new(&name).ends_with(debs::PROGRAM)) {
        return debs::stand_in();
    }
    let command = Command::parse();
    let wants_json = matches!(
        command,
        Command::Status(status::Args { json: true, .. })
            | Command::Blame(blame::Args { json: true, .. })
            | Command::Update(update::Args { options: update::Options { json: true, .. }, .. })
            | Command::Rollback(rollback::Args { options: update::Options { json: true, .. }, .. })
            | Command::Drift(drift::Args { json: true, .. })
            | Command::Health(health::Args { json: true, .. })
            | Command::Rollout(rollout::Args { json: true, .. })
    );
    panic::catch(|| run(command)).unwrap_or_else(|error| {
        let failure = Failure::from(error);
        if wants_json {
            let _ = commands::emit_json(
                &json!({"error": {"code": failure.code.name, "message": failure.message}}),
            );
        }
        console::error(failure.labelled());
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Boot { store, manifest, key } => {
            let (pins, lineage) = (Pins { manifest, key }, Lineage::from_environment());
            return engine::run(RunRequest {
                store,
                pins,
                proxy: stub_proxy(),
                attribute: env::var("BOOTPACK_ATTRIBUTE").ok(),
                lineage,
                purpose: Purpose::Boot,
                selection: Selection::All,
                runs_all: false,
                may_reboot: !Lineage::is_inside_update(),
            });
        }
        Command::Status(args) => return status::run(&args),
        Command::Rerun(args) => return rerun::run(&args),
        Command::Update(args) => return update::run(&args),
        Command::Rollback(args) => return rollback::run(&args),
        Command::Drift(args) => return drift::run(&args),
        Command::Health(args) => return health::run(&args),
        Command::Rollout(args) => return rollout::run(&args),
        Command::Logs(args) => logs::run(&args)?,
        Command::Blame(args) => blame::run(&args)?,
        Command::Collect(args) => collect::run(&args)?,
        Command::LocalSsd(command) => {
            let goal = match command {
                LocalSsd::Create => Goal::Formatted,
                LocalSsd::Mount => Goal::Mounted,
            };
            local_ssd::restore(&Unsupervised, goal)
                .with_code(LOCAL_SSD_FAILED, || "the local SSDs are not ready")?;
        }
        Command::Recording(args) => recording::run(&args)?,
        Command::Relay => downloads::relay::run()?,
        Command::Drain => process::drain::run()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn stub_proxy() -> Option<Proxy> {
    let url = env::var("BOOTPACK_PROXY").ok().filter(|url| !url.is_empty())?;
    Some(Proxy { url, no_proxy: env::var("BOOTPACK_NO_PROXY").unwrap_or_default() })
}
