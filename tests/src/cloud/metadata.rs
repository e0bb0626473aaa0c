//! The metadata server.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::http::Request;
use super::reply::{Outcome, Reply};
use super::{PROJECT, PROJECT_NUMBER, Vm, World, access};

pub(super) fn serve(world: &mut World, request: &Request, vm: usize) -> Outcome {
    if request.path == "/" {
        return Ok(Reply::text(200, "computeMetadata/\n"));
    }
    if request.header("metadata-flavor") != Some("Google")
        || request.header("x-forwarded-for").is_some()
    {
        return Err(Reply::text(403, "Missing Metadata-Flavor:Google header."));
    }
    let path = request.path.strip_prefix("/computeMetadata/v1/").ok_or_else(not_found)?;
    let path: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    match path[..] {
        ["instance", "guest-attributes", namespace, key] => {
            guest_attribute(&mut world.vms[vm], request, namespace, key)
        }
        _ if request.method != "GET" => Err(Reply::text(405, "Method Not Allowed")),
        ["instance", "service-accounts", _, "token"] => {
            let (member, scope) = world.vms[vm].account.clone().ok_or_else(not_found)?;
            Ok(Reply::json(&json!({
                "access_token": world.issue_token(&member, scope),
                "expires_in": world.vms[vm].token_seconds,
                "token_type": "Bearer",
            })))
        }
        _ => look_up(&tree(&world.vms[vm]), request, &path),
    }
}

fn not_found() -> Reply {
    Reply::text(404, "Not Found")
}

/// Keys are spelled as in a recursive reply.
fn tree(vm: &Vm) -> Value {
    let mut accounts = json!({});
    if let Some((member, scope)) = &vm.account {
        let email = access::email(member);
        let account = json!({ "aliases": ["default"], "email": email, "scopes": scope.urls() });
        accounts = json!({ "default": account, email: account });
    }
    json!({
        "instance": {
            "attributes": vm.attributes,
            "hostname": format!("{}.c.{PROJECT}.internal", vm.name),
            "id": vm.id,
            "image": "projects/debian-cloud/global/images/debian-12",
            "machineType": format!("projects/{PROJECT_NUMBER}/machineTypes/{}", vm.machine_type),
            "name": vm.name,
            "serviceAccounts": accounts,
            "zone": format!("projects/{PROJECT_NUMBER}/zones/{}", vm.zone),
        },
        "project": { "attributes": {}, "numericProjectId": PROJECT_NUMBER, "projectId": PROJECT },
        "universe": { "universeDomain": vm.universe_domain },
    })
}

fn look_up(tree: &Value, request: &Request, path: &[&str]) -> Outcome {
    let mut value = tree;
    for part in path {
        let mut children = value.as_object().into_iter().flatten();
        let child = children.find(|(key, _)| key == part || in_a_path(key) == *part);
        value = child.ok_or_else(not_found)?.1;
    }
    let wants_json = request.param("alt") == Some("json")
        || (value.is_object() && request.param("recursive").is_some());
    let text = match value {
        _ if wants_json => return Ok(Reply::json(value)),
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            items.iter().filter_map(Value::as_str).flat_map(|item| [item, "\n"]).collect()
        }
        Value::Object(children) => (children.iter())
            .map(|(key, child)| in_a_path(key) + if child.is_object() { "/\n" } else { "\n" })
            .collect(),
        other => other.to_string(),
    };
    Ok(Reply::text(200, text).with("Content-Type", "application/text"))
}

/// `machineType` is `machine-type` in a path.
fn in_a_path(key: &str) -> String {
    let spell = |c: char| match c.is_ascii_uppercase() {
        true => format!("-{}", c.to_ascii_lowercase()),
        false => c.to_string(),
    };
    key.chars().map(spell).collect()
}

fn guest_attribute(vm: &mut Vm, request: &Request, namespace: &str, key: &str) -> Outcome {
    if !vm.has_guest_attributes() {
        return Err(Reply::text(403, "Guest attributes endpoint access is disabled."));
    }
    vm.guest_queries.retain(|time| time.elapsed() < Duration::from_secs(60));
    let burst = vm.guest_queries.iter().filter(|time| time.elapsed() < Duration::from_secs(1));
    if vm.guest_queries.len() >= 10 || burst.count() >= 3 {
        return Err(Reply::text(429, "Too many requests."));
    }
    vm.guest_queries.push(Instant::now());
    let is_legal = |part: &str| {
        part.len() <= 128 && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
    };
    if !is_legal(namespace) || !is_legal(key) || request.body.len() > 256 << 10 {
        return Err(Reply::text(400, "Bad Request"));
    }
    let path = format!("{namespace}/{key}");
    let value = match request.method.as_str() {
        "PUT" => {
            vm.guest_attributes.insert(path, String::from_utf8_lossy(&request.body).into_owned());
            Some(String::new())
        }
        "DELETE" => vm.guest_attributes.remove(&path).map(|_| String::new()),
        "GET" => vm.guest_attributes.get(&path).cloned(),
        _ => return Err(Reply::text(405, "Method Not Allowed")),
    };
    Ok(Reply::text(200, value.ok_or_else(not_found)?))
}
