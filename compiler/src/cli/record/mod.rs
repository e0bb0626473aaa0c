//! `bootpack record`: learns what a spec's scripts fetch, and writes it to the pins file.

mod export;
mod outcome;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::recording::{DownloadMode, Export};
use bootpack_bundle::report::State;
use bootpack_bundle::{bail_with, ensure_with};

use self::outcome::Saved;
use super::trial::{Publisher, SandboxArgs, summary};
use crate::codes;
use crate::console::{note, print, print_json, print_to_stderr, warning};
use crate::deployment::Deployment;
use crate::gcp::objects;
use crate::lower::sources::Cache;
use crate::sandbox::{self, Outcome, Trial};
use crate::spec::{PinsFile, Recorded, RemoteUrl, Replacing, Spec, SpecArgs};
use crate::text::{listed, printable};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    spec: SpecArgs,
    /// Fetch everything anew, and replace the earlier recordings of the same system
    #[arg(long)]
    update: bool,
    /// Run nothing, and take in a VM's recording: a file or a gs:// URL
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["image", "boot", "only", "skip", "metadata", "secret", "shell", "any_machine"])]
    from: Option<String>,
    /// Keep what this host gave for credentials, though every reader of the bundle can then have it
    #[arg(long, value_name = "HOST")]
    allow_private: Vec<String>,
    #[command(flatten)]
    sandbox: SandboxArgs,
    /// Print what was recorded as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let deployment = Deployment::with_choices(&args.spec.spec, &args.spec.choices)?;
    let (spec, export) = match &args.from {
        Some(file) => from_file(&args, deployment.as_ref(), file)?,
        None => from_sandbox(&args, deployment.as_ref())?,
    };
    let role = spec.recorded_role(spec.key.role.as_deref()).map(str::to_owned);
    let Export { stage, recording, .. } = export;
    let recorded = Recorded { bundle_name: spec.key.name.clone(), role, stage, recording };
    let replacing = if args.update { Replacing::SameSystem } else { Replacing::SameImage };
    let replaced = PinsFile::save_recording(&spec.pins.path, recorded.clone(), replacing)?;
    let saved = Saved::new(&spec, &recorded, &replaced);
    if args.json { print_json(&saved) } else { print(saved.text()) }?;
    saved.advise(&spec);
    Ok(ExitCode::SUCCESS)
}

fn from_file(args: &Args, deployment: Option<&Deployment>, file: &str) -> Result<(Spec, Export)> {
    let choices = &args.spec.choices;
    let spec = match deployment {
        Some(deployment) => deployment.one(choices)?.spec_to_show(choices)?,
        None => args.spec.load_one_to_show()?,
    };
    let tar = open(file)
        .with_code(codes::BAD_RECORDING, || format!("cannot read {}", printable(file)))?;
    let export = take_in(args, &spec, tar)?;
    Ok((spec, export))
}

fn open(file: &str) -> Result<Box<dyn Read>> {
    Ok(match RemoteUrl::parse(file) {
        Ok(RemoteUrl::Object { bucket, name }) => {
            Box::new(objects::download(&bucket, &name)?.context("there is no such object")?)
        }
        _ => Box::new(File::open(file)?),
    })
}

fn from_sandbox(args: &Args, deployment: Option<&Deployment>) -> Result<(Spec, Export)> {
    let publisher = Publisher::new(&args.sandbox, true)?;
    let spec = publisher.load(&args.spec, deployment)?;
    let mut to_record = spec.clone();
    to_record.options.downloads.mode = Some(DownloadMode::Record);
    to_record.options.downloads.builds_on_earlier = !args.update;
    let bundle = publisher.build(to_record)?;
    let step_count = bundle.manifest.steps.len();
    args.sandbox.selection.check(&Vec::from_iter(&bundle.manifest.steps))?;
    if publisher.publish(bundle, sandbox::STUB)?.manifest.steps.len() < step_count {
        warning!("the steps that are left out are not recorded, and fail if they fetch anything");
    }

    let trial = Trial { records: true, ..publisher.trial()? };
    let boot = match sandbox::boot(&trial)? {
        Outcome::Booted(boot) => boot,
        Outcome::BadImage(why) => return Err(args.sandbox.bad_image(&why)),
        Outcome::Unavailable(why) => bail_with!(
            codes::NO_SANDBOX,
            "there is no sandbox here ({}): {}; or record on a VM, and use --from",
            why.reason,
            why.help
        ),
    };
    if summary::state(&boot) != State::Succeeded {
        print_to_stderr(summary::text(&boot, &trial));
        bail_with!(codes::RECORDING_FAILED, "the run failed, so nothing was recorded");
    }
    let tar = File::open(trial.folder.join(sandbox::RECORDING)).ok();
    let tar = tar.with_code(codes::RECORDING_FAILED, || "bootpack-vm gave no recording")?;
    let mut export = take_in(args, &spec, tar)?;
    // The sandbox's own answer could only be about the machine that it runs on.
    if let Some(name) = trial.image.as_deref().and_then(Path::file_name) {
        export.recording.image.name = Some(name.to_string_lossy().into_owned());
    }
    if trial.image.is_none() {
        note!(
            "note: this recording is of your own system, and only a VM with the same packages can \
             boot from it. Give your VMs' image with --image, or record on a VM"
        );
    }
    Ok((spec, export))
}

fn take_in(args: &Args, spec: &Spec, tar: impl Read) -> Result<Export> {
    let cache = Cache::open()?;
    ensure_with!(
        !cache.is_temporary(),
        codes::LOCAL_FILE,
        "there is no folder to keep the replies in until they are published: name one in BOOTPACK_CACHE_DIR"
    );
    export::take_in(BufReader::with_capacity(256 << 10, tar), &cache, |export| {
        check_run(export, spec)?;
        check_consent(export, &args.allow_private)
    })
}

fn check_run(export: &Export, spec: &Spec) -> Result<()> {
    let theirs = &export.bundle;
    let role = spec.recorded_role(theirs.role.as_deref());
    ensure_with!(
        theirs.name == spec.key.name && role == spec.recorded_role(spec.key.role.as_deref()),
        codes::BAD_RECORDING,
        "the recording is of {theirs}, and the spec gives {}: the name and the role must be the \
         same, so choose them with --module and --role",
        spec.key
    );
    ensure_with!(
        export.is_complete,
        codes::BAD_RECORDING,
        "the recording is of a run in which not every step succeeded: fix that, and record on a new VM"
    );
    Ok(())
}

fn check_consent(export: &Export, allowed: &[String]) -> Result<()> {
    let private = export.recording.replies.iter().filter(|(_, reply)| reply.is_private);
    let mut hosts: BTreeSet<_> = private.filter_map(|(key, _)| export::host_of(key)).collect();
    hosts.retain(|host| !allowed.iter().any(|name| name.eq_ignore_ascii_case(host)));
    let flags: Vec<_> = hosts.iter().map(|host| format!("--allow-private {host}")).collect();
    ensure_with!(
        hosts.is_empty(),
        codes::PRIVATE_REPLY,
        "nothing was written, since scripts used credentials to fetch from {}, and the bucket's \
         viewers and the VMs' users could read the replies. If they may, pass {}. If not, add the \
         host to `live_hosts`",
        listed(&hosts),
        printable(&flags.join(" "))
    );
    Ok(())
}
