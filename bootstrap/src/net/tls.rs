//! Whom bootpack-vm trusts over TLS.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, KeyProvider, ring};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::SigningKey;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub fn config(roots: RootCerts) -> TlsConfig {
    #[allow(deprecated, reason = "the other provider is far larger")]
    let provider = CryptoProvider { key_provider: &NoKeys, ..ring::default_provider() };
    (TlsConfig::builder().unversioned_rustls_crypto_provider(Arc::new(provider)))
        .root_certs(roots)
        .build()
}

/// Keeps the code that signs for client certificates out of the executable.
#[derive(Debug)]
struct NoKeys;

impl KeyProvider for NoKeys {
    fn load_private_key(&self, _: PrivateKeyDer) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Err(rustls::Error::General("bootpack-vm has no client certificate".to_owned()))
    }
}

pub fn system_roots() -> RootCerts {
    let found = rustls_native_certs::load_native_certs().certs;
    found.iter().map(|der| Certificate::from_der(der).to_owned()).into()
}

pub fn is_untrusted(error: &ureq::Error) -> bool {
    let cause = match error {
        ureq::Error::Rustls(cause) => Some(cause),
        ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
        _ => None,
    };
    matches!(cause, Some(rustls::Error::InvalidCertificate(_)))
}
