//! `bootpack-vm collect`.
//!
//! Logs and journals were masked when they were written. Of a manifest, which holds the proxy's
//! password and whatever authors put in their scripts, only the outline goes in.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BuiltWith, BundleKey, Condition, Digest, Manifest, Policy, Proxy, Step};
use bootpack_runners::codes::OUTPUT_FAILED;
use bootpack_runners::disk;
use flate2::{Compression, write::GzEncoder};
use serde::Serialize;

use super::{emit, require_root};
use crate::journal::{self, records};
use crate::source::cached_manifest;
use crate::{clock, files, paths};

const TOP: &str = "bootpack-report";
const FACTS: [&str; 5] =
    ["/etc/os-release", "/proc/version", "/proc/meminfo", "/proc/mdstat", paths::RECEIPT];

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the archive, which must not exist [default: bootpack-report-TIME.tar.gz]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    require_root("collect")?;
    let path = args
        .output
        .clone()
        .unwrap_or_else(|| format!("{TOP}-{}.tar.gz", clock::now_ms() / 1000).into());
    let failed = || format!("cannot write {}", path.display());
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)
        .with_code(OUTPUT_FAILED, failed)?;
    write_archive(file)
        .inspect_err(|_| drop(fs::remove_file(&path)))
        .with_code(OUTPUT_FAILED, failed)?;
    emit(format!("{}\n", path.display()))
}

fn write_archive(file: File) -> Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
    let mut add = |name: &Path, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(clock::now_ms() / 1000);
        archive.append_data(&mut header, Path::new(TOP).join(name), bytes)
    };
    add("summary.json".as_ref(), &serde_json::to_vec_pretty(&summary())?)?;
    let logs = disk::entries(paths::LOGS).flat_map(disk::entries);
    let events =
        [paths::JOURNALS, paths::RECORDS, paths::STUB_FAILURES].into_iter().flat_map(disk::entries);
    for path in FACTS.into_iter().map(PathBuf::from).chain(events).chain(logs) {
        if let Ok(mut bytes) = fs::read(&path) {
            if files::has_extension(&path, &["applied"]) {
                bytes = without_digests_of_secrets(&bytes);
            }
            add(path.strip_prefix("/")?, &bytes)?;
        }
    }
    Ok(archive.into_inner()?.finish()?.sync_all()?)
}

/// With the digest of a weak secret, whoever gets the archive could guess its value.
fn without_digests_of_secrets(bytes: &[u8]) -> Vec<u8> {
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    let has_digest = |line: &[u8]| memchr::memmem::find(line, br#"{"secrets":["#).is_some();
    lines.filter(|line| !has_digest(line)).flatten().copied().collect()
}

#[derive(Serialize)]
struct Summary {
    version: &'static str,
    status: Option<bootpack_bundle::report::Status>,
    status_error: Option<String>,
    free_bytes: Option<u64>,
    bundles: Vec<Outline>,
    /// The path and size of each entry.
    cache: Vec<(String, u64)>,
}

#[derive(Serialize)]
struct Outline {
    bundle: BundleKey,
    built_with: BuiltWith,
    proxy: Option<String>,
    steps: Vec<StepOutline>,
}

#[derive(Serialize)]
struct StepOutline {
    fingerprint: Digest,
    id: String,
    when: Condition,
    policy: Policy,
}

fn summary() -> Summary {
    let runs = journal::latest_runs();
    let manifests = runs.iter().filter_map(|run| cached_manifest(&run.report().digest));
    let cache = (disk::entries(paths::CACHE)
        .chain(paths::BINARIES.into_iter().flat_map(disk::entries)))
    .filter_map(|path| Some((path.display().to_string(), path.metadata().ok()?.len())));
    let filesystem = nix::sys::statvfs::statvfs(paths::STATE).ok();
    let status = records::status(None);
    Summary {
        version: env!("CARGO_PKG_VERSION"),
        status_error: status.as_ref().err().map(|error| format!("{error:#}")),
        status: status.ok(),
        free_bytes: filesystem.map(|it| it.blocks_available() * it.fragment_size()),
        bundles: manifests.map(outline).collect(),
        cache: cache.collect(),
    }
}

fn outline(manifest: Manifest) -> Outline {
    let step = |step: Step| StepOutline {
        fingerprint: step.fingerprint(),
        id: step.id,
        when: step.when,
        policy: step.policy,
    };
    Outline {
        bundle: manifest.bundle,
        built_with: manifest.built_with,
        proxy: manifest.proxy.as_ref().map(Proxy::redacted_url),
        steps: manifest.steps.into_iter().map(step).collect(),
    }
}
