//! `migrate BLUEPRINT`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use bootpack_tests::{Author, Finished, author};

use crate::run_on;

const THEIRS: &str = "modules/scripts/startup-script";

fn blueprint(modules: &str) -> String {
    format!("blueprint_name: b\nvars:\n  deployment_name:\ndeployment_groups:\n- group: g\n  modules:\n{modules}")
        .replace("THEIRS", THEIRS)
}

const PINS: &str = "  pins_file: $(ghpc_stage(\"bootpack.pins.json\"))\n";

fn with_pins(blueprint: &str) -> String {
    blueprint.replace("vars:\n", &format!("vars:\n{PINS}"))
}

/// Returns the file and the first run. Also shows that the result passes `check`, and is final.
#[track_caller]
fn migrate(author: &Author, text: &str, flags: &[&str]) -> (String, Finished) {
    let path = author.write("b.yaml", text);
    let run = || author.run(&[&["migrate", "b.yaml", "--write"], flags].concat()).success();
    let (first, written) = (run(), fs::read_to_string(&path).unwrap());
    assert_eq!((run().stdout.as_str(), &fs::read_to_string(&path).unwrap()), ("", &written));
    author.run(&["check", "b.yaml"]).success();
    (written, first)
}

#[test]
fn it_switches_names_and_stages_each_module_and_keeps_the_rest() {
    let before = blueprint(
        "  # For the image.
  - id: bake   # first
    source: 'THEIRS'  # built in
    settings:
        runners: []
  - {id: boot, source: \"github.com/GoogleCloudPlatform/cluster-toolkit//THEIRS?ref=v1.90.0\"}
  - {id: image, source: modules/packer/custom-image, kind: packer, use: [bake]}
",
    );
    let after = blueprint(
        "  # For the image.
  - id: bake   # first
    source: './bootpack'  # built in
    settings:
        bundle_name: bake
        bundle_stage: image
        runners: []
  - {id: boot, source: \"./bootpack\", settings: {bundle_name: boot}}
  - {id: image, source: modules/packer/custom-image, kind: packer, use: [bake]}
",
    );
    let after = with_pins(&after);
    let author = author!();
    author.write("b.yaml", &before);
    let preview = author.run(&["migrate", "b.yaml"]).success();
    preview.says("+        bundle_stage: image\n").says("The key: ");
    author.run(&["migrate", "b.yaml"]).never_says("Pins: ").never_says("Fix ");
    assert_eq!(fs::read_to_string(author.path("b.yaml")).unwrap(), before);
    assert!(!author.path("bootpack").exists() && !author.path("bootpack.pins.json").exists());

    assert_eq!(migrate(&author, &before, &[]).0, after);
    assert!(
        author.path("bootpack/main.tf").is_file() && author.path("bootpack.pins.json").is_file()
    );
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(migrate(&author, &windows(&before), &[]).0, windows(&after));
}

#[test]
fn modules_that_share_through_anchors_get_their_own_names_and_stages() {
    let before = blueprint(
        "  - &first
    id: a
    source: &source THEIRS
    settings: &common
      install_ansible: false
  - {id: b, source: *source, settings: *common}
  - {id: image, source: modules/packer/custom-image, kind: packer, use: [b]}
",
    );
    let after = (with_pins(&before).replace(THEIRS, "./bootpack"))
        .replace("&common\n", "&common\n      bundle_name: a\n")
        .replace("*common}", "{bundle_name: b, <<: *common, bundle_stage: image}}");
    let author = author!();
    assert_eq!(migrate(&author, &before, &[]).0, after);

    // A module that inherits all of another's settings has no place for its own.
    let (_, run) =
        migrate(&author, &(before.replace("[b]", "[a]") + "  - {<<: *first, id: c}\n"), &[]);
    run.says("Add `bundle_stage: \"image\"` to a, whose settings other modules share");
    for id in ["a", "b", "c"] {
        let expanded = author.run(&["expand", "b.yaml", "--module", id]).success().json();
        assert_eq!((&expanded["bundle_name"], expanded.get("bundle_stage")), (&id.into(), None));
    }
}

#[test]
fn what_it_cannot_decide_is_left_as_it_is_and_named() {
    let before = blueprint(
        "  - {id: fork, source: github.com/site/toolkit//THEIRS}
  - {id: both, source: THEIRS, settings: {bundle_name: mine}}
  - {id: spack, source: community/modules/scripts/spack-setup}
  - {id: vm, source: modules/compute/vm-instance, use: [both], settings: {metadata: {enable-guest-attributes: 'FALSE'}}}
  - {id: image, source: modules/packer/custom-image, kind: packer, use: [both]}
  - {id: other, source: modules/packer/custom-image, kind: packer, use: [spack]}
",
    );
    let (after, run) = migrate(&author!(), &before, &["--source", "git::https://x.test/bootpack"]);
    assert_eq!(
        after,
        with_pins(&before).replace(&format!(": {THEIRS}"), ": \"git::https://x.test/bootpack\"")
    );
    (run.says("fork is a fork or a copy").says("both to Packer (image) and to VMs (vm)"))
        .says("wraps the script for spack, vm")
        .says("other builds an image from a script that is made for booting VMs");
}

#[test]
fn base_and_compile_playbooks_are_offered_where_every_image_is_known() {
    let playbook = "[{hosts: all, tasks: [{debug: {msg: '{{ ansible_distribution }}'}}]}]";
    let before = blueprint(&format!(
        "  - id: known
    source: THEIRS
    settings:
      runners: [{{type: ansible-local, destination: a.yml, content: \"{playbook}\"}}]
  - {{id: unknown, source: THEIRS}}
  - id: image
    source: modules/packer/custom-image
    settings: {{source_image_family: ubuntu-2404-lts, image_family: $(vars.deployment_name)-gpu}}
  - id: built
    source: modules/compute/vm-instance
    use: [known]
    settings: {{instance_image: {{family: $(vars.deployment_name)-gpu}}}}
  - id: public
    source: modules/compute/vm-instance
    use: [known]
    settings: {{instance_image: {{family: rocky-linux-9}}}}
  - {{id: default, source: modules/compute/vm-instance, use: [unknown]}}
"
    ));
    let author = author!();
    let (after, run) = migrate(&author, &before, &[]);
    assert!(!after.contains("base"));
    run.says("known: `base: rocky@9,ubuntu@24.04`")
        .says("1 of 1 playbook")
        .never_says("unknown: `base");

    migrate(&author, &after, &["--accept-offers"]);
    author.run(&["plan", "b.yaml", "--module", "known"]).success().says("a.yml: compiled");
}

#[test]
fn a_link_stays_a_link_and_the_file_keeps_its_owner_and_mode() {
    let author = author!();
    let real = author.write("real.yaml", blueprint("  - {id: a, source: THEIRS}"));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    chown(&real, Some(1234), Some(5678)).unwrap();
    symlink(&real, author.path("link.yaml")).unwrap();
    let result = author.run(&["migrate", "link.yaml", "--write", "--json"]).success().json();
    assert_eq!(result["written"][2], "link.yaml");
    assert!(author.path("link.yaml").is_symlink());
    assert!(fs::read_to_string(&real).unwrap().contains("./bootpack"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    for name in ["real.yaml", "bootpack", "bootpack/main.tf", "bootpack.pins.json"] {
        let found = author.path(name).metadata().unwrap();
        assert_eq!((found.uid(), found.gid()), (1234, 5678), "{name}");
    }
}

#[test]
fn an_unfinished_module_is_finished_and_a_changed_one_stays() {
    let author = author!();
    let before = blueprint("  - {id: a, source: THEIRS}");
    migrate(&author, &before, &[]);
    let read = |name: &str| fs::read_to_string(author.path("bootpack").join(name)).unwrap();
    let whole = read("main.tf");
    author.write("bootpack/main.tf", &whole[..100]);
    fs::remove_file(author.path("bootpack/versions.tf")).unwrap();
    fs::remove_file(author.path("bootpack/bootpack-files.json")).unwrap();
    migrate(&author, &before, &[]);
    assert!(read("main.tf") == whole && read("versions.tf").contains("required_version"));

    author.write("bootpack/main.tf", "# mine");
    migrate(&author, &before, &[]).1.says("is not this release's module");
    fs::remove_file(author.path("bootpack/versions.tf")).unwrap();
    author.write("b.yaml", &before);
    author.run(&["migrate", "b.yaml", "--write"]).failure().says("[folder-in-use]");
    assert_eq!(read("main.tf"), "# mine");
}

/// The value that a module has for a setting after the migration.
fn setting(author: &Author, module: &str, name: &str) -> serde_json::Value {
    let args = ["expand", "b.yaml", "--module", module, "--set", "fs.mount_runner=[]"];
    author.run(&args).success().json()[name].take()
}

#[test]
fn ansible_stays_where_the_toolkit_installed_it_and_a_script_uses_it() {
    let calls = "{type: shell, destination: a.sh, content: ansible-pull -U x}";
    let modules = format!(
        "  - {{id: fs, source: modules/file-system/filestore}}
  - {{id: docker, source: THEIRS, settings: {{docker: {{enabled: true}}, runners: [$(fs.mount_runner), {calls}]}}}}
  - id: ssh
    source: THEIRS
    settings:
      configure_ssh_host_patterns: ['*']
      runners: [{{type: data, destination: /etc/cron.daily/a, source: job.sh}}]
  - {{id: refused, source: THEIRS, settings: {{docker: {{enabled: false}}}}}}
  - {{id: bake, source: THEIRS, settings: {{local_ssd_filesystem: {{mountpoint: /ssd}}}}}}
  - {{id: image, source: modules/packer/custom-image, use: [bake]}}
"
    );
    let author = author!();
    author.write("job.sh", "/usr/local/ghpc-venv/bin/python3 -V");
    let with_ansible = |ids: [&'static str; 4]| {
        Vec::from_iter(ids.into_iter().filter(|id| setting(&author, id, "install_ansible") == true))
    };
    migrate(&author, &blueprint(&modules), &[]);
    assert_eq!(with_ansible(["docker", "ssh", "refused", "bake"]), ["docker", "ssh"]);

    // The Toolkit gave this one no Ansible, so it counts on the image's.
    let boot = format!("  - {{id: boot, source: THEIRS, settings: {{runners: [{calls}]}}}}\n");
    migrate(&author, &blueprint(&(modules + &boot)), &[]);
    assert_eq!(with_ansible(["docker", "boot", "refused", "bake"]), ["docker", "bake"]);
}

#[test]
fn arm_machines_give_the_architecture() {
    let before = blueprint(
        "  - {id: fs, source: modules/file-system/filestore}
  - {id: arm, source: THEIRS}
  - {id: mixed, source: THEIRS}
  - {id: a, source: modules/compute/vm-instance, use: [arm], settings: {machine_type: c4a-standard-4}}
  - {id: b, source: modules/compute/vm-instance, use: [arm], settings: {instance_image: {family: debian-12-arm64}}}
  - {id: c, source: modules/compute/vm-instance, use: [mixed], settings: {machine_type: t2a-standard-4}}
  - {id: d, source: modules/compute/vm-instance, use: [mixed]}
",
    );
    let author = author!();
    let (after, run) = migrate(&author, &before, &[]);
    assert_eq!(after.matches("constraints: arch=arm64").count(), 1);
    assert!(!setting(&author, "arm", "constraints").is_null());
    if cfg!(target_arch = "x86_64") {
        run.says("cannot boot the Arm machines of a, b, c.");
    }
}

#[test]
fn guest_attributes_are_turned_on_beside_the_metadata_that_a_machine_has() {
    const ON: &str = "enable-guest-attributes: \"TRUE\"";
    let merged =
        |with: &str| format!("'$(merge({{\"enable-guest-attributes\" = \"TRUE\"}}, {with}))'");
    let modules = "  - {id: a, source: THEIRS}
  - {id: own, source: modules/compute/vm-instance, use: [a], settings: {metadata: {k: v}}}
  - {id: given, source: modules/compute/vm-instance, use: [a], settings: {metadata: $(own.extra)}}
  - {id: other, source: modules/compute/vm-instance}
  - {id: nodes, source: community/modules/compute/schedmd-slurm-gcp-v6-nodeset}
  - {id: partition, source: community/modules/compute/schedmd-slurm-gcp-v6-partition}
  - {id: head, source: community/modules/scheduler/schedmd-slurm-gcp-v6-controller, use: [a]}
  - {id: unknown, source: ./site/machine, use: [a]}
";
    let author = author!();
    let (after, run) = migrate(&author, &blueprint(modules), &[]);
    assert!(after.contains(&format!("{{metadata: {{{ON}, k: v}}}}")), "{after}");
    assert!(after.contains(&format!("{{metadata: {}}}", merged("own.extra"))), "{after}");
    assert!(after.contains(&format!("nodeset, settings: {{metadata: {{{ON}}}}}")), "{after}");
    assert_eq!(after.matches("enable-guest-attributes").count(), 4);
    run.says("to see the VMs of unknown, set");

    let shared = blueprint(modules).replace("vars:\n", "vars:\n  metadata: {k: v}\n");
    assert_eq!(migrate(&author, &shared, &[]).0.matches(&merged("vars.metadata")).count(), 2);
}

#[test]
fn bad_input_is_refused_and_nothing_is_written() {
    let many: String = (0..201).map(|n| format!("  - {{id: m{n}, source: THEIRS}}\n")).collect();
    for (text, cause) in [
        ("runners: []".to_owned(), "is no blueprint"),
        (String::new(), "is no blueprint"),
        (blueprint("  - {id: a, source: THEIRS"), "invalid YAML"),
        (blueprint("  - {source: THEIRS}"), "needs an `id`"),
        (blueprint(&many), "more than 200"),
        ("#".repeat(5 << 20), "over the limit of 4"),
    ] {
        run_on("migrate", "b.yaml", text, &["--write"]).failure().says(cause);
    }
    let (author, text) = (author!(), blueprint("  - {id: a, source: THEIRS}"));
    author.write("b.yaml", &text);
    author.write("bootpack", "the program");
    author.run(&["migrate", "b.yaml", "--write"]).failure().says("[folder-in-use]");
    assert_eq!(fs::read_to_string(author.path("b.yaml")).unwrap(), text);
    author.run(&["migrate", "-", "--write"]).failure().says("needs a blueprint that is a file");
}
