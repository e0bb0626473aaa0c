//! The Terraform module under the real `terraform` and `tofu`.

mod deployment;
mod example;
mod toolkit;

use bootpack_bundle::Algorithm;
use bootpack_tests::{Upstream, author};
use deployment::Deployment;
use serde_json::json;

const OWN_BUCKET: &str = r#"project_id = "demo"
  deployment_name = "hpc"
  region = "us-central1"
"#;

/// As some of the Toolkit's modules do with the script that they are given.
const ASKS_FOR_NULL: &str = r#"resource "terraform_data" "user" {
  for_each = toset([
    for role in ["", "compute_", "controller_"] : role
    if module.startup["${role}startup_script"] != null
  ])
}"#;

fn writes(text: &str) -> String {
    format!(
        r#"runners = [{{ type = "shell", destination = "a.sh", content = "echo {text} >/out" }}]"#
    )
}

fn lifecycle_in_own_bucket(program: &str) {
    let Some(it) = Deployment::new(program) else { return };
    let settings = format!("{OWN_BUCKET}labels = {{ team = \"a\" }}\ndebug_file = \"stub.sh\"\n");
    it.configure(&(settings.clone() + &writes("one")));
    it.author.write("user.tf", ASKS_FOR_NULL);
    it.run(&["plan"]).success().never_says("assertion failed");
    assert!(it.cloud.bucket_names().is_empty());

    let first = it.apply();
    let [bucket] = &it.cloud.bucket_names()[..] else { panic!("not one bucket") };
    assert!(bucket.starts_with("hpc-startup-scripts-"), "{bucket}");
    let labels = &it.cloud.bucket(bucket).unwrap()["labels"];
    assert_eq!([&labels["team"], &labels["ghpc_module"]], ["a", "startup-script"]);
    assert_eq!(it.boot(&first["startup_script"]).read("/out"), "one\n");
    assert_eq!(first["compute_startup_script"], first["startup_script"]);
    assert_eq!(
        first["startup_script"],
        std::fs::read_to_string(it.author.path("stub.sh")).unwrap()
    );

    it.assert_nothing_to_do();
    let colleague = it.colleague();
    std::fs::remove_file(colleague.path("stub.sh")).unwrap();
    it.run_as(&colleague, &["plan", "-detailed-exitcode"]).success();
    assert!(!colleague.path(".config/bootpack").exists());

    it.configure(&(settings + &writes("two")));
    it.cloud.clear_requests();
    let plan = it.run(&["plan", "-out=saved"]).success().never_says("assertion failed");
    plan.says(&format!("~ \"runner:a.sh\" = {} ->", first["steps"]["runner:a.sh"]));
    assert!(it.cloud.requests().iter().all(|request| request.method == "GET"));
    std::fs::remove_dir_all(it.author.path(".terraform/bootpack")).unwrap();
    it.run(&["apply", "saved"]).success().never_says("assertion failed");
    let second = it.outputs();
    assert_eq!(it.boot(&second["startup_script"]).read("/out"), "two\n");
    assert_eq!(it.boot(&first["startup_script"]).read("/out"), "one\n");
    assert_eq!(first["public_key"], second["public_key"]);

    it.run(&["destroy", "-auto-approve"]).success();
    assert!(it.cloud.bucket_names().is_empty());
}

#[test]
fn terraform_applies_edits_and_destroys() {
    lifecycle_in_own_bucket("terraform");
}

#[test]
fn tofu_applies_edits_and_destroys() {
    lifecycle_in_own_bucket("tofu");
}

fn lifecycle_in_users_bucket(program: &str) {
    let Some(it) = Deployment::new(program) else { return };
    let [old, a, b] = ["old", "a", "b"].map(|name| format!("user:{name}@example.com"));
    it.cloud.create_bucket("theirs");
    it.cloud.add_binding("theirs", json!({"role": "roles/storage.objectViewer", "members": [old]}));
    it.cloud.put("gs://theirs/data", "kept");
    let configure = |viewers: &[&str], text| {
        let place = "gcs_bucket_path = \"gs://theirs/scripts/\"\nbundle_name = \"startup\"";
        it.configure(&format!("{place}\nbucket_viewers = {viewers:?}\n{}", writes(text)));
    };
    configure(&[&a, &b, &old], "one");
    let outputs = it.apply();
    assert_eq!(it.viewers("theirs"), [&*a, &*b, &*old]);

    let folder = outputs["bundle_folder"].as_str().unwrap();
    let lost =
        it.cloud.list(folder).into_iter().find(|url| url.ends_with("manifest.json")).unwrap();
    it.cloud.delete(&lost);
    let remedy = "-replace=module.startup.terraform_data.publish";
    it.run(&["plan"]).success().says("assertion failed").says(&lost).says(remedy);
    it.run(&["apply", "-auto-approve", remedy]).success().never_says("assertion failed");
    assert_eq!(it.boot(&outputs["startup_script"]).read("/out"), "one\n");

    let admin = author!(it.cloud.author_env());
    admin.run(&["lock", folder, "--reason", "exam week"]).success();
    configure(&[&b, &old], "one");
    it.apply();
    assert_eq!(it.viewers("theirs"), [&*b, &*old]);
    it.run(&["destroy", "-auto-approve"]).failure().says("exam week");
    it.run(&["plan"]).success().says("without changing any real infrastructure");
    configure(&[&b, &old], "two");
    it.run(&["plan"]).failure().says("exam week");

    admin.run(&["unlock", folder]).success();
    it.run(&["destroy", "-auto-approve"]).success();
    assert_eq!(it.viewers("theirs"), [old]);
    assert_eq!(it.cloud.get("gs://theirs/data").unwrap(), b"kept");
    assert_eq!(it.cloud.list("gs://theirs"), ["gs://theirs/data"]);
}

