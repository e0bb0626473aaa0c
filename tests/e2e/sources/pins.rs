//! From a URL in a spec to verified bytes on a VM.

use std::process::Stdio;

use bootpack_bundle::Digest;
use bootpack_tests::cloud::{Effect, Fault, Gate};
use bootpack_tests::runner::shell;
use bootpack_tests::{Finished, Upstream, author};
use serde_json::{Value, json};

use crate::{FOLDER, Site, noise, playbook};

const INSTALLER: &str = "#!/bin/bash\ncat /opt/app/version >/installed\n";

/// A remote archive, and a remote installer that uses it.
fn remote_runners(site: &Site, upstream: &Upstream) -> Value {
    site.sh("mkdir -p app-1/bin; echo 1 >app-1/version; tar czf app.tgz app-1");
    let archive = upstream.put("/app.tgz", std::fs::read(site.author.path("app.tgz")).unwrap());
    json!([
        {"type": "data", "destination": "/opt/app", "source": archive, "unpack": true, "strip": 1},
        {"type": "shell", "destination": "install.sh", "source": upstream.put("/install.sh", INSTALLER)},
    ])
}

#[test]
fn without_a_pin_check_warns_plan_works_and_publish_refuses() {
    let (site, upstream) = (Site::new(), Upstream::start());
    site.write_spec(remote_runners(&site, &upstream));

    site.run("check").success().says("not-pinned").says("2 warnings");
    site.run("plan")
        .success()
        .says("unpack an archive to /opt/app")
        .says("which is not pinned yet");
    site.run("publish").failure().says("not-pinned").says("`bootpack pin spec.yaml`");

    assert_eq!((upstream.take_requests(), site.cloud.list("gs://site")), (vec![], vec![]));
}

#[test]
fn pin_downloads_several_files_at_once_and_lists_them_in_the_specs_order() {
    let site = Site::new();
    let urls = Vec::from_iter((0..9).map(|number| format!("gs://site/vendor/{number}")));
    urls.iter().for_each(|url| site.cloud.put(url, "the same bytes"));
    let runner = |url: &String| json!({"type": "data", "destination": url[9..], "source": url});
    site.write_spec(urls.iter().map(runner).collect());
    let gate = Gate::default();
    site.cloud.inject(Fault::new(Effect::Wait(gate.clone())).on("vendor"));

    let mut pin = site.author.command(&["pin", "spec.yaml"]);
    let pin = pin.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    gate.await_arrivals(4);
    gate.open();

    let listed = Finished::from(pin.wait_with_output().unwrap()).success().stdout;
    let listed = listed.lines().filter_map(|line| line.split_whitespace().nth(1));
    assert_eq!(Vec::from_iter(listed), urls);
    site.cloud.clear_requests();
    site.run("publish").success();
    assert!(!site.cloud.requests().iter().any(|request| request.mentions("vendor")));
}

#[test]
fn a_pinned_bundle_boots_with_the_server_off_and_runs_nothing_if_a_stored_byte_differs() {
    let (site, upstream) = (Site::new(), Upstream::start());
    let runners = remote_runners(&site, &upstream);
    site.write_spec(runners.clone());
    site.run("pin").success().says(&Digest::of(INSTALLER).to_string());
    site.run("check").success().never_says("warning");
    let stub = site.publish(runners.clone());
    assert_eq!(upstream.take_requests(), ["/app.tgz", "/install.sh"]);
    drop(upstream);

    let machine = site.machine();
    machine.boot(&stub).success();
    assert_eq!(machine.read("/installed"), "1\n");

    // A colleague, or a build machine, has only the store.
    site.empty_the_cache();
    assert_eq!(site.publish(runners), stub);

    let manifest = site.cloud.list(FOLDER).into_iter().find(|url| url.ends_with("manifest.json"));
    let manifest =
        bootpack_bundle::Manifest::parse(&site.cloud.get(&manifest.unwrap()).unwrap()).unwrap();
    let blobs: Vec<_> = manifest.steps.iter().flat_map(|step| step.action.blobs()).collect();
    assert_eq!(blobs.len(), 3);
    for blob in blobs {
        let url = format!("{FOLDER}/blobs/{}", blob.sha256);
        let genuine = site.cloud.get(&url).unwrap();
        let mut changed = genuine.clone();
        *changed.last_mut().unwrap() ^= 1;
        site.cloud.put(&url, changed);
        let machine = site.machine();
        machine.boot(&stub).failure().says("does not have the signed SHA-256");
        assert!(!machine.exists("/installed"));
        site.author.run(&["verify", "stub.sh"]).failure().says(&url);
        site.cloud.put(&url, genuine);
    }
}

