//! Fetching a URL on the author's machine.

use std::time::Instant;

use bootpack_bundle::Digest;
use bootpack_tests::{Finished, Upstream};
use serde_json::json;

use crate::{Site, noise, playbook};

fn site_with(url: &str) -> Site {
    let site = Site::new();
    site.write_spec(json!([{"type": "data", "destination": "/f", "source": url}]));
    site
}

#[test]
fn a_download_that_breaks_off_goes_on_from_there_also_behind_a_redirect() {
    let (upstream, bytes) = (Upstream::start(), noise(1_000_000, 1));
    upstream.put("/f", &bytes);
    let site = site_with(&upstream.redirect("/latest", "/f"));
    upstream.cut_next_replies_after(&[0, 300_000, 0, 200_000]);

    site.run("pin").success().says(&Digest::of(&bytes).to_string()).says("plain HTTP");

    let requests = upstream.take_requests().into_iter().filter(|it| it.starts_with("/f"));
    assert_eq!(Vec::from_iter(requests), ["/f", "/f bytes=300000-", "/f bytes=500000-"]);
}

#[test]
fn the_next_command_resumes_unless_the_file_has_changed() {
    for seed in [1, 2] {
        let upstream = Upstream::start();
        let site = site_with(&upstream.put("/f", noise(1_000_000, 1)));
        upstream.cut_next_replies_after(&[300_000, 0, 0, 0, 0, 0]);
        site.run("pin").failure().says("download-failed");
        assert!(!site.author.path("bootpack.pins.json").exists());
        upstream.cut_next_replies_after(&[]);
        upstream.take_requests();

        upstream.put("/f", noise(1_000_000, seed));
        site.run("pin").success().says(&Digest::of(noise(1_000_000, seed)).to_string());
        assert_eq!(upstream.take_requests(), ["/f bytes=300000-"]);
    }
}

#[test]
fn one_missing_file_does_not_keep_the_others_from_being_pinned() {
    let (site, upstream) = (Site::new(), Upstream::start());
    let (gone, there) = (upstream.url("/gone"), upstream.put("/there", "there"));
    let runner = |source: &str, destination| json!({"type": "data", "destination": destination, "source": source});
    site.write_spec(json!([runner(&gone, "/a"), runner(&there, "/b")]));

    site.run("pin").failure().says(&gone).says("404");

    assert_eq!(upstream.take_requests(), ["/gone", "/there"]);
    assert!(site.sh("cat bootpack.pins.json").contains(&there));
}

#[test]
fn the_proxy_of_the_environment_is_used_and_else_that_of_the_spec() {
    let (proxy, url) = (Upstream::start(), "http://downloads.test/f");
    proxy.put(url, "f");
    let site = site_with(url);
    Finished::of(site.author.command(&["pin", "spec.yaml"]).env("http_proxy", proxy.url("")))
        .success();
    assert_eq!(proxy.take_requests(), [url]);

    site.empty_the_cache();
    let runners = json!([{"type": "data", "destination": "/f", "source": url}]);
    site.author
        .publish_to_folder(&json!({"http_proxy": proxy.url(""), "runners": runners}).to_string());
    assert_eq!(proxy.take_requests(), [url]);
}

#[test]
fn a_damaged_cache_is_never_published() {
    let upstream = Upstream::start();
    let site = site_with(&upstream.put("/f", "genuine"));
    site.run("pin").success();
    site.sh(&format!("printf damaged >.cache/bootpack/sources/{}", Digest::of("genuine")));

    site.author.write("stub.sh", site.run("publish").success().stdout);

    assert_eq!(
        site.author.run(&["inspect", "stub.sh", "--file", "/f"]).success().stdout,
        "genuine"
    );
}

#[test]
fn parts_are_joined_only_if_they_are_of_one_version_and_until_the_file_is_whole() {
    let [a, b] = ["ETag: \"a\"", "ETag: \"b\""];
    let weak = |tag| format!("ETag: W/\"{tag}\"\nLast-Modified: Sun, 06 Nov 1994 08:49:37 GMT");
    let part =
        |version: &str, range| format!("206 Partial\n{version}\nContent-Range: bytes {range}");
    // The first reply's version, the replies that follow it, and the file. After them the server
    // gives `new file`.
    let cases = [
        (a, vec![(part(a, "4-7/8"), "file")], "old file"),
        (a, vec![(part(a, "4-5/8"), "fi"), (part(a, "6-7/*"), "le")], "old file"),
        (a, vec![(format!("200 OK\n{a}\nContent-Range: bytes 4-7/8"), "file")], "old file"),
        (a, vec![(part(b, "4-7/8"), "FILE")], "new file"),
        (a, vec![(part("Server: x", "4-7/8"), "FILE")], "new file"),
        (a, vec![(part(a, "4-8/9"), "files")], "new file"),
        (a, vec![(part(a, "5-7/8"), "ile")], "new file"),
        (a, vec![(format!("200 OK\n{a}\nContent-Length: 4"), "file")], "new file"),
        (a, vec![(format!("200 OK\n{a}"), "old fi")], "new file"),
        (&weak("a"), vec![(part(&weak("b"), "4-7/8"), "FILE")], "new file"),
    ];
    for (version, replies, expected) in cases {
        let upstream = Upstream::start();
        let site = site_with(&upstream.put("/f", "new file"));
        upstream.answer_next_with(&format!("200 OK\n{version}\nContent-Length: 8"), "old ");
        replies.iter().for_each(|(head, body)| upstream.answer_next_with(head, body));

        let pins = site.author.run(&["pin", "spec.yaml", "--json"]).success().json();

        assert_eq!(pins["pins"][0]["sha256"], Digest::of(expected).to_string(), "{replies:?}");
    }
}

