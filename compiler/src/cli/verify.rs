//! `bootpack verify`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::PublicKey;
use bootpack_bundle::errors::WithCode;

use super::REF_HELP;
use crate::audit::verify::verify;
use crate::codes;
use crate::console::{print, print_json};
use crate::signing::read_pem;
use crate::store::target::Target;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "REF", help = REF_HELP)]
    reference: String,
    /// The author's public key as PEM, from `bootpack key show` or the module's public_key output;
    /// repeat it to accept any of several
    #[arg(long, value_name = "PUB")]
    key: Vec<PathBuf>,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let keys = args.key.iter().map(|path| read_key(path)).collect::<Result<Vec<_>>>()?;
    let verdict = verify(&Target::from_ref(&args.reference)?, &keys)?;
    if args.json { print_json(&verdict) } else { print(verdict.text()) }?;
    Ok(if verdict.verified { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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
