//! The rules of each setting, and how problems are told.

use bootpack_tests::author;
use serde_json::json;

use crate::{check, expand, problems, run_on, stub};

#[test]
fn one_run_tells_every_problem_with_its_place() {
    let spec =
        "# é\nregoin: x\nrunners:\n- type: shel\n  destination: é.sh\n  content: x\n  mode: 9\n";
    let told = check(spec).failure().says("spec.yaml:2:1").says("spec.yaml:4:9").says("3 errors");
    told.says("runner \"é.sh\": `mode`")
        .says("[unknown-setting]")
        .says("help: did you mean `shell`?")
        .never_says("\x1b");
    let expected = json!({
        "severity": "error", "code": "invalid-value", "file": "spec.yaml", "line": 7, "column": 9, "module": null,
        "runner": "é.sh", "message": "`mode` cannot be \"9\"",
        "hint": "write 3 or 4 octal digits, such as \"0644\"",
    });
    assert_eq!(problems(spec)[2], expected);
}

#[test]
fn no_problem_shows_a_proxy_password() {
    for (name, spec) in [
        ("a.yaml", "http_proxy: http://me:hunter2@host:3128"),
        ("a.yaml", "http_proxy: me:hunter2@host:3128"),
        ("a.yaml", "http_proxy: http://me:hun/ter2 hunter2@host"),
        ("a.yaml", "http_proxy: [http://me:hunter2@host]"),
        ("a.yaml", "htp_prxy: http://me:hunter2@host"),
        ("a.yaml", "http_proxy: \"http://me:hunter2@host\" x"),
        ("a.json", r#"{"x": 1, "http_proxy": "http://me:hunter2@host"}"#),
        ("a.tfvars", "http_proxy = \"http://me:hunter2@host\" x"),
    ] {
        run_on("check", name, spec, &[]).says(name).says("help").never_says("hunter2");
        run_on("check", name, spec, &["--json"]).never_says("hunter2");
    }
    let flags = ["--vars", "http_proxy=http://me:hunter2@host"];
    run_on("check", "a.yaml", "{}", &flags).says("every viewer").never_says("hunter2");
}

#[test]
fn publishing_with_no_role_says_what_it_leaves_out() {
    let spec = "runners: [{type: shell, destination: a, content: x, roles: [compute]}]";
    let publish = |flags: &[&str]| {
        run_on("publish", "a.yaml", spec, &[&["--store", "store"], flags].concat())
    };
    publish(&[]).success().says("leaves out 1 runner").says("one of: compute");
    publish(&["--role", "compute"]).success().never_says("leaves out");
    publish(&["--role", "comptue"]).failure().says("did you mean `compute`?");
    check(spec).success().never_says("warning");
}

#[test]
fn an_image_build_warns_of_the_secret_files_it_leaves_out() {
    let spec = "runners: [{type: data, destination: /k, secret: projects/p/secrets/s}]";
    check(spec).success().never_says("warning");
    run_on("check", "a.yaml", spec, &["--stage", "image"]).success().says("left out");
}

#[test]
fn a_missing_source_stops_only_a_build() {
    let spec = "runners: [{type: data, destination: /x, source: /nowhere/x}]";
    assert_eq!(expand(spec, &[])["runners"][0]["source"], "/nowhere/x");
    run_on("publish", "a.yaml", spec, &["--store", "s"]).failure().says("does not exist");
}

#[test]
fn debug_file_never_overwrites_an_input() {
    let author = author!();
    for name in ["a.sh", "tree/b", "key.pem", "earlier.sh"] {
        author.write(name, "kept");
    }
    let with = |path: &str| {
        let runners = "[{type: shell, destination: a, source: a.sh},
  {type: data, destination: /t, source: tree}]";
        author.write(
            "s.yaml",
            format!("debug_file: {path}\nsigning_key: key.pem\nrunners: {runners}"),
        );
        author.run(&["check", "s.yaml"])
    };
    for input in ["tree/../a.sh", "tree/b", "key.pem", "s.yaml"] {
        with(input).failure().says("would overwrite");
    }
    with("earlier.sh").success();
}

#[test]
fn a_list_with_commas_may_run_over_lines() {
    let author = author!();
    author.write("a.yaml", "http_proxy: h\nhttp_no_proxy: a,b,c");
    author.write("b.yaml", "http_proxy: h\nhttp_no_proxy: |\n  a,\n  b\n  c\n");
    assert_eq!(stub(&author, "a.yaml", &[]), stub(&author, "b.yaml", &[]));
}

#[test]
fn the_longest_legal_values_fit_in_a_stub() {
    let author = author!();
    let spec = json!({
        "http_proxy": format!("http://u:{}@h", "'".repeat(125)),
        "http_no_proxy": "host.example.com,".repeat(5000),
        "gcs_bucket_path": format!("gs://{}/{}", "b".repeat(63), "'".repeat(128)),
        "deployment_name": "d".repeat(63),
        "bundle_name": "n".repeat(63),
    });
    author.write("a.json", spec.to_string());
    assert!(author.run(&["publish", "a.json", "--dry-run"]).success().stdout.len() < 16 << 10);
}

#[test]
fn string_forms_and_spelt_out_defaults_change_nothing() {
    let author = author!();
    let runner = "runners:\n- type: shell\n  destination: a\n  content: x\n";
    let structured =
        "  argv: [a b, 1]\n  env: {A: 1.10}\n  roles: [r, s]\n  mode: 644\n  timeout: 90
  secrets: {S: projects/p/secrets/s}\nconstraints: {mem: 1G, local_ssds: 2}\nbase: [rhel, rocky]";
    let strings = r#"  argv: '["a b", "1"]'
  env: '{"A": "1.10"}'
  roles: r, s
  mode: "0644"
  timeout: 1m30s
  secrets: '{"S": "projects/p/secrets/s/versions/latest"}'
  run: always
  retries: 0.0
  args: ""
  source: null
constraints: local-ssds=2 mem=1024M
base: rhel,rocky
docker: {enabled: false, daemon_config: ""}
local_ssd_filesystem: {mountpoint: "", fs_type: ext4, permissions: "0755"}
managed_lustre: {port: 988}
http_proxy: ""
install_docker: null
deployment_name: default"#;
    author.write("a.yaml", format!("{runner}{structured}"));
    author.write("b.yaml", format!("{runner}{strings}"));
    assert_eq!(
        stub(&author, "a.yaml", &["--role", "s"]),
        stub(&author, "b.yaml", &["--role", "s"])
    );
}
