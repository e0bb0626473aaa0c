//! What a pinned machine gets, and what it refuses.

use bootpack_bundle::Digest;
use serde_json::json;

use crate::site::*;
use crate::{Lab, script};

#[test]
fn clients_get_the_recorded_bytes_after_the_servers_have_changed_and_stopped() {
    let mut lab = Lab::new();
    let release = |lab: &Lab, version: &str| {
        for name in
            ["plain", "secure", "wget", "sudo", "su", "login", "python", "user", "signed/file"]
        {
            lab.servers.put(name, format!("{name} {version}\n"));
        }
        lab.servers
            .put("latest.redirect", format!("https://cdn.test/signed/file?signature={version}"));
        lab.servers.commit("code.git", "file", &format!("git {version}\n"), version);
    };
    release(&lab, "v0");
    release(&lab, "v1");
    let fetch = "set -e; mkdir -m 777 /srv/got; cd /srv/got
        curl -fsS http://files.test/plain >1
        curl -fsS https://files.test/secure >2
        wget -qO 3 https://files.test/wget
        sudo curl -fsS https://files.test/sudo >4
        su - ada -c 'curl -fsS https://files.test/su' >5
        sudo -iu ada curl -fsS https://files.test/login >6
        python3 -c 'import urllib.request as r; print(r.urlopen(\"https://files.test/python\").read().decode())' >7
        curl -fsSL https://files.test/latest >8
        curl -fsS -r 2-4 https://files.test/secure >9
        curl -sI https://files.test/absent | head -1 >>9
        git clone -q https://files.test/code.git /srv/full
        git -C /srv/full pull -q
        git -c protocol.version=0 -c advice.detachedHead=false clone -q --depth 1 -b v0 http://files.test/code.git /srv/shallow
        git clone -q --filter=blob:none https://files.test/code.git /srv/blobless
        cat /srv/{full,shallow,blobless}/file >a";
    let as_user = with(
        shell("user.sh", "sudo curl -fsS https://files.test/user >/srv/got/b"),
        json!({"user": "ada"}),
    );
    let sudoer =
        with(data("/etc/sudoers.d/ada", "ada ALL=(ALL) NOPASSWD: ALL\n"), json!({"mode": "0440"}));
    let stub = lab.record(&json!({"runners": [sudoer, shell("fetch.sh", fetch), as_user]}));
    let expected = "plain v1 secure v1 wget v1 sudo v1 su v1 login v1 python v1 signed/file v1 \
                    curHTTP/1.1 200 Connection established git v1 git v0 git v1 user v1";

    release(&lab, "v2");
    let requests = lab.servers.log();
    lab.site.machine.boot(&stub).success();
    assert_eq!(lab.sh("cat /srv/got/* | tr -d '\\r' | xargs"), expected);
    assert_eq!(lab.servers.log(), requests);

    lab.servers.stop();
    lab.new_machine();
    lab.site.machine.boot(&stub).success();
    assert_eq!(lab.sh("cat /srv/got/* | tr -d '\\r' | xargs"), expected);
    assert!(!lab.pins().contains("signature="));
}

#[test]
fn a_request_that_was_not_recorded_fails_its_step_whatever_that_returns() {
    let mut lab = Lab::new();
    lab.servers.put("known", "true");
    lab.servers.put("other", "touch /srv/ran");
    lab.record(&script("curl -fsS https://files.test/known"));
    for (command, named) in [
        ("curl -s https://files.test/other | bash", "no reply for https://files.test/other:"),
        (
            "sudo wget -qO- http://files.test/other?v=1 | bash",
            "no reply for http://files.test/other?...:",
        ),
        ("curl -s https://cdn.test/other | bash", "no reply for https://cdn.test/:"),
        ("git clone https://files.test/new.git || true", "https://files.test/new.git"),
        ("curl -sd x https://files.test/known", "POST https://files.test/known cannot be recorded"),
        (
            "curl -s --capath /srv --cacert /usr/local/share/ca-certificates/servers.crt https://files.test/known || true",
            "refused the proxy's certificate",
        ),
    ] {
        let spec = json!({"runners": [shell("fetch.sh", command), tracer("later")]});
        lab.boot("pinned", &spec)
            .failure()
            .says(named)
            .says("live_hosts")
            .says("[unrecorded-request]");
    }
    assert!(!lab.site.machine.exists("/srv/ran"));
    assert_eq!(lab.site.trace(), "");
}

