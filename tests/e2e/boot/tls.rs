//! The real Cloud Storage speaks only TLS, so all three clients must: host, stub and VM.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use bootpack_tests::{Finished, author, tools};
use serde_json::json;

use crate::{Site, shell};

struct Terminator(Child);

impl Drop for Terminator {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_site_s_own_authority_is_trusted_once_the_system_trusts_it() {
    let Some(socat) = tools::find("socat") else { return };
    let mut site = Site::new();
    let certificates = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=authority -keyout ca.key -out ca.crt &&
        $new -subj /CN=localhost -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false";
    Finished::of(site.author.program("bash").args(["-c", certificates])).success();
    let listen = "OPENSSL-LISTEN:0,bind=127.0.0.1,fork,verify=0,cert=tls.crt,key=tls.key";
    let mut socat = site.author.program(socat);
    socat
        .args(["-d", "-d", listen, &format!("TCP:{}", site.cloud.address())])
        .stderr(Stdio::piped());
    let mut socat = Terminator(socat.spawn().unwrap());
    let mut log = BufReader::new(socat.0.stderr.take().unwrap()).lines().map_while(Result::ok);
    let listening = log.find(|line| line.contains("listening on")).unwrap();
    std::thread::spawn(move || log.for_each(drop));
    let url = format!("https://localhost:{}", listening.rsplit(':').next().unwrap());
    let authority = site.author.path("ca.crt").display().to_string();

    let author = author!(site.cloud.author_env())
        .with_env([("STORAGE_EMULATOR_HOST", &*url), ("BOOTPACK_RETRY_SECONDS", "0")]);
    author.write("large", vec![0; 17 << 20]);
    let large = json!({"type": "data", "destination": "/large", "source": "large"});
    let spec = json!({"runners": [large, shell("a.sh", "stat -c %s /large")]}).to_string();
    author.write("spec.yaml", &spec);
    author.run(&["publish", "spec.yaml", "--store", "gs://site"]).failure().says("certificate");
    let stub =
        author.with_env([("SSL_CERT_FILE", &authority)]).publish(&spec, &["--store", "gs://site"]);

    site.machine.set_env("STORAGE_EMULATOR_HOST", &url);
    site.machine.boot(&stub).failure().says("/blobs/").says("certificate");
    // Only curl reads this one, so the stub gets through and bootpack-vm does not.
    site.machine.set_env("CURL_CA_BUNDLE", &authority);
    site.machine.boot(&stub).failure().says("manifest.json").says("certificate");
    site.machine.sh(&format!("cat {authority} >>/etc/ssl/certs/ca-certificates.crt")).success();
    site.machine.boot(&stub).success().says("17825792");
}
