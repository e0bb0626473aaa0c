//! The flags that describe a sandbox, and the folder of bundles that it is given.

use std::fs;
use std::path::{self, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Algorithm, Location, ensure_with};

use super::selection::Selection;
use crate::codes::{self, or_code};
use crate::compile::{Compiled, compile_with};
use crate::deployment::Deployment;
use crate::executables::{ExecutableArgs, Executables};
use crate::files::TemporaryFolder;
use crate::lower::sources::Fetcher;
use crate::sandbox::{self, Trial};
use crate::signing::{PrivateKey, Signer};
use crate::spec::{Spec, SpecArgs};
use crate::store::{Store, own_bucket, parse_location, publish};

#[derive(clap::Args)]
pub struct SandboxArgs {
    /// Another system's root to run in: a folder, a tar archive, or a saved container image
    #[arg(long, value_name = "PATH")]
    pub image: Option<PathBuf>,
    /// Start the system's systemd, so that units and reboots are real; needs root
    #[arg(long)]
    boot: bool,
    #[command(flatten)]
    pub selection: Selection,
    /// An instance attribute, or a path such as instance/machine-type, for the metadata server
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    metadata: Vec<(String, String)>,
    /// The value of a secret, by its name or by the whole name of a version
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    secret: Vec<(String, String)>,
    /// Open a shell in the sandbox after the boot, whether that succeeded or failed
    #[arg(long)]
    shell: bool,
    /// Leave out the spec's `base` and `constraints`, which this machine may not meet
    #[arg(long)]
    any_machine: bool,
    #[command(flatten)]
    executables: ExecutableArgs,
}

fn parse_pair(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = pair.context("expected a name, `=` and a value")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl SandboxArgs {
    pub fn bad_image(&self, why: &str) -> anyhow::Error {
        let image = self.image.clone().unwrap_or_default();
        codes::BAD_IMAGE.error(format_args!("cannot use the image {image:?}: {why}"))
    }
}

/// Puts bundles where the sandbox finds them.
pub struct Publisher<'a> {
    args: &'a SandboxArgs,
    network: bool,
    folder: TemporaryFolder,
    /// A throw-away key: a trial must not leave a bundle that the author's real key vouches for.
    signer: Signer,
    executables: Executables,
}

impl<'a> Publisher<'a> {
    pub fn new(args: &'a SandboxArgs, network: bool) -> Result<Self> {
        ensure_with!(
            !(args.boot && network) || args.image.is_some(),
            codes::WRONG_ARGUMENTS,
            "--boot with --network needs --image, or this machine's own services would start a \
             second time on its network"
        );
        let folder = TemporaryFolder::new("bootpack-try-")
            .with_code(codes::LOCAL_FILE, || "cannot make a temporary folder")?;
        let signer = Signer::from(PrivateKey::generate(Algorithm::Ed25519)?);
        Ok(Self { args, network, folder, signer, executables: args.executables.load()? })
    }

    /// `deployment` is what `source` names, if it names one. Its nested scripts are published too.
    pub fn load(&self, source: &SpecArgs, deployment: Option<&Deployment>) -> Result<Spec> {
        let publish_nested = |spec| Ok(self.upload(self.build(spec)?)?.stub);
        match deployment {
            Some(deployment) => deployment.spec_with_nested(&source.choices, &publish_nested),
            None => source.load_for_no_bucket(),
        }
    }

    pub fn build(&self, mut spec: Spec) -> Result<Compiled> {
        if self.args.any_machine {
            spec.base.clear();
            spec.constraints = Default::default();
        }
        spec.options.downloads.record_to = None;
        let store = Location::Folder(format!("{}/store", sandbox::FOLDER));
        let key = self.signer.public_key();
        let mut bundle =
            compile_with(Fetcher::new(&spec, None), &spec, &store, &key, &self.executables)
                .map_err(or_code(codes::CANNOT_COMPILE))?;
        if let Ok(published) = own_bucket::default_store(&spec.publishing) {
            bundle.recorded.look_in(published.join(&spec.key.store_folder()));
        }
        Ok(bundle)
    }

    pub fn publish(&self, bundle: Compiled, stub: &str) -> Result<Compiled> {
        let bundle = self.upload(bundle.with_only(|step| self.args.selection.includes(step))?)?;
        let folder = self.folder.path();
        fs::write(folder.join(stub), &bundle.stub)
            .with_code(codes::LOCAL_FILE, || format!("cannot write to {}", folder.display()))?;
        Ok(bundle)
    }

    fn upload(&self, bundle: Compiled) -> Result<Compiled> {
        let folder = self.folder.path().to_str();
        let folder = folder.with_code(codes::LOCAL_FILE, || "TMPDIR is not UTF-8")?;
        let store =
            parse_location(folder)?.join("store").join(&bundle.manifest.bundle.store_folder());
        publish::upload(&Store::open(&store)?, &bundle, &self.signer)?;
        Ok(bundle)
    }

    /// A plain boot of [`sandbox::STUB`].
    pub fn trial(&self) -> Result<Trial> {
        let image = self.args.image.as_deref().map(path::absolute).transpose();
        Ok(Trial {
            folder: self.folder.path().to_owned(),
            network: self.network,
            image: image.with_code(codes::BAD_IMAGE, || "cannot use --image")?,
            systemd: self.args.boot,
            has_earlier: false,
            shell: self.args.shell,
            records: false,
            metadata: self.args.metadata.iter().cloned().collect(),
            secrets: self.args.secret.iter().cloned().collect(),
        })
    }
}
