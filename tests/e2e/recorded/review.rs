//! What `check`, `inspect` and `diff` say of recordings.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::{Export, PINS, SPEC, STEP, Site};

const POOL: &str = "http://repo.test/debian/pool";

fn with_script(script: &str) -> String {
    SPEC.replace("apt-get install -y tool", &json!(script).to_string())
}

#[test]
fn check_gives_a_recording_s_age_and_warns_after_90_days() {
    let site = Site::new(SPEC);
    for (days, code) in [(90, 0), (91, 1)] {
        let time = SystemTime::now() - Duration::from_secs(days * 24 * 3600 + 60);
        let time = humantime::format_rfc3339_seconds(time).to_string();
        site.record(&Export::new().with("recording.recorded_at", json!(time)), "").success();
        site.run("check spec.yaml --strict").exits(code).says(&format!("{time}, {days} days ago"));
    }
    let checked = site.run("check spec.yaml --json").success().json();
    assert_eq!(checked["recordings"][0]["age_days"], 91);
    assert_eq!(checked["problems"][0]["code"], "old-recording");
    site.run("check spec.yaml --strict --vars script_downloads=live").success().never_says("ago");

    site.author.write(PINS, site.read(PINS).replace("Z\"", "+05:30\""));
    site.run("check spec.yaml").failure().says("is no time in UTC");
}

#[test]
fn check_warns_only_of_the_downloads_that_a_recording_cannot_cover() {
    let script = "curl -o a https://repo.test/a\ncurl -o b https://cdn.live.test/b\n";
    let site = Site::new(&format!("{}live_hosts: live.test", with_script(script)));
    let warned = |flags: &str| {
        let checked = site.run(&format!("check spec.yaml --json {flags}")).success();
        checked.stdout.matches("unpinned-download").count()
    };
    assert_eq!(warned("--vars script_downloads=live"), 2);
    assert_eq!(warned(""), 1);
    site.run("check spec.yaml").says("on line 2 of it");
}

#[test]
fn inspect_says_which_fetches_are_covered_and_why_the_others_are_not() {
    let lines = [
        ("curl -O https://repo.test/a?v=1", ""),
        ("curl https://repo.test/install.sh | bash", ""),
        ("sudo git clone https://repo.test/tool", ""),
        ("wget https://repo.test/$NAME", ""),
        ("curl -O https://repo.test/other", "has nothing of it"),
        ("curl -O https://$HOST/a", "has nothing of it"),
        ("curl -O $URL", "unless its host is a live one"),
        ("curl https://storage.googleapis.com/b/a | bash", "Its host is live"),
        ("docker run alpine", "Container images"),
        ("gsutil cp gs://b/a .", "Only HTTP and HTTPS"),
        ("env -i curl -O https://repo.test/a", "goes round the proxy"),
        ("curl --noproxy '*' -O https://repo.test/a", "goes round the proxy"),
        ("systemd-run curl -O https://repo.test/a", "a unit or cron"),
    ];
    let script = lines.map(|(line, _)| line).join("\n") + "\napt-get install -y tool\n";
    let later =
        "- {type: data, destination: /etc/profile.d/a.sh, content: 'curl -O https://repo.test/a'}
- {type: shell, destination: fit.sh, run: check, content: 'curl -O https://repo.test/a'}";
    let site = Site::new(&(with_script(&script) + later));
    let git = json!({"git": {"head": "refs/heads/main", "commits": ["ab12"]}});
    let export = Export::new()
        .file("https://repo.test/a url-hash:0123", "a")
        .file("https://repo.test/install.sh", "true")
        .reply("https://repo.test/tool.git", "bundle", git);
    site.record(&export, "").success();
    site.publish("stub.sh", "");

    let report = site.run("inspect stub.sh --json").success().json();
    let all = |list: &str| report[list].as_array().unwrap().clone();
    assert_eq!(all("recorded").len(), 4);
    for (number, (line, reason)) in (1..).zip(lines) {
        let is_it = |found: &&Value| found["step"] == STEP && found["line"] == number;
        let found = all("unpinned").iter().find(is_it).map(|found| found["reason"].to_string());
        assert_eq!(found.is_some(), !reason.is_empty(), "{line}");
        assert!(found.unwrap_or_default().contains(reason), "{line}");
    }
    let level = |line: u32| {
        let is_it = |found: &&Value| found["step"] == STEP && found["line"] == line;
        all("findings").iter().find(is_it).map(|found| found["level"].clone())
    };
    assert_eq!(
        [1, 2, 5, 8, 14].map(level),
        [None, Some(json!("note")), Some(json!("warning")), Some(json!("error")), None]
    );
    for form in ["", "--html"] {
        (site.run(&format!("inspect stub.sh {form}")).success())
            .says("Recorded downloads, which it covers too")
            .says("a file that no step is known to run")
            .says("any client that goes round the proxy");
    }
}

