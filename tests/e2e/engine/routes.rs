//! The way to Google's APIs: TLS, and the bundle's proxy.

use bootpack_tests::cloud::Scope;
use serde_json::json;

use crate::site::*;

/// Starts a relay, on a machine whose stub has nothing left to fetch, and returns its port.
fn relay(site: &Site, kind: &str) -> String {
    site.boot(&[]).success();
    site.machine.write("/srv/relay.py", include_str!("relay.py"));
    site.machine
        .sh(&format!("python3 /srv/relay.py {kind} {} &>/dev/null &", site.cloud.address()))
        .success();
    site.await_file("/srv/port");
    site.machine.read("/srv/port")
}

#[test]
fn tls_needs_a_known_root_and_the_system_s_count() {
    let mut site = Site::new();
    let certificates =
        "cd /srv; new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=site -keyout ca.key -out ca.pem &&
        $new -subj /CN=storage -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false";
    site.machine.sh(certificates).success();
    let port = relay(&site, "tls");
    let stub = site.publish(&[tracer("a")]);
    site.machine.set_env("STORAGE_EMULATOR_HOST", &format!("https://127.0.0.1:{port}"));
    site.machine.set_env("BOOTPACK_RETRY_SECONDS", "0");
    site.machine.boot(&stub).failure().says("manifest.json").says("UnknownIssuer");
    site.machine
        .sh("cp /srv/ca.pem /etc/ssl/certs/site.pem && openssl rehash /etc/ssl/certs")
        .success();
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "a");
}

#[test]
fn storage_and_secrets_go_through_the_proxy_unless_exempt_and_metadata_never() {
    let mut site = Site::new();
    site.cloud.vm().set_scope(Scope::CloudPlatform);
    let proxy = format!("http://ada:p%40ss@127.0.0.1:{}", relay(&site, "proxy"));
    let secret = json!({"type": "data", "destination": "key", "secret": site.cloud.add_secret("key", "value")});
    let spec = |exempt| json!({"http_proxy": proxy, "http_no_proxy": exempt, "runners": [secret]});
    site.machine.boot(&site.publish_spec(&spec("127.0.0.1"), &[])).success();
    assert!(!site.machine.exists("/srv/proxy.log"));

    // Only the proxy can reach these.
    site.machine.set_env("STORAGE_EMULATOR_HOST", "http://127.0.0.1:1");
    site.machine.set_env("BOOTPACK_API_ENDPOINT", "http://127.0.0.1:2");
    site.machine.boot(&site.publish_spec(&spec(".internal"), &[])).success();
    let log = site.machine.read("/srv/proxy.log");
    assert!(log.contains("CONNECT 127.0.0.1:1 ") && log.contains("CONNECT 127.0.0.1:2 "), "{log}");
    assert!(
        log.contains("Basic YWRhOnBAc3M=") && !log.contains(&format!("{} ", site.cloud.address())),
        "{log}"
    );
}