#[test]
fn terraform_keeps_viewers_restores_objects_and_obeys_a_lock() {
    lifecycle_in_users_bucket("terraform");
}

#[test]
fn tofu_keeps_viewers_restores_objects_and_obeys_a_lock() {
    lifecycle_in_users_bucket("tofu");
}

#[test]
fn late_and_large_content_reaches_each_role() {
    let Some(it) = Deployment::new("terraform") else { return };
    let large = "0123456789 $'é\n".repeat(300_000);
    it.author.write("large.txt", &large);
    it.author.write("small.txt", "from a source");
    let late = |text| format!("resource \"terraform_data\" \"late\" {{ input = \"{text}\" }}");
    it.author.write("late.tf", late("ada"));
    it.configure(&format!(
        r#"{OWN_BUCKET}
  bundle_role = "login"
  bundle_stage = "image"
  bucket_viewers = ["user:${{terraform_data.late.output}}@example.com"]
  runners = [
    {{ type = "data", destination = "/large", content = file("large.txt"), roles = "compute" }},
    {{ type = "data", destination = "/small", source = "small.txt", roles = "controller,login" }},
    {{ type = "shell", destination = "a", content = "echo $A$1 >/late", stage = "boot",
       env = jsonencode({{ A = terraform_data.late.output }}), argv = jsonencode([1]) }},
  ]"#
    ));
    let outputs = it.apply();
    let has = |script: &serde_json::Value| {
        let machine = it.boot(script);
        ["/large", "/small", "/late"].map(|path| machine.exists(path).then(|| machine.read(path)))
    };
    let (small, late_text) = (Some("from a source".to_owned()), Some("ada1\n".to_owned()));
    assert!(has(&outputs["compute_startup_script"]) == [Some(large), None, late_text.clone()]);
    let with_small = [None, small.clone(), late_text];
    assert_eq!(has(&outputs["controller_startup_script"]), with_small);
    assert_eq!(has(&outputs["startup_scripts_by_role"]["login"]), with_small);
    assert_eq!(has(&outputs["startup_script"]), [None, small, None]);
    it.assert_nothing_to_do();

    it.author.write("late.tf", late("bob"));
    it.run(&["plan"]).success().never_says("configs_bucket[0] must be replaced").never_says("0123");
}

#[test]
fn a_saved_plan_with_a_kms_key_applies_after_its_token_has_expired() {
    let Some(it) = Deployment::new("terraform") else { return };
    let key = it.cloud.add_kms_key("key", Algorithm::P256);
    let content = writes("${terraform_data.late.output}");
    it.configure(&format!("{OWN_BUCKET}signing_key = \"{key}\"\n{content}"));
    // A first plan, and a later one in which a setting is unknown.
    for text in ["one", "two"] {
        it.author.write(
            "late.tf",
            format!("resource \"terraform_data\" \"late\" {{ input = \"{text}\" }}"),
        );
        it.run(&["plan", "-out=saved"]).success();
        it.cloud.expire_tokens();
        it.run(&["apply", "saved"]).success();
    }
    assert_eq!(it.boot(&it.outputs()["startup_script"]).read("/out"), "two\n");
}

