//! Recording on a real machine.

use serde_json::json;

use crate::site::*;
use crate::{Lab, script};

#[test]
fn a_recording_goes_on_after_a_failure_and_a_reboot_and_is_given_out_only_when_whole() {
    let mut lab = Lab::new();
    lab.servers.put("one", "1");
    lab.servers.put("two", "2");
    let first = once(shell("one.sh", "curl -fsS https://files.test/one >/srv/got"));
    let second =
        shell("two.sh", "set -e; test -e /srv/fixed; curl -fsS https://files.test/two >>/srv/got");
    let spec = json!({"runners": [first, second]});
    lab.boot("record", &spec).failure();
    lab.site.vm("recording -o /srv/early.tar").failure().says("not complete");
    lab.site.machine.reboot();
    lab.sh("touch /srv/fixed");
    let stub = lab.record(&spec);

    lab.servers.stop();
    lab.sh("touch /srv/fixed");
    lab.site.machine.boot(&stub).success();
    assert_eq!(lab.sh("cat /srv/got"), "12");
}

#[test]
fn a_machine_that_has_run_the_bundle_before_records_nothing() {
    let lab = Lab::new();
    let spec = json!({"runners": [once(tracer("install"))]});
    lab.boot("live", &spec).success();
    lab.boot("record", &spec).success().says("nothing is recorded");
    lab.site.vm("recording -o /srv/none.tar").failure().says("[no-recording]");
}

#[test]
fn a_download_that_its_client_gave_up_or_that_failed_is_replayed_as_it_was() {
    let mut lab = Lab::new();
    lab.servers.put("long", noise(8 << 20));
    let fetch = "curl -s https://files.test/long | head -c 1 >/dev/null
        curl -s -o /dev/null -w '%{http_code} ' https://files.test:1/down >/srv/got || echo -n 'failed ' >>/srv/got
        curl -s -o /dev/null -w '%{http_code}' https://files.test/absent >>/srv/got";
    let stub = lab.record(&script(fetch));
    lab.servers.stop();
    lab.site.machine.boot(&stub).success();
    assert_eq!(lab.sh("cat /srv/got"), "000 failed 404");
}

#[test]
fn a_run_that_records_says_why_a_server_could_not_be_reached() {
    let lab = Lab::new();
    let run = lab.boot("record", &script("curl -fsS https://files.test:1/down")).failure();
    run.says("warning: cannot fetch https://files.test:1/down: ").says("refused");
}

#[test]
fn neither_a_recording_nor_its_bodies_enter_an_image() {
    let mut lab = Lab::new();
    lab.servers.put("file", "a recorded body");
    let spec = script("curl -fsS https://files.test/file | md5sum");
    let bake = |lab: &Lab, settings| {
        let before = lab.system();
        let stub = lab.site.publish_spec(&with(spec.clone(), settings), &["--stage", "image"]);
        lab.site.machine.boot(&stub).success();
        assert_eq!(lab.sh("ls -A /var/lib/bootpack/downloads"), "");
        lab.site.machine.sh("grep -rlx 'a recorded body' /var/lib/bootpack").failure();
        assert_eq!(lab.system(), before);
    };
    bake(&lab, json!({"script_downloads": "record"}));
    lab.take_in(&["--stage", "image"]).success();
    lab.new_machine();
    lab.allow_uploads();
    bake(&lab, json!({"script_downloads": "record", "record_to": "gs://site/recordings"}));
    assert_eq!(lab.site.cloud.list("gs://site/recordings/").len(), 1);
    lab.new_machine();
    bake(&lab, json!({"script_downloads": "pinned"}));
}

#[test]
fn a_recording_that_cannot_be_uploaded_fails_the_run_and_is_kept() {
    let lab = Lab::new();
    let spec = with(script("true"), json!({"record_to": "gs://site/recordings"}));
    lab.boot("record", &spec)
        .failure()
        .says("devstorage.read_write")
        .says("[recording-not-uploaded]");
    lab.allow_uploads();
    lab.boot("record", &spec).success();
    assert_eq!(lab.site.cloud.list("gs://site/recordings/").len(), 1);
}

#[test]
fn a_refusal_is_asked_for_again_and_urls_that_only_a_token_tells_apart_are_not_confused() {
    let lab = Lab::new();
    lab.servers.put("shared", "one");
    let fetch = "curl -fs https://files.test/late; curl -s https://files.test/shared?token=a
        touch /run/asked; until [ -e /run/go ]; do sleep 0.02; done
        curl -fsS https://files.test/late; curl -s https://files.test/shared?token=b";
    let run =
        lab.site.start(&lab.publish("record", &json!({"runners": [shell("fetch.sh", fetch)]})));
    lab.site.await_file("/run/asked");
    lab.servers.put("late", "it has come");
    lab.servers.put("shared", "two");
    lab.sh("touch /run/go");
    finish(run).failure().says("it has come").says("differ only in a token");
}

#[test]
fn a_redirect_from_before_a_reboot_leads_to_its_real_place() {
    let mut lab = Lab::new();
    lab.servers.put("latest.redirect", "/signed/tool?signature=1");
    lab.servers.put("signed/tool", "the tool");
    let look = once(shell("look.sh", "curl -fsSI https://files.test/latest"));
    let fetch = shell("fetch.sh", "test -e /srv/fixed && curl -fsSL https://files.test/latest");
    let spec = json!({"runners": [look, fetch]});
    lab.boot("record", &spec).failure();
    lab.site.machine.reboot();
    lab.sh("touch /srv/fixed");
    lab.boot("record", &spec).success().says("the tool");
}
