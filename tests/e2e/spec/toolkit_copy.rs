//! `migrate --toolkit`, mostly on a small stand-in for the Toolkit. `rig_terraform` applies the real one.

use std::fs;

use bootpack_tests::{Author, Finished, author, tools};
use serde_json::json;

const MIGRATE: [&str; 7] =
    ["migrate", "site/b.yaml", "--toolkit", "checkout", "--into", "the copies", "--write"];
const VARIABLES: &str = "checkout/modules/scripts/startup-script/variables.tf";
const THING: &str = "checkout/community/modules/new/thing/main.tf";
const CALLER: &str = r#"locals { where = "gs://${google_storage_bucket.scripts.name}" }
resource "google_storage_bucket" "scripts" {
  name = "scripts"
}
resource "google_storage_bucket" "results" {
  name = "results"
}
module "first" {
  source          = "../../../../modules/scripts/startup-script"
  gcs_bucket_path = local.where
}
module "second" {
  count  = 2
  source = "./../../../../modules/scripts/startup-script/"
}
module "job" {
  source = "../../../../modules/jobs/job"
}
"#;
const BLUEPRINT: &str = "blueprint_name: b
deployment_groups:
- group: g
  modules:
  - {id: a, source: modules/scripts/startup-script, settings: {signing_key: $(vars.key)}}
  - {id: thing, source: community/modules/new/thing}
  - {id: vm, source: modules/compute/vm-instance, use: [a]}
  - {id: net, source: modules/network/vpc}
";

fn with_checkout() -> Author {
    let author = author!();
    author.write(VARIABLES, "# startup-script/v1.95.0\nvariable \"docker\" {}\n");
    author.write("checkout/modules/scripts/startup-script/files/old.sh", "old");
    author.write(THING, CALLER);
    author.write("checkout/community/modules/new/thing/metadata.yaml", "spec:\n  a: b\n");
    author.write("checkout/community/modules/new/thing/terraform.tfstate", "secret");
    let plain = "module \"s\" {\n  source = \"../../scripts/startup-script\"\n}\n";
    author.write("checkout/common.tf", plain);
    author.write("checkout/modules/jobs/job/metadata.yaml", "ghpc:\n  inject_module_id: job_id\n");
    author.write("checkout/modules/jobs/job/run.sh", "true");
    author.write("checkout/modules/compute/vm-instance/main.tf", plain);
    sh(&author, "cd checkout/modules/jobs/job; ln -s ../../../common.tf main.tf; chmod +x run.sh");
    author.write("checkout/modules/network/vpc/main.tf", "");
    author.write("checkout/modules/network/unused/main.tf", "not even HCL {");
    author.write("site/b.yaml", BLUEPRINT);
    author
}

#[track_caller]
fn sh(author: &Author, script: &str) -> String {
    Finished::of(author.program("bash").args(["-ec", script])).success().stdout
}

fn read(author: &Author, name: &str) -> String {
    fs::read_to_string(author.path(name)).unwrap()
}

fn checksums(author: &Author, folder: &str) -> String {
    let script = "find . -printf '%p %T@\\n' | sort; find . -type f -exec sha256sum {} + | sort";
    sh(author, &format!("cd {folder}; {script}"))
}