#[test]
fn a_damaged_body_runs_nothing() {
    let mut lab = Lab::new();
    let installer = "touch /srv/ran\n";
    lab.servers.put("install.sh", installer);
    let stub =
        lab.record(&script("touch /srv/begun; curl -s https://files.test/install.sh | bash"));
    let blob = format!("gs://site/default/default/blobs/{}", Digest::of(installer));
    lab.site.cloud.put(&blob, "touch /srv/bad\n");
    lab.site.machine.boot(&stub).failure().says("[not-signed-bytes]");
    assert_eq!(lab.sh("ls /srv | grep -cE 'ran|bad|begun' || true"), "0");

    // A step that has run before gets its bodies only when it asks.
    lab.site.cloud.put(&blob, installer);
    lab.site.machine.boot(&stub).success();
    lab.site.cloud.put(&blob, "touch /srv/bad\n");
    lab.site.machine.boot(&stub).failure().says("[not-signed-bytes]");
    assert!(!lab.site.machine.exists("/srv/bad"));
}

#[test]
fn live_hosts_and_checks_see_the_real_servers() {
    let mut lab = Lab::new();
    lab.servers.put("state", "old ");
    lab.servers.put("object.redirect", "https://storage.googleapis.com/signed/object?signature=1");
    lab.servers.put("signed/object", "old");
    let fetch = "curl -fsSL https://live.test/state http://live.test/state https://storage.googleapis.com/state \
        https://files.test/state https://files.test/object >/srv/got";
    let check = with(
        shell(
            "check.sh",
            "fetch='curl -fsS https://files.test/state'; { $fetch; su - ada -c \"$fetch\"; } >/srv/checked",
        ),
        json!({"run": "check"}),
    );
    let stub = lab.record(
        &json!({"live_hosts": ["live.test"], "runners": [shell("fetch.sh", fetch), check]}),
    );
    lab.servers.put("state", "new ");
    lab.servers.put("signed/object", "new");
    lab.site.machine.boot(&stub).success();
    assert_eq!(lab.sh("cat /srv/got"), "new new new old old");
    assert_eq!(lab.sh("cat /srv/checked"), "new new");
}

#[test]
fn the_sites_proxy_carries_what_goes_out_and_its_settings_lead_nothing_round_ours() {
    let mut lab = Lab::new();
    lab.servers.put("state", "old ");
    let start_proxy = |lab: &Lab| {
        lab.site.machine.write("/srv/proxy.py", include_str!("site_proxy.py"));
        lab.sh(&format!("python3 /srv/proxy.py {} &>/dev/null &", lab.servers.address()));
        lab.site.await_file("/srv/proxy.log");
    };
    let fetch = "set -e; . /etc/profile.d/http_proxy.sh
        curl -fsS https://live.test/state http://live.test/state https://files.test/state >/srv/got
        su - ada -c 'curl -fsS http://files.test/state' >>/srv/got";
    let spec = json!({
        "http_proxy": format!("http://ada:p%40ss@{}:3128", lab.servers.address()),
        "http_no_proxy": "127.0.0.1",
        "live_hosts": ["live.test"],
        "runners": [shell("fetch.sh", fetch)],
    });
    start_proxy(&lab);
    lab.boot("record", &spec).success();
    let live = "CONNECT live.test:443 ada:p@ss\nGET http://live.test/state ada:p@ss";
    let recorded = "CONNECT files.test:443 ada:p@ss\nGET http://files.test/state ada:p@ss";
    assert_eq!(lab.sh("cat /srv/proxy.log"), format!("{live}\n{recorded}"));
    lab.take_in(&[]).success();

    lab.new_machine();
    start_proxy(&lab);
    lab.servers.put("state", "new ");
    lab.boot("pinned", &spec).success();
    assert_eq!(lab.sh("cat /srv/got"), "new new old old");
    assert_eq!(lab.sh("cat /srv/proxy.log"), live);
}

