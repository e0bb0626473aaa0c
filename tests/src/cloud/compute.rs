//! The Compute Engine API.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::buckets::set_unless_empty;
use super::http::Request;
use super::reply::{Outcome, Reply};
use super::{PROJECT, PROJECT_NUMBER, Vm, World, access};

const LONGEST_WAIT: Duration = Duration::from_secs(120);
const GUEST_READS_PER_MINUTE: usize = 10;

/// A change of deletion protection. It takes effect only once someone has waited for it.
pub(super) struct Operation {
    vm: usize,
    protect: bool,
    waits: u32,
    /// None for an operation that takes no time.
    ends: Option<Instant>,
}

/// How long the request blocks before it is answered. Only a wait for an operation does.
pub(super) fn time_to_block(world: &World, request: &Request) -> Duration {
    let waited_for = request.path.strip_suffix("/wait").and_then(|it| it.rsplit_once("operation-"));
    let ends =
        waited_for.and_then(|(_, index)| world.operations.get(index.parse::<usize>().ok()?)?.ends);
    ends.map_or(Duration::ZERO, |ends| {
        ends.saturating_duration_since(Instant::now()).min(LONGEST_WAIT)
    })
}

pub(super) fn serve(world: &mut World, request: &Request, path: &[&str]) -> Outcome {
    let missing = || Reply::not_found(&path.join("/"));
    let ["projects", project, rest @ ..] = path else { return Err(missing()) };
    if *project != PROJECT && project.parse() != Ok(PROJECT_NUMBER) {
        return Err(missing());
    }
    if request.method == "POST" && request.header("content-length").is_none() {
        return Err(Reply::text(411, "Length Required"));
    }
    let find = |world: &World, zone: &str, name: &str| {
        let is_it = |vm: &Vm| vm.name == name && vm.zone == zone && !vm.deleted;
        world.vms.iter().position(is_it).ok_or_else(missing)
    };
    match (request.method.as_str(), rest) {
        ("GET", []) => {
            world.allow(request, "compute.projects.get")?;
            Ok(Reply::json(&json!({ "name": PROJECT, "commonInstanceMetadata": {} })))
        }
        ("GET", ["aggregated", "instances"]) => list(world, request),
        ("GET", ["zones", zone, "instances", name, "getGuestAttributes"]) => {
            world.allow(request, "compute.instances.getGuestAttributes")?;
            let vm = find(world, zone, name)?;
            guest_attributes(&mut world.vms[vm], request)
        }
        ("POST", ["zones", zone, "instances", name, "setDeletionProtection"]) => {
            world.allow(request, "compute.instances.setDeletionProtection")?;
            let protect = request.param("deletionProtection") != Some("false");
            let ends = world.operation_time.map(|time| Instant::now() + time);
            world.operations.push(Operation {
                vm: find(world, zone, name)?,
                protect,
                waits: 0,
                ends,
            });
            let name = format!("operation-{}", world.operations.len() - 1);
            Ok(Reply::json(&json!({ "name": name, "status": "PENDING" })))
        }
        ("POST", ["zones", _, "operations", name, "wait"]) => {
            world.allow(request, "compute.zoneOperations.get")?;
            let index = name.strip_prefix("operation-").and_then(|n| n.parse::<usize>().ok());
            let operation = index.and_then(|n| world.operations.get_mut(n)).ok_or_else(missing)?;
            Ok(Reply::json(&advance(name, &mut world.vms[operation.vm], operation)))
        }
        _ => Err(missing()),
    }
}

/// The first wait for an operation that takes no time returns early, as a real one may.
fn advance(name: &str, vm: &mut Vm, operation: &mut Operation) -> Value {
    operation.waits += 1;
    if operation.ends.map_or(operation.waits == 1, |ends| Instant::now() < ends) {
        return json!({ "name": name, "status": "RUNNING" });
    }
    let mut done = json!({ "name": name, "status": "DONE" });
    let creator = vm.attributes.get("created-by");
    let is_managed = creator.is_some_and(|it| it.contains("/instanceGroupManagers/"));
    if is_managed || vm.status == "REPAIRING" {
        let message = format!("The deletion protection of '{}' cannot be changed.", vm.name);
        done["httpErrorStatusCode"] = 400.into();
        done["error"] = json!({ "errors": [{ "code": "BAD_REQUEST", "message": message }] });
    } else {
        vm.deletion_protection = operation.protect;
    }
    done
}

