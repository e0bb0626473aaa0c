//! The viewers that a Terraform module gives a bucket which is not its own.
//!
//! An IAM policy does not say who added a member. So each module keeps a record in the
//! deployment's folder, and takes the role away only from members that a module added and that no
//! module of the deployment still lists.

use anyhow::{Context, Result};
use bootpack_bundle::{Location, bail_with};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::codes;
use crate::gcp::buckets::{self, includes};
use crate::lower::sources::PackedBlob;

/// No name's folder starts with a dot.
const RECORD_PREFIX: &str = ".viewers-";
const RECORD_BYTES: u64 = 1 << 20;

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    /// The module's `bucket_viewers`.
    listed: Vec<String>,
    /// Members who were no viewers until this module, or another that shares them, added them.
    added: Vec<String>,
}

/// Makes `wanted` the viewers that one module asks for. `deployment` is the deployment's folder.
pub fn set(deployment: &Location, module_id: &str, wanted: &[String]) -> Result<()> {
    let Location::Bucket { bucket, .. } = deployment else { return Ok(()) };
    let (store, name) = (Store::open(deployment)?, format!("{RECORD_PREFIX}{module_id}.json"));
    let mut record = Record { listed: wanted.to_vec(), ..read(&store, &name)? };
    if record == Record::default() {
        return write(&store, &name, &record);
    }
    // Each module writes its record before it changes the policy, and reads the policy before the
    // others' records. So a member whom another module is just adding is not taken for an old one.
    let (present, others) = (buckets::viewers(bucket)?, other_records(&store, &name)?);
    for member in wanted {
        let is_added =
            !includes(&present, member) || others.iter().any(|it| includes(&it.added, member));
        if is_added && !includes(&record.added, member) {
            record.added.push(member.clone());
        }
    }
    write(&store, &name, &record)?;
    buckets::add_viewers(bucket, wanted)?;

    let (kept, mut dropped): (Vec<_>, Vec<_>) =
        record.added.into_iter().partition(|member| includes(wanted, member));
    if dropped.is_empty() {
        return Ok(());
    }
    // Read after our own write, so that two modules that leave together do not both spare a member.
    let others = other_records(&store, &name)?;
    dropped.retain(|member| !others.iter().any(|other| includes(&other.listed, member)));
    buckets::remove_viewers(bucket, &dropped)?;
    write(&store, &name, &Record { listed: record.listed, added: kept })
}

fn other_records(store: &Store, own: &str) -> Result<Vec<Record>> {
    let names = store.list("")?.into_iter().map(|entry| entry.name);
    names
        .filter(|name| name.starts_with(RECORD_PREFIX) && name != own)
        .map(|name| read(store, &name))
        .collect()
}

fn read(store: &Store, name: &str) -> Result<Record> {
    let Some(bytes) = store.get(name, RECORD_BYTES)? else { return Ok(Record::default()) };
    serde_json::from_slice(&bytes).with_context(|| format!("cannot read {}", store.show(name)))
}

/// An empty record is deleted, so that nothing keeps the bucket from being destroyed.
fn write(store: &Store, name: &str, record: &Record) -> Result<()> {
    let old = store.entry(name)?;
    if *record == Record::default() {
        return old.map_or(Ok(()), |old| store.delete(&old));
    }
    if read(store, name)? != *record {
        let source = PackedBlob::of_bytes(serde_json::to_string_pretty(record)? + "\n");
        let is_written = store.write(name, &source, old.as_ref(), &ProgressBar::hidden())?;
        if !is_written && read(store, name)? != *record {
            bail_with!(codes::STORE_CHANGED, "{} was changed meanwhile", store.show(name));
        }
    }
    Ok(())
}
