//! The certificate authority of one run. Its key is only ever in memory.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bootpack_bundle::locked;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;

use crate::upstream::cryptography;
use crate::url::Url;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// Unset: any host, as a run that records needs.
    hosts: Option<BTreeSet<String>>,
    issued: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn for_any_host(name: &str) -> Result<Self> {
        Self::new(name, None)
    }

    /// Clients trust it only for the hosts of the `https://` URLs among a recording's keys.
    pub fn for_keys<'a>(name: &str, keys: impl Iterator<Item = &'a String>) -> Result<Self> {
        let origins = keys.filter_map(|key| {
            let origin = Vec::from_iter(key.split('/').take(3)).join("/");
            Some(Url::parse(&origin, None).ok()?.origin).filter(|origin| origin.is_secure)
        });
        Self::new(name, Some(origins.map(|origin| origin.bare_host().to_owned()).collect()))
    }

    fn new(name: &str, hosts: Option<BTreeSet<String>>) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name = named(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        params.name_constraints = hosts.as_ref().map(constraints);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self { issuer, hosts, issued: Mutex::default() })
    }

    pub fn certificate_pem(&self) -> String {
        self.issuer.pem()
    }

    pub(crate) fn covers(&self, host: &str) -> bool {
        self.hosts.as_ref().is_none_or(|hosts| hosts.contains(host))
    }

    pub(crate) fn server_config(&self, host: &str) -> Result<Arc<ServerConfig>> {
        let mut issued = locked(&self.issued);
        if let Some(config) = issued.get(host) {
            return Ok(config.clone());
        }
        let mut params = CertificateParams::new([host.to_owned()])?;
        // GnuTLS would hold a common name against the authority's list of hosts.
        params.distinguished_name = named(DnType::OrganizationName, "bootpack");
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        Ok(issued.entry(host.to_owned()).or_insert(Arc::new(config)).clone())
    }
}

fn named(kind: DnType, value: &str) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(kind, value);
    name
}

fn constraints(hosts: &BTreeSet<String>) -> NameConstraints {
    // A kind of name that the list lacks would be unlimited, so it always has one of each.
    let nowhere = ["invalid", "0.0.0.0"];
    let subtree = |host: &str| match host.parse::<IpAddr>() {
        Ok(address) => {
            let bits = if address.is_ipv4() { 32 } else { 128 };
            GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(address, bits))
        }
        Err(_) => GeneralSubtree::DnsName(host.to_owned()),
    };
    let permitted_subtrees = hosts.iter().map(String::as_str).chain(nowhere).map(subtree).collect();
    NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() }
}

#[cfg(test)]
mod tests {
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::{ServerName, UnixTime};

    use super::*;

    #[test]
    fn even_its_key_could_vouch_only_for_the_recorded_hosts() {
        let keys = ["https://a.test/f url-hash:1", "https://10.0.0.1:8/", "http://plain.test/"];
        let authority = Authority::for_keys("test", keys.map(str::to_owned).iter()).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(authority.issuer.der().clone()).unwrap();
        let provider = cryptography();
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().unwrap();
        let is_trusted = |host: &'static str| {
            let params = CertificateParams::new([host.to_owned()]).unwrap();
            let leaf = params.signed_by(&KeyPair::generate().unwrap(), &authority.issuer).unwrap();
            let name = ServerName::try_from(host).unwrap();
            verifier.verify_server_cert(leaf.der(), &[], &name, &[], UnixTime::now()).is_ok()
        };
        let hosts = ["a.test", "10.0.0.1", "b.test", "plain.test", "10.0.0.2", "::2"];
        assert_eq!(hosts.map(is_trusted), [true, true, false, false, false, false]);
    }
}