#[test]
fn a_changed_upstream_shows_both_hashes_until_it_is_pinned_again() {
    let (site, upstream) = (Site::new(), Upstream::start());
    let [b, a] = ["/b", "/a"].map(|path| upstream.put(path, "one"));
    site.write_spec(json!([
        {"type": "data", "destination": "/b", "source": b},
        {"type": "data", "destination": "/a", "source": a, "roles": "login"},
    ]));
    site.run("pin").success();
    let [one, two] = ["one", "two"].map(|text| Digest::of(text).to_string());
    let pin = json!({"sha256": one, "size": 3});
    let expected = json!({"format": 1, "pins": {&a: pin, &b: pin}});
    assert_eq!(site.sh("cat bootpack.pins.json"), format!("{expected:#}\n"));
    upstream.put("/a", "two");
    upstream.put("/b", "two");
    site.empty_the_cache();
    upstream.take_requests();

    site.run("pin").success().says("pinned before");
    assert!(upstream.take_requests().is_empty());
    let cure = format!("bootpack pin spec.yaml --update {b}");
    site.run("publish").failure().says("pin-mismatch").says(&one).says(&two).says(&cure);
    assert!(site.cloud.list("gs://site").is_empty());

    let update =
        |args: &[&str]| site.author.run(&[&["pin", "spec.yaml", "--update"], args].concat());
    update(&["http://other.test/"]).failure().says("no such URL");
    let pins = update(&[&b, "--json"]).success().json()["pins"].take();
    assert_eq!([&pins[0]["sha256"], &pins[0]["before"], &pins[1]["sha256"]], [&two, &one, &one]);
    site.run("publish").success();
    update(&[]).success().says(&format!("changed from {one}"));
    assert!(!site.sh("cat bootpack.pins.json").contains(&one));
}

#[test]
fn sha256_takes_the_place_of_the_pins_file_and_is_checked_for_a_local_source() {
    let (site, upstream) = (Site::new(), Upstream::start());
    site.author.write("local", "bytes");
    for source in [upstream.put("/remote", "bytes"), "local".to_owned()] {
        let runner = |text| json!([{"type": "data", "destination": "/f", "source": source, "sha256": Digest::of(text)}]);
        site.write_spec(runner("other"));
        site.run("publish").failure().says("pin-mismatch").says(&Digest::of("bytes").to_string());
        site.publish(runner("bytes"));
        assert_eq!(
            site.author.run(&["inspect", "stub.sh", "--file", "/f"]).success().stdout,
            "bytes"
        );
    }
    assert!(!site.author.path("bootpack.pins.json").exists());
}

#[test]
fn an_object_is_copied_unless_vms_are_to_read_it_in_place() {
    let site = Site::new();
    site.cloud.create_bucket("models");
    let (copied, in_place) = ("gs://models/copied", "gs://models/v 1/weights");
    let weights = noise(17 << 20, 1);
    site.cloud.put(copied, "small");
    site.cloud.put(in_place, &weights);
    let runners = json!([
        {"type": "data", "destination": "/copied", "source": copied},
        {"type": "data", "destination": "/weights", "source": in_place, "mirror": false},
        shell("after.sh", "touch /after"),
    ]);
    site.write_spec(runners.clone());
    site.run("pin").success();
    let mut stub = String::new();
    let (_, read) = site.traffic(|| stub = site.publish(runners));
    assert!(read < 1 << 20, "publish read {read} bytes");
    assert!(site.cloud.object(&format!("{FOLDER}/blobs/{}", Digest::of(&weights))).is_none());
    site.cloud.delete(copied);

    let machine = site.machine();
    machine.boot(&stub).success();
    assert!(machine.read("/copied") == "small" && machine.read_bytes("/weights") == weights);
    site.author.run(&["verify", "stub.sh"]).success();
    machine.sh("rm /weights; bootpack-vm drift --repair").success();
    assert!(machine.read_bytes("/weights") == weights);

    site.cloud.put(in_place, noise(17 << 20, 2));
    let machine = site.machine();
    machine.boot(&stub).failure().says(in_place).says("put the pinned object back");
    assert!(!machine.exists("/weights") && !machine.exists("/after"));
    site.author.run(&["verify", "stub.sh"]).failure().says(in_place);
    site.run("publish").failure().says("pin-mismatch");
}

