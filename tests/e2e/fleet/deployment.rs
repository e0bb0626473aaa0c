//! A deployment's folder as the target of each command.

use std::fs;
use std::path::Path;

use bootpack_tests::deployed::{self, Applied, SEED, TOKEN};
use bootpack_tests::{Finished, tools};
use serde_json::{Value, json};

use crate::{Fleet, named};

const BLUEPRINT: &str = r#"blueprint_name: b
vars: {project_id: null, deployment_name: hpc, region: r, export: /data}
deployment_groups:
- group: setup
  modules:
  - {id: net, source: modules/network/vpc, settings: {mtu: 1500}}
  - {id: share, source: modules/file-system/filestore, use: [net], settings: {size_gb: 1024, tags: '$(concat(net.tags, ["a"]))'}}
  - id: startup
    source: ./bootpack
    settings:
      runners:
      - $(share.mount_runner)
      - {type: shell, destination: a.sh, content: 'echo $(share.servers[0].ip):$(vars.export) >/out'}
      - {type: shell, destination: gpu.sh, content: echo gpu, roles: compute}
- group: compute
  modules:
  - {id: vm, source: ./bootpack-modules/vm-instance, use: [startup]}
"#;

/// As `gcluster` writes it.
const EXPANDED: &str = r#"blueprint_name: b
vars: {project_id: demo, deployment_name: hpc, region: r, export: /data}
deployment_groups:
- group: setup
  modules:
  - {id: net, source: modules/network/vpc, settings: {mtu: 1500, region: ((var.region))}}
  - id: share
    source: modules/file-system/filestore
    use: [net]
    settings: {size_gb: 1024, network_id: ((module.net.network_id)), tags: '((concat(module.net.tags, ["a"])))'}
  - id: startup
    source: ./bootpack
    settings:
      bundle_name: startup
      runners:
      - ((module.share.mount_runner))
      - type: shell
        destination: a.sh
        content: (("echo ${module.share.servers[0].ip}:${var.export} >/out"))
      - {type: shell, destination: gpu.sh, content: echo gpu, roles: compute}
- group: compute
  modules:
  - id: vm
    source: ./bootpack-modules/vm-instance
    use: [startup]
    settings: {startup_script: ((module.startup.startup_script))}
"#;

const BACKEND: &str = "terraform {\n  backend \"gcs\" {\n    bucket = \"states\"\n    prefix = \"b/hpc/compute\"\n  }\n}\n";

/// `startup` has a local state. `vm` wraps its script, and has its state in a bucket.
struct Deployed {
    fleet: Fleet,
    startup: Applied,
    vm: Applied,
}

fn apply(fleet: &Fleet, address: &str, name: &str, runners: Value) -> Applied {
    let bin = Path::new(env!("CARGO_BIN_EXE_bootpack")).parent().unwrap();
    let sh = |script: &str| {
        let script = format!("PATH={bin:?}:$PATH; cd hpc/setup; {script}");
        Finished::of(fleet.author.program("bash").args(["-ec", &script])).success().stdout
    };
    let settings = json!({
        "project_id": "demo", "deployment_name": "hpc", "region": "r", "bundle_name": name, "runners": runners,
    });
    deployed::apply(&sh, address, "gs://hpc-startup-scripts-0000", &settings)
}

fn wrapper(fleet: &Fleet, inner: &Applied, destination: &str) -> Applied {
    let runners = json!([{"type": "shell", "destination": destination, "content": inner.stub}]);
    apply(fleet, "module.vm.module.script", "vm", runners)
}

