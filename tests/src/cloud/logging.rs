//! Cloud Logging: `entries.write` and `entries.list`.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::buckets::set_unless_empty;
use super::http::Request;
use super::log_filter::Filter;
use super::reply::{Outcome, Reply};
use super::{Cloud, PROJECT, PROJECT_NUMBER, World};

const ENTRY_BYTES: usize = 256_000;
const MOST_LABELS: usize = 64;
const LISTS_PER_MINUTE: usize = 60;
const RETENTION: SignedDuration = SignedDuration::from_hours(30 * 24);
const MOST_AHEAD: SignedDuration = SignedDuration::from_hours(24);

#[derive(Default)]
pub(super) struct Entries {
    stored: Vec<Value>,
    recent_lists: Vec<Instant>,
}

impl Cloud {
    /// In order of arrival, as a listing gives them.
    pub fn log_entries(&self) -> Vec<Value> {
        self.world.lock().logging.stored.clone()
    }

    /// Stores the entries of a request for `entries.write`, as anyone with a VM's account could.
    pub fn write_log(&self, request: &Value) {
        assert!(self.world.lock().logging.write(request).is_ok(), "refused: {request}");
    }
}

pub(super) fn serve(world: &mut World, request: &Request, call: &str) -> Outcome {
    match (request.method.as_str(), call) {
        ("POST", "entries:write") => {
            world.allow(request, "logging.logEntries.create")?;
            world.logging.write(&request.json()?)
        }
        ("POST", "entries:list") => {
            world.allow(request, "logging.logEntries.list")?;
            world.logging.list(&request.json()?, world.page_size)
        }
        _ => Err(Reply::not_found(call)),
    }
}

impl Entries {
    fn write(&mut self, request: &Value) -> Outcome {
        let entries = request["entries"].as_array().filter(|entries| !entries.is_empty());
        let entries = entries.ok_or_else(|| Reply::invalid("entries is required"))?;
        let entries: Result<Vec<_>, _> = entries.iter().map(|it| completed(it, request)).collect();
        for mut entry in entries? {
            if entry["insertId"].is_null() {
                entry["insertId"] = format!("assigned-{:012}", self.stored.len()).into();
            }
            let is_same =
                |it: &Value| it["insertId"] == entry["insertId"] && time_of(it) == time_of(&entry);
            let age = Timestamp::now().duration_since(time_of(&entry));
            if (-MOST_AHEAD..RETENTION).contains(&age) && !self.stored.iter().any(is_same) {
                self.stored.push(entry);
            }
        }
        Ok(Reply::json(&json!({})))
    }

    /// With a page size of the test's, the first page is empty, as that of a slow search is.
    fn list(&mut self, request: &Value, page_size: Option<usize>) -> Outcome {
        self.recent_lists.retain(|time| time.elapsed() < Duration::from_secs(60));
        if self.recent_lists.len() >= LISTS_PER_MINUTE {
            return Err(Reply::error(429, "rateLimitExceeded", "Quota exceeded for read requests"));
        }
        self.recent_lists.push(Instant::now());
        let parent = request["resourceNames"][0].as_str();
        require_our_project(parent.ok_or_else(|| Reply::invalid("resourceNames is required"))?)?;
        let filter = Filter::parse(request["filter"].as_str().unwrap_or_default());
        let filter = filter.ok_or_else(|| Reply::invalid("Unparseable filter"))?;
        let mut found: Vec<_> = self.stored.iter().filter(|entry| filter.matches(entry)).collect();
        found.sort_by_key(|entry| (time_of(entry), entry["insertId"].as_str()));
        match request["orderBy"].as_str() {
            None | Some("timestamp asc") => {}
            Some("timestamp desc") => found.reverse(),
            Some(_) => return Err(Reply::invalid("Unsupported orderBy")),
        }
        let start = match request["pageToken"].as_str() {
            Some(token) => token.parse().map_err(|_| Reply::invalid("Invalid page token"))?,
            None if page_size.is_some() => return Ok(Reply::json(&json!({"nextPageToken": "0"}))),
            None => 0,
        };
        let asked = request["pageSize"].as_u64().map_or(50, |size| size as usize);
        let size = page_size.unwrap_or(1000).min(asked);
        let mut page = json!({});
        let entries = found.iter().skip(start).take(size).map(|&entry| entry.clone());
        set_unless_empty(&mut page, "entries", entries.collect());
        if start + size < found.len() {
            page["nextPageToken"] = (start + size).to_string().into();
        }
        Ok(Reply::json(&page))
    }
}

/// The entry with the request's defaults, and with what the service itself fills in.
fn completed(given: &Value, request: &Value) -> Result<Value, Reply> {
    let mut entry = given.clone();
    let now = json!(Timestamp::now());
    for (field, default) in
        [("logName", &request["logName"]), ("resource", &request["resource"]), ("timestamp", &now)]
    {
        if entry[field].is_null() {
            entry[field] = default.clone();
        }
    }
    for (key, value) in request["labels"].as_object().into_iter().flatten() {
        if entry["labels"][key].is_null() {
            entry["labels"][key] = value.clone();
        }
    }
    let name = entry["logName"].as_str().and_then(|name| name.split_once("/logs/"));
    let (parent, log_id) = name.ok_or_else(|| Reply::invalid("Invalid log name"))?;
    require_our_project(parent)?;
    entry["logName"] = format!("projects/{PROJECT}/logs/{log_id}").into();
    let is_valid = entry["resource"]["type"].is_string()
        && entry["timestamp"].as_str().is_some_and(|time| time.parse::<Timestamp>().is_ok())
        && given["labels"].as_object().is_none_or(|labels| labels.len() <= MOST_LABELS)
        && entry.to_string().len() <= ENTRY_BYTES;
    if !is_valid {
        return Err(Reply::invalid("The log entry is malformed or too large"));
    }
    entry["resource"]["labels"]["project_id"] = PROJECT.into();
    entry["receiveTimestamp"] = now;
    entry.get_mut("jsonPayload").into_iter().for_each(make_numbers_floats);
    Ok(entry)
}

/// A payload is kept as a protobuf `Struct`, in which every number is a double.
fn make_numbers_floats(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.as_f64().into(),
        Value::Array(items) => items.iter_mut().for_each(make_numbers_floats),
        Value::Object(fields) => fields.values_mut().for_each(make_numbers_floats),
        _ => {}
    }
}

fn require_our_project(name: &str) -> Result<(), Reply> {
    let project = name.strip_prefix("projects/").unwrap_or_default();
    let is_ours = project == PROJECT || project.parse() == Ok(PROJECT_NUMBER);
    is_ours.then_some(()).ok_or_else(|| Reply::not_found(name))
}

fn time_of(entry: &Value) -> Timestamp {
    entry["timestamp"].as_str().and_then(|time| time.parse().ok()).unwrap_or_default()
}
