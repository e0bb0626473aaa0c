//! The applied state that an image carries. It holds for any instance, and any bundle with the
//! same step.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Digest, ensure_with, format_of};
use bootpack_runners::codes::{NEWER_FORMAT, STATE_UNUSABLE};
use bootpack_runners::{RunName, disk};
use serde::{Deserialize, Serialize};

use crate::paths;

const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    format: u32,
    /// By step id, one entry for each bundle, since bundles may use an id for different things.
    /// The latest bake's is last.
    steps: BTreeMap<String, Vec<Baked>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Baked {
    pub fingerprint: Digest,
    /// It asked for a reboot, which makes it a `once` step whatever the manifest says.
    #[serde(default)]
    pub rebooted: bool,
    /// The first release did not record this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunName>,
}

impl Default for Receipt {
    fn default() -> Self {
        Self { format: FORMAT, steps: BTreeMap::new() }
    }
}

impl Receipt {
    /// A damaged one is an error: guessing could repeat what must happen once.
    pub fn read() -> Result<Self> {
        let read = || {
            disk::read_if_present(Path::new(paths::RECEIPT))?
                .map_or(Ok(Self::default()), |it| Self::parse(&it))
        };
        read().with_code(STATE_UNUSABLE, || {
            format!("cannot read the image's receipt {}", paths::RECEIPT)
        })
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let format = format_of(bytes)?;
        ensure_with!(
            format <= FORMAT,
            NEWER_FORMAT,
            "it has format {format}, and this bootpack-vm reads format {FORMAT}: publish with a newer bootpack"
        );
        Ok(serde_json::from_slice(bytes)?)
    }

    pub fn baked(&self, id: &str) -> &[Baked] {
        self.steps.get(id).map_or(&[], Vec::as_slice)
    }

    /// Takes out what this bundle baked as the step before, and what may have been this bundle's.
    pub fn forget(&mut self, id: &str, run: &RunName) {
        if let Some(all) = self.steps.get_mut(id) {
            all.retain(|baked| baked.run.as_ref().is_some_and(|other| other != run));
        }
    }

    pub fn add(&mut self, id: String, baked: Baked) {
        let all = self.steps.entry(id).or_default();
        all.retain(|earlier| {
            earlier.run.is_none() && earlier.fingerprint != baked.fingerprint
                || earlier.run.is_some() && earlier.run != baked.run
        });
        all.push(baked);
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok((serde_json::to_string_pretty(self)? + "\n").into_bytes())
    }
}
