//! The rules of each setting, and how problems are told.

use bootpack_tests::author;
use serde_json::json;

use crate::{check, expand, problems, run_on, stub};

/// Each spec has exactly one problem, whose message or hint holds the text.
#[track_caller]
fn each_has_one(severity: &str, cases: impl IntoIterator<Item = (String, &'static str)>) {
    for (spec, text) in cases {
        let found = problems(&spec);
        let [problem] = &found[..] else { panic!("{spec}\n{found:#?}") };
        let told = format!("{} {}", problem["message"], problem["hint"].as_str().unwrap());
        assert!(problem["severity"] == severity && told.contains(text), "{spec}\n{problem:#}");
    }
}

fn settings<const N: usize>(cases: [(&str, &'static str); N]) -> [(String, &'static str); N] {
    cases.map(|(spec, text)| (spec.to_owned(), text))
}

fn runner<const N: usize>(cases: [(&str, &'static str); N]) -> [(String, &'static str); N] {
    cases.map(|(keys, text)| {
        let base = "{type: shell, destination: a.sh, content: x}";
        (format!("runners:\n- {{<<: {base}, {keys}}}"), text)
    })
}

#[test]
fn illegal_settings_are_errors() {
    let cases = settings([
        ("", "is empty"),
        ("- a", "mapping of settings"),
        ("runner: []", "did you mean `runners`"),
        ("install_docker: false", "docker: {enabled: true}"),
        ("enable_docker_world_writable: true", "world_writable"),
        ("prepend_ansible_installer: true", "install_ansible"),
        ("install_ansible: maybe", "true or false"),
        ("project_id: My Project", "id, not its name"),
        ("labels: {Team: a}", "illegal label key"),
        ("labels: {team: A b}", "illegal label value"),
        ("gcs_bucket_path: bucket", "gs://BUCKET"),
        ("gcs_bucket_path: gs://My_Bucket", "lowercase"),
        ("gcs_bucket_path: gs://google-things", "cannot start"),
        ("gcs_bucket_path: gs://10.0.0.1", "IP address"),
        ("gcs_bucket_path: gs://abc/../x", "`..`"),
        ("bucket_viewers: [ada@example.com]", "serviceAccount:"),
        ("signing_key: gcpkms://projects/p", "cryptoKeyVersions"),
        ("docker: true", "must be a mapping"),
        ("docker: {enable: true}", "did you mean `enabled`"),
        ("docker: {world_writable: true}", "needs `enabled`"),
        ("docker: {daemon_config: '{}'}", "needs `enabled`"),
        ("docker: {enabled: true, daemon_config: '{,}'}", "not valid JSON"),
        ("docker: {enabled: true, daemon_config: '[]'}", "not a JSON object"),
        (r#"docker: {enabled: true, daemon_config: '{"data-root": "d"}'}"#, "absolute"),
        ("local_ssd_filesystem: {mountpoint: mnt}", "absolute"),
        ("local_ssd_filesystem: {mountpoint: /usr/}", "would hide /usr"),
        (r#"local_ssd_filesystem: {mountpoint: "/a\nb"}"#, "control character"),
        ("local_ssd_filesystem: {mountpoint: /a, fs_type: ''}", "ext4, xfs"),
        ("local_ssd_filesystem: {mountpoint: /a, permissions: 0789}", "octal"),
        ("{install_cloud_ops_agent: true, install_stackdriver_agent: true}", "combined"),
        ("ansible_virtualenv_path: /opt/my.venv", "letters, digits"),
        ("ansible_version: latest", "9.13"),
        ("ansible_wheels: .", ".whl"),
        ("managed_lustre: {port: 6988}", "needs `enabled`"),
        ("managed_lustre: {enabled: true, port: 70000}", "65535"),
        (r#"configure_ssh_host_patterns: ["a\nProxyCommand x"]"#, "control character"),
        ("bucket_viewers: ['user:a@b.c,user:d@b.c']", "cannot hold"),
        ("http_proxy: socks5://host", "not a proxy's URL"),
        (r#"http_proxy: "http://host\n""#, "control character"),
        ("{http_proxy: 'http://host', http_no_proxy: 'a;b'}", "host names"),
        ("gcloud_path_override: /usr/local/bin/", "wrapper"),
        ("compute_endpoint_version: $(id)", "beta"),
        ("package_mirrors: {pip_index: pypi}", "URL"),
        ("package_mirrors: {rdma_repository: 'https://example.com/el8'}", "needs `rdma_key`"),
        ("bundle_stage: bake", "boot, image"),
        ("base: Rocky 8", "rocky@8"),
        ("{base: [rocky@8, ubuntu@24.04], install_cloud_rdma_drivers: true}", "contradicts"),
        ("{base: rocky@9, install_cloud_rdma_drivers: true}", "contradicts"),
        ("{constraints: arch=arm64, install_cloud_rdma_drivers: true}", "contradicts"),
        ("constraints: core=8", "did you mean `cores`"),
        ("constraints: mem=32", "32G"),
        ("constraints: gpus=1 gpus=2", "twice"),
        ("runners: [echo hi]", "list of mappings"),
    ]);
    each_has_one("error", cases);
    let long = "a".repeat(513);
    each_has_one("error", [(format!("http_proxy: http://{long}"), "512 bytes")]);
    each_has_one("error", [(format!("gcs_bucket_path: gs://abc/{long}"), "512 bytes")]);
}

#[test]
fn illegal_runners_are_errors() {
    let cases = runner([
        ("type: bash", "shell, ansible-local, data"),
        ("type: null", "`type` is missing"),
        ("destination: null", "`destination` is missing"),
        ("destination: ''", "is empty"),
        ("destination: /opt/scripts/", "is a folder"),
        ("destination: /etc", "is a folder"),
        ("destination: ../x", "leads outside"),
        (r#"destination: "a\0""#, "NUL"),
        ("content: null", "neither"),
        ("source: spec.yaml", "cannot be combined"),
        ("content: {a: b}", "must be text"),
        ("content: null, source: .", "only a data runner"),
        ("content: null, source: 'gs://b/x'", "on this machine"),
        ("content: null, secret: projects/p/secrets/s", "only for data"),
        ("type: data, content: null, secret: s", "Secret Manager"),
        (
            "type: data, destination: /k, content: null, secret: projects/p/secrets/s, stage: image",
            "baked",
        ),
        ("type: ansible-local, content: '- hosts: [a'", "is not YAML"),
        ("type: ansible-local, content: 'hosts: a'", "list of plays"),
        (r#"args: "it's""#, "unbalanced single quote"),
        ("args: a, argv: [b]", "cannot be combined"),
        ("argv: a b", "JSON"),
        ("argv: [a, null]", "must be text"),
        ("env: {A-B: c}", "not a name"),
        (r#"env: '{"A": "1", "A": "2"}'"#, "duplicate"),
        ("env: {A: b}, secrets: {A: projects/p/secrets/s}", "both set A"),
        ("mode: u+x", "octal"),
        ("mode: 420", "0644"),
        ("mode: 504", "0770"),
        ("mode: 1023", "01777"),
        ("owner: 'root:root'", "separate keys"),
        ("timeout: soon", "90s"),
        ("timeout: 0", "90s"),
        ("retries: -1", "whole number"),
        ("on_failure: ignore", "stop, continue"),
        ("run: always, reboot: true", "for ever"),
        ("stage: bake", "any, image, boot"),
    ]);
    each_has_one("error", cases);
}

#[test]
fn doubtful_things_are_warnings() {
    let cases = runner([
        ("name: x", "unknown runner key"),
        ("install_ansible: true", "it is a setting"),
        ("arg: x", "did you mean `args`"),
        ("destination: a/b", "taken as"),
        ("content: null, source: later.sh", "does not exist"),
        ("type: data, args: x", "no effect"),
        ("content: 'cd /x && sudo -E ansible-pull -U r'", "nothing installs"),
        ("content: . /usr/local/ghpc-venv/bin/activate", "nothing installs"),
    ]);
    each_has_one("warning", cases);
    let cases = settings([
        ("http_proxy: http://me:pw@host:3128", "every viewer"),
        ("http_no_proxy: example.com", "no effect"),
        ("local_ssd_filesystem: {fs_type: xfs}", "add `mountpoint`"),
        ("base: rockey@8", "did you mean `rocky`"),
        ("{base: rocky@9, enable_gpu_network_wait_online: true}", "no effect"),
    ]);
    each_has_one("warning", cases);
}

#[test]
fn ansible_is_missed_only_when_it_is_called_and_absent() {
    let calls = "runners:\n- {type: shell, destination: a, content: ansible --version}\n";
    let playbook = "- {type: ansible-local, destination: p, content: '- hosts: all'}\n";
    for spec in [
        format!("{calls}install_ansible: true"),
        calls.replace("ansible --version", "pip install ansible && ansible --version"),
        format!("{calls}{playbook}"),
        calls.replace("ansible --version", "command -v ansible"),
    ] {
        check(&spec).success().never_says("warning");
    }
    for spec in [
        format!("{calls}install_ansible: false"),
        format!("runners:\n{playbook}install_ansible: false"),
        format!("{calls}{}", playbook.replace("type:", "roles: login, type:")),
    ] {
        check(&spec).success().says("nothing installs");
    }
}

#[test]
fn destinations_clash_after_normalising_unless_roles_differ() {
    let two = |a: &str, b: &str| {
        let runner = |keys| format!("- {{type: data, content: x, destination: {keys}}}\n");
        format!("runners:\n{}{}", runner(a), runner(b))
    };
    let cases = [
        (two("/a/x", "//a/./b/../x"), "also the destination of the runner on line 2"),
        (two("x", "./x"), "also the destination"),
        (two("/a", "/a/x"), "inside the file"),
        (two("/a/x", "/a"), "holds the file"),
        (two("/a", "/a, roles: login"), "also the destination"),
    ];
    each_has_one("error", cases);
    check(&two("/a/x", "/b/x")).success();
    check(&two("/a, roles: compute", "/a, roles: 'login, controller'")).success();
}

#[test]
fn one_run_tells_every_problem_with_its_place() {
    let spec =
        "# é\nregoin: x\nrunners:\n- type: shel\n  destination: é.sh\n  content: x\n  mode: 9\n";
    let told = check(spec).failure().says("spec.yaml:2:1").says("spec.yaml:4:9").says("3 errors");
    told.says("runner \"é.sh\": `mode`").says("help: did you mean `shell`?").never_says("\x1b");
    let expected = json!({
        "severity": "error", "file": "spec.yaml", "line": 7, "column": 9, "module": null,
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
fn a_role_that_no_runner_names_is_a_warning() {
    let spec = "runners: [{type: shell, destination: a, content: x, roles: [compute]}]";
    let with = |role| run_on("check", "a.yaml", spec, &["--role", role]).success();
    with("comptue").says("no runner names").says("did you mean `compute`?");
    with("compute").never_says("warning");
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
    assert!(author.run(&["publish", "a.json", "--dry-run"]).success().stdout.len() < 8192);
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
