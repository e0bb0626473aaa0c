//! Every call that bootpack makes, and the fake's reply, against Google's discovery documents.

use std::collections::BTreeSet;
use std::fs;

use bootpack_bundle::Algorithm;
use bootpack_tests::cloud::{Logged, Scope, Service};
use bootpack_tests::tools;
use regex::Regex;
use serde_json::{Value, json};

use crate::{Site, random_bytes};

struct Api {
    document: Value,
    methods: Vec<(Regex, Value)>,
}

impl Api {
    fn new(document: Value) -> Self {
        let (mut resources, mut methods) = (vec![&document], Vec::new());
        while let Some(resource) = resources.pop() {
            resources.extend(fields(&resource["resources"]).map(|(_, child)| child));
            // Compute has a thousand methods, and a pattern for each would take seconds.
            let is_near =
                |id: &str| !id.starts_with("compute.") || NEAR.iter().any(|it| id.starts_with(it));
            for (_, method) in
                fields(&resource["methods"]).filter(|(_, it)| is_near(text(&it["id"])))
            {
                let path = method.get("flatPath").unwrap_or(&method["path"]);
                let path = format!("/{}{}", text(&document["servicePath"]), text(path));
                let upload = method["mediaUpload"]["protocols"]["simple"]["path"].as_str();
                let parts = upload.unwrap_or(&path).split(['{', '}']).step_by(2);
                let pattern = parts.map(regex::escape).collect::<Vec<_>>().join("[!-.0-9;-~]+");
                methods.push((Regex::new(&format!("^{pattern}$")).unwrap(), method.clone()));
            }
        }
        Self { document, methods }
    }

    /// Gives the id of the method that was called.
    fn check(&self, call: &Logged) -> &str {
        let mut methods = self.methods.iter();
        let (_, method) = methods
            .find(|(path, method)| method["httpMethod"] == call.method && path.is_match(&call.path))
            .unwrap_or_else(|| panic!("there is no method {} {}", call.method, call.path));
        let id = text(&method["id"]);
        // Compute's document recommends this one, and leaves it out of the parameters.
        let is_recommended = |name: &str| {
            name == "returnPartialSuccess" && text(&method["description"]).contains(name)
        };
        for (name, value) in call.query.iter().filter(|(name, _)| !is_recommended(name)) {
            let parameter =
                method["parameters"].get(name).or(self.document["parameters"].get(name));
            let parameter = parameter.unwrap_or_else(|| panic!("{id} takes no {name}"));
            let is_text = parameter["type"] == "string" || value.is_empty();
            let value = if is_text { json!(value) } else { value.parse().unwrap() };
            self.check_value(parameter, &value, &format!("{id}?{name}"));
        }
        for (name, parameter) in fields(&method["parameters"]) {
            let is_needed = parameter["required"] == true && parameter["location"] == "query";
            assert!(!is_needed || call.param(name).is_some(), "{id} needs {name}");
        }
        if let Some(body) = &call.json {
            self.check_value(&method["request"], body, &format!("{id} request"));
        }
        if let Some(reply) = call.reply_json.as_ref().filter(|_| call.status == 200) {
            let reply = serde_json::from_slice(reply).unwrap();
            self.check_value(&method["response"], &reply, &format!("{id} reply"));
        }
        id
    }

    fn check_value(&self, schema: &Value, value: &Value, place: &str) {
        let schema = schema["$ref"].as_str().map_or(schema, |name| &self.document["schemas"][name]);
        let fits = match (text(&schema["type"]), value) {
            ("object", Value::Object(children)) => children.iter().all(|(name, child)| {
                let inner =
                    schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                self.check_value(inner, child, &format!("{place}.{name}"));
                true
            }),
            ("array", Value::Array(items)) => {
                items.iter().for_each(|item| self.check_value(&schema["items"], item, place));
                true
            }
            ("string", Value::String(string)) => {
                (!text(&schema["format"]).ends_with("int64") || string.parse::<u64>().is_ok())
                    && schema["enum"].as_array().is_none_or(|choices| choices.contains(value))
            }
            (kind, _) => {
                kind == "any"
                    || (kind == "integer" && value.is_u64())
                    || (kind == "boolean" && value.is_boolean())
            }
        };
        assert!(fits, "{place}: {value} does not fit {schema}");
    }
}

const NEAR: [&str; 3] = ["compute.instances.", "compute.projects.", "compute.zoneOperations."];

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Runs every command that talks to Google, and one boot.
fn exercise(site: &Site) {
    site.cloud.set_page_size(2);
    site.cloud.vm().set_scope(Scope::CloudPlatform);
    let vms = ["a", "b", "c"].map(|name| site.add_vm(name));
    vms[0].edit(|vm| vm.guest_attributes.insert("bootpack/x".into(), "{}".into()));
    site.author.write("data", random_bytes(1, 9 << 20));
    let secret = site.cloud.add_secret("token", "hush");
    for (name, algorithm) in [("ed", Algorithm::Ed25519), ("p256", Algorithm::P256)] {
        let settings = json!({
            "gcs_bucket_path": null,
            "labels": {"key": name},
            "bucket_viewers": ["group:ops@example.com"],
            "signing_key": site.cloud.add_kms_key(name, algorithm),
            "runners": [
                {"type": "data", "destination": "/data", "source": "data"},
                {"type": "shell", "destination": "a.sh", "content": "echo hi", "secrets": {"T": secret}},
            ],
        });
        site.boots(&site.publish("", settings), "hi");
    }
    site.run("wait", &["--timeout", "0"]).failure().says("3 silent");
    for command in ["history", "nodes", "logs", "lock", "unlock"] {
        site.run(command, &[]).success();
    }
    site.run("destroy", &["--yes"]).success();
}

#[test]
fn requests_and_replies_match_the_discovery_documents() {
    let Some(folder) = tools::cached("discovery") else { return };
    let site = Site::new();
    exercise(&site);
    let mut called = BTreeSet::new();
    for (service, name) in [
        (Service::Storage, "storage.v1"),
        (Service::Compute, "compute.v1"),
        (Service::Kms, "cloudkms.v1"),
        (Service::SecretManager, "secretmanager.v1"),
        (Service::Logging, "logging.v2"),
    ] {
        let document = fs::read(folder.join(format!("{name}.json"))).unwrap();
        let api = Api::new(serde_json::from_slice(&document).unwrap());
        let mut calls = site.cloud.requests_to(service);
        // An upload session's URL is the server's to choose, and no document describes it.
        calls.retain(|call| call.param("upload_id").is_none());
        called.extend(calls.iter().map(|call| api.check(call).to_owned()));
    }
    let expected = "
        cloudkms.projects.locations.keyRings.cryptoKeys.cryptoKeyVersions.asymmetricSign
        cloudkms.projects.locations.keyRings.cryptoKeys.cryptoKeyVersions.getPublicKey
        compute.instances.aggregatedList compute.instances.getGuestAttributes
        compute.instances.setDeletionProtection compute.projects.get compute.zoneOperations.wait
        logging.entries.list logging.entries.write
        secretmanager.projects.secrets.versions.access
        storage.buckets.delete storage.buckets.get storage.buckets.getIamPolicy
        storage.buckets.insert storage.buckets.list storage.buckets.patch
        storage.buckets.setIamPolicy storage.objects.delete storage.objects.get
        storage.objects.insert storage.objects.list storage.objects.patch";
    assert_eq!(called, expected.split_whitespace().map(str::to_owned).collect());
}
