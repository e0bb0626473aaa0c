//! `bootpack-vm collect`.
//!
//! Logs and journals were masked when they were written. Of a manifest, which holds the proxy's
//! password and whatever authors put in their scripts, only the outline goes in.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::{Manifest, Proxy};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::{emit, require_root};
use crate::journal::{self, records};
use crate::net::cached_manifest;
use crate::{clock, paths};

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
        .with_context(failed)?;
    write_archive(file).inspect_err(|_| drop(fs::remove_file(&path))).with_context(failed)?;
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
    let logs = paths::entries(paths::LOGS).flat_map(paths::entries);
    let events = [paths::JOURNALS, paths::RECORDS, paths::STUB_FAILURES]
        .into_iter()
        .flat_map(paths::entries);
    for path in FACTS.into_iter().map(PathBuf::from).chain(events).chain(logs) {
        if let Ok(bytes) = fs::read(&path) {
            add(path.strip_prefix("/")?, &bytes)?;
        }
    }
    Ok(archive.into_inner()?.finish()?.sync_all()?)
}

fn summary() -> Value {
    let outlines: Vec<_> = (journal::latest_runs().iter())
        .filter_map(|run| Some(outline(&cached_manifest(&run.report().digest)?)))
        .collect();
    let cache: Vec<_> = (paths::entries(paths::CACHE).chain(paths::entries(paths::BINARIES)))
        .map(|path| json!({ "path": path.to_string_lossy(), "size": path.metadata().map(|found| found.len()).ok() }))
        .collect();
    let disk = nix::sys::statvfs::statvfs(paths::STATE).ok();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "status": records::status(None).map_or_else(|error| json!(format!("{error:#}")), |status| json!(status)),
        "free_bytes": disk.map(|disk| disk.blocks_available() * disk.fragment_size()),
        "bundles": outlines,
        "cache": cache,
    })
}

fn outline(manifest: &Manifest) -> Value {
    let steps: Vec<_> = (manifest.steps.iter())
        .map(|step| json!({ "id": step.id, "when": step.when, "policy": step.policy, "fingerprint": step.fingerprint() }))
        .collect();
    json!({
        "bundle": manifest.bundle,
        "built_with": manifest.built_with,
        "proxy": manifest.proxy.as_ref().map(Proxy::redacted_url),
        "steps": steps,
    })
}
