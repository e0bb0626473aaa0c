//! Fetching a URL on the author's machine.

use bootpack_bundle::Digest;
use bootpack_tests::{Finished, Upstream};
use serde_json::json;

use crate::{Site, noise};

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
