//! What an image has had baked into it, and the marks of a bake in progress.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use bootpack_bundle::{Attributes, Digest, format_of};
use bootpack_runners::disk;
use serde::{Deserialize, Serialize};

use crate::paths;

const FORMAT: u32 = 1;
/// Units and login hooks stay idle while either exists. The first outlasts the bake's reboots,
/// and the second its end.
const MARKS: [&str; 2] = [paths::BAKE_UNFINISHED, paths::BAKING];

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    format: u32,
    /// By step id. Bundles may use the same id for different things.
    steps: BTreeMap<String, Vec<Baked>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Baked {
    pub fingerprint: Digest,
    /// It asked for a reboot, which makes it a `once` step whatever the manifest says.
    #[serde(default)]
    pub rebooted: bool,
}

impl Receipt {
    /// A damaged one is an error: guessing could repeat what must happen once.
    pub fn read() -> Result<Self> {
        let parsed = match fs::read(paths::RECEIPT) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Self { format: FORMAT, steps: BTreeMap::new() })
            }
            bytes => bytes.map_err(Into::into).and_then(|bytes| Self::parse(&bytes)),
        };
        parsed.with_context(|| format!("cannot read the image's receipt {}", paths::RECEIPT))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let format = format_of(bytes)?;
        ensure!(
            format <= FORMAT,
            "it has format {format}, and this bootpack-vm reads format {FORMAT}: publish with a newer bootpack"
        );
        Ok(serde_json::from_slice(bytes)?)
    }

    pub fn baked(&self, id: &str) -> &[Baked] {
        self.steps.get(id).map_or(&[], Vec::as_slice)
    }

    /// Adds to the receipt as it is now, since a nested bake may have written to it.
    pub fn extend(steps: Vec<(String, Baked)>) -> Result<()> {
        let mut receipt = Self::read()?;
        for (id, baked) in steps {
            let known = receipt.steps.entry(id).or_default();
            known.retain(|earlier| earlier.fingerprint != baked.fingerprint);
            known.push(baked);
        }
        let text = serde_json::to_string_pretty(&receipt)? + "\n";
        disk::write_bytes(Path::new(paths::RECEIPT), text.as_bytes(), &Attributes::default())
            .map(drop)
    }
}

pub fn mark_baking() -> Result<()> {
    MARKS.iter().try_for_each(|mark| {
        disk::write_bytes(Path::new(mark), b"", &Attributes::default()).map(drop)
    })
}

pub fn unmark_baking() -> Result<()> {
    MARKS.iter().try_for_each(|mark| disk::remove_file(Path::new(mark)).map(drop))
}
