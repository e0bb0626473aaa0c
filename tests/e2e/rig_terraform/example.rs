//! The example in the module's README.

use std::fs;

use bootpack_tests::tools;
use serde_json::{Value, json};

use crate::deployment::Deployment;

/// The fake has no call that creates a VM, so nothing is read back from it.
fn planned_change_of_vm(it: &Deployment) -> Value {
    it.run(&["plan", "-refresh=false", "-out=saved"]).success();
    let plan = it.run_as(&it.author, &["show", "-json", "saved"]).success().json();
    let changes = plan["resource_changes"].as_array().unwrap();
    changes.iter().find(|it| it["type"] == "google_compute_instance").unwrap()["change"].clone()
}

/// Writes the planned VM into the state, as an apply would.
fn record_vm(it: &Deployment) {
    let mut attributes = planned_change_of_vm(it)["after"].take();
    attributes["id"] = "projects/demo/zones/europe-west4-a/instances/node-1".into();
    let path = it.author.path("terraform.tfstate");
    let mut state: Value = fs::read_to_string(&path).unwrap().parse().unwrap();
    state["resources"].as_array_mut().unwrap().push(json!({
        "mode": "managed",
        "type": "google_compute_instance",
        "name": "node",
        "provider": "provider[\"registry.terraform.io/hashicorp/google\"]",
        "instances": [{"schema_version": 6, "attributes": attributes}],
    }));
    fs::write(path, state.to_string()).unwrap();
}

#[test]
fn an_edit_updates_the_metadata_of_the_vm_in_place() {
    let Some(it) = Deployment::new("terraform") else { return };
    let readme = fs::read_to_string(tools::checkout().join("terraform/README.md")).unwrap();
    let example = readme.split("```").nth(1).unwrap().replace("my-project", "demo");
    let (module, vm) = example.split_once("\n}\n").unwrap();
    let settings = module.split_once("this folder\n").unwrap().1;
    it.configure(settings);
    it.apply();
    it.author.write("vm.tf", vm);
    record_vm(&it);

    it.configure(&settings.replace("hello", "good morning"));
    let change = planned_change_of_vm(&it);
    assert_eq!(change["actions"], json!(["update"]));
    let [before, after] = ["before", "after"].map(|it| &change[it]["metadata"]["startup-script"]);
    assert!(after.is_string() && before != after);

    let entry = "metadata = {\n    startup-script ";
    let argument =
        "metadata_startup_script = module.startup.startup_script\nmetadata = {\n  unused ";
    it.author.write("vm.tf", vm.replace(entry, argument));
    assert_eq!(planned_change_of_vm(&it)["actions"], json!(["delete", "create"]));
}
