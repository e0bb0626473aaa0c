//! The viewers that a name, or a Terraform module, gives a bucket.
//!
//! An IAM policy does not say who added a member. So each keeps a record in the deployment's
//! folder, and takes the role away only from members that bootpack added and that no record in the
//! store still lists.

use anyhow::{Context, Result};
use bootpack_bundle::Location;
use bootpack_bundle::errors::WithCode;
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::{Store, THREADS, as_prefix};
use crate::gcp::buckets::{self, includes};
use crate::gcp::{none_on, objects, until_some};
use crate::lower::sources::PackedBlob;
use crate::{codes, parallel};

/// No name's folder starts with a dot.
const RECORD_PREFIX: &str = ".viewers-";
const RECORD_BYTES: u64 = 1 << 20;

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    /// Its `bucket_viewers`.
    listed: Vec<String>,
    /// Members who were no viewers until this record's owner, or another that shares them, added them.
    added: Vec<String>,
}

impl Record {
    fn note_added(&mut self, members: &[String]) {
        for member in members {
            if !includes(&self.added, member) {
                self.added.push(member.clone());
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Changes {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// Those who have left the list, and keep their access because another record lists them.
    pub listed_elsewhere: Vec<String>,
}

/// Makes `wanted` the viewers that `publish` asks for under one name. In the bucket that bootpack
/// made, the listed viewers and the public count as added by it, since its earlier releases kept no
/// record.
pub fn set_for_name(folder: &Location, wanted: &[String], is_own_bucket: bool) -> Result<Changes> {
    let Some((deployment, name)) = split(folder) else { return Ok(Changes::default()) };
    let mut ours = Vec::new();
    if is_own_bucket && let Location::Bucket { bucket, .. } = folder {
        let present = buckets::viewers(bucket).or_else(|error| none_on(403, error))?;
        ours.extend(
            wanted.iter().cloned().chain(present.into_iter().filter(|member| is_public(member))),
        );
    }
    change(&deployment, &format!("name-{name}"), wanted, &ours)
}

/// Makes `wanted` the viewers that one module asks for. `deployment` is the deployment's folder.
pub fn set(deployment: &Location, module_id: &str, wanted: &[String]) -> Result<()> {
    change(deployment, module_id, wanted, &[]).map(drop)
}

pub fn is_public(member: &str) -> bool {
    matches!(member, "allUsers" | "allAuthenticatedUsers")
}

/// `ours` count as added by bootpack, whatever the records say.
fn change(deployment: &Location, id: &str, wanted: &[String], ours: &[String]) -> Result<Changes> {
    let Location::Bucket { bucket, .. } = deployment else { return Ok(Changes::default()) };
    let store = Store::open(deployment)?;
    let name = format!("{RECORD_PREFIX}{id}.json");
    // Someone who may write only in the name's folder has set no viewers.
    let before = read(&store, &name)
        .or_else(|error| if wanted.is_empty() { none_on(403, error) } else { Err(error) })?;
    if before == Record::default() && wanted.is_empty() && ours.is_empty() {
        return Ok(Changes::default());
    }
    // Each writes its record before it changes the policy, and reads the policy before the others'
    // records. So a member whom another is just adding is not taken for an old one.
    let present = buckets::viewers(bucket)?;
    let others =
        if before.listed == wanted { Vec::new() } else { other_records(deployment, &name)? };
    let is_added = |member: &&String| {
        !includes(&present, member)
            || includes(ours, member)
            || others.iter().any(|other| includes(&other.added, member))
    };
    let added: Vec<_> = wanted.iter().chain(ours).filter(is_added).cloned().collect();
    let record = edit(&store, &name, |record| {
        record.listed = wanted.to_vec();
        record.note_added(&added);
    })?;

    let mut changes = Changes::default();
    let dropped: Vec<_> =
        record.added.into_iter().filter(|member| !includes(wanted, member)).collect();
    if !dropped.is_empty() {
        // Read after our own write, so that two that leave together do not both spare a member.
        let others = other_records(deployment, &name)?;
        (changes.listed_elsewhere, changes.removed) = (dropped.iter().cloned())
            .partition(|member| others.iter().any(|other| includes(&other.listed, member)));
        buckets::remove_viewers(bucket, &changes.removed)?;
        edit(&store, &name, |record| record.added.retain(|member| !includes(&dropped, member)))?;
        // Another publisher of the name may have added one again, while the record still had it.
        let now = buckets::viewers(bucket)?;
        let again = changes.removed.iter().filter(|member| includes(&now, member));
        let again = Vec::from_iter(again.cloned());
        if !again.is_empty() {
            edit(&store, &name, |record| record.note_added(&again))?;
        }
        changes.removed.retain(|member| includes(&present, member));
    }
    changes.added = buckets::add_viewers(bucket, wanted)?;
    if !changes.added.is_empty() {
        // Another publisher of the name may have taken them out of the record meanwhile.
        edit(&store, &name, |record| record.note_added(&changes.added))?;
    }
    Ok(changes)
}

/// Those of every deployment in the store, since the role is for the whole bucket.
fn other_records(deployment: &Location, own: &str) -> Result<Vec<Record>> {
    let Some((top @ Location::Bucket { bucket, path }, own_folder)) = &split(deployment) else {
        return Ok(Vec::new());
    };
    let store = Store::open(top)?;
    let start = as_prefix(path);
    let own = format!("{own_folder}/{own}");
    let records = parallel::try_map(&store.folders("")?, THREADS, |folder| {
        let found = objects::list(bucket, &format!("{start}{folder}/{RECORD_PREFIX}"), true)?.items;
        let names = found.iter().filter_map(|object| object.name.strip_prefix(&start));
        names.filter(|name| *name != own).map(|name| read(&store, name)).collect::<Result<Vec<_>>>()
    })?;
    Ok(records.concat())
}

/// The folder above one in a bucket, and its name there.
fn split(folder: &Location) -> Option<(Location, &str)> {
    let Location::Bucket { bucket, path } = folder else { return None };
    let (above, name) = path.rsplit_once('/').unwrap_or(("", path));
    let above = Location::Bucket { bucket: bucket.clone(), path: above.to_owned() };
    (!name.is_empty()).then_some((above, name))
}

fn read(store: &Store, name: &str) -> Result<Record> {
    let Some(bytes) = store.get(name, RECORD_BYTES)? else { return Ok(Record::default()) };
    serde_json::from_slice(&bytes).with_context(|| format!("cannot read {}", store.show(name)))
}

/// Starts over when someone else writes the record meanwhile. An empty record is deleted, so that
/// nothing keeps the bucket from being destroyed.
fn edit(store: &Store, name: &str, change: impl Fn(&mut Record)) -> Result<Record> {
    let edited = until_some(|| {
        let stored = store.entry(name)?;
        let before = if stored.is_some() { read(store, name)? } else { Record::default() };
        let mut record = before.clone();
        change(&mut record);
        if record == Record::default() {
            stored.map_or(Ok(()), |stored| store.delete(&stored))?;
        } else if record != before {
            let source = PackedBlob::of_bytes(serde_json::to_string_pretty(&record)? + "\n");
            if !store.write(name, &source, stored.as_ref(), &ProgressBar::hidden())? {
                return Ok(None);
            }
        }
        Ok(Some(record))
    })?;
    edited.with_code(codes::STORE_CHANGED, || format!("{} keeps changing", store.show(name)))
}