#[test]
fn a_nested_bundle_uses_its_own_recording_or_else_that_of_the_bundle_around_it() {
    let mut lab = Lab::new();
    let fetching = |name: &str| {
        let fetch = format!("su - ada -c 'curl -fsS https://files.test/file' >/srv/{name}");
        shell(&format!("{name}.sh"), &fetch)
    };
    lab.servers.put("file", "1");
    let pinned = lab.record(&json!({"bundle_name": "pinned", "runners": [fetching("pinned")]}));
    let live = lab.publish("live", &json!({"bundle_name": "live", "runners": [fetching("live")]}));
    lab.servers.put("file", "2");
    let outer = lab.record(
        &json!({"runners": [shell("a.sh", &pinned), shell("b.sh", &live), fetching("outer")]}),
    );
    lab.servers.put("file", "3");
    let before = lab.system();
    lab.site.machine.boot(&outer).success();
    assert_eq!(lab.sh("cat /srv/{pinned,live,outer}"), "122");
    assert_eq!(lab.system(), before);
}

#[test]
fn another_image_is_refused_before_the_first_step_until_it_is_recorded_too() {
    let mut lab = Lab::new();
    lab.servers.put("file", "first");
    let spec = json!({"runners": [tracer("first"), shell("fetch.sh", "curl -fsS https://files.test/file >/srv/got")]});
    let stub = lab.record(&spec);
    let older = "sed -i '/^Package: sed$/,/^$/s/^Version: .*/Version: 1.0/' /var/lib/dpkg/status";
    for (change, named) in
        [(older, "sed is 1.0, not"), ("echo VERSION_ID=99 >>/etc/os-release", "debian@99")]
    {
        lab.sh(change);
        lab.site.machine.boot(&stub).failure().says(named).says("[other-image]");
        assert_eq!(lab.site.trace(), "");
        lab.new_machine();
    }

    // The fake cloud has one name for all images.
    lab.site.author.write("bootpack.pins.json", lab.pins().replace("debian-12", "debian-12-newer"));
    lab.sh(older);
    lab.servers.put("file", "second");
    let stub = lab.record(&spec);
    for (change, expected) in [("true", "first"), (older, "second")] {
        lab.new_machine();
        lab.sh(change);
        lab.site.machine.boot(&stub).success();
        assert_eq!(lab.sh("cat /srv/got"), expected);
    }
}

#[test]
fn turning_the_setting_on_reruns_nothing_on_a_machine_in_use() {
    let mut lab = Lab::new();
    lab.servers.put("file", "text");
    let install =
        once(shell("install.sh", "curl -fsS https://files.test/file && echo install >>/var/trace"));
    let spec = json!({"runners": [install, tracer("always")]});
    let pinned = lab.record(&spec);
    lab.boot("live", &spec).success();
    assert_eq!(lab.site.trace(), "install always");
    lab.sh("sed -i '/^Package: sed$/,/^$/s/^Version: .*/Version: 99/' /var/lib/dpkg/status");
    lab.site.update(&pinned, "").success();
    lab.site.vm("drift").success();
    assert_eq!(lab.site.trace(), "");
}

/// `BOOTPACK_TEST_DOWNLOAD_MIB=4096` tries a full-sized one.
#[test]
fn a_large_download_is_recorded_and_replayed_in_little_memory() {
    let mebibytes = std::env::var("BOOTPACK_TEST_DOWNLOAD_MIB").unwrap_or("160".to_owned());
    let mut lab = Lab::new();
    let digest = lab.servers.sh(&format!("head -c {mebibytes}M /dev/urandom | tee large | md5sum"));
    let spec = json!({
        "record_to": "gs://site/recordings",
        "runners": [shell("fetch.sh", "curl -fsS https://files.test/large | md5sum; grep VmHWM /proc/$PPID/status")],
    });
    let run = |lab: &Lab, mode, spec| {
        let output = lab.boot(mode, spec).success().says(&digest).output();
        let peak = output.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        println!("{mode}: {peak} KiB");
        assert!(peak.parse::<u64>().unwrap() < 64 << 10, "{peak} KiB");
    };
    lab.allow_uploads();
    run(&lab, "record", &spec);
    let url = lab.site.cloud.list("gs://site/recordings/").remove(0);
    lab.site.author.run(&["record", "spec.yaml", "--from", &url]).success();
    lab.servers.stop();
    lab.new_machine();
    run(&lab, "pinned", &spec);
    assert_eq!(lab.sh("find /var/lib/bootpack/downloads -size +1M"), "");
}