impl Deployed {
    fn new() -> Self {
        let fleet = Fleet::new();
        fleet.cloud.create_bucket("hpc-startup-scripts-0000");
        fleet.cloud.create_bucket("states");
        fleet.author.write("b.yaml", BLUEPRINT);
        fleet.author.write("hpc/.ghpc/artifacts/expanded_blueprint.yaml", EXPANDED);
        fleet.author.write("hpc/.ghpc/previous_deployment_groups/old/terraform.tfstate", "stale");
        fleet.author.write("hpc/_modules/mount.sh", "echo mounted");
        fleet.author.write("hpc/setup/main.tf", "");
        fleet.author.write("hpc/compute/main.tf", BACKEND);
        let runners = json!([
            {"type": "shell", "destination": "mount.sh", "source": "../_modules/mount.sh"},
            {"type": "shell", "destination": "a.sh", "content": "echo 10.0.0.2:/data >/out"},
            {"type": "shell", "destination": "gpu.sh", "content": "echo gpu", "roles": "compute"},
        ]);
        let startup = apply(&fleet, "module.startup", "startup", runners);
        let vm = wrapper(&fleet, &startup, "inner.sh");
        fleet.author.write("hpc/setup/terraform.tfstate", deployed::state(&[&startup]).to_string());
        let state = deployed::state(&[&vm]).to_string();
        fleet.cloud.put("gs://states/b/hpc/compute/default.tfstate", state);
        Self { fleet, startup, vm }
    }

    /// Also shows that the command prints none of the state's secrets.
    fn run(&self, command: &str) -> Finished {
        let args = Vec::from_iter(command.split(' '));
        self.fleet.author.run(&args).never_says(SEED).never_says(TOKEN)
    }

    fn diff_after(&self, from: &str, to: &str) -> Finished {
        assert!(BLUEPRINT.contains(from));
        self.fleet.author.write("b.yaml", BLUEPRINT.replace(from, to));
        self.run("diff hpc b.yaml --exit-code")
    }
}

#[test]
fn stub_prints_only_what_terraform_has_published() {
    let hpc = Deployed::new();
    assert_eq!(hpc.run("stub hpc --module vm").success().stdout, hpc.vm.stub);
    assert_eq!(hpc.run("stub hpc/setup").success().stdout, hpc.startup.stub);
    assert_ne!(hpc.run("stub hpc/setup --role compute").success().stdout, hpc.startup.stub);
    hpc.run("stub hpc").failure().says("--module: vm, startup");
    hpc.run("stub hpc --module share").failure().says("there are: vm, startup");
    hpc.run("stub hpc/setup --role gpu").failure().says("it has compute, controller");
    hpc.run("stub b.yaml").failure().says("is no deployment");

    let state = deployed::state(&[&hpc.startup]);
    let mut failed = state.clone();
    failed["resources"][1]["instances"][0]["status"] = "tainted".into();
    let mut planned = state.clone();
    planned["resources"][0]["instances"][0]["attributes"]["result"]["digests"] = "new".into();
    let mut damaged = state.clone();
    damaged["version"] = SEED.into();
    for (state, cause) in [
        (failed, "has not published the latest script of startup"),
        (planned, "has not published the latest script of startup"),
        (deployed::state(&[]), "has no module of bootpack's"),
        (damaged, "damaged, encrypted or no Terraform state"),
    ] {
        hpc.fleet.author.write("hpc/setup/terraform.tfstate", state.to_string());
        hpc.run("stub hpc/setup").failure().says(cause);
    }

    hpc.fleet.author.write("hpc/setup/.terraform/environment", "blue");
    hpc.fleet
        .author
        .write("hpc/setup/terraform.tfstate.d/blue/terraform.tfstate", state.to_string());
    hpc.run("stub hpc/setup").success();
    hpc.fleet.author.write("hpc/setup/main.tf", BACKEND.replace("gcs", "s3"));
    hpc.run("stub hpc/setup").failure().says("terraform state pull");
}

