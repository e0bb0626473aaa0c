//! Does what Terraform does with bootpack's module, in a fraction of the time. `rig_terraform` uses the real one.

use serde_json::{Value, json};

pub const SEED: &str = "c2VjcmV0LXNlZWQtc2VjcmV0LXNlZWQtc2VjcmV0LTE=";
pub const TOKEN: &str = "ya29.in-the-state";

pub struct Applied {
    pub stub: String,
    /// That of the main bundle.
    pub digest: String,
    resources: [Value; 2],
}

/// Publishes the bundles of the module at `address`. `sh` runs a script with `bootpack` on its
/// `PATH`, in Terraform's folder, and returns its output.
pub fn apply(sh: &dyn Fn(&str) -> String, address: &str, store: &str, settings: &Value) -> Applied {
    let mut query = json!({"store": store, "seed": SEED, "settings": settings.to_string()});
    let ask = |operation: &str| -> Value {
        sh(&format!("bootpack terraform {operation} <<'END'\n{query}\nEND")).parse().unwrap()
    };
    let result = ask("stubs");
    let file = ask("stage")["file"].take();
    let staged = json!({"store": store, "seed": SEED, "file": file, "digests": result["digests"]});
    sh(&format!("BOOTPACK_TERRAFORM_QUERY='{staged}' bootpack terraform publish"));
    query["token"] = TOKEN.into();

    let resource = |kind: &str, name: &str, attributes: Value| json!({"module": address, "type": kind, "name": name, "instances": [{"attributes": attributes}]});
    let stubs =
        json!({"program": ["bootpack", "terraform", "stubs"], "query": query, "result": result});
    let reasons = json!({"bundles": result["digests"], "folder": result["folder"]});
    Applied {
        stub: result["startup_script"].as_str().unwrap().to_owned(),
        digest: result["digests"].as_str().unwrap()[..64].to_owned(),
        resources: [
            resource("external", "stubs", stubs),
            resource("terraform_data", "publish", json!({"triggers_replace": {"value": reasons}})),
        ],
    }
}

pub fn state(modules: &[&Applied]) -> Value {
    let resources = Vec::from_iter(modules.iter().flat_map(|module| &module.resources));
    json!({"version": 4, "outputs": {}, "resources": resources})
}
