//! The way to Google's APIs: the bundle's proxy.

use bootpack_tests::cloud::Scope;
use serde_json::json;

use crate::site::*;

/// Returns its port.
fn start_proxy(site: &Site) -> String {
    site.machine.write("/srv/proxy.py", include_str!("proxy.py"));
    site.machine
        .sh(&format!("python3 /srv/proxy.py {} &>/dev/null &", site.cloud.address()))
        .success();
    site.await_file("/srv/port");
    site.machine.read("/srv/port")
}

#[test]
fn storage_and_secrets_go_through_the_proxy_unless_exempt_and_metadata_never() {
    let mut site = Site::new();
    site.cloud.vm().set_scope(Scope::CloudPlatform);
    let proxy = format!("http://ada:p%40ss@127.0.0.1:{}", start_proxy(&site));
    let secret = json!({"type": "data", "destination": "key", "secret": site.cloud.add_secret("key", "value")});
    // This is too large for the manifest, so bootpack-vm has something to fetch itself.
    let large = |text: &str| json!({"type": "data", "destination": "/large", "content": text.repeat(20_000)});
    let spec = |exempt| json!({"http_proxy": proxy, "http_no_proxy": exempt, "runners": [secret, large(exempt)]});
    site.machine.boot(&site.publish_spec(&spec("127.0.0.1"), &[])).success();
    assert!(!site.machine.exists("/srv/proxy.log"));

    site.machine.sh("rm -r /var/lib/bootpack/bin").success();
    // Only the proxy can reach these.
    site.machine.set_env("STORAGE_EMULATOR_HOST", "http://127.0.0.1:1");
    site.machine.set_env("BOOTPACK_API_ENDPOINT", "http://127.0.0.1:2");
    site.machine.boot(&site.publish_spec(&spec(".internal"), &[])).success();
    let log = site.machine.read("/srv/proxy.log");
    assert!(log.starts_with("GET http://127.0.0.1:1/storage/"), "the stub went round it: {log}");
    assert!(log.contains("CONNECT 127.0.0.1:1 ") && log.contains("CONNECT 127.0.0.1:2 "), "{log}");
    assert!(
        log.contains("Basic YWRhOnBAc3M=") && !log.contains(&format!("{} ", site.cloud.address())),
        "{log}"
    );
}
