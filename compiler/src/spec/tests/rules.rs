//! The rules of each setting and runner key.

use super::{each_has_one, has_no_problem, problems};
use crate::spec::Severity::{Error, Warning};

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
        ("http_proxy: http://host:99999", "not a proxy's URL"),
        ("http_proxy: http://host:port", "not a proxy's URL"),
        ("http_proxy: http://host/path", "not a proxy's URL"),
        ("http_proxy: http://me:a#b@host", "not a proxy's URL"),
        ("http_proxy: http://:3128", "not a proxy's URL"),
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
    each_has_one(Error, cases);
    let long = "a".repeat(513);
    each_has_one(Error, [(format!("http_proxy: http://{long}"), "512 bytes")]);
    each_has_one(Error, [(format!("gcs_bucket_path: gs://abc/{long}"), "512 bytes")]);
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
        ("owner: 4294967295", "one name or number"),
        ("role: compute", "did you mean `roles`"),
        ("Roles: [compute]", "every role [misspelt-restriction]"),
        ("rolse: compute", "every role"),
        ("bundle_role: compute", "every role"),
        ("stages: image", "did you mean `stage`"),
        ("run_once: true", "every boot"),
        ("Run: once", "every boot"),
        ("Run: check", "would skip the check"),
        ("run: check, type: data", "must be `shell`"),
        ("run: check, type: ansible-local, content: '- hosts: all'", "must be `shell`"),
        ("run: check, destination: /opt/a.sh", "must be a bare name"),
        ("run: check, reboot: true", "only looks"),
        ("run: check, stage: image", "left out of every image build"),
    ]);
    each_has_one(Error, cases);
}

