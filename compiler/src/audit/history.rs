//! The bundles that a name has had.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use bootpack_bundle::{BundleKey, BundleStage, Digest, layout};
use jiff::Timestamp;
use serde::Serialize;

use super::notes::{self, Note};
use super::{Bundle, NO_SIGNER_CHECKED};
use crate::parallel;
use crate::store::locks::Lock;
use crate::store::{self, Store};
use crate::text::count;

const THREADS: usize = 8;

#[derive(Serialize)]
pub struct History {
    folder: String,
    /// Unsigned, like the times.
    lock: Option<String>,
    /// Always false: only `verify --key` checks who signed.
    signer_checked: bool,
    /// Oldest first.
    bundles: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    digest: Digest,
    /// By the store's clock. Whoever can write to the store can change it.
    stored_at_unsigned: Timestamp,
    #[serde(flatten)]
    found: Found,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Found {
    Signed {
        bundle: BundleKey,
        stage: BundleStage,
        steps: usize,
        signer_fingerprint: Digest,
        notes: Vec<Note>,
    },
    Broken {
        problem: String,
    },
}

pub fn history(store: &Store) -> Result<History> {
    let mut times = BTreeMap::new();
    let objects = store.list(layout::BUNDLES)?;
    for object in &objects {
        if let Some(Ok(digest)) = object.name.split('/').nth(1).map(str::parse::<Digest>) {
            let earliest = times.entry(digest).or_insert(object.created);
            *earliest = object.created.min(*earliest);
        }
    }
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort_by_key(|&(_, time)| time);
    let bundles = parallel::try_map(&times, THREADS, |&(digest, stored_at_unsigned)| {
        Ok(Entry { digest, stored_at_unsigned, found: look_at(store, digest, &objects) })
    })?;
    let lock = match Lock::read(store) {
        Ok(lock) => lock.map(|lock| lock.to_string()),
        Err(error) => Some(error.to_string()),
    };
    Ok(History { folder: store.show(""), lock, signer_checked: false, bundles })
}

fn look_at(store: &Store, digest: Digest, objects: &[store::Entry]) -> Found {
    match Bundle::open(store, digest, None) {
        Ok(bundle) => {
            let manifest = bundle.manifest();
            Found::Signed {
                bundle: manifest.bundle.clone(),
                stage: manifest.stage,
                steps: manifest.steps.len(),
                signer_fingerprint: manifest.signer.fingerprint(),
                notes: notes::read(&bundle, objects),
            }
        }
        Err(error) => Found::Broken { problem: format!("{error:#}") },
    }
}

impl History {
    /// Leaves out the bundles for image builds, which no running VM is meant to have.
    pub fn latest_for_each_role(&self) -> BTreeMap<BundleKey, Digest> {
        let for_vms = self.bundles.iter().filter_map(|entry| match &entry.found {
            Found::Signed { bundle, stage: BundleStage::Boot, .. } => {
                Some((bundle.clone(), entry.digest))
            }
            Found::Signed { .. } | Found::Broken { .. } => None,
        });
        for_vms.fold(BTreeMap::new(), |mut latest, (key, digest)| {
            latest.insert(key, digest);
            latest
        })
    }

    pub fn text(&self) -> String {
        let mut text = format!("{} in {}\n", count(self.bundles.len(), "bundle"), self.folder);
        self.lock.iter().for_each(|lock| text += &format!("Lock: {lock}\n"));
        let _ = writeln!(
            text,
            "\n{:<22}{:<14}{:<14}{:>5}  FOR",
            "STORED (unsigned)", "DIGEST", "SIGNER", "STEPS"
        );
        for Entry { digest, stored_at_unsigned, found } in &self.bundles {
            let _ = write!(text, "{stored_at_unsigned:.0}  {}  ", digest.short());
            let _ = match found {
                Found::Signed { bundle, stage, steps, signer_fingerprint, notes } => {
                    let image = if *stage == BundleStage::Image { " (image)" } else { "" };
                    let notes: String = notes.iter().map(|note| format!("\n    {note}")).collect();
                    writeln!(
                        text,
                        "{}  {steps:>5}  {bundle}{image}{notes}",
                        signer_fingerprint.short()
                    )
                }
                Found::Broken { problem } => writeln!(text, "BROKEN: {problem}"),
            };
        }
        text + "\nThe times are the store's own, and no signature covers them. A VM runs the \
                bundle that its stub pins,\nwhich need not be the newest.\n"
            + NO_SIGNER_CHECKED
    }
}
