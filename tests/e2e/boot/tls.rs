//! The real Cloud Storage speaks only TLS, so all three clients must: host, stub and VM.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use bootpack_tests::{Author, Finished, author, tools};
use serde_json::json;

use crate::{Site, shell};

/// Speaks TLS on loopback, with a certificate from an authority of its own.
pub struct TlsServer {
    pub url: String,
    /// The path of the authority's certificate.
    pub authority: String,
    socat: Child,
}

impl TlsServer {
    /// `backend` is a socat address, which gets each connection. It runs in the author's folder.
    pub fn start(author: &Author, backend: &str) -> Option<Self> {
        let socat = tools::find("socat")?;
        let certificates =
            "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
            $new -subj /CN=authority -keyout ca.key -out ca.crt &&
            $new -subj /CN=localhost -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
                -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false";
        Finished::of(author.program("bash").args(["-c", certificates])).success();
        let listen = "OPENSSL-LISTEN:0,bind=127.0.0.1,fork,verify=0,cert=tls.crt,key=tls.key";
        let mut command = author.program(socat);
        let mut socat =
            command.args(["-d", "-d", listen, backend]).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(socat.stderr.take().unwrap()).lines().map_while(Result::ok);
        let listening = log.find(|line| line.contains("listening on")).unwrap();
        std::thread::spawn(move || log.for_each(drop));
        let url = format!("https://localhost:{}", listening.rsplit(':').next().unwrap());
        Some(Self { url, authority: author.path("ca.crt").display().to_string(), socat })
    }
}

impl Drop for TlsServer {
    fn drop(&mut self) {
        let _ = self.socat.kill().and_then(|()| self.socat.wait());
    }
}

#[test]
fn a_sites_own_authority_is_trusted_once_the_system_trusts_it() {
    let mut site = Site::new();
    let backend = format!("TCP:{}", site.cloud.address());
    let Some(server) = TlsServer::start(&site.author, &backend) else { return };
    let (url, authority) = (server.url.clone(), server.authority.clone());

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
    site.machine.boot(&stub).failure().says("runner:/large failed").says("certificate");
    site.machine.sh(&format!("cat {authority} >>/etc/ssl/certs/ca-certificates.crt")).success();
    site.machine.boot(&stub).success().says("17825792");
}
