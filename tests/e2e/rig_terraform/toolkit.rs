//! The Toolkit's real modules, from the copies that `migrate` makes.

use std::fs;

use bootpack_tests::{Machine, tools};
use serde_json::Value;

use crate::OWN_BUCKET;
use crate::deployment::Deployment;

const BLUEPRINT: &str = "deployment_groups:
- modules:
  - {id: own, source: modules/scripts/startup-script}
  - {id: vm, source: modules/compute/vm-instance}
  - {id: setup, source: community/modules/scripts/spack-setup}
  - {id: execute, source: community/modules/scripts/spack-execute}
";

fn with_copies() -> Option<Deployment> {
    let checkout = tools::toolkit()?;
    let it = Deployment::new("terraform")?;
    it.author.write("b.yaml", BLUEPRINT);
    let args = ["migrate", "b.yaml", "--toolkit", checkout.to_str().unwrap(), "--write"];
    it.author.run(&args).success();
    Some(it)
}

fn module(name: &str, source: &str, arguments: &str) -> String {
    format!(
        "module \"{name}\" {{\nsource = \"{source}\"\nlabels = {{}}\n{OWN_BUCKET}{arguments}\n}}\n"
    )
}

#[test]
fn spack_s_modules_apply_settle_take_an_edit_and_are_destroyed() {
    let Some(it) = with_copies() else { return };
    let execute = |name: &str, earlier: &str| {
        let inputs =
            ["spack_runner", "gcs_bucket_path", "spack_profile_script_path", "system_user_name"];
        let wired: String = inputs.map(|it| format!("{it} = module.{earlier}.{it}\n")).concat();
        module(name, "./bootpack-modules/spack-execute", &wired)
    };
    let configure = |version: &str| {
        // Only this one is given its id, as gcluster would. The others must do without.
        let setup = format!("bootpack_module_id = \"spack\"\nspack_ref = \"{version}\"");
        let modules = [
            module("setup", "./bootpack-modules/spack-setup", &setup),
            execute("first", "setup"),
            execute("second", "first"),
            "output \"startup\" { value = module.second }".to_owned(),
        ];
        it.author.write("main.tf", it.with_provider(&modules.concat()));
    };
    configure("v0.22.0");
    it.init(&it.author);
    it.author.write("stub.sh", it.apply()["startup_script"].as_str().unwrap());
    it.assert_nothing_to_do();

    let reader = bootpack_tests::author!(it.cloud.author_env());
    let stub = it.author.path("stub.sh");
    let report = reader.run(&["inspect", stub.to_str().unwrap(), "--json"]).success().json();
    let name = |it: &Value| it["bundle"]["name"].as_str().unwrap().to_owned();
    let [first, setup] = [0, 1].map(|at| name(&report["nested"][at]["inspection"]));
    assert!(first.starts_with("spack-execute-") && first != name(&report) && setup == "spack");

    let deployed = it.author.run(&["stub", ".", "--module", "second"]).success().stdout;
    assert_eq!(deployed, fs::read_to_string(&stub).unwrap());
    reader.run(&["verify", it.author.home().to_str().unwrap()]).success();

    // The Toolkit names the bucket after the script, and would replace it here.
    let buckets = it.cloud.bucket_names();
    configure("v0.23.0");
    it.apply();
    it.assert_nothing_to_do();
    assert_eq!(it.cloud.bucket_names(), buckets);
    reader.run(&["verify", stub.to_str().unwrap()]).success();

    let bucket = format!("gs://{}", buckets[0]);
    let results = format!("{bucket}/results.csv");
    it.cloud.put(&results, "mine");
    it.run(&["destroy", "-auto-approve"]).failure();
    assert_eq!(it.cloud.list(&bucket).len(), 1);
    it.cloud.delete(&results);
    it.run(&["destroy", "-auto-approve"]).success();
    assert!(it.cloud.bucket_names().is_empty());
}

/// The rest of the module needs the google-beta provider, so only the file with the script stays.
#[test]
fn the_script_of_vm_instance_boots_and_updates_without_gcloud() {
    let Some(it) = with_copies() else { return };
    let folder = it.author.path("bootpack-modules/vm-instance");
    let others = folder.read_dir().unwrap().map(|it| it.unwrap().path());
    others
        .filter(|path| path.is_file() && !path.ends_with("bootpack.tf"))
        .filter(|path| !path.ends_with("startup_from_network_storage.tf"))
        .for_each(|it| fs::remove_file(it).unwrap());
    let inputs = ["project_id", "deployment_name", "region", "labels", "startup_script"];
    let rest = inputs.map(|name| format!("variable \"{name}\" {{}}\n")).concat()
        + r#"variable "network_storage" { default = [] }
locals {
  native_fstype = []
  labels        = var.labels
}
output "script" { value = local.startup_from_network_storage }"#;
    fs::write(folder.join("rest.tf"), rest).unwrap();
    let apply = |text: &str| {
        let own = format!("bundle_name = \"own\"\n{}", crate::writes(text));
        let wraps = "bootpack_module_id = \"vm\"\nstartup_script = module.own.startup_script";
        let modules = [
            module("own", "./bootpack", &own),
            module("vm", "./bootpack-modules/vm-instance", wraps),
            "output \"startup\" { value = module.vm.script }".to_owned(),
        ];
        it.author.write("main.tf", it.with_provider(&modules.concat()));
        it.init(&it.author);
        it.apply().as_str().unwrap().to_owned()
    };
    let machine = Machine::start(it.cloud.vm_env());
    let trap = "printf '#!/bin/sh\\ntouch /called' | install /dev/stdin /usr/bin/$tool";
    machine.sh(&format!("for tool in gcloud gsutil; do {trap}; done")).success();

    machine.boot(&apply("one")).success();
    assert_eq!(machine.read("/out"), "one\n");
    it.cloud.vm().set_attribute("startup-script", &apply("two"));
    machine.sh("bootpack-vm update").success().says("hpc/vm went from").says("hpc/own went from");

    assert_eq!((machine.read("/out"), machine.exists("/called")), ("two\n".to_owned(), false));
}
