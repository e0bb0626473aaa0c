//! `bootpack pin`: learns what each URL of a spec holds, and writes it to the pins file.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::{Digest, ensure_with};
use indicatif::HumanBytes;
use serde::Serialize;

use crate::codes::{self, or_code};
use crate::console::{note, print, print_json, warning};
use crate::lower::sources::{Cache, download_unpinned};
use crate::spec::{PinsFile, Remote, Spec, SpecArgs};
use crate::text::count;
use crate::{lower, parallel};

/// Some servers refuse a client that opens many more.
const CONNECTIONS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    spec: SpecArgs,
    /// Fetch this URL again, or every URL, and replace its pin
    #[arg(long, value_name = "URL", num_args = 0..=1)]
    update: Option<Option<String>>,
    /// Print each URL's pin as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Outcome {
    url: String,
    sha256: Digest,
    size: u64,
    /// The pin that the file had before. Unset for a new one.
    before: Option<Digest>,
    fetched: bool,
    pins_file: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let specs = args.spec.load_to_pin()?;
    let (mut wanted, mut seen) = (Vec::new(), HashSet::new());
    for spec in &specs {
        let remotes = lower::remotes(spec).map_err(or_code(codes::CANNOT_COMPILE))?.into_iter();
        let remotes = remotes.filter(|it| it.sha256.is_none());
        let new = remotes.filter(|it| seen.insert((&spec.pins.path, it.url.clone())));
        wanted.extend(new.map(|remote| (spec, remote)));
    }
    if let Some(Some(url)) = &args.update {
        ensure_with!(
            wanted.iter().any(|(_, remote)| remote.url == *url),
            codes::WRONG_ARGUMENTS,
            "the spec has no such URL without a `sha256`: give --update the URL exactly as the spec has it"
        );
    }
    let in_full = specs.iter().filter(|spec| spec.pins.shows_credentials);
    for path in in_full.map(|spec| &spec.pins.path).collect::<HashSet<_>>() {
        PinsFile::save(path, [])?;
        warning!(
            "took the queries and passwords out of the URLs in {}: replace any token that is in the \
             file's history",
            path.display()
        );
    }
    let only_updated = args.update.as_ref();
    // One server that is down must not keep the others from being pinned.
    let results = parallel::try_map(&wanted, CONNECTIONS, |(spec, remote)| {
        let update = only_updated.is_some_and(|only| only.iter().all(|it| *it == remote.url));
        Ok(pin(spec, remote, update))
    })?;
    let (mut outcomes, mut errors) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(outcome) => {
                if !args.json {
                    print(outcome.line())?;
                }
                outcomes.push(outcome);
            }
            Err(error) => errors.push(error),
        }
    }
    if let Some(last) = errors.pop() {
        errors.iter().for_each(|error| super::failure::report(error, false));
        return Err(last);
    }
    let changed = outcomes.iter().filter(|it| it.before != Some(it.sha256));
    let files: HashSet<_> = changed.map(|it| &it.pins_file).collect();
    files.iter().for_each(|file| note!("Wrote {}: keep it with the spec, in git", file.display()));
    if files.is_empty() {
        note!("No pin has changed ({} without a `sha256`)", count(outcomes.len(), "URL"));
    }
    if args.json {
        print_json(&serde_json::json!({ "pins": outcomes }))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn pin(spec: &Spec, remote: &Remote, update: bool) -> Result<Outcome> {
    let url = remote.shown();
    let before = spec.pins.get(&remote.url);
    let kept = before.filter(|_| !update);
    let pin = match kept {
        Some(pin) => pin,
        None => download_unpinned(&Cache::open()?, remote, spec.options.proxy.as_ref())?,
    };
    if before != Some(pin) {
        PinsFile::save(&spec.pins.path, [(remote.url.as_str(), pin)])?;
        if url.starts_with("http://") {
            warning!(
                "{url} came over plain HTTP: compare the pin with the one that its publisher gives"
            );
        }
    }
    let (before, pins_file) = (before.map(|it| it.sha256), spec.pins.path.clone());
    Ok(Outcome {
        url,
        sha256: pin.sha256,
        size: pin.size,
        before,
        fetched: kept.is_none(),
        pins_file,
    })
}

impl Outcome {
    fn line(&self) -> String {
        let state = match self.before {
            None => "new".to_owned(),
            Some(before) if before != self.sha256 => format!("changed from {before}"),
            Some(_) if self.fetched => "unchanged".to_owned(),
            Some(_) => "pinned before".to_owned(),
        };
        format!("{}  {} ({}, {state})\n", self.sha256, self.url, HumanBytes(self.size))
    }
}
