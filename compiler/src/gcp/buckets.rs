//! Cloud Storage buckets and who may read them.

use std::collections::BTreeMap;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::call::Call;
use super::error::{if_found, status_of, unless};
use super::retry::until_some;
use crate::codes;

const VIEWER_ROLE: &str = "roles/storage.objectViewer";

pub type Labels = BTreeMap<String, String>;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    pub name: String,
    pub project_number: String,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub billing: Billing,
    #[serde(default)]
    pub storage_class: String,
    #[serde(default)]
    pub versioning: Versioning,
    pub retention_policy: Option<IgnoredAny>,
    #[serde(default)]
    pub default_event_based_hold: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Versioning {
    pub enabled: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Billing {
    pub requester_pays: bool,
}

pub fn describe(name: &str) -> Result<Option<Bucket>> {
    if_found(Call::storage(Method::GET, &[name]).send())
}

/// Names are global, so only a listing proves that a bucket is the project's.
pub fn list(project: &str, prefix: &str) -> Result<Vec<Bucket>> {
    #[derive(Deserialize)]
    struct Page {
        #[serde(default)]
        items: Vec<Bucket>,
    }

    let call = Call::storage(Method::GET, &[]).query("project", project).query("prefix", prefix);
    Ok(call.pages::<Page>()?.into_iter().flat_map(|page| page.items).collect())
}

/// Returns false when the name is taken, by anyone.
pub fn create(project: &str, name: &str, region: &str, labels: &Labels) -> Result<bool> {
    let call = Call::storage(Method::POST, &[]).query("project", project).body(json!({
        "name": name,
        "location": region,
        "labels": labels,
        "iamConfiguration": { "uniformBucketLevelAccess": { "enabled": true } },
    }));
    Ok(unless(call.send::<IgnoredAny>(), |refusal| refusal.status == 409)?.is_some())
}

/// Adds or changes these labels, and leaves the others.
pub fn set_labels(name: &str, labels: &Labels) -> Result<()> {
    let call = Call::storage(Method::PATCH, &[name]).body(json!({ "labels": labels }));
    call.send::<IgnoredAny>().map(drop)
}

/// Returns false when the bucket is not empty.
pub fn delete(name: &str) -> Result<bool> {
    let deleted = if_found(Call::storage(Method::DELETE, &[name]).send::<IgnoredAny>());
    Ok(unless(deleted, |refusal| refusal.status == 409)?.is_some())
}

/// Kept as JSON, so that fields unknown here go back as they came.
fn policy(name: &str) -> Result<Value> {
    Call::storage(Method::GET, &[name, "iam"]).query("optionsRequestedPolicyVersion", 3).send()
}

fn members(binding: &Value) -> impl Iterator<Item = &str> {
    binding["members"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Everyone with any role on the bucket. None when the caller may not know.
pub fn all_members(name: &str) -> Result<Option<Vec<String>>> {
    let policy = unless(policy(name), |refusal| matches!(refusal.status, 403 | 404))?;
    Ok(policy.map(|policy| {
        let bindings = policy["bindings"].as_array().into_iter().flatten();
        bindings.flat_map(members).map(str::to_owned).collect()
    }))
}

/// Those who have the viewer role without a condition.
pub fn viewers(name: &str) -> Result<Vec<String>> {
    Ok(viewers_in(&policy(name)?))
}

/// Whether the member is on the list. IAM may change the case of an address.
pub fn includes(members: &[String], member: &str) -> bool {
    members.iter().any(|it| it.eq_ignore_ascii_case(member))
}

/// Removes nobody. Returns those who were no viewers before.
pub fn add_viewers(name: &str, wanted: &[String]) -> Result<Vec<String>> {
    let mut added = Vec::new();
    change_viewers(name, |viewers| {
        let before = viewers.len();
        for member in wanted {
            if !includes(viewers, member) {
                viewers.push(member.clone());
            }
        }
        added = viewers[before..].to_vec();
    })?;
    Ok(added)
}

pub fn remove_viewers(name: &str, unwanted: &[String]) -> Result<()> {
    change_viewers(name, |viewers| viewers.retain(|member| !includes(unwanted, member)))
}

/// Starts over when someone else changes the policy meanwhile.
fn change_viewers(name: &str, mut change: impl FnMut(&mut Vec<String>)) -> Result<()> {
    let changed = until_some(|| {
        let old = policy(name)?;
        let mut viewers = viewers_in(&old);
        change(&mut viewers);
        if viewers == viewers_in(&old) {
            return Ok(Some(()));
        }
        let write = Call::storage(Method::PUT, &[name, "iam"]).body(with_viewers(&old, &viewers));
        let Err(refusal) = write.send::<IgnoredAny>() else { return Ok(Some(())) };
        match status_of(&refusal) {
            Some(409) => Ok(None),
            // Organization policies refuse with 412 too, so only a new etag shows a lost race.
            Some(412) if policy(name)?["etag"] != old["etag"] => Ok(None),
            _ => Err(refusal),
        }
    })?;
    changed.with_code(codes::STORE_CHANGED, || "its IAM policy keeps changing")
}

fn is_viewer_binding(binding: &Value) -> bool {
    binding["role"] == VIEWER_ROLE && binding["condition"].is_null()
}

fn viewers_in(policy: &Value) -> Vec<String> {
    let bindings = policy["bindings"].as_array().into_iter().flatten();
    bindings.filter(|it| is_viewer_binding(it)).flat_map(members).map(str::to_owned).collect()
}

fn with_viewers(policy: &Value, viewers: &[String]) -> Value {
    let mut bindings = policy["bindings"].as_array().cloned().unwrap_or_default();
    let place = bindings.iter().position(is_viewer_binding).unwrap_or(bindings.len());
    bindings.retain(|binding| !is_viewer_binding(binding));
    if !viewers.is_empty() {
        bindings.insert(place, json!({ "role": VIEWER_ROLE, "members": viewers }));
    }
    let mut policy = policy.clone();
    (policy["bindings"], policy["version"]) = (bindings.into(), 3.into());
    policy
}
