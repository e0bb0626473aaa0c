//! `bootpack publish`

use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::{BundleKey, Digest, Location};
use indicatif::HumanBytes;
use serde::Serialize;

use crate::codes::{self, or_code};
use crate::compile::{Compiled, compile_with};
use crate::console::{note, print, print_json, warning};
use crate::deployment;
use crate::executables::ExecutableArgs;
use crate::lower::sources::Fetcher;
use crate::signing::Signer;
use crate::spec::SpecArgs;
use crate::store::publish::{self, Options, Published};
use crate::store::{own_bucket, parse_location};
use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    spec: SpecArgs,
    /// A gs:// URL or a folder to publish to, in place of the spec's bucket
    #[arg(long, value_name = "STORE", value_parser = parse_location)]
    store: Option<Location>,
    /// A PEM file or gcpkms://… to sign with, in place of signing_key
    #[arg(long)]
    key: Option<String>,
    /// Sign this text and the spec's git commit, and store them beside the bundle
    #[arg(long, value_name = "TEXT", value_parser = super::note::parse)]
    note: Option<String>,
    /// Print the same stub, but neither read nor write the store
    #[arg(long)]
    dry_run: bool,
    /// Publish to a locked name, and leave it locked whether or not that succeeds
    #[arg(long, conflicts_with = "dry_run")]
    relock: bool,
    /// Print the stub, the bundle's digest and what was uploaded as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    executables: ExecutableArgs,
}

#[derive(Serialize)]
struct Output<'a> {
    bundle: &'a BundleKey,
    digest: Digest,
    folder: String,
    public_key: String,
    dry_run: bool,
    #[serde(flatten)]
    published: Published,
    stub: &'a str,
}

pub fn run(args: Args) -> Result<ExitCode> {
    deployment::refuse_folder(&args.spec.spec)?;
    let spec = match args.store {
        Some(Location::Bucket { .. }) | None => args.spec.load()?,
        Some(_) => args.spec.load_for_no_bucket()?,
    };
    if args.store.is_none() {
        deployment::refuse_if_deployed(&spec, !args.dry_run)?;
    }
    let settings = &spec.publishing;
    let own_bucket = args.store.is_none() && settings.gcs_bucket_path.is_none();
    let store = args.store.map_or_else(|| own_bucket::default_store(settings), Ok)?;
    let signer = Signer::open(args.key.as_deref().or(settings.signing_key.as_deref()))?;
    let fetcher =
        Fetcher::new(&spec, (!args.dry_run).then(|| store.join(&spec.key.store_folder())));
    let mut bundle =
        compile_with(fetcher, &spec, &store, &signer.public_key(), &args.executables.load()?)
            .map_err(or_code(codes::CANNOT_COMPILE))?;
    for arch in bundle.missing_architectures() {
        warning!(
            "this bundle cannot boot {arch} VMs: add a bootpack-vm for them with \
             --vm-binary, or rule them out in `constraints`"
        );
    }
    let mut published = Published::default();
    if !args.dry_run {
        if let Some(text) = &args.note {
            bundle.add_note(&super::note::with_commit(text, &args.spec.spec), &signer)?;
        }
        let options = Options { own_bucket, relock: args.relock, by_terraform: false };
        published = publish::publish(&bundle, settings, &signer, options)?;
        report(&bundle, &store, &published);
    } else if matches!(store, Location::Bucket { .. }) {
        publish::refuse_public_keys(&bundle, &settings.bucket_viewers)?;
    }
    publish::write_debug_file(settings, &bundle.stub)?;
    if args.json {
        print_json(&Output {
            bundle: &bundle.manifest.bundle,
            digest: bundle.digest,
            folder: bundle.folder.to_string(),
            public_key: bundle.manifest.signer.to_pem(),
            dry_run: args.dry_run,
            published,
            stub: &bundle.stub,
        })?;
    } else {
        print(&bundle.stub)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn report(bundle: &Compiled, store: &Location, published: &Published) {
    let Published { bucket_created, viewers_added, objects, .. } = published;
    let folder = bundle.folder.to_string();
    let folder = printable(&folder);
    if *bucket_created {
        note!("Created the bucket {store}");
    }
    for name in &objects.repaired {
        warning!("repaired {folder}/{name}, which had the wrong content");
    }
    if !viewers_added.is_empty() {
        let viewers = viewers_added.join(", ");
        note!("Added as viewers, which can take minutes to hold: {}", printable(&viewers));
    }
    let work = match objects.created.len() + objects.repaired.len() {
        0 => "nothing to upload".to_owned(),
        sent => format!("uploaded {} ({})", count(sent, "object"), HumanBytes(objects.bytes)),
    };
    note!("Published bundle {} to {folder}: {work}", bundle.digest.short());
}