/// Every local source in the copies must lead to a folder in the same copy.
fn assert_self_contained(author: &Author, copies: &str) {
    let script = r#"for copy in "$PWD"/*; do
        grep -rE '^ *source *= "\.' --include='*.tf' "$copy" | while IFS=: read -r file line; do
          source=${line#*\"}
          [[ $(realpath -e "${file%/*}/${source%\"}") == "$copy"/* ]] || echo "$file: $line"
        done
      done"#;
    assert_eq!(sh(author, &format!("cd '{copies}'; {script}")), "");
}

#[test]
fn the_callers_in_use_become_self_contained_copies() {
    let author = with_checkout();
    let before = checksums(&author, ".");
    author.run(&MIGRATE[..6]).success().says("--write also writes");
    assert_eq!(checksums(&author, "."), before);
    let before = checksums(&author, "checkout");

    let result = author.run(&[&MIGRATE[..], &["--json"]].concat()).success().json();

    assert_eq!(checksums(&author, "checkout"), before);
    let callers = json!([
        {"module": "community/modules/new/thing", "source": "../the copies/thing", "named_by_id": true},
        {"module": "modules/compute/vm-instance", "source": "../the copies/vm-instance", "named_by_id": false},
    ]);
    assert_eq!(result["toolkit"]["callers"], callers);
    assert_self_contained(&author, "the copies");
    assert_eq!(sh(&author, "grep -rlx 'secret\\|old' 'the copies' || true"), "");
    let in_thing = |name: &str| read(&author, &format!("the copies/thing/{name}"));
    assert!(in_thing("toolkit/modules/scripts/startup-script/main.tf").contains("\"bootpack\""));
    let thing = in_thing("main.tf");
    assert!(!thing.contains("force_destroy"));
    assert_eq!(thing.matches("ignore_changes = [name]").count(), 1);
    assert!(thing.contains(r#", "first"])"#) && thing.contains(r#", "second", count.index])"#));
    for name in [
        "signing_key",
        "compile_playbooks",
        "pins_file",
        "script_downloads",
        "live_hosts",
        "record_to",
    ] {
        let passed_on = format!("{name} = var.{name}");
        assert_eq!(thing.matches(&passed_on).count(), 3);
        assert!(in_thing("toolkit/modules/jobs/job/main.tf").contains(&passed_on));
    }
    let metadata = "spec:\n  a: b\nghpc:\n  inject_module_id: bootpack_module_id\n";
    assert_eq!(in_thing("metadata.yaml"), metadata);
    sh(&author, "'the copies/thing/toolkit/modules/jobs/job/run.sh'");

    let blueprint = read(&author, "site/b.yaml");
    assert!(blueprint.contains("\"../the copies/thing\"") && blueprint.contains("network/vpc"));
    assert_eq!(blueprint.matches("signing_key: $(vars.key)").count(), 3);
    (author.run(&["check", "site/b.yaml"]).success())
        .says("arrives directly at vm (from a)")
        .never_says("unsigned");
}

#[test]
fn copies_follow_the_checkout_unless_someone_has_changed_them() {
    let author = with_checkout();
    author.write("checkout/community/modules/new/thing/gone.tf", "# old");
    author.run(&MIGRATE).success().never_says("unsigned").never_says("The key");
    author.run(&MIGRATE).success().never_says("Wrote");

    author.write(THING, format!("# Newer.\n{CALLER}"));
    sh(&author, "rm checkout/community/modules/new/thing/gone.tf");
    author.write("the copies/thing/notes.txt", "mine");
    author.run(&MIGRATE).success().says("needs no edit");
    assert!(read(&author, "the copies/thing/main.tf").starts_with("# Newer."));
    assert!(!author.path("the copies/thing/gone.tf").exists());
    assert_eq!(read(&author, "the copies/thing/notes.txt"), "mine");

    author.write("the copies/thing/main.tf", "mine");
    author.run(&MIGRATE).failure().says("changes that bootpack did not make");
    assert_eq!(read(&author, "the copies/thing/main.tf"), "mine");
}

#[test]
fn a_blueprint_leaves_the_git_copy_and_keeps_a_version_of_its_own() {
    let migrated = |version: &str| {
        let author = with_checkout();
        let lines = format!("toolkit_modules_url: x.test/t\ntoolkit_modules_version: {version}\n");
        author.write("site/b.yaml", lines + BLUEPRINT);
        let advice = author.run(&MIGRATE[..2]).success().stderr;
        let run = author.run(&MIGRATE).success();
        (advice, run, read(&author, "site/b.yaml"))
    };
    let fresh = with_checkout();
    fresh.run(&MIGRATE).success();

    let (advice, _, converted) = migrated("v1.95.0-bootpack-0.2.0-00");
    assert!(advice.contains("To leave it, add `--toolkit"));
    assert_eq!(converted, read(&fresh, "site/b.yaml").replace("bundle_name: a, ", ""));

    let (_, run, older) = migrated("v1.90.0");
    run.says("vm keeps the Toolkit's unsigned script");
    assert!(older.contains("v1.90.0") && !older.contains("the copies"));
    let (.., same) = migrated("v1.95.0");
    assert!(same.contains("v1.95.0") && same.contains("the copies"));
}

#[test]
fn a_toolkit_that_it_does_not_understand_is_refused_before_anything_is_made() {
    let with_caller = |line: &str| format!("{CALLER}{line}");
    let by_url = "module \"s\" { source = \"x.test/t//modules/scripts/startup-script?ref=v1\" }";
    let rootless = "variable \"docker\" { type = object({ rootless = bool }) }";
    for (file, text, cause) in [
        (VARIABLES, "variable \"install_podman\" {}", "has the input install_podman, which"),
        (VARIABLES, rootless, "docker.rootless"),
        (VARIABLES, "output \"login_startup_script\" {}", "the output login_startup_script"),
        (VARIABLES, "variable {", "variables.tf cannot be parsed"),
        (THING, by_url, "by a URL"),
        (THING, "module \"s\" { source = \"../../../../../x\" }", "outside the checkout"),
        (THING, &with_caller("locals { a = \"${path.module}/../old.sh\" }"), "uses a file"),
        (THING, &with_caller("variable \"signing_key\" {}"), "an input of its own"),
        (&format!("{THING}.json"), "{\"module\": {}}", "from JSON"),
    ] {
        let author = with_checkout();
        author.write(file, text);
        author.run(&MIGRATE).failure().says(cause).says("[toolkit-not-understood]");
        assert!(!author.path("the copies").exists() && !author.path("site/bootpack").exists());
    }
    let author = with_checkout();
    author.write("full/thing/file", "");
    for (toolkit, into, cause) in [
        ("missing", "new", "cannot find the Toolkit's checkout"),
        ("full", "new", "it has no modules/scripts/startup-script"),
        ("checkout", "full", "files or changes that bootpack did not make"),
        ("checkout", "checkout/modules/compute", "outside the checkout's modules"),
    ] {
        let args = ["migrate", "site/b.yaml", "--toolkit", toolkit, "--into", into];
        author.run(&args).failure().says(cause);
    }
}

#[test]
fn every_example_of_the_real_toolkit_migrates() {
    let Some(checkout) = tools::toolkit() else { return };
    let checkout = checkout.to_str().unwrap();
    let author = author!();
    let copy =
        format!("cp -r '{checkout}/examples' .; cp -r '{checkout}/community/examples' community");
    let list = "grep -rl scripts/startup-script --include='*.yaml' examples community";
    let blueprints = sh(&author, &format!("{copy}; {list}"));
    assert!(blueprints.lines().count() >= 30);
    for blueprint in blueprints.lines() {
        let args = ["migrate", blueprint, "--toolkit", checkout, "--into", "copies", "--write"];
        author.run(&args).success().never_says("unsigned").never_says("Fix ");
        author.run(&args).success().never_says("Wrote");
        author.run(&["check", blueprint]).success().never_says("wrapped by the Toolkit");
    }
    assert_self_contained(&author, "copies");
}
