//! `bootpack-vm recording`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{bail_with, ensure_with};
use bootpack_runners::codes::{NO_RECORDING, OUTPUT_FAILED};

use super::{WhichBundle, require_root};
use crate::downloads;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the recording, which must not exist; - is standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    which: WhichBundle,
}

pub fn run(args: &Args) -> Result<()> {
    require_root("recording")?;
    let mut runs = args.which.runs()?;
    runs.retain(|run| downloads::has_recording(run.name()));
    if runs.iter().any(|run| run.began.parent.is_none()) {
        runs.retain(|run| run.began.parent.is_none());
    }
    let name = match &runs[..] {
        [run] => run.name(),
        [] => bail_with!(
            NO_RECORDING,
            "this machine has no recording: boot a new one with `script_downloads: record`"
        ),
        _ => bail_with!(
            NO_RECORDING,
            "several bundles have made a recording: choose one with --bundle"
        ),
    };
    ensure_with!(
        downloads::is_complete(name)?,
        NO_RECORDING,
        "the recording is not complete, since not every step has succeeded: see `bootpack-vm status`"
    );
    let path = &args.output;
    let failed = || format!("cannot write {}", path.display());
    if path == Path::new("-") {
        return downloads::export(name, io::stdout().lock()).with_code(OUTPUT_FAILED, failed);
    }
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    let written = downloads::export(name, file.with_code(OUTPUT_FAILED, failed)?);
    written.inspect_err(|_| drop(fs::remove_file(path))).with_code(OUTPUT_FAILED, failed)
}
