//! Public keys, and checking a signature against one.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::signature::{ECDSA_P256_SHA256_ASN1, ED25519, UnparsedPublicKey, VerificationAlgorithm};

use crate::{Digest, InvalidValue, serde_as_string};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    Ed25519,
    /// ECDSA over SHA-256, with DER signatures.
    P256,
}

impl Algorithm {
    /// DER has one encoding per value, so a SubjectPublicKeyInfo is a fixed header and the point.
    fn header_and_point_size(self) -> (&'static [u8], usize) {
        match self {
            Self::Ed25519 => (b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00", 32),
            Self::P256 => (
                b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\
                  \x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00",
                65,
            ),
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ed25519 => "Ed25519",
            Self::P256 => "P-256",
        })
    }
}

/// Written as the base64 of its SubjectPublicKeyInfo: a PEM file's body on one line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicKey {
    algorithm: Algorithm,
    der: Vec<u8>,
}

const PEM_BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
const PEM_END: &str = "-----END PUBLIC KEY-----";

impl PublicKey {
    pub fn from_der(der: &[u8]) -> Option<Self> {
        let fits = |algorithm: &Algorithm| {
            let (header, point_size) = algorithm.header_and_point_size();
            der.strip_prefix(header).is_some_and(|point| point.len() == point_size)
        };
        let algorithm = [Algorithm::Ed25519, Algorithm::P256].into_iter().find(fits)?;
        Some(Self { algorithm, der: der.to_vec() })
    }

    pub fn from_pem(pem: &str) -> Option<Self> {
        let (body, _) = pem.split_once(PEM_BEGIN)?.1.split_once(PEM_END)?;
        body.split_whitespace().collect::<String>().parse().ok()
    }

    pub fn to_pem(&self) -> String {
        let lines: Vec<_> = self.der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
        format!("{PEM_BEGIN}\n{}\n{PEM_END}\n", lines.join("\n"))
    }

    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// The SHA-256 of the SubjectPublicKeyInfo.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(&self.der)
    }

    pub fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let scheme: &dyn VerificationAlgorithm = match self.algorithm {
            Algorithm::Ed25519 => &ED25519,
            Algorithm::P256 => &ECDSA_P256_SHA256_ASN1,
        };
        let point = &self.der[self.algorithm.header_and_point_size().0.len()..];
        UnparsedPublicKey::new(scheme, point).verify(message, signature).is_ok()
    }
}

impl FromStr for PublicKey {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        (BASE64_STANDARD.decode(text).ok())
            .and_then(|der| Self::from_der(&der))
            .ok_or_else(|| InvalidValue::new(text, "an Ed25519 or P-256 public key"))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_STANDARD.encode(&self.der))
    }
}

serde_as_string!(PublicKey);