#[test]
fn a_redirect_s_cookie_is_sent_and_a_busy_server_is_left_alone_as_long_as_it_asks() {
    let upstream = Upstream::start();
    let site = site_with(&upstream.put("/f", "f"));
    upstream.answer_next_with("429 Slow\nRetry-After: 7200", "");
    site.run("pin").failure().says("download-failed").says("left alone for 2h");

    let times = "Date: Sun, 06 Nov 1994 08:49:37 GMT\nRetry-After: Sun, 06 Nov 1994 08:49:39 GMT";
    upstream.answer_next_with(&format!("503 Busy\n{times}"), "");
    upstream.answer_next_with("302 Found\nLocation: /f\nSet-Cookie: seen=1", "");
    let start = Instant::now();
    site.run("pin").success().says("Waiting 2s");
    assert!(start.elapsed().as_secs() >= 2);
    assert_eq!(upstream.take_requests(), ["/f", "/f", "/f", "/f seen=1"]);
}

#[test]
fn a_server_that_is_off_is_not_blamed_on_google() {
    let url = Upstream::start().url("/f");
    site_with(&url).run("pin").failure().says("download-failed").never_says("google");
}

#[test]
fn a_gzip_encoded_reply_is_decoded_where_text_is_meant_and_a_pin_may_be_of_either_form() {
    let (site, upstream) = (Site::new(), Upstream::start());
    site.sh("printf text >text; printf 'a\\0' >binary; gzip -k text binary");
    let read = |name: &str| std::fs::read(site.author.path(name)).unwrap();
    let runner =
        |name: &str| json!({"type": "data", "destination": "/f", "source": upstream.url(name)});
    let with_hash = |name, of| {
        let mut runner = runner(name);
        runner["sha256"] = json!(Digest::of(read(of)));
        runner
    };
    let cases = [
        (runner("/a.conf"), "text.gz", "text"),
        (runner("/a.conf.gz"), "text.gz", "text.gz"),
        (runner("/archive"), "binary.gz", "binary.gz"),
        (with_hash("/b.conf", "text.gz"), "text.gz", "text.gz"),
        (with_hash("/b.tgz", "binary"), "binary.gz", "binary"),
        (
            playbook(json!([{"get_url": {"url": upstream.url("/c.tgz"), "dest": "/f"}}])),
            "binary.gz",
            "binary",
        ),
    ];
    for (runner, sent, expected) in cases {
        site.write_compiling_spec(json!([runner]));
        upstream.answer_next_with("200 OK\nContent-Encoding: gzip", read(sent));
        site.run("pin").success();
        site.author.write("stub.sh", site.run("publish").success().stdout);
        let report = site.author.run(&["inspect", "stub.sh", "--json"]).success().json();
        assert_eq!(report["pinned"][0]["sha256"], json!(Digest::of(read(expected))), "{runner}");
    }
}

#[test]
fn a_web_page_is_taken_only_where_one_is_meant() {
    const PAGE: &str = "\n<!DOCTYPE html><title>Sign in</title>";
    let (site, upstream) = (Site::new(), Upstream::start());
    let url = upstream.put("/f", PAGE);
    let runner = |kind, to| json!({"type": kind, "destination": to, "source": url});
    let package = playbook(json!([{"apt": {"deb": url}}]));
    let key = playbook(json!([{"get_url": {"url": url, "dest": "/etc/key.asc"}}]));
    for refused in [runner("shell", "a.sh"), runner("data", "/a.conf"), package.clone(), key] {
        site.write_compiling_spec(json!([refused]));
        site.run("pin").failure().says("download-failed").says("is a web page");
    }
    site.write_spec(json!([runner("data", "/www/index.html")]));
    site.run("pin").success();
    site.run("publish").success().never_says("web page");

    site.write_spec(json!([runner("data", "/a.conf")]));
    site.run("publish").success().says("pinned to a web page");
    for refused in [runner("shell", "a.sh"), package] {
        site.write_compiling_spec(json!([refused]));
        site.run("publish").failure().says("pinned to a web page");
    }
}