#[test]
fn inspect_tells_pinned_downloads_from_those_of_scripts_and_shows_no_credential() {
    let (site, upstream) = (Site::new(), Upstream::start());
    let signed = upstream.put("/tool?signature=s3cret", "tool").replace("://", "://me:s3cret@");
    site.publish(json!([
        {"type": "data", "destination": "/tool", "source": signed, "sha256": Digest::of("tool")},
        shell("get.sh", "echo hello\ncurl -fsSL https://example.test/x.rpm -o /tmp/x.rpm\n"),
    ]));

    let report =
        site.author.run(&["inspect", "stub.sh", "--json"]).success().never_says("s3cret").json();
    let (url, sha256) = (upstream.url("/tool?***"), Digest::of("tool"));
    assert_eq!(
        report["pinned"],
        json!([{"step": "runner:/tool", "url": url, "sha256": sha256, "size": 4}])
    );
    let urls = json!(["https://example.test/x.rpm"]);
    assert_eq!(
        report["unpinned"],
        json!([{"step": "runner:get.sh", "file": "get.sh", "line": 2, "urls": urls}])
    );
    assert_eq!(report["urls"], urls);
    site.author.run(&["inspect", "stub.sh"]).success().says(&format!("signature covers\n  {url}"));

    let checked = site.run("check").success().says("unpinned-download").output();
    let runner = checked.lines().find_map(|line| line.split_once("- {type")).unwrap().1;
    site.author.write("spec.yaml", format!("runners:\n- {{type{runner}"));
    site.run("plan")
        .success()
        .says("write /var/cache/pinned/")
        .says("from https://example.test/x.rpm");
}

