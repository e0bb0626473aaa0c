//! `migrate --toolkit`, on a small stand-in for the Toolkit. `rig_terraform` applies the real one.

use std::fs;

use bootpack_tests::{Author, Finished, author};
use serde_json::json;

const MIGRATE: [&str; 5] = ["migrate", "--toolkit", "checkout", "--into", "the copy"];
const VARIABLES: &str = "checkout/modules/scripts/startup-script/variables.tf";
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
"#;

fn with_checkout() -> Author {
    let author = author!();
    author.write(VARIABLES, "variable \"docker\" {\n  type = object({ enabled = bool })\n}\n");
    author.write("checkout/modules/scripts/startup-script/files/old.sh", "old");
    author.write("checkout/community/modules/new/thing/main.tf", CALLER);
    author.write("checkout/community/modules/new/thing/metadata.yaml", "spec:\n  a: b\n");
    let plain = "module \"s\" {\n  source = \"../../scripts/startup-script\"\n}\n";
    author.write("checkout/common.tf", plain);
    author.write("checkout/modules/jobs/job/metadata.yaml", "ghpc:\n  inject_module_id: job_id\n");
    sh(&author, "ln -s $PWD/checkout/common.tf checkout/modules/jobs/job/main.tf");
    author.write("checkout/modules/network/vpc/main.tf", "not even HCL {");
    author.write("checkout/modules/network/vpc/terraform.tfstate", "secret");
    author.write("checkout/my-deployment/key.json", "secret");
    author
}

#[track_caller]
fn sh(author: &Author, script: &str) -> String {
    Finished::of(author.program("bash").args(["-ec", script])).success().stdout
}

fn checksums(author: &Author) -> String {
    sh(
        author,
        "find checkout -printf '%p %T@\\n' | sort; find checkout -type f | sort | xargs sha256sum",
    )
}

#[test]
fn the_copy_is_a_tagged_repository_whose_callers_have_their_own_names() {
    let author = with_checkout();
    let before = checksums(&author);
    // The user's own settings would stop a commit.
    author.write(".gitconfig", "[commit]\ngpgsign = true\n[tag]\ngpgsign = true\n");

    let copy = author.run(&[&MIGRATE[..], &["--json"]].concat()).success().json()["toolkit"].take();

    assert_eq!(checksums(&author), before);
    let callers = json!([
        {"module": "modules/jobs/job", "named_by_id": false, "force_destroyed": []},
        {"module": "community/modules/new/thing", "named_by_id": true, "force_destroyed": ["scripts"]},
    ]);
    assert_eq!(copy["callers"], callers);
    let (url, tag) = (copy["url"].as_str().unwrap(), copy["version"].as_str().unwrap());
    sh(&author, &format!("git clone -q --depth 1 --branch {tag} {} clone", &url["git::".len()..]));
    let read = |name: &str| fs::read_to_string(author.path("clone").join(name)).unwrap();
    assert!(read("modules/scripts/startup-script/main.tf").contains("\"bootpack\""));
    assert_eq!(sh(&author, "grep -rlx 'secret\\|old' clone || true"), "");
    let thing = read("community/modules/new/thing/main.tf");
    assert_eq!(thing.matches("force_destroy = true").count(), 1);
    assert!(thing.contains(r#", "first"])"#) && thing.contains(r#", "second", count.index])"#));
    let metadata = read("community/modules/new/thing/metadata.yaml");
    assert_eq!(metadata, "spec:\n  a: b\nghpc:\n  inject_module_id: bootpack_module_id\n");
    assert!(read("modules/jobs/job/metadata.yaml").contains("job_id"));
}

#[test]
fn a_changed_checkout_gets_a_new_tag_and_the_old_one_stays() {
    let author = with_checkout();
    let first = author.run(&MIGRATE).success().says("toolkit_modules_url: ").stdout;
    assert_eq!(author.run(&MIGRATE).success().stdout, first);
    author.write("checkout/modules/network/vpc/main.tf", "changed");
    assert_ne!(author.run(&MIGRATE).success().stdout, first);
    assert_eq!(
        sh(&author, "cd 'the copy'; git tag | wc -l; cat modules/network/vpc/main.tf"),
        "2\nchanged"
    );

    author.write("the copy/modules/network/vpc/main.tf", "mine");
    author.run(&MIGRATE).failure().says("has changes that bootpack did not make");
    sh(&author, "cd 'the copy'; git -c user.name=a -c user.email=a@x.test commit -qam mine");
    author.run(&MIGRATE).failure().says("has changes that bootpack did not make");
    assert_eq!(sh(&author, "cat 'the copy/modules/network/vpc/main.tf'"), "mine");
}

#[test]
fn a_blueprint_is_pointed_at_the_copy_and_keeps_its_sources() {
    let author = with_checkout();
    let modules = "deployment_groups:\n- group: g\n  modules:
  - {id: a, source: modules/scripts/startup-script, settings: {bundle_name: a}}
  - {id: vm, source: modules/compute/vm-instance, use: [a]}\n";
    let path = author.write("b.yaml", format!("blueprint_name: b\n{modules}"));
    let lines = author.run(&MIGRATE).success().stdout;

    author.run(&[&MIGRATE[..], &["b.yaml", "--write"]].concat()).success().never_says("unsigned");

    assert_eq!(fs::read_to_string(path).unwrap(), format!("blueprint_name: b\n{lines}{modules}"));
    assert_eq!(author.run(&["migrate", "b.yaml", "--write"]).success().stdout, "");
    assert!(!author.path("bootpack").exists());
}

#[test]
fn a_toolkit_that_it_does_not_understand_is_refused_before_anything_is_made() {
    let caller = "checkout/modules/a/b/main.tf";
    for (file, text, cause) in [
        (VARIABLES, "variable \"install_podman\" {}", "has the input install_podman, which"),
        (
            VARIABLES,
            "variable \"docker\" { type = object({ rootless = bool }) }",
            "docker.rootless",
        ),
        (VARIABLES, "output \"login_startup_script\" {}", "the output login_startup_script"),
        (VARIABLES, "variable {", "variables.tf cannot be parsed"),
        (
            caller,
            "module \"s\" { source = \"x.test/t//modules/scripts/startup-script?ref=v1\" }",
            "by a URL",
        ),
        (
            caller,
            "locals { a = \"${path.module}/../../scripts/startup-script/files/old.sh\" }",
            "uses a file",
        ),
        (
            "checkout/modules/a/b/main.tf.json",
            "{\"source\": \"../../scripts/startup-script\"}",
            "from JSON",
        ),
    ] {
        let author = with_checkout();
        author.write(file, text);
        author.run(&MIGRATE).failure().says(cause).says("[toolkit-not-understood]");
        assert!(!author.path("the copy").exists());
    }
    let author = with_checkout();
    author.write("full/file", "");
    for (toolkit, into, cause) in [
        ("missing", "new", "cannot find the Toolkit's checkout"),
        ("full", "new", "it has no modules/scripts/startup-script"),
        ("checkout", "full", "neither an empty folder nor a copy"),
        ("checkout", "checkout/new", "outside the checkout"),
    ] {
        author.run(&["migrate", "--toolkit", toolkit, "--into", into]).failure().says(cause);
    }
}