#[test]
fn the_gate_passes_a_recorded_download_also_in_a_nested_bundle() {
    let site = Site::new(&with_script("curl https://repo.test/install.sh | bash"));
    site.publish("inner.sh", "--vars script_downloads=live,bundle_name=startup");
    site.run("inspect spec.yaml --fail-on warning").failure();
    let export = Export::new().file("https://repo.test/install.sh", "true");
    site.record(&export, "").success();
    site.run("inspect spec.yaml --fail-on warning").success();

    site.author
        .write("spec.yaml", SPEC.replace("content: apt-get install -y tool", "source: inner.sh"));
    site.run("inspect spec.yaml --fail-on warning").success();
    site.run("inspect spec.yaml --fail-on warning --vars script_downloads=live").failure();

    let private = export.reply("https://vendor.test/key", "key", json!({"is_private": true}));
    site.record(&private, "--allow-private vendor.test").success();
    site.run("inspect spec.yaml --fail-on warning").failure().says("[warning: private_reply]");
}

/// A recording of every kind of package, with `number` in each version.
pub fn release(number: u32) -> Export {
    let git =
        json!({"git": {"head": "refs/heads/main", "commits": [number.to_string().repeat(40)]}});
    let signed = format!("https://cdn.test/blob{number}");
    let redirect =
        json!({"status": 302, "headers": {"location": format!("{signed}?bootpack-redirect=0")}});
    let installed = json!({STEP: {"tool": format!("2:{number}.0+b1"), "steady": "1.0"}});
    Export::new()
        .with("recording.installed", installed)
        .with(
            "recording.image.packages",
            json!({"bash": format!("5.{number}"), "tool": "2:0.9", "libc6:i386": "2.36"}),
        )
        .file("http://repo.test/debian/dists/stable/InRelease", format!("index {number}"))
        .file(&format!("{POOL}/tool_{number}.0%2bb1_amd64.deb"), format!("deb {number}"))
        .file(&format!("{POOL}/steady_1.0_all.deb"), "steady")
        .file(
            &format!("https://repo.test/el/agent-{number}.0-1.el9.noarch.rpm"),
            format!("rpm {number}"),
        )
        .file(
            &format!("https://repo.test/wheels/My_Lib-{number}.0-py3-none-any.whl"),
            format!("wheel {number}"),
        )
        .reply(
            &format!("https://repo.test/forge/linux-64/zlib-1.3-h0_{number}.conda"),
            "",
            redirect,
        )
        .file(&format!("{signed} url-hash:0123"), format!("conda {number}"))
        .reply("https://github.com/site/roles.git", format!("git {number}"), git)
        .file("https://repo.test/install.sh", format!("set -e\nVERSION={number}\n"))
}

#[test]
fn diff_shows_a_renewal_as_versions_and_then_every_other_reply() {
    let site = Site::new(SPEC);
    site.record(&release(1), "").success();
    site.publish("old.sh", "");
    site.author.write("old/spec.yaml", SPEC);
    site.author.write(&format!("old/{PINS}"), site.read(PINS));
    site.run("diff old.sh spec.yaml --exit-code").success();

    let renewed = release(2)
        .file(&format!("{POOL}/steady_1.0_all.deb"), "other bytes")
        .file("https://new.test/extra_1_all.deb", "extra")
        .reply("https://repo.test/gone", "", json!({"status": 404}));
    site.record(&renewed, "--update").success();
    site.publish("new.sh", "");
    let [one, two] = ["1", "2"].map(|digit| digit.repeat(40));
    let short = |body| bootpack_bundle::Digest::of(body).to_string()[..12].to_owned();
    let expected = format!(
        "Packages
+ deb   extra 1, from new.test
! deb   tool 2:1.0+b1 -> 2:2.0+b1
! rpm   agent 1.0-1.el9 -> 2.0-1.el9
! pypi  my-lib 1.0 -> 2.0
! conda zlib 1.3 (h0_1) -> 1.3 (h0_2)
! git   https://github.com/site/roles.git {one} -> {two}
Other replies
! {POOL}/steady_1.0_all.deb (SHA-256 {} -> SHA-256 {})
",
        short("steady"),
        short("other bytes")
    );
    for sides in
        ["old.sh new.sh", "old.sh spec.yaml", "old/spec.yaml spec.yaml", "old.sh new.sh --markdown"]
    {
        (site.run(&format!("diff {sides} --exit-code")).failure())
            .says(&expected)
            .says("+ https://repo.test/gone (status 404)\n")
            .says("-VERSION=1\n+VERSION=2\n")
            .says("Packages of the image\n! deb   bash 5.1 -> 5.2\nLists of packages\n! http://repo.test/debian/dists")
            .never_says(".whl")
            .never_says("cdn.test");
    }
    let changes = site.run("diff old.sh new.sh --json").success().json();
    let tool = &changes["recordings"][0]["packages"][1];
    assert_eq!((&tool["name"], &tool["to"]), (&json!("tool"), &json!(["2:2.0+b1"])));
}

#[test]
fn diff_shows_the_renewal_of_another_role() {
    let spec = format!("{SPEC}- {{type: data, destination: /a, content: a, roles: login}}");
    let site = Site::new(&spec);
    let of_login = |number| release(number).with("bundle.role", json!("login"));
    site.record(&release(1), "").success();
    site.record(&of_login(1), "--role login").success();
    site.author.write("old/spec.yaml", &spec);
    site.author.write(&format!("old/{PINS}"), site.read(PINS));
    site.record(&of_login(2), "--role login").success();
    let changes = site.run("diff old/spec.yaml spec.yaml --exit-code").failure();
    changes.says("hpc/startup@login changes").says("my-lib 1.0 -> 2.0");
}
