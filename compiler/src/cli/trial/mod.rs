//! `bootpack try`

mod selection;
mod summary;

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::report::State;
use bootpack_bundle::{Algorithm, Location, bail_with, ensure_with};
use serde_json::json;

use self::selection::Selection;
use super::plan::Plan;
use crate::codes::{self, or_code};
use crate::compile::{Compiled, compile_with};
use crate::console::{note, print, print_json};
use crate::deployment::Deployment;
use crate::executables::{ExecutableArgs, Executables};
use crate::files::TemporaryFolder;
use crate::lower::sources::Fetcher;
use crate::sandbox::{self, Outcome, Trial};
use crate::signing::{PrivateKey, Signer};
use crate::spec::{Spec, SpecArgs};
use crate::store::{Store, parse_location, publish};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    spec: SpecArgs,
    /// Another system's root to run in: a folder, a tar archive, or a saved container image
    #[arg(long, value_name = "PATH")]
    image: Option<PathBuf>,
    /// Start the system's systemd, so that units and reboots are real; needs root
    #[arg(long)]
    boot: bool,
    /// Boot this earlier spec first, and then show the update from it
    #[arg(long, value_name = "SPEC")]
    from: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// An instance attribute, or a path such as instance/machine-type, for the metadata server
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    metadata: Vec<(String, String)>,
    /// The value of a secret, by its name or by the whole name of a version
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    secret: Vec<(String, String)>,
    /// Open a shell in the sandbox after the boot, whether that succeeded or failed
    #[arg(long)]
    shell: bool,
    /// Let the runners use this machine's network. What they do through it is real
    #[arg(long)]
    network: bool,
    /// Leave out the spec's `base` and `constraints`, which this machine may not meet
    #[arg(long)]
    any_machine: bool,
    /// Print the results and every changed file as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    executables: ExecutableArgs,
}

fn parse_pair(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = pair.context("expected a name, `=` and a value")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Puts bundles where the sandbox finds them.
struct Publisher<'a> {
    args: &'a Args,
    folder: &'a Path,
    /// A throw-away key: a trial must not leave a bundle that the author's real key vouches for.
    signer: Signer,
    executables: Executables,
}

impl Publisher<'_> {
    fn compile(&self, path: &Path) -> Result<(Spec, Compiled)> {
        let choices = &self.args.spec.choices;
        // With --from, the values on the command line may be for the other side.
        let deployment = match self.args.from {
            Some(_) => Deployment::find(path)?,
            None => Deployment::with_choices(path, choices)?,
        };
        let publish_nested = |spec| Ok(self.upload(self.build(spec)?.1)?.stub);
        self.build(match deployment {
            Some(deployment) => deployment.spec_with_nested(choices, &publish_nested)?,
            None => {
                SpecArgs { spec: path.to_owned(), choices: choices.clone() }.load_for_no_bucket()?
            }
        })
    }

    fn build(&self, mut spec: Spec) -> Result<(Spec, Compiled)> {
        if self.args.any_machine {
            spec.base.clear();
            spec.constraints = Default::default();
        }
        let store = Location::Folder(format!("{}/store", sandbox::FOLDER));
        let (fetcher, key) = (Fetcher::new(&spec, None), self.signer.public_key());
        let bundle = compile_with(fetcher, &spec, &store, &key, &self.executables)
            .map_err(or_code(codes::CANNOT_COMPILE))?;
        Ok((spec, bundle))
    }

    fn publish(&self, bundle: Compiled, stub: &str) -> Result<Compiled> {
        let bundle = self.upload(bundle.with_only(|step| self.args.selection.includes(step))?)?;
        fs::write(self.folder.join(stub), &bundle.stub).with_code(codes::LOCAL_FILE, || {
            format!("cannot write to {}", self.folder.display())
        })?;
        Ok(bundle)
    }

    fn upload(&self, bundle: Compiled) -> Result<Compiled> {
        let folder = self.folder.to_str().with_code(codes::LOCAL_FILE, || "TMPDIR is not UTF-8")?;
        let store =
            parse_location(folder)?.join("store").join(&bundle.manifest.bundle.store_folder());
        publish::upload(&Store::open(&store)?, &bundle, &self.signer)?;
        Ok(bundle)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure_with!(
        !(args.boot && args.network) || args.image.is_some(),
        codes::WRONG_ARGUMENTS,
        "--boot with --network needs --image, or this machine's own services would start a second \
         time on its network"
    );
    let scratch = TemporaryFolder::new("bootpack-try-")
        .with_code(codes::LOCAL_FILE, || "cannot make a temporary folder")?;
    let publisher = Publisher {
        args: &args,
        folder: scratch.path(),
        signer: Signer::from(PrivateKey::generate(Algorithm::Ed25519)?),
        executables: args.executables.load()?,
    };
    let (spec, bundle) = publisher.compile(&args.spec.spec)?;
    let earlier = args.from.as_deref().map(|path| publisher.compile(path)).transpose()?;
    let both = earlier.iter().map(|(_, earlier)| earlier).chain([&bundle]);
    args.selection.check(&Vec::from_iter(both.flat_map(|it| &it.manifest.steps)))?;
    if let Some((_, earlier)) = earlier {
        publisher.publish(earlier, sandbox::EARLIER_STUB)?;
    }
    let bundle = publisher.publish(bundle, sandbox::STUB)?;

    let image = args.image.as_deref().map(path::absolute).transpose();
    let trial = Trial {
        folder: scratch.path().to_owned(),
        network: args.network,
        image: image.with_code(codes::BAD_IMAGE, || "cannot use --image")?,
        systemd: args.boot,
        has_earlier: args.from.is_some(),
        shell: args.shell,
        metadata: args.metadata.iter().cloned().collect(),
        secrets: args.secret.iter().cloned().collect(),
    };
    match sandbox::boot(&trial)? {
        Outcome::Booted(boot) => {
            if args.json {
                print_json(&json!({
                    "state": summary::state(&boot),
                    "runs": boot.status.as_ref().map_or(&[][..], |status| &status.runs),
                    "changes": boot.changes,
                    "reboots": boot.reboots,
                    "earlier_spec_failed": boot.is_of_earlier,
                    "sandbox_cause": summary::sandbox_cause(&boot, &trial),
                }))?;
            } else {
                print(summary::text(&boot, &trial))?;
            }
            let has_succeeded = summary::state(&boot) == State::Succeeded;
            Ok(if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }
        Outcome::BadImage(why) => {
            bail_with!(
                codes::BAD_IMAGE,
                "cannot use the image {:?}: {why}",
                args.image.unwrap_or_default()
            )
        }
        Outcome::Unavailable(why) => {
            let plan = Plan::new(&spec, &bundle.manifest.steps, bundle.playbooks);
            if args.json {
                print_json(
                    &json!({"state": State::NotStarted, "error_code": codes::NO_SANDBOX.name, "no_sandbox": why, "plan": plan}),
                )?;
            } else {
                print(plan.text())?;
            }
            let reason =
                codes::NO_SANDBOX.label(format_args!("there is no sandbox here ({})", why.reason));
            note!(
                "The bundle compiled and was signed, but nothing was run: {reason}\nhelp: {}",
                why.help
            );
            Ok(ExitCode::FAILURE)
        }
    }
}
