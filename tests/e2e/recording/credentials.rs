//! Tokens and passwords, and the replies that they were needed for.

use bootpack_tests::cloud::Scope;
use serde_json::json;

use crate::Lab;
use crate::site::*;

const TOKEN: &str = "s3cret-of-the-site";

#[test]
fn credentials_reach_neither_the_pins_nor_the_store_and_their_replies_need_consent() {
    let mut lab = Lab::new();
    lab.site.cloud.vm().set_scope(Scope::CloudPlatform);
    let version = lab.site.cloud.add_secret("token", TOKEN);
    for name in ["private/a", "private/b", "c", &format!("{TOKEN}/d"), "signed/e"] {
        lab.servers.put(name, name.rsplit('/').next().unwrap());
    }
    lab.servers.put("private/e.redirect", "https://cdn.test/signed/e?signature=s3cret");
    lab.servers.commit("private/code.git", "file", "f", "v1");
    let fetch = r#"set -e; exec >/srv/got
        curl -fsS -H "Authorization: Bearer $TOKEN" https://files.test/private/a
        wget -qO- "https://ada:$TOKEN@files.test/private/b"
        curl -fsS "https://files.test/c?token=s3cret-$RANDOM" "https://files.test/$TOKEN/d"
        curl -fsSL -u "ada:$TOKEN" https://files.test/private/e
        git clone -q "https://ada:$TOKEN@files.test/private/code.git" /run/code; cat /run/code/file"#;
    let spec = json!({"runners": [with(shell("fetch.sh", fetch), json!({"secrets": {"TOKEN": version}}))]});
    lab.boot("record", &spec).success();
    lab.take_in(&[]).failure().says("files.test").says("--allow-private");
    lab.take_in(&["--allow-private", "files.test"]).failure().says("cdn.test");
    lab.take_in(&["--allow-private", "files.test", "--allow-private", "cdn.test"]).success();
    lab.site.machine.sh("grep -rl 's3cret-of' /var/lib/bootpack /srv/recording.tar").failure();
    assert!(!lab.pins().contains("s3cret"), "{}", lab.pins());

    lab.servers.stop();
    lab.new_machine();
    lab.boot("pinned", &spec).success();
    assert_eq!(lab.sh("cat /srv/got"), "abcdef");
    for url in lab.site.cloud.list("gs://site/") {
        let bytes = lab.site.cloud.get(&url).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(TOKEN), "{url}");
    }
}

#[test]
fn a_reply_that_repeats_its_token_is_not_kept() {
    let lab = Lab::new();
    lab.servers.put("private/session", format!("{{\"token\": \"{TOKEN}\"}}"));
    let fetch = format!(
        "curl -s -o /dev/null -H 'Authorization: Bearer {TOKEN}' https://files.test/private/session"
    );
    lab.boot("record", &crate::script(&fetch)).failure().says("holds a secret").says("live_hosts");
    lab.site.machine.sh(&format!("grep -rl {TOKEN} /var/lib/bootpack/downloads")).failure();
}
