//! `bootpack verify`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{PublicKey, ensure_with};

use super::REF_HELP;
use crate::audit::verify::{Verdict, verify};
use crate::codes;
use crate::console::print_each;
use crate::deployment::Deployment;
use crate::signing::read_pem;
use crate::spec::SpecChoices;
use crate::store::target::Target;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "REF", help = REF_HELP)]
    reference: String,
    /// The author's public key as PEM, from `bootpack key show` or the module's public_key output;
    /// repeat it to accept any of several
    #[arg(long, value_name = "PUB")]
    key: Vec<PathBuf>,
    /// With a deployment: the module whose bundles to check [default: all]
    #[arg(long, value_name = "ID")]
    module: Option<String>,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let keys = args.key.iter().map(|path| read_key(path)).collect::<Result<Vec<_>>>()?;
    let choices = SpecChoices { module: args.module, ..SpecChoices::default() };
    let verdicts = match Deployment::find(&args.reference)? {
        Some(deployment) => {
            let bundles = deployment.bundles(&choices)?;
            bundles.iter().map(|bundle| verify_deployed(bundle, &keys)).collect::<Result<_>>()?
        }
        None => {
            ensure_with!(
                choices.module.is_none(),
                codes::WRONG_ARGUMENTS,
                "--module goes with a deployment"
            );
            vec![verify(&Target::from_ref(&args.reference)?, &keys)?]
        }
    };
    print_each(&verdicts, args.json, Verdict::text)?;
    let are_verified = verdicts.iter().all(|verdict| verdict.verified);
    Ok(if are_verified { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Terraform's state is the author's own, so the key in it will do where none is given.
fn verify_deployed(bundle: &Target, keys: &[PublicKey]) -> Result<Verdict> {
    match &bundle.stub {
        Some(stub) if keys.is_empty() => verify(bundle, std::slice::from_ref(&stub.pins.key)),
        _ => verify(bundle, keys),
    }
}

fn read_key(path: &Path) -> Result<PublicKey> {
    let shown = path.display();
    let pem =
        read_pem(path).with_code(codes::KEY_UNUSABLE, || format!("cannot read the key {shown}"))?;
    PublicKey::from_pem(&pem).with_code(codes::KEY_UNUSABLE, || {
        format!(
            "{shown} is not an Ed25519 or P-256 public key in PEM: `bootpack key show` prints one"
        )
    })
}