fn list(world: &World, request: &Request) -> Outcome {
    world.allow(request, "compute.instances.list")?;
    let label = request.param("filter").map(|filter| {
        let term = filter.strip_prefix("labels.").and_then(|term| term.split_once('='));
        term.map(|(key, value)| (key, value.trim_matches('"')))
            .ok_or_else(|| Reply::invalid("Invalid list filter expression."))
    });
    let label = label.transpose()?;
    let is_partial = !world.unreachable_zones.is_empty();
    if is_partial && request.param("returnPartialSuccess") != Some("true") {
        return Err(Reply::injected(503));
    }
    let start = request.param("pageToken").and_then(|token| token.parse().ok()).unwrap_or(0);
    let mut matching = world.vms.iter().enumerate().skip(start).filter(|(_, vm)| {
        !vm.deleted
            && !world.unreachable_zones.contains(&vm.zone)
            && label.is_none_or(|(key, value)| vm.labels.get(key).is_some_and(|it| it == value))
    });
    let empty = json!({ "warning": { "code": "NO_RESULTS_ON_PAGE" } });
    let mut page = json!({ "items": { "zones/europe-west1-b": empty } });
    for (_, vm) in matching.by_ref().take(world.page_size(request, 500)) {
        match &mut page["items"][format!("zones/{}", vm.zone)]["instances"] {
            Value::Array(instances) => instances.push(describe(vm)),
            none => *none = json!([describe(vm)]),
        }
    }
    if let Some((index, _)) = matching.next() {
        page["nextPageToken"] = index.to_string().into();
    }
    let unreachable = world.unreachable_zones.iter().map(|zone| format!("zones/{zone}").into());
    set_unless_empty(&mut page, "unreachables", unreachable.collect());
    Ok(Reply::json(&page))
}

fn describe(vm: &Vm) -> Value {
    let zone =
        format!("https://www.googleapis.com/compute/v1/projects/{PROJECT}/zones/{}", vm.zone);
    let mut instance = json!({
        "id": vm.id.to_string(),
        "name": vm.name,
        "zone": zone,
        "status": vm.status,
        "labels": vm.labels,
        "deletionProtection": vm.deletion_protection,
        "lastStartTimestamp": in_pacific_time(vm.started),
        "metadata": {},
        "networkInterfaces": [{ "name": "nic0" }],
    });
    if let Some(stopped) = vm.stopped {
        instance["lastStopTimestamp"] = in_pacific_time(stopped).into();
    }
    let items = vm.attributes.iter().map(|(key, value)| json!({ "key": key, "value": value }));
    set_unless_empty(&mut instance["metadata"], "items", items.collect());
    let accounts = (vm.account.iter())
        .map(|(member, scope)| json!({ "email": access::email(member), "scopes": scope.urls() }));
    set_unless_empty(&mut instance, "serviceAccounts", accounts.collect());
    instance
}

fn in_pacific_time(time: Timestamp) -> String {
    format!("{:.3}", time.display_with_offset(jiff::tz::offset(-8)))
}

fn guest_attributes(vm: &mut Vm, request: &Request) -> Outcome {
    vm.guest_reads.retain(|time| time.elapsed() < Duration::from_secs(60));
    if vm.guest_reads.len() >= GUEST_READS_PER_MINUTE {
        return Err(Reply::error(403, "rateLimitExceeded", "Rate Limit Exceeded"));
    }
    vm.guest_reads.push(Instant::now());
    let prefix = request.required("queryPath")?;
    let found = vm.guest_attributes.iter().filter(|(path, _)| path.starts_with(prefix));
    let items: Vec<_> = found
        .filter_map(|(path, value)| Some((path.split_once('/')?, value)))
        .map(|((space, key), value)| json!({ "namespace": space, "key": key, "value": value }))
        .collect();
    if items.is_empty() {
        return Err(Reply::not_found(prefix));
    }
    Ok(Reply::json(&json!({ "queryPath": prefix, "queryValue": { "items": items } })))
}
