//! Whole blueprints: expressions, open values and wiring.

use bootpack_tests::author;
use serde_json::{Value, json};

use crate::{check, expand, problems, run_on};

/// `vars` and `settings` are YAML flow mappings, on lines 2 and 10.
fn blueprint(vars: &str, settings: &str) -> String {
    format!(
        "blueprint_name: test
vars: {vars}
deployment_groups:
- group: primary
  modules:
  - id: home-fs
    source: modules/file-system/filestore
  - id: startup
    source: modules/scripts/startup-script
    settings: {settings}
"
    )
}

fn with_content(vars: &str, content: &str) -> String {
    let runners = json!([{"type": "data", "destination": "/x", "content": content}]);
    blueprint(vars, &format!("{{runners: {runners}}}"))
}

#[test]
fn deep_expressions_are_refused_and_wide_ones_are_read() {
    let too_deep = |vars: &str, written: &str| {
        check(&with_content(vars, written)).failure().says("deeper than the limit of 256 levels")
    };
    for splat in [".*", "[*]"] {
        too_deep("{a: 1}", &format!("$(vars.a{})", splat.repeat(20_000)));
    }
    for (open, close) in [("'$(((((((((1 + ", "))))))))) '"), ("[[[[[[[[[['$(", ")']]]]]]]]]]")] {
        let level = |n: usize| format!("v{n}: {open}vars.v{}{close},", n - 1);
        too_deep(&format!("{{v0: 1, {}}}", (1..60).map(level).collect::<String>()), "$(vars.v59)");
    }
    let wide: String = (0..50_000).map(|n| format!("k{n}: 1,")).collect();
    let text = with_content(&format!("{{m: {{{wide}}}}}"), "$(length(merge(vars.m, {k0 = 2})))");
    assert_eq!(expand(&text, &[])["runners"][0]["content"], "50000");
}

#[test]
fn forms_that_terraform_would_refuse_are_warnings() {
    let runner =
        |keys| format!("{{runners: [{{type: shell, destination: a, content: x, {keys}}}]}}");
    for (settings, hint) in [
        (runner("env: {A: b}"), "as JSON text"),
        (runner("args: [a]"), "one string"),
        (runner("roles: [a]"), "with commas"),
        ("{runners: [$(vars.more)]}".to_owned(), "flatten("),
        ("{bucket_viewers: allUsers}".to_owned(), "write a list"),
        ("{docker: {enabled: yes}}".to_owned(), "write `true`"),
    ] {
        let checked = check(&blueprint("{more: []}", &settings)).success();
        checked.says("1 warning").says("Terraform would refuse").says(hint);
    }
    let fitting = runner(r#"env: '{"A": "b"}', roles: 'a,b', reboot: yes"#);
    check(&blueprint("{install_ansible: True}", &fitting)).success().never_says("warning");
}

#[test]
fn a_stray_key_at_the_top_is_not_ignored_in_silence() {
    check(&blueprint("{}", "{}").replace("vars:", "var:")).success().says("did you mean `vars`?");
    check(&blueprint("{}\nhttp_proxy: h", "{}")).success().says("check its indentation");
}

#[test]
fn a_problem_is_told_at_the_blueprints_own_line() {
    let script = "\n      runners:\n      - type: shell\n        destination: a\n        content: |
          echo $(vars.mount)\n          echo $(hostname)
      local_ssd_filesystem: {mountpoint: $(vars.mount)}";
    let found = problems(&blueprint("{mount: relative}", script));
    let places: Vec<_> =
        found.iter().map(|it| json!([it["line"], it["column"], it["module"]])).collect();
    assert_eq!(places, [json!([2, 15, "startup"]), json!([16, 16, "startup"])]);
}

#[test]
fn an_open_value_is_a_warning_until_it_is_needed() {
    let runners = "[$(home-fs.mount_runner), {type: shell, destination: a, content: $(vars.x)}]";
    let text = blueprint("{x: null, project_id: null}", &format!("{{runners: {runners}}}"));
    check(&text).success().says("3 warnings");
    check(&text.replace("destination: a", "destination: /")).failure().says("is a folder");
    for (command, flags) in [("expand", &[][..]), ("publish", &["--store", "store"])] {
        let stopped = run_on(command, "a.yaml", &text, flags).failure().says("2 errors");
        stopped.says("--set home-fs.mount_runner=").says("--vars x=");
    }
    let runner = json!({"type": "shell", "destination": "mount.sh", "content": "echo $(id)"});
    let set = format!("home-fs.mount_runner={runner}");
    let expanded = expand(&text, &["--set", &set, "--vars", "x=a,b"]);
    assert_eq!(expanded["runners"][0], runner);
    assert_eq!(expanded["runners"][1]["content"], "a,b");
    check(&with_content("{}", "$(uuid())")).success().says("only Terraform evaluates uuid()");
}

#[test]
fn a_plan_or_a_folder_does_not_need_the_bucket() {
    let open = "gcs_bucket_path: $(home-fs.path), bucket_viewers: [$(home-fs.member)]";
    let runners = "runners: [{type: shell, destination: a.sh, content: x}]";
    let text = blueprint("{}", &format!("{{{open}, {runners}}}"));
    run_on("plan", "a.yaml", &text, &[]).success().says("runner:a.sh");
    run_on("publish", "a.yaml", &text, &["--store", "folder"]).success();
    run_on("publish", "a.yaml", &text, &["--dry-run"]).failure().says("2 errors");
    let missing = text.replace("content: x", "source: absent");
    run_on("plan", "a.yaml", &missing, &[]).success().says("a placeholder stands for `source`");
    run_on("publish", "a.yaml", missing, &["--store", "folder"]).failure().says("1 error");
}

#[test]
fn variables_fill_settings_and_yield_to_what_is_nearer() {
    let author = author!();
    let vars = "{project_id: b, region: b, deployment_name: b, zone: z, labels: {a: b, c: d},
  http_proxy: 'http://b', files: '$(ghpc_stage(\"files\"))'}";
    let own = "{http_proxy: '', labels: {c: own}, debug_file: $(vars.files)/stub}";
    author.write("site/b.yaml", blueprint(vars, own));
    author.write("d.yaml", "vars: {region: file, project_id: file, deployment_name: null}");
    let flags = ["expand", "site/b.yaml", "--deployment-file", "d.yaml", "--vars", "region=flag"];
    let expected = json!({
        "project_id": "file", "deployment_name": "b", "region": "flag", "http_proxy": "",
        "labels": {"a": "b", "c": "own"}, "bundle_name": "startup", "runners": [],
        "debug_file": author.path("site/files/stub"),
    });
    assert_eq!(author.run(&flags).success().json(), expected);
    author.run(&["check", "site/b.yaml", "--vars", "zoen=y"]).says("did you mean `zone`?");
}