#[test]
fn blueprints_and_tfvars_are_pinned_like_specs() {
    let (site, upstream) = (Site::new(), Upstream::start());
    let [a, b] = ["/a", "/b"].map(|path| upstream.put(path, path));
    let module = |id: &str, source: &str| {
        let runners = json!([{"type": "data", "destination": "/f", "source": source}]);
        let settings = json!({"runners": runners, "pins_file": "$(ghpc_stage(\"pins.json\"))"});
        json!({"id": id, "source": "modules/scripts/startup-script", "settings": settings})
    };
    let blueprint = json!({
        "blueprint_name": "site",
        "vars": {"project_id": null, "deployment_name": "site", "region": "r", "url": a},
        "deployment_groups": [{"group": "g", "modules": [module("one", "$(vars.url)"), module("two", &b)]}],
    });
    site.author.write("cluster/blueprint.yaml", blueprint.to_string());
    site.author.write(
        "root/x.tfvars",
        format!(r#"runners = [{{ type = "data", destination = "/f", source = "{b}" }}]"#),
    );

    for (spec, module) in
        [("cluster/blueprint.yaml", &["--module", "two"][..]), ("root/x.tfvars", &[])]
    {
        site.author.run(&["pin", spec]).success().says(&b);
        let stub =
            site.author.run(&[&["publish", spec, "--store", "store"], module].concat()).success();
        let machine = site.machine();
        machine.boot(&stub.stdout).success();
        assert_eq!(machine.read("/f"), "/b");
    }
    assert!(site.sh("cat cluster/pins.json").contains(&a));

    // What `expand` prints means the same from any folder.
    let elsewhere = author!();
    elsewhere.publish_to_folder(&site.author.run(&["expand", "root/x.tfvars"]).success().stdout);
}

#[test]
fn a_pins_file_is_read_as_editors_save_it_and_a_broken_one_is_kept() {
    let (site, upstream) = (Site::new(), Upstream::start());
    let runners = json!([{"type": "data", "destination": "/f", "source": upstream.put("/f", "f")}]);
    site.write_spec(runners.clone());
    site.run("pin").success();
    let (stub, clean) = (site.publish(runners.clone()), site.sh("cat bootpack.pins.json"));

    site.author.write("bootpack.pins.json", format!("\u{feff}{}", clean.replace('\n', "\r\n")));
    assert_eq!(site.publish(runners), stub);

    let conflict = format!("<<<<<<< HEAD\n{clean}");
    site.author.write("bootpack.pins.json", &conflict);
    site.run("pin").failure().says("bad-pins-file").says("line 1");
    assert_eq!(site.sh("cat bootpack.pins.json"), conflict);
}

#[test]
fn a_new_url_with_the_old_hash_is_refused_whether_the_cache_or_the_store_has_the_old_file() {
    let (site, upstream) = (Site::new(), Upstream::start());
    let runners = |url: String| json!([{"type": "data", "destination": "/f", "source": url, "sha256": Digest::of("one")}]);
    site.publish(runners(upstream.put("/tool-1", "one")));
    site.publish(runners(upstream.put("/tool?version=1", "one")));
    let cases = [
        (upstream.put("/tool-2", "two"), "pin-mismatch"),
        (upstream.put("/tool?version=2", "two"), "pin-mismatch"),
        (upstream.url("/tool-3"), "the pin is that of"),
    ];
    for (url, cause) in cases {
        site.write_spec(runners(url));
        site.run("publish").failure().says(cause);
        site.empty_the_cache();
        site.run("publish").failure().says(cause);
    }

    // A URL that has served the file is not asked again, whatever it holds by now.
    site.empty_the_cache();
    upstream.take_requests();
    site.publish(runners(upstream.put("/tool-1", "replaced")));
    for _ in 0..2 {
        site.publish(runners(upstream.put("/mirror", "one")));
    }
    assert_eq!(upstream.take_requests(), ["/mirror"]);
}

#[test]
fn every_command_sees_the_downloads_of_a_compiled_playbook_in_each_role() {
    let (site, upstream) = (Site::new(), Upstream::start());
    site.sh("echo 1 >version; tar cf app.tar version");
    let archive = upstream.put("/app.tar", std::fs::read(site.author.path("app.tar")).unwrap());
    let key = upstream.put("/key", "key");
    let mut of_login = playbook(json!([{"get_url": {"url": key, "dest": "/key"}}]));
    of_login["roles"] = "login".into();
    of_login["destination"] = "login.yml".into();
    let unarchive = json!({"src": archive, "dest": "/opt", "remote_src": true});
    site.write_compiling_spec(json!([playbook(json!([{"unarchive": unarchive}])), of_login]));
    let query = json!({"version": env!("CARGO_PKG_VERSION"), "settings": site.sh("cat spec.yaml")});
    let module_s_check = || {
        let mut command = site.author.command(&["terraform", "check"]);
        Finished::with_input(&mut command, query.to_string().as_bytes()).success()
    };

    for checked in [site.run("check").success(), module_s_check()] {
        checked
            .says("not-pinned")
            .says(&format!("download of {key}"))
            .says(&format!("download of {archive}"));
    }
    site.run("plan").success().says(&archive).says("not pinned yet");
    assert!(site.run("inspect").output().contains(&format!("a placeholder stands for {archive}")));
    site.run("publish").failure().says("not-pinned");
    assert!(upstream.take_requests().is_empty());

    site.run("pin").success().says(&key).says(&archive);
    site.run("check").success().never_says("not-pinned");
    module_s_check().never_says("not-pinned");
    site.author.run(&["publish", "spec.yaml", "--role", "login"]).success();
}

#[test]
fn a_url_s_token_is_in_no_message_no_pins_file_and_no_stored_object() {
    const TOKEN: &str = "t0ken-of-ours";
    let (site, upstream) = (Site::new(), Upstream::start());
    let [a, b] = ["/a", "/b"].map(|path| upstream.put(&format!("{path}?key={TOKEN}"), path));
    let script = shell("get.sh", &format!("curl -fsSL -o /a '{a}'"));
    site.write_spec(json!([script]));
    site.run("check").success().never_says(TOKEN);

    let task = json!({
        "name": "Get {{ url }}",
        "get_url": {"url": "{{ url }}", "dest": "/b"},
        "vars": {"token": TOKEN, "url": b.replace(TOKEN, "{{ token }}")},
    });
    let runners =
        json!([playbook(json!([task])), {"type": "data", "destination": "/a", "source": a}]);
    site.write_compiling_spec(runners.clone());
    site.sh(&format!("sed s/{TOKEN}/earlier-{TOKEN}/g spec.yaml >old.yaml"));
    site.author.run(&["diff", "old.yaml", "spec.yaml"]).success().says("/a?").never_says(TOKEN);
    for command in ["check", "plan", "pin", "inspect"] {
        site.run(command).success().never_says(TOKEN);
    }
    assert!(!site.sh("cat bootpack.pins.json").contains(TOKEN));
    let stub = site.run("publish").success().never_says(TOKEN).stdout;

    for url in site.cloud.list("gs://site") {
        assert!(!String::from_utf8_lossy(&site.cloud.get(&url).unwrap()).contains(TOKEN), "{url}");
    }
    let machine = site.machine();
    machine.boot(&stub).success();
    assert_eq!([machine.read("/a"), machine.read("/b")], ["/a", "/b"]);

    // The stars change no fingerprint, so a finished `once` playbook stays finished.
    let fingerprint = || {
        let plan = site.author.run(&["plan", "spec.yaml", "--json"]).success().json();
        let mut steps = plan["steps"].as_array().unwrap().iter();
        steps.find(|step| step["id"] == "runner:p.yml").unwrap()["fingerprint"].clone()
    };
    let compiled = fingerprint();
    site.write_spec(runners);
    assert_eq!(fingerprint(), compiled);
}
