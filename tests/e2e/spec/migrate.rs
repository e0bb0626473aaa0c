//! `migrate BLUEPRINT`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use bootpack_tests::{Author, Finished, author};

use crate::run_on;

const THEIRS: &str = "modules/scripts/startup-script";

fn blueprint(modules: &str) -> String {
    format!("blueprint_name: b\nvars:\n  deployment_name:\ndeployment_groups:\n- group: g\n  modules:\n{modules}")
        .replace("THEIRS", THEIRS)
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
    let author = author!();
    author.write("b.yaml", &before);
    let preview = author.run(&["migrate", "b.yaml"]).success();
    preview.says("+        bundle_stage: image\n").says("The key: ").says("Pins: ");
    assert_eq!(fs::read_to_string(author.path("b.yaml")).unwrap(), before);
    assert!(!author.path("bootpack").exists());

    assert_eq!(migrate(&author, &before, &[]).0, after);
    assert!(author.path("bootpack/main.tf").is_file());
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
    let after = (before.replace(THEIRS, "./bootpack"))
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
  - {id: vm, source: modules/compute/vm-instance, use: [both]}
  - {id: image, source: modules/packer/custom-image, kind: packer, use: [both]}
  - {id: other, source: modules/packer/custom-image, kind: packer, use: [spack]}
",
    );
    let (after, run) = migrate(&author!(), &before, &["--source", "git::https://x.test/bootpack"]);
    assert_eq!(after, before.replace(&format!(": {THEIRS}"), ": \"git::https://x.test/bootpack\""));
    (run.says("fork is a fork or a copy").says("both to Packer (image) and to VMs (vm)"))
        .says("wraps the script for vm, other")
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
fn a_link_stays_a_link_and_the_file_keeps_its_mode() {
    let author = author!();
    let real = author.write("real.yaml", blueprint("  - {id: a, source: THEIRS}"));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, author.path("link.yaml")).unwrap();
    let result = author.run(&["migrate", "link.yaml", "--write", "--json"]).success().json();
    assert_eq!(result["written"][1], "link.yaml");
    assert!(author.path("link.yaml").is_symlink());
    assert!(fs::read_to_string(&real).unwrap().contains("./bootpack"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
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