#[test]
fn the_commands_that_read_or_guard_bundles_cover_every_module() {
    let hpc = Deployed::new();
    let modules = |command| hpc.run(command).success().json()["modules"].as_array().unwrap().len();
    hpc.run("plan hpc").success().says("Plan for hpc/vm").says("mount.sh");
    hpc.run("plan hpc --module startup --role compute").success().says("gpu.sh");
    hpc.run("plan hpc --vars region=x").failure().says("has all its values");
    hpc.run("inspect hpc").success().says(&hpc.vm.digest[..12]).says("gpu.sh");
    assert_eq!(hpc.run("inspect hpc --module startup --file mount.sh").stdout, "echo mounted");
    assert_eq!((modules("history hpc --json"), modules("logs hpc --json")), (2, 2));
    assert_eq!(modules("verify hpc --json"), 4);
    hpc.run("verify hpc --module vm").success().says("Verified: signed by");

    assert_eq!(modules("lock hpc --json"), 2);
    hpc.run("history hpc --module vm").success().says("locked");
    assert_eq!(modules("unlock hpc --json"), 2);

    let folder = "gs://hpc-startup-scripts-0000/hpc/vm/bundles";
    hpc.fleet.cloud.put(&format!("{folder}/{}/manifest.json", hpc.vm.digest), "{}");
    hpc.run("verify hpc").failure();
    hpc.run("inspect hpc").failure().says("[bundle-not-verified]");
}

#[test]
fn try_runs_a_script_with_those_that_it_nests() {
    Deployed::new().run("try hpc --module vm").success().says("added    /out");
}

#[test]
fn wait_and_nodes_want_the_deployed_version_of_every_bundle_that_a_vm_runs() {
    let hpc = Deployed::new();
    let earlier = wrapper(&hpc.fleet, &hpc.startup, "earlier.sh");
    let of = |name: &str, applied: &Applied| json!({"bundle": {"deployment": "hpc", "name": name}, "digest": applied.digest});
    let add = |name: &str, outer: Option<(&str, &Applied)>| {
        let vm = hpc.fleet.add_reporting_vm(name, "succeeded", of("startup", &hpc.startup));
        outer.inspect(|(state, outer)| hpc.fleet.report(&vm, state, of("vm", outer)));
    };
    add("plain", None);
    add("wrapped", Some(("succeeded", &hpc.vm)));
    hpc.run("wait hpc --timeout 0").success();

    add("behind", Some(("succeeded", &earlier)));
    add("broken", Some(("failed", &hpc.vm)));
    let summary = hpc.run("wait hpc --timeout 0 --json").failure().json();
    assert_eq!([named(&summary, "silent"), named(&summary, "failed")], [["behind"], ["broken"]]);
    (hpc.run("nodes hpc").success())
        .says(&format!("behind   vm       {}", &earlier.digest[..12]))
        .says("4 VMs of hpc/vm, hpc/startup: 6 on the bundle published last, 1 on another");
}

#[test]
fn wait_and_nodes_leave_out_the_vms_for_which_slurm_has_no_stub() {
    let hpc = Deployed::new();
    let mut state = deployed::state(&[&hpc.startup]);
    for (object, content) in [
        ("controller-script-ghpc_startup_sh", "# no-op"),
        ("login-front-script-ghpc_startup_sh", "echo hello"),
        ("nodeset-cpu-script-ghpc_nodeset_startup_sh", "# no-op"),
        ("nodeset-gpu-script-ghpc_nodeset_startup_sh", &hpc.startup.stub),
        ("nodeset-gpu-script-other_sh", "true"),
    ] {
        let attributes = json!({"name": format!("hpc-files/slurm-{object}"), "content": content});
        state["resources"].as_array_mut().unwrap().push(json!({
            "type": "google_storage_bucket_object",
            "name": "scripts",
            "instances": [{"attributes": attributes}],
        }));
    }
    hpc.fleet.author.write("hpc/setup/terraform.tfstate", state.to_string());
    let add = |name: &str, role: &str| {
        let vm = hpc.fleet.add_vm(name);
        vm.set_attribute("slurm_instance_role", role);
        vm.set_attribute("slurm_login_group", name);
        vm.set_label("slurm_nodeset", name);
        vm
    };
    add("head", "controller");
    add("front", "login");
    add("cpu", "compute");
    let gpu = add("gpu", "compute");
    assert_eq!(named(&hpc.run("wait hpc --timeout 0 --json").failure().json(), "silent"), ["gpu"]);

    let bundle = json!({"deployment": "hpc", "name": "startup"});
    hpc.fleet.report(&gpu, "succeeded", json!({"bundle": bundle, "digest": hpc.startup.digest}));
    hpc.run("wait hpc --timeout 0").success().says("no bootpack script: cpu, front, head");
    hpc.run("nodes hpc").success().says("0 silent");
    hpc.run("wait hpc --timeout 0 --instance head").failure();
    add("unknown", "compute");
    hpc.run("wait hpc --timeout 0").failure();
}