#[test]
fn doubtful_things_are_warnings() {
    let cases = runner([
        ("name: x", "unknown runner key"),
        ("rules: x", "unknown runner key"),
        ("role: x, roles: y", "unknown runner key"),
        ("run_once: false", "unknown runner key"),
        ("type: data, destination: /dev/null", "is a device"),
        ("destination: /etc/ssh", "is a folder"),
        (r#"content: "PK\x03\x04\0""#, "is binary"),
        ("install_ansible: true", "it is a setting"),
        ("arg: x", "did you mean `args`"),
        ("destination: a/b", "taken as"),
        ("content: null, source: later.sh", "does not exist"),
        ("type: data, args: x", "no effect"),
        ("content: 'cd /x && sudo -E ansible-pull -U r'", "nothing installs"),
        ("content: . /usr/local/ghpc-venv/bin/activate", "nothing installs"),
    ]);
    each_has_one(Warning, cases);
    let cases = settings([
        ("http_proxy: http://me:pw@host:3128", "every viewer"),
        ("http_no_proxy: example.com", "no effect"),
        ("local_ssd_filesystem: {fs_type: xfs}", "add `mountpoint`"),
        ("local_ssd_filesystem: {mountpoint: /a, permissions: '0644'}", "write \"0755\""),
        ("package_mirrors: {pip_index: 'http://m/simple'}", "[unprotected-mirror]"),
        (
            "package_mirrors: {docker_repository: 'https://m', docker_key: 'http://m/k'}",
            "`docker_key` uses",
        ),
        ("package_mirrors: {rdma_repository: 'http://m/a.rpm'}", "add `rdma_key`"),
        ("base: rockey@8", "did you mean `rocky`"),
        ("{base: rocky@9, enable_gpu_network_wait_online: true}", "no effect"),
    ]);
    each_has_one(Warning, cases);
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
        has_no_problem(&spec);
    }
    for spec in [
        format!("{calls}install_ansible: false"),
        format!("runners:\n{playbook}install_ansible: false"),
        format!("{calls}{}", playbook.replace("type:", "roles: login, type:")),
    ] {
        each_has_one(Warning, [(spec, "nothing installs")]);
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
    each_has_one(Error, cases);
    has_no_problem(&two("/a/x", "/b/x"));
    has_no_problem(&two("/a, roles: compute", "/a, roles: 'login, controller'"));
}

#[test]
fn proxy_urls_are_taken_as_people_write_them() {
    for url in ["proxy", "proxy:3128", "https://p_1.test:1/", "http://[::1]:8", "http://é.test:"] {
        has_no_problem(&format!("http_proxy: '{url}'"));
    }
    let password = r#"http_proxy: 'http://me:é^"[{|@<$%:@host:1'"#;
    each_has_one(Warning, [(password.to_owned(), "[proxy-password]")]);
}

#[test]
fn each_kind_of_problem_has_its_code() {
    let spec = "regoin: a\ninstall_docker: true\nbase: {}\nbase: b\nhttp_no_proxy: a\nrunners: [{name: n}]";
    let codes = [
        "unknown-setting",
        "removed-setting",
        "wrong-type",
        "duplicate-key",
        "no-effect",
        "missing-key",
        "missing-key",
        "missing-key",
        "unknown-key",
    ];
    let found: Vec<_> = problems("spec.yaml", spec).iter().map(|it| it["code"].clone()).collect();
    assert_eq!(found, codes);
}

#[test]
fn a_mirror_over_plain_http_is_fine_with_a_key_that_the_network_cannot_change() {
    has_no_problem(
        "package_mirrors: {docker_repository: 'http://m', agents_repository: 'http://m'}",
    );
    has_no_problem("package_mirrors: {rdma_repository: 'http://m/a.rpm', rdma_key: 'https://m/k'}");
}

#[test]
fn a_role_that_no_runner_names_is_an_error_only_if_it_looks_misspelt() {
    let choosing = |role: &str| {
        let runner = "{type: shell, destination: a, content: x, roles: 'compute,gpu,node-a,rack1'}";
        (format!("bundle_role: {role}\nrunners: [{runner}]"), "[unknown-role]")
    };
    each_has_one(Error, ["comptue", "Compute", "computes", "compte", "GPU"].map(choosing));
    each_has_one(Warning, ["login", "cpu", "node-b", "rack12", "compute2"].map(choosing));
    has_no_problem(&choosing("compute").0);
}

#[test]
fn a_playbook_needs_plays_for_this_host() {
    let playbook = |text: &str| {
        format!("runners: [{{type: ansible-local, destination: p, content: '{text}'}}]")
    };
    for (text, problem) in [
        ("- {name: a task, command: date}", "each with `hosts`"),
        ("[]", "each with `hosts`"),
        ("- hosts: webservers", "may match no host"),
    ] {
        each_has_one(Warning, [(playbook(text), problem)]);
    }
    for text in [
        "[{hosts: web}, {hosts: all, vars: {a: !unsafe b, a: c}}]",
        "- ansible.builtin.import_playbook: other.yml",
        "- hosts: \"{{ target }}\"",
    ] {
        has_no_problem(&playbook(text));
    }
}

#[test]
fn the_keys_of_sources_and_of_who_and_when_have_rules() {
    let data = |keys: &str| {
        format!(
            "runners:\n- {{type: data, destination: /a, content: x}}\n- {{<<: {{type: data, destination: /b}}, {keys}}}"
        )
    };
    let errors = [
        ("source: 'ftp://x.test/a'", "not one of https://"),
        ("source: 'https://'", "not a well-formed URL"),
        ("source: 'gs://bucket/folder/'", "does not name one object"),
        ("source: 'https://x.test/a', sha256: abc", "64 hexadecimal digits"),
        ("source: 'https://x.test/a', mirror: false", "only for a gs://"),
        ("source: 'gs://bucket/a', mirror: false, unpack: true", "cannot be combined"),
        ("source: 'gs://bucket/a', strip: 1", "needs `unpack`"),
        ("source: 'gs://bucket/a', unpack: true, strip: -1", "whole number"),
        ("source: 'gs://bucket/a', unpack: true, type: shell", "only for data runners"),
        ("source: /usr, unpack: true", "is a folder"),
        ("state: absent, content: x", "with `content`"),
        ("state: absent, type: shell", "only in a data runner"),
        ("state: absent, destination: b", "temporary file"),
        ("state: gone, content: x", "present"),
        ("content: x, watch: /b", "no earlier runner"),
        ("content: x, watch: '/a, /a/inside'", "did you mean \"/a\""),
        ("content: x, type: shell, cwd: relative", "absolute path"),
        ("content: x, type: shell, user: 'a:b'", "one name or number"),
    ];
    each_has_one(Error, errors.map(|(keys, text)| (data(keys), text)));
    let unused =
        ["content: x, unpack: true", "content: x, user: app", "state: absent, mode: '0644'"];
    each_has_one(Warning, unused.map(|keys| (data(keys), "has no effect")));
    // Terraform's runners hold only strings, and often empty ones.
    has_no_problem(&data(
        "source: 'gs://bucket/a', unpack: 'true', strip: '1', sha256: '', mirror: '', state: '', watch: '', user: ''",
    ));
}
