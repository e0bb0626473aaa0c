//! Reaching real servers, directly or through the site's own proxy.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use bootpack_bundle::Proxy;
use percent_encoding::percent_decode_str;
use rustls::crypto::{CryptoProvider, ring};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::message::{Headers, Response, write_head};
use crate::url::{Origin, Url};

const CONNECT_WITHIN: Duration = Duration::from_secs(15);
const SILENCE: Duration = Duration::from_secs(120);

pub trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

#[derive(Clone, Default)]
pub struct Upstream {
    pub site_proxy: Option<Proxy>,
}

/// The site's proxy, as a request needs it.
struct Hop {
    origin: Origin,
    authorization: Option<String>,
}

impl Upstream {
    fn hop(&self, origin: &Origin) -> Result<Option<Hop>> {
        let proxy = self.site_proxy.as_ref().filter(|proxy| !proxy.exempts(&origin.host));
        let Some(proxy) = proxy else { return Ok(None) };
        let unusable = || format!("the proxy {} is no http:// URL", proxy.redacted_url());
        let uri = proxy.uri().filter(|uri| uri.scheme_str().is_none_or(|scheme| scheme == "http"));
        let authority = uri.and_then(|uri| uri.authority().cloned()).with_context(unusable)?;
        let authorization = authority.as_str().rsplit_once('@').map(|(credentials, _)| {
            let credentials = Vec::from_iter(percent_decode_str(credentials));
            format!("Basic {}", BASE64_STANDARD.encode(credentials))
        });
        let origin = Url::parse(&format!("http://{authority}"), None)?.origin;
        Ok(Some(Hop { origin, authorization }))
    }

    /// A connection on which the other end is `origin`.
    pub(crate) fn tunnel(&self, origin: &Origin) -> Result<TcpStream> {
        let Some(hop) = self.hop(origin)? else { return connect(origin) };
        let mut socket = connect(&hop.origin)?;
        socket.set_read_timeout(Some(SILENCE))?;
        let target = format!("{}:{}", origin.host, origin.port);
        let headers = hop.signed(Headers::default().with("host", &target));
        write_head(&mut socket, &format!("CONNECT {target} HTTP/1.1"), &headers)?;
        // What follows the head is the server's, so none of it may be read here.
        let status = Response::read(&mut BufReader::with_capacity(1, &socket))?.status;
        ensure!(status == 200, "the proxy {} answered HTTP {status}", hop.origin);
        socket.set_read_timeout(None)?;
        Ok(socket)
    }

    /// Sends the head of a request for an `http://` URL.
    pub(crate) fn send_plain(
        &self,
        method: &str,
        url: &Url,
        headers: &Headers,
    ) -> Result<TcpStream> {
        let headers = headers.passed_on(&url.origin.authority());
        let (mut socket, target, headers) = match self.hop(&url.origin)? {
            Some(hop) => (connect(&hop.origin)?, url.to_string(), hop.signed(headers)),
            None => (connect(&url.origin)?, url.path_and_query(), headers),
        };
        write_head(&mut socket, &format!("{method} {target} HTTP/1.1"), &headers)?;
        Ok(socket)
    }

    /// Returns the head of the reply, and the connection at the start of its body.
    pub(crate) fn get(
        &self,
        url: &Url,
        headers: &Headers,
        trust: &Arc<ClientConfig>,
    ) -> Result<(Response, BufReader<Box<dyn Duplex>>)> {
        let patient = |socket: TcpStream| socket.set_read_timeout(Some(SILENCE)).map(|()| socket);
        let connection: Box<dyn Duplex> = if url.origin.is_secure {
            let name = url.origin.bare_host().to_owned().try_into()?;
            let session = ClientConnection::new(trust.clone(), name)?;
            let mut secured = StreamOwned::new(session, patient(self.tunnel(&url.origin)?)?);
            let first_line = format!("GET {} HTTP/1.1", url.path_and_query());
            write_head(&mut secured, &first_line, &headers.passed_on(&url.origin.authority()))?;
            Box::new(secured)
        } else {
            Box::new(patient(self.send_plain("GET", url, headers)?)?)
        };
        let mut connection = BufReader::with_capacity(64 << 10, connection);
        let mut response = Response::read(&mut connection)?;
        if response.status < 200 {
            response = Response::read(&mut connection)?;
        }
        Ok((response, connection))
    }
}

impl Hop {
    fn signed(&self, headers: Headers) -> Headers {
        match &self.authorization {
            Some(authorization) => headers.with("proxy-authorization", authorization),
            None => headers,
        }
    }
}

fn connect(origin: &Origin) -> Result<TcpStream> {
    let attempt = || {
        let mut result = Err(io::Error::other("its name has no address"));
        for address in (origin.bare_host(), origin.port).to_socket_addrs()? {
            result = result.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_WITHIN));
        }
        result.and_then(|socket| socket.set_nodelay(true).map(|()| socket))
    };
    attempt().with_context(|| format!("cannot reach {}", origin.authority()))
}

pub(crate) fn cryptography() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "the other provider is far larger")]
    Arc::new(ring::default_provider())
}

/// The authorities that the machine trusts now.
pub(crate) fn system_trust() -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()))
}

/// Copies in both directions until the server has finished.
pub(crate) fn join(mut client: BufReader<&TcpStream>, server: &TcpStream) -> io::Result<()> {
    let mut to_client = *client.get_ref();
    to_client.set_read_timeout(None)?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, move || {
            let _ = io::copy(&mut client, &mut &*server);
            let _ = server.shutdown(Shutdown::Write);
        })?;
        let _ = io::copy(&mut &*server, &mut to_client);
        to_client.shutdown(Shutdown::Both)
    })
}
