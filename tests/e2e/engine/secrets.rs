use bootpack_tests::cloud::{Effect, Fault, Scope, Service};
use serde_json::{Value, json};

use crate::site::*;

const VALUE: &str = "correct-horse-battery";

fn site_with_secret() -> (Site, String) {
    let site = Site::new();
    site.cloud.vm().set_scope(Scope::CloudPlatform);
    let version = site.cloud.add_secret("token", format!("{VALUE}\n"));
    (site, version)
}

fn secret_file(destination: &str, version: &str) -> Value {
    json!({"type": "data", "destination": destination, "secret": version})
}

fn using(version: &str, runner: Value) -> Value {
    with(runner, json!({"secrets": {"TOKEN": version}}))
}

/// Searches all that bootpack keeps, and the archive that it collects.
#[track_caller]
fn assert_not_kept(site: &Site, text: &str, folders: &str) {
    site.machine.sh("cd /srv && bootpack-vm collect -o report.tgz && tar xf report.tgz").success();
    site.machine.sh("grep -rq 'runner:' /srv/bootpack-report/var/lib/bootpack/journals").success();
    let everywhere = format!(
        "{folders} /var/log/bootpack /run/bootpack /run/startup_script_msg /srv/bootpack-report"
    );
    site.machine.sh(&format!("grep -rlF '{text}' {everywhere}")).failure();
}

#[test]
fn secrets_reach_variables_and_private_files_and_nothing_else() {
    let (site, version) = site_with_secret();
    site.cloud.vm().enable_guest_attributes();
    site.machine.write("/etc/token", "was readable by all");
    let inner = site.publish(&[shell("inner", "echo inner $TOKEN")]);
    let script = "echo $TOKEN >/var/seen; echo env $TOKEN; cat key; stat -fLc %T key
        printf %s ${TOKEN:0:7}; sleep 0.05; echo ${TOKEN:7} split
        (until [ -e /run/go ]; do sleep 0.02; done; echo late $TOKEN) & exit 3";
    let boot = site.boot(&[
        secret_file("/etc/token", &version),
        secret_file("key", &version),
        using(&version, shell("nested", &inner)),
        using(&version, shell("use", script)),
    ]);
    boot.failure().says("inner ***\n").says("env ***\n***\ntmpfs\n*** split\n").never_says(VALUE);
    assert_eq!(site.machine.sh("cat /etc/token /var/seen").stdout, format!("{VALUE}\n{VALUE}\n"));
    assert_eq!(site.machine.mode("/etc/token"), 0o600);
    site.machine.write("/run/go", "");
    eventually("the background job", || site.vm("logs use").stdout.contains("late ***"));
    assert_not_kept(&site, VALUE, "/var/lib/bootpack");
    let attributes = site.cloud.vm().edit(|vm| format!("{:?}", vm.guest_attributes));
    assert!(attributes.contains("runner:use") && !attributes.contains(VALUE), "{attributes}");
}

#[test]
fn a_secret_file_from_an_earlier_boot_is_still_masked() {
    let (site, version) = site_with_secret();
    let stub =
        site.publish(&[once(secret_file("/etc/token", &version)), shell("show", "cat /etc/token")]);
    site.machine.boot(&stub).success();
    site.machine.boot(&stub).success().says("skipped").says("***").never_says(VALUE);
}

#[test]
fn a_changed_value_is_caught_by_its_checksum() {
    let (site, version) = site_with_secret();
    site.cloud.add_secret("token", "A".repeat(3000));
    let stub = site.publish(&[secret_file("/etc/token", &version.replace("/1", "/latest"))]);
    site.cloud.inject(Fault::new(Effect::FlipBit(2000)).service(Service::SecretManager).times(4));
    site.machine.boot(&stub).failure().says("CRC32C");
    assert!(!site.machine.exists("/etc/token"));
    site.machine.boot(&stub).success();
    assert_eq!(site.machine.read("/etc/token"), "A".repeat(3000));
}

#[test]
fn a_secret_that_cannot_be_had_names_the_cure_and_runs_nothing() {
    let (site, version) = site_with_secret();
    let missing = version.replace("token", "other");
    site.boot(&[using(&missing, tracer("a"))]).failure().says(&missing).says("no such secret");
    let binary = site.cloud.add_secret("binary", b"a\0b");
    site.boot(&[using(&binary, tracer("a"))]).failure().says("NUL byte");
    site.cloud.vm().set_scope(Scope::StorageReadOnly);
    site.boot(&[using(&version, tracer("a"))]).failure().says("needs the cloud-platform scope");
    assert_eq!(site.trace(), "");
}

