//! One HTTP server, reached directly or through the proxy, and the bodies of its replies.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bootpack_bundle::Proxy;
use bootpack_runners::process::backoff::stall_limit;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Response, Uri};
use ureq::tls::RootCerts;
use ureq::{Agent, Body};

use super::retry::{Fault, Kind};
use super::tls;

/// A reply that is slower than this for the whole stall limit is cut off.
const SLOWEST_BYTES_PER_SECOND: f64 = 4096.0;
pub const CONNECTIONS: usize = 8;

pub type Reply = Response<Body>;

pub struct Endpoint {
    base: String,
    proxy: Result<Option<ureq::Proxy>, String>,
    bundled_roots: OnceLock<Agent>,
    /// Reading these takes milliseconds, so it waits until the bundled ones have failed.
    system_roots: OnceLock<Agent>,
}

impl Endpoint {
    pub fn direct(base: &str) -> Self {
        let base = base.trim_end_matches('/');
        let base = if base.contains("://") { base.to_owned() } else { format!("http://{base}") };
        Self {
            base,
            proxy: Ok(None),
            bundled_roots: OnceLock::new(),
            system_roots: OnceLock::new(),
        }
    }

    /// At the URL in `variable`, else at `usual`. Without a proxy of the bundle's, the
    /// environment's applies, as it does to the stub's curl.
    pub fn google(variable: &str, usual: &str, proxy: Option<&Proxy>) -> Self {
        let direct = Self::direct(&first_set(&[variable]).unwrap_or_else(|| usual.to_owned()));
        let uri: Uri = direct.base.parse().unwrap_or_default();
        let proxy =
            (proxy.cloned().or_else(|| ambient_proxy(uri.scheme_str().unwrap_or_default())))
                .filter(|proxy| !proxy.exempts(uri.host().unwrap_or_default()))
                .map(|proxy| {
                    (proxy.uri().and_then(|uri| ureq::Proxy::new(&uri.to_string()).ok()))
                        .ok_or_else(|| format!("the proxy {} is not a URL", proxy.redacted_url()))
                });
        Self { proxy: proxy.transpose(), ..direct }
    }

    pub fn storage(proxy: Option<&Proxy>) -> Self {
        Self::google("STORAGE_EMULATOR_HOST", "https://storage.googleapis.com", proxy)
    }

    pub fn post_file(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        file: &Path,
    ) -> Result<Reply, Fault> {
        self.call(|agent| {
            let request =
                agent.post(format!("{}{path}", self.base)).content_type("application/octet-stream");
            let request = headers
                .iter()
                .fold(request, |request, (name, value)| request.header(*name, *value));
            request.send(File::open(file)?)
        })
    }

    pub fn get(&self, path: &str, headers: &[(&str, &str)]) -> Result<Reply, Fault> {
        self.call(|agent| {
            let request = agent.get(format!("{}{path}", self.base));
            headers
                .iter()
                .fold(request, |request, (name, value)| request.header(*name, *value))
                .call()
        })
    }

    pub fn put(&self, path: &str, header: (&str, &str), body: &str) -> Result<Reply, Fault> {
        self.call(|agent| {
            agent.put(format!("{}{path}", self.base)).header(header.0, header.1).send(body)
        })
    }

    pub fn post_json(&self, path: &str, header: (&str, &str), body: &str) -> Result<Reply, Fault> {
        self.call(|agent| {
            let request = agent.post(format!("{}{path}", self.base)).header(header.0, header.1);
            request.content_type("application/json").send(body)
        })
    }

    fn call(&self, send: impl Fn(&Agent) -> Result<Reply, ureq::Error>) -> Result<Reply, Fault> {
        let proxy = self.proxy.as_ref().map_err(|problem| Kind::Final.because(problem))?;
        let bundled = || self.bundled_roots.get_or_init(|| agent(proxy, RootCerts::WebPki));
        let reply = match send(self.system_roots.get().unwrap_or_else(bundled)) {
            Err(error) if tls::is_untrusted(&error) => {
                send(self.system_roots.get_or_init(|| agent(proxy, tls::system_roots())))
            }
            reply => reply,
        };
        reply.map_err(|error| {
            let through =
                proxy.as_ref().map(|p| format!(" through the proxy {}:{}", p.host(), p.port()));
            let route = format!("{}{}", self.base, through.unwrap_or_default());
            match error {
                ureq::Error::Timeout(_) => {
                    Kind::Outage.because(format!("no reply in time from {route}"))
                }
                ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
                    Kind::Final.because(format!("cannot ask {route}: {error}"))
                }
                error => Kind::Outage.because(format!("cannot reach {route}: {}", error.into_io())),
            }
        })
    }
}

fn agent(proxy: &Option<ureq::Proxy>, roots: RootCerts) -> Agent {
    let stall = Some(stall_limit());
    (Agent::config_builder().tls_config(tls::config(roots)).proxy(proxy.clone()))
        .user_agent(concat!("bootpack-vm/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .max_idle_connections_per_host(CONNECTIONS)
        .output_buffer_size(16 << 10)
        .timeout_connect(stall)
        .timeout_per_write(stall)
        .timeout_recv_response(stall)
        .timeout_per_read(stall)
        .build()
        .new_agent()
}

pub fn first_set(variables: &[&str]) -> Option<String> {
    variables.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// The proxy that this program's own variables name for a scheme.
pub fn ambient_proxy(scheme: &str) -> Option<Proxy> {
    let url = match scheme {
        "https" => first_set(&["https_proxy", "HTTPS_PROXY"])?,
        _ => first_set(&["http_proxy"])?,
    };
    Some(Proxy { url, no_proxy: first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default() })
}

/// The body of a reply that is small by its nature.
pub fn small_body(reply: Reply) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    (Paced::new(reply).take(1 << 20).read_to_end(&mut bytes)).map_err(broken_off)?;
    Ok(bytes)
}

pub fn broken_off(error: io::Error) -> Fault {
    match ureq::Error::from(error) {
        ureq::Error::Timeout(_) => Kind::Outage.because("the reply stalled"),
        error => Kind::Outage.because(format!("the reply broke off: {}", error.into_io())),
    }
}

/// A body that fails when it only trickles.
pub struct Paced {
    body: ureq::BodyReader<'static>,
    window: Duration,
    window_start: Instant,
    window_bytes: usize,
}

impl Paced {
    pub fn new(reply: Reply) -> Self {
        let body = reply.into_body().into_reader();
        Self { body, window: stall_limit(), window_start: Instant::now(), window_bytes: 0 }
    }
}

impl Read for Paced {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.body.read(buffer)?;
        self.window_bytes += count;
        if count > 0 && self.window_start.elapsed() >= self.window {
            if (self.window_bytes as f64) < SLOWEST_BYTES_PER_SECOND * self.window.as_secs_f64() {
                return Err(io::Error::other("it was only trickling"));
            }
            (self.window_start, self.window_bytes) = (Instant::now(), 0);
        }
        Ok(count)
    }
}
