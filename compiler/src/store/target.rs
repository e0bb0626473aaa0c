//! What a command's REF or TARGET argument points at.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BundleKey, Digest, Location, Pins, bail_with, ensure_with, layout};

use crate::codes::{self, or_code};
use crate::gcp::{buckets, none_on};
use crate::spec::{Publishing, Spec, SpecArgs, SpecChoices};
use crate::store::own_bucket;
use crate::store::{Store, parse_location};
use crate::stub;
use crate::text::{listed, printable};

/// Far more than a stub, so that one with lines added is still recognised, and then refused.
const STUB_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, clap::Args)]
pub struct TargetArgs {
    /// A deployment's folder, a spec, a stub file, or a name's or bundle's gs:// URL or folder in a store
    #[arg(value_name = "TARGET")]
    pub target: String,
    /// With a spec: the store it was published to, if not its own bucket
    #[arg(long, value_name = "STORE", value_parser = parse_location)]
    pub store: Option<Location>,
    #[command(flatten)]
    pub choices: SpecChoices,
}

/// A name's folder in a store, and what else the argument named.
#[derive(Debug, Clone)]
pub struct Target {
    pub folder: Location,
    /// The start of one bundle's digest, or all of it.
    bundle: Option<String>,
    pub stub: Option<GivenStub>,
    pub spec: Option<(BundleKey, Publishing)>,
}

#[derive(Debug, Clone)]
pub struct GivenStub {
    pub bytes: Vec<u8>,
    pub pins: Pins,
}

impl TargetArgs {
    /// For a spec, reads only the settings that say where its bundles are.
    pub fn resolve(&self) -> Result<Target> {
        self.as_ref_target()?.map_or_else(|| self.of_spec(self.spec_args().locate()?), Ok)
    }

    /// Also gives the whole spec, where the argument is one.
    pub fn load(&self) -> Result<(Target, Option<Spec>)> {
        if let Some(target) = self.as_ref_target()? {
            return Ok((target, None));
        }
        let spec = self.spec_args().load_to_compare()?;
        Ok((self.of_spec((spec.key.clone(), spec.publishing.clone()))?, Some(spec)))
    }

    fn as_ref_target(&self) -> Result<Option<Target>> {
        let target = Target::try_ref(&self.target, true)?;
        let SpecChoices { module, vars, deployment_file, set, outputs, role, stage, .. } =
            &self.choices;
        let spec_flags = [
            ("--store", self.store.is_some()),
            ("--module", module.is_some()),
            ("--vars", !vars.is_empty()),
            ("--deployment-file", deployment_file.is_some()),
            ("--set", !set.is_empty()),
            ("--outputs", !outputs.is_empty()),
            ("--role", role.is_some()),
            ("--stage", stage.is_some()),
        ];
        if let Some((flag, _)) = spec_flags.iter().find(|(_, given)| *given && target.is_some()) {
            bail_with!(
                codes::WRONG_ARGUMENTS,
                "{flag} goes with a spec, and {} is not one",
                printable(&self.target)
            );
        }
        Ok(target)
    }

    fn spec_args(&self) -> SpecArgs {
        SpecArgs { spec: self.target.clone().into(), choices: self.choices.clone() }
    }

    fn of_spec(&self, (key, settings): (BundleKey, Publishing)) -> Result<Target> {
        let store = self.store.clone().map_or_else(|| own_bucket::default_store(&settings), Ok)?;
        Ok(Target::of_name(store.join(&key.store_folder()), key, settings))
    }
}

fn not_a_stub(text: &str) -> String {
    format!("{} is not a bootpack stub, a gs:// URL or a folder in a store", printable(text))
}

impl Target {
    pub fn of_name(folder: Location, key: BundleKey, settings: Publishing) -> Self {
        Self { folder, bundle: None, stub: None, spec: Some((key, settings)) }
    }

    /// Narrows a name to the bundle that a stub pins.
    pub fn with_stub(self, text: &str) -> Result<Self> {
        let (_, pins) = stub::parse(text).with_code(codes::BAD_TARGET, || "a stub is damaged")?;
        let bundle = Some(pins.manifest.to_string());
        Ok(Self { bundle, stub: Some(GivenStub { bytes: text.into(), pins }), ..self })
    }

    /// A stub file, or a `gs://` URL or folder in a store.
    pub fn from_ref(text: &str) -> Result<Self> {
        Self::try_ref(text, false)?.with_code(codes::BAD_TARGET, || not_a_stub(text))
    }