#[test]
fn the_proxy_s_password_is_masked_and_left_out_of_the_archive() {
    let site = Site::new();
    let runners =
        [shell("show", "echo $https_proxy $HTTP_PROXY; echo 'plain: hush'-'word!'; false")];
    let spec = json!({"http_proxy": "http://ada:hush-word%21@127.0.0.1:9", "runners": runners});
    let boot = site.machine.boot(&site.publish_spec(&spec, &[]));
    boot.failure()
        .says("http://ada:***@127.0.0.1:9 http://ada:***@")
        .says("plain: ***")
        .never_says("hush-word");
    assert_not_kept(&site, "hush-word", "/var/lib/bootpack/journals");
    assert_eq!(site.machine.mode("/var/lib/bootpack/cache"), 0o700);
    site.vm("collect -o /srv/report.tgz").failure().says("File exists");
}

#[test]
fn a_secret_that_an_earlier_run_fetched_is_masked_line_by_line() {
    let (mut site, _) = site_with_secret();
    let version = site.cloud.add_secret("key", "first-line-of-the-key\nsecond-line-of-the-key\n");
    let fill = once(using(&version, shell("fill", "echo \"$TOKEN\" >>/srv/conf")));
    let stub = |text: &str| {
        site.publish(&[data("/srv/conf", text), fill.clone(), shell("show", "tail -n 2 /srv/conf")])
    };
    let (first, second) = (stub("a\n"), stub("b\n"));
    site.machine.boot(&first).success().says("***").never_says("line-of-the-key");
    site.machine.reboot();
    site.machine.boot(&first).success().says("***").never_says("line-of-the-key");
    // What a script has put into a file is left out of its diff.
    site.update(&second, "--dry-run")
        .success()
        .says("-a\n      +b\n")
        .never_says("line-of-the-key");
    site.machine.sh("cp /srv/conf /srv/copy").success();
    let copy = site.publish(&[fill.clone(), data("/srv/copy", "c\n")]);
    site.update(&copy, "--dry-run").success().says("***").never_says("line-of-the-key");
    site.update(&first, "--all").success().says("***").never_says("line-of-the-key");

    // Only the masking needs it now, which is no reason to fail.
    site.cloud.inject(Fault::status(404).on("versions"));
    site.machine.boot(&first).success();
}

#[test]
fn an_update_takes_a_rotated_secret_to_its_file_and_its_scripts() {
    let (site, version) = site_with_secret();
    let latest = version.replace("versions/1", "versions/latest");
    let script = using(&latest, shell("login", "echo $TOKEN >/srv/seen"));
    let stub = site.publish(&[secret_file("/srv/token", &latest), script, tracer("other")]);
    site.machine.boot(&stub).success();
    site.cloud.add_secret("token", "a-newer-value\n");
    site.update(&stub, "").success().says("Only --all runs the unchanged scripts: runner:other");
    assert_eq!(site.machine.sh("cat /srv/{token,seen}").stdout, "a-newer-value\n".repeat(2));
    assert_eq!(site.trace(), "other");
}

#[test]
fn a_value_that_has_been_rotated_out_is_still_masked() {
    let (site, version) = site_with_secret();
    let latest = version.replace("versions/1", "versions/latest");
    let store = once(using(&latest, shell("store", "echo $TOKEN >/srv/token")));
    let stub = site.publish(&[store, shell("show", "cat /srv/token")]);
    site.machine.boot(&stub).success();
    site.cloud.add_secret("token", "a-newer-value\n");
    site.machine.boot(&stub).success().says("***").never_says(VALUE);
}

#[test]
fn a_once_watcher_follows_a_rotated_secret_that_leaves_no_file() {
    let (mut site, version) = site_with_secret();
    let latest = version.replace("versions/1", "versions/latest");
    let watcher = |name, watched| with(once(tracer(name)), json!({ "watch": watched }));
    let stub = site.publish(&[
        secret_file("key", &latest),
        watcher("of-file", "key"),
        using(&latest, shell("login", "true")),
        watcher("of-script", "login"),
    ]);
    site.machine.boot(&stub).success();
    site.trace();
    site.cloud.add_secret("token", "a-newer-value\n");
    site.update(&stub, "--dry-run").success().says("runner:of-file (affected)");
    site.update(&stub, "").success();
    assert_eq!(site.trace(), "of-file of-script");
    for expected in ["", "of-file of-script"] {
        site.machine.reboot();
        site.machine.boot(&stub).success();
        assert_eq!(site.trace(), expected);
        site.cloud.add_secret("token", "the-newest-value\n");
    }
    site.machine.sh("cd /srv && bootpack-vm collect -o report.tgz && tar xf report.tgz").success();
    let has_digest = |top: &str| {
        site.machine.sh(&format!("grep -h secrets {top}/var/lib/bootpack/journals/*.applied")).code
    };
    assert_eq!([has_digest(""), has_digest("/srv/bootpack-report")], [Some(0), Some(1)]);
}