#[test]
fn diff_fills_in_the_values_of_the_modules_that_have_not_changed() {
    let hpc = Deployed::new();
    let unchanged = hpc.run("diff hpc b.yaml --exit-code").success();
    unchanged.never_says("placeholder").never_says("warning");
    (hpc.diff_after("use: [startup]", "settings: {startup_script: echo mine}").failure())
        .says("only Terraform can work out: vm");
    (hpc.diff_after("export: /data", "export: /home").failure())
        .says("+echo 10.0.0.2:/home")
        .never_says("mount.sh");
    hpc.diff_after("echo gpu", "echo tpu").failure().says("+echo tpu");
    hpc.diff_after("region: r", "region: r, bucket_viewers: [allUsers]").failure().says("allUsers");
    for (from, to) in [
        ("servers[0].ip", "servers[1].ip"),
        ("size_gb: 1024", "size_gb: 2048"),
        ("size_gb: 1024, ", ""),
        ("[\"a\"]", "[\"b\"]"),
        ("mtu: 1500", "mtu: 8896"),
        ("region: r", "region: s"),
    ] {
        hpc.diff_after(from, to).failure().says("+echo __placeholder.share.servers__");
    }
    let added = "  - {id: more, source: ./bootpack, settings: {install_cloud_ops_agent: true}}\n- group: compute";
    hpc.diff_after("- group: compute", added).failure().says("hpc/more");

    // What counts is what was published, and not what the folder holds now.
    hpc.fleet.author.write("hpc/_modules/mount.sh", "echo newer");
    hpc.diff_after("b", "b").failure().says("+echo newer");
}

#[test]
fn publish_refuses_what_terraform_has_deployed() {
    let hpc = Deployed::new();
    let buckets = hpc.fleet.cloud.bucket_names();
    let given = "--vars project_id=demo --set share.mount_runner=[] --set share.servers=[{ip:\t1}]";
    let publish = format!("publish b.yaml {given}");
    hpc.run("publish hpc").failure().says("is a deployment");
    hpc.run(&publish)
        .failure()
        .says("`gcluster deploy -w b.yaml`")
        .says("stub hpc --module startup");
    fs::rename(hpc.fleet.author.path("hpc"), hpc.fleet.author.path("elsewhere")).unwrap();
    hpc.run(&publish).failure().says("gs://hpc-startup-scripts-0000/hpc/startup");
    assert_eq!(hpc.fleet.cloud.bucket_names(), buckets);
    hpc.run(&format!("{publish} --store copy")).success();
    hpc.run(&format!("{publish} --vars deployment_name=other")).success();
}

#[test]
fn a_deployment_of_the_real_gcluster_is_read_without_its_buckets() {
    let Some(folder) = tools::shared("deployment") else { return };
    let fleet = Fleet::new();
    let run = |args: &[&str]| Finished::of(fleet.author.command(args).current_dir(&folder));
    run(&["stub", "chem", "--module", "workstation"]).success().says("chem/workstation");
    run(&["plan", "chem"]).success().says("greet.sh").says("passed_startup_script.sh");
    run(&["inspect", "chem", "--module", "startup"]).success().says("/etc/motd");
    run(&["diff", "chem", "blueprint.yaml", "--exit-code"]).success();
    (run(&["diff", "chem", "blueprint.yaml", "--vars", "greeting=bye"]).success())
        .says("+echo bye from 10.0.0.2");
}