    /// `None` for what is no stub and no place in a store.
    pub fn try_ref(text: &str, may_be_spec: bool) -> Result<Option<Self>> {
        if text == "-" {
            return Ok(None);
        }
        let (folder, bundle) = parse_location(text)
            .and_then(|it| split_bundle(&it))
            .map_err(or_code(codes::BAD_TARGET))?;
        let mut target = Self { folder, bundle, stub: None, spec: None };
        let path = Path::new(text);
        if text.contains("://") || path.is_dir() || (target.bundle.is_some() && !path.is_file()) {
            return Ok(Some(target));
        }
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|it| it.take(STUB_FILE_BYTES).read_to_end(&mut bytes));
        read.with_code(codes::BAD_TARGET, || format!("cannot read {}", printable(text)))?;
        // A spec can hold another name's stub as one of its runners.
        let is_spec = may_be_spec && !bytes.trim_ascii_start().starts_with(b"#!");
        ensure_with!(
            !is_spec || path.is_file(),
            codes::BAD_TARGET,
            "a spec must be a file, or `-` for standard input"
        );
        if !is_spec && let Some((folder, pins)) = stub::parse(&String::from_utf8_lossy(&bytes)) {
            let is_whole = (bytes.len() as u64) < STUB_FILE_BYTES;
            ensure_with!(
                is_whole,
                codes::INPUT_TOO_LARGE,
                "{} is far too long to be a signed stub",
                printable(text)
            );
            // A stub that lies in a copy of a store stands for that copy.
            if target.bundle.is_none() {
                (target.folder, target.bundle) = (folder, Some(pins.manifest.to_string()));
            }
            target.stub = Some(GivenStub { bytes, pins });
        }
        // A spec may start with `#!`, but a file that is named as a script is not meant as one.
        let is_script = !is_spec && path.extension().is_some_and(|ending| ending == "sh");
        ensure_with!(
            target.bundle.is_some() || !is_script,
            codes::BAD_TARGET,
            "{}",
            not_a_stub(text)
        );
        Ok(target.bundle.is_some().then_some(target))
    }

    /// The name's store. Fails where it has no bundle, so that a wrong target is not taken for a
    /// name that is unlocked or has no VMs.
    pub fn open_published(&self) -> Result<Store> {
        let store = Store::open(&self.folder)?;
        let bundles = store.folders(layout::BUNDLES).or_else(|error| none_on(404, error))?;
        ensure_with!(!bundles.is_empty(), codes::NO_BUNDLES, "{}", self.no_bundles(&store));
        Ok(store)
    }

    /// The message for a folder without bundles. Often the path names only the bucket.
    pub fn no_bundles(&self, store: &Store) -> String {
        let hint = match self.spec {
            Some(_) => {
                "if Terraform published them, give the deployment's folder; if --store did, pass it again"
            }
            None => "a name's folder is STORE/DEPLOYMENT/NAME",
        };
        let below = store.folders("").unwrap_or_default();
        let below =
            if below.is_empty() { String::new() } else { format!("; it holds {}", listed(below)) };
        format!("there are no bundles in {}: {hint}{below}", store.show(""))
    }

    pub fn deployment(&self) -> String {
        match &self.spec {
            Some((key, _)) => key.deployment.clone(),
            None => self.folder.to_string().rsplit('/').nth(1).unwrap_or_default().to_owned(),
        }
    }

    /// The spec's project, or else the bucket's.
    pub fn project(&self) -> Result<String> {
        if let Some(project) = self.spec.as_ref().and_then(|(_, it)| it.project_id.clone()) {
            return Ok(project);
        }
        let unknown = "cannot tell which project the VMs are in";
        let Location::Bucket { bucket, .. } = &self.folder else {
            bail_with!(codes::PROJECT_UNKNOWN, "{unknown}")
        };
        let found = buckets::describe(bucket).context(unknown)?;
        Ok(found
            .with_code(codes::NOT_FOUND, || format!("there is no bucket gs://{bucket}"))?
            .project_number)
    }

    /// The bundle that the argument named. None when it named the whole folder.
    pub fn named_bundle(&self, store: &Store) -> Result<Option<Digest>> {
        self.bundle.is_some().then(|| self.one_bundle(store)).transpose()
    }

    /// The bundle that the argument named, or the folder's only one. Storage times are unsigned,
    /// so "the newest" is never chosen.
    pub fn one_bundle(&self, store: &Store) -> Result<Digest> {
        let start = self.bundle.as_deref().unwrap_or_default();
        if let Ok(digest) = start.parse() {
            return Ok(digest);
        }
        let names = store.folders(layout::BUNDLES)?;
        let matching = names.iter().filter(|name| name.starts_with(start));
        match matching.filter_map(|name| name.parse().ok()).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] if start.is_empty() => bail_with!(codes::NO_BUNDLES, "{}", self.no_bundles(store)),
            [] => bail_with!(
                codes::NO_BUNDLES,
                "no bundle in {} has a digest that starts with {start}",
                store.show("")
            ),
            ref several => bail_with!(
                codes::SEVERAL_BUNDLES,
                "{folder} holds {} bundles: name one as {folder}/bundles/DIGEST (`bootpack \
                 history` lists them), or give its stub",
                several.len(),
                folder = store.show("")
            ),
        }
    }
}

/// Takes `/bundles/DIGEST`, with or without one of a bundle's files, off the end.
fn split_bundle(location: &Location) -> Result<(Location, Option<String>)> {
    let text = location.to_string();
    let files = [layout::MANIFEST_FILE, layout::STUB_FILE, layout::SIGNATURE_FILE];
    let parent = files.iter().find_map(|file| text.strip_suffix(file)?.strip_suffix('/'));
    let is_digest = |start: &str| start.len() >= 6 && start.bytes().all(|b| b.is_ascii_hexdigit());
    Ok(match parent.unwrap_or(&text).rsplit_once(&format!("/{}/", layout::BUNDLES)) {
        Some((folder, start)) if is_digest(start) => (folder.parse()?, Some(start.to_owned())),
        _ => (location.clone(), None),
    })
}