#[test]
fn use_wires_outputs_by_name_and_joins_lists() {
    let text = blueprint("{}", "{}")
        + "    use: [home-fs, bucket]\n  - {id: bucket, source: modules/file-system/cloud-storage-bucket}";
    check(&text).success().says("--set bucket.gcs_bucket_path=").says("outputs of \"home-fs\"");
    let sets = [
        "bucket.gcs_bucket_path=gs://abc",
        "bucket.bucket_viewers=[user:b]",
        "home-fs.bucket_viewers=[user:a]",
    ];
    let expanded = expand(&text, &sets.map(|set| ["--set", set]).concat());
    assert_eq!(expanded["gcs_bucket_path"], "gs://abc");
    assert_eq!(expanded["bucket_viewers"], json!(["user:b", "user:a"]));
}

#[test]
fn unquoted_numbers_that_the_toolkit_rewrites_are_caught() {
    let ssd = |mode| format!("{{local_ssd_filesystem: {{mountpoint: /a, permissions: {mode}}}}}");
    check(&blueprint("{}", &ssd("0755"))).failure().says("reads 0755 as 493").says("quote it");
    check(&blueprint("{}", &ssd("'0755'"))).success();
    check(&blueprint("{}", &ssd("1777"))).success().never_says("warning");
    for written in ["v$(vars.v)", "$(vars.v + 1)", "$(vars.v == 8)", "$(jsonencode([vars.v]))"] {
        check(&with_content("{v: 010}", written)).success().says("quote it: \"010\"");
    }
    for number in ["1.10", "1_000", "0x10"] {
        check(&with_content(&format!("{{v: {number}}}"), "$(vars.v)")).says("Toolkit rewrites");
    }
}

#[test]
fn roles_need_a_bundle_role_to_pass_through_use() {
    let runners = "runners: [{type: shell, destination: a, content: x, roles: compute}]";
    let user = "  - {id: nodes, source: modules/compute/vm-instance, use: [startup]}\n";
    let without = blueprint("{}", &format!("{{{runners}}}"));
    check(&without).success();
    check(&(without + user)).failure().says("spec.yaml:11:").says("set `bundle_role` (compute)");
    check(&(blueprint("{}", &format!("{{bundle_role: compute, {runners}}}")) + user)).success();
}