#[test]
fn remote_sources_are_fetched_once_and_a_later_plan_needs_no_server() {
    let Some(it) = Deployment::new("terraform") else { return };
    let upstream = Upstream::start();
    it.author.write("top/file", "from the archive");
    let archive = it.author.program("tar").args(["cz", "top"]).output().unwrap().stdout;
    let (archive, script) =
        (upstream.put("/a.tgz", archive), upstream.put("/install.sh", "cp file /tmp/out"));
    let runners = format!(
        r#"runners = [
    {{ type = "data", destination = "/opt/a", source = "{archive}", unpack = true, strip = 1 }},
    {{ type = "shell", destination = "i.sh", source = "{script}", user = "daemon", cwd = "/opt/a", watch = "/opt/a" }},
  ]"#
    );
    it.configure(&format!("{OWN_BUCKET}{runners}"));
    it.run(&["apply", "-auto-approve"]).failure().says("bootpack pin");

    it.author.write("to-pin/runners.tfvars", &runners);
    it.author.run(&["pin", "to-pin/runners.tfvars"]).success();
    it.configure(&format!("{OWN_BUCKET}pins_file = \"to-pin/bootpack.pins.json\"\n{runners}"));
    let script = it.apply()["startup_script"].take();
    assert_eq!(upstream.take_requests(), ["/a.tgz", "/install.sh"]);

    drop(upstream);
    assert_eq!(it.boot(&script).read("/tmp/out"), "from the archive");
    std::fs::remove_dir_all(it.author.path(".cache/bootpack")).unwrap();
    it.assert_nothing_to_do();
}

/// As the Toolkit's modules for Spack and Ramble do, which set no `force_destroy`.
#[test]
fn a_bucket_that_the_blueprint_made_can_be_destroyed() {
    let Some(it) = Deployment::new("terraform") else { return };
    let bucket = "resource \"google_storage_bucket\" \"made\" {\nname = \"made\"\nproject = \"demo\"\nlocation = \"US\"\n}";
    it.author.write("bucket.tf", bucket);
    let settings = "gcs_bucket_path = \"gs://${google_storage_bucket.made.name}\"
        bucket_viewers = [\"user:ada@example.com\"]";
    for text in ["one", "two"] {
        it.configure(&format!("{settings}\n{}", writes(text)));
        it.apply();
    }
    let manifests =
        it.cloud.list("gs://made").into_iter().filter(|it| it.ends_with("manifest.json"));
    assert_eq!(manifests.count(), 2);
    it.run(&["destroy", "-auto-approve"]).success();
    assert!(it.cloud.bucket_names().is_empty());
    assert_eq!(it.author.path(".cache/bootpack").read_dir().unwrap().count(), 0);
}

#[test]
fn a_first_plan_shows_errors_and_warnings() {
    let Some(it) = Deployment::new("terraform") else { return };
    let runner = r#"runners = [{ type = "bash", destination = "a.sh", content = "x" }]"#;
    it.configure(&format!("{OWN_BUCKET}install_docker = true\n{runner}"));
    it.run(&["plan"])
        .failure()
        .says("`install_docker` was removed")
        .says(r#"runner "a.sh": `type`"#);
    it.configure(&format!("{OWN_BUCKET}http_proxy = \"http://me:hunter2@proxy:3128\""));
    it.run(&["plan"]).success().says("every viewer").never_says("hunter2");
    it.configure("");
    it.run(&["plan"]).failure().says("Set project_id, deployment_name and region");

    it.author.write("late.tf", r#"resource "terraform_data" "late" { input = "abc" }"#);
    it.configure(r#"gcs_bucket_path = "${terraform_data.late.output}/scripts""#);
    it.run(&["plan"]).success().never_says("configs_bucket");

    let mut call = it.author.command(&["terraform", "check"]);
    let query = br#"{"version": "99.0.0", "settings": "{}"}"#;
    bootpack_tests::Finished::with_input(&mut call, query).failure().says("is version 99.0.0");
}

/// The earlier module here has only the Toolkit's resource addresses.
#[test]
fn a_live_deployment_switches_without_losing_bucket_objects_or_viewers() {
    let Some(it) = Deployment::new("terraform") else { return };
    it.author.write("earlier/main.tf", include_str!("earlier_module.tf"));
    it.author.write("main.tf", it.root_module("./earlier", ""));
    it.init(&it.author);
    it.run(&["apply", "-auto-approve"]).success();
    let buckets = it.cloud.bucket_names();

    it.configure(&format!("{OWN_BUCKET}{}", writes("one")));
    it.init(&it.author);
    assert_eq!(it.boot(&it.apply()["startup_script"]).read("/out"), "one\n");
    assert_eq!(it.cloud.bucket_names(), buckets);
    assert_eq!(it.viewers(&buckets[0]), ["user:old@example.com"]);
    assert!(it.cloud.get(&format!("gs://{}/old.sh", buckets[0])).is_some());
    it.assert_nothing_to_do();

    // Someone with credentials of their own is stopped even by a lock made after their plan.
    it.run(&["plan", "-destroy", "-out=saved"]).success();
    let folder = it.outputs()["bundle_folder"].as_str().unwrap().to_owned();
    author!(it.cloud.author_env()).run(&["lock", &folder, "--reason", "exam week"]).success();
    let it = it.with_own_credentials();
    it.run(&["apply", "saved"]).failure().says("exam week");
    assert_eq!(it.cloud.bucket_names(), buckets);
}