#[test]
fn check_covers_all_modules_and_the_rest_need_one() {
    let ours = "github.com/example/bootpack//terraform?ref=v0.1.0";
    let text = blueprint("{}", "{regoin: a}")
        + &format!("  - {{id: second, source: '{ours}', settings: {{region: b}}}}\n");
    let report = run_on("check", "a.yaml", &text, &["--json"]).failure().json();
    assert_eq!(report["modules"], json!(["startup", "second"]));
    assert_eq!(report["ok"], Value::Bool(false));
    run_on("expand", "a.yaml", &text, &[]).failure().says("--module: startup, second");
    run_on("expand", "a.yaml", &text, &["--module", "secnod"]).failure().says("`second`?");
    assert_eq!(expand(&text, &["--module", "second"])["region"], "b");
}

#[test]
fn a_script_that_goes_to_packer_needs_the_image_stage() {
    let packer = |keys: &str| format!("  - {{id: image, source: x/y, kind: packer, {keys}}}\n");
    let boot = blueprint("{}", "{}");
    let nesting = "  - {id: outer, source: ./bootpack, settings: {bundle_stage: image, runners: [
      {type: shell, destination: a, content: $(startup.startup_script)}]}}\n";
    for (text, needs_it) in [
        (boot.clone() + &packer("use: [startup]"), true),
        (boot.clone() + &packer("settings: {startup_script: $(startup.startup_script)}"), true),
        (boot.clone() + nesting + &packer("use: [outer]"), true),
        (boot.clone() + &packer("use: [startup], settings: {startup_script: date}"), false),
        (boot.clone() + &packer("settings: {startup_script: $(my-startup.startup_script)}"), false),
        (boot + "  - {id: vm, source: modules/compute/vm-instance, use: [startup]}", false),
        (blueprint("{}", "{bundle_stage: image}") + &packer("use: [startup]"), false),
        (blueprint("{bundle_stage: image}", "{}") + &packer("use: [startup]"), false),
    ] {
        let mut found = problems(&text);
        found.retain(|it| it["code"] == "packer-needs-image-stage");
        assert_eq!(found.len(), usize::from(needs_it), "{text}");
        for problem in found {
            assert_eq!([&problem["module"], &problem["severity"]], ["startup", "warning"]);
            assert!(problem["hint"].as_str().unwrap().contains("add `bundle_stage: image`"));
        }
    }
}

#[test]
fn a_remote_copy_of_our_module_is_known_by_its_settings() {
    for (source, settings, is_ours) in [
        ("git::https://git.test/hpc/boot.git//terraform?ref=v1", "{runners: [], regoin: a}", true),
        ("github.com/site/boot//terraform", "{docker: {enabled: true}}", true),
        ("git@git.test:hpc/vendor.git//boot", "{runners: [], region: a}", true),
        ("github.com/site/network//terraform", "{region: a}", false),
        ("github.com/site/ci//modules/pool", "{runners: 4, machine_type: a}", false),
        ("community/modules/scripts/other", "{runners: []}", false),
    ] {
        let text = blueprint("{}", settings).replace("modules/scripts/startup-script", source);
        let report = run_on("check", "a.yaml", text, &["--json"]).json();
        assert_eq!(report["modules"] == json!(["startup"]), is_ours, "{source}");
    }
}

#[test]
fn file_and_templatefile_read_from_beside_the_blueprint() {
    let author = author!();
    author.write("site/a.sh", "echo $(date) ${HOME}\r\n");
    author.write("site/a.tftpl", "echo ${upper(name)} $${HOME} $(date)\n");
    author.write("site/latin", b"caf\xe9");
    let run = |command, content| {
        author.write("site/b.yaml", with_content("{who: ada}", content));
        author.run(&[command, "site/b.yaml"])
    };
    for (written, expected) in [
        (r#"$(file(ghpc_stage("a.sh")))"#, "echo $(date) ${HOME}\r\n"),
        (r#"x $(trimspace(file("a.sh")))"#, "x echo $(date) ${HOME}"),
        (r#"((file("a.sh")))"#, "echo $(date) ${HOME}\r\n"),
        (r#"$(templatefile("a.tftpl", {name = vars.who}))"#, "echo ADA ${HOME} $(date)\n"),
    ] {
        assert_eq!(run("expand", written).success().json()["runners"][0]["content"], expected);
    }
    run("check", r#"$(file("absent"))"#).success().says("site/absent\" does not exist");
    for (written, cause) in [
        (r#"$(file("absent"))"#, "does not exist"),
        (r#"$(file("latin"))"#, "UTF-8"),
        (r#"$(file("/dev/zero"))"#, "not a regular file"),
        (r#"$(templatefile("a.sh", {}))"#, "uses `HOME`"),
    ] {
        run("expand", written).failure().says(cause);
    }
    run_on("check", "a.tfvars", r#"region = file("a")"#, &[]).failure().says("cannot use file()");
}
