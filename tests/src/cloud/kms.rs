//! Cloud KMS.

use base64::{Engine, prelude::BASE64_STANDARD};
use bootpack_bundle::{Algorithm, Digest, PublicKey};
use p256::ecdsa::signature::hazmat::PrehashSigner;
use p256::pkcs8::EncodePublicKey;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::json;

use super::World;
use super::buckets::text;
use super::http::Request;
use super::reply::{Outcome, Reply};

pub(super) enum Key {
    Ed25519(Ed25519KeyPair),
    P256(p256::ecdsa::SigningKey),
}

impl Key {
    /// The same for the same name.
    pub fn new(name: &str, algorithm: Algorithm) -> Self {
        let seed = *Digest::of(name).as_bytes();
        match algorithm {
            Algorithm::Ed25519 => {
                Self::Ed25519(Ed25519KeyPair::from_seed_unchecked(&seed).unwrap())
            }
            Algorithm::P256 => Self::P256(p256::ecdsa::SigningKey::from_slice(&seed).unwrap()),
        }
    }

    fn describe(&self, name: &str) -> Reply {
        let (algorithm, der) = match self {
            Self::Ed25519(key) => {
                let header = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
                ("EC_SIGN_ED25519", [header, key.public_key().as_ref()].concat())
            }
            Self::P256(key) => {
                ("EC_SIGN_P256_SHA256", key.verifying_key().to_public_key_der().unwrap().to_vec())
            }
        };
        let pem = PublicKey::from_der(&der).expect("a SubjectPublicKeyInfo").to_pem();
        let crc = crc(pem.as_bytes());
        Reply::json(&json!({ "name": name, "algorithm": algorithm, "pem": pem, "pemCrc32c": crc }))
    }

    fn sign(&self, name: &str, request: &Request) -> Outcome {
        let body = request.json()?;
        let (input, other, crc_field, flag) = match self {
            Self::Ed25519(_) => (&body["data"], "digest", "dataCrc32c", "verifiedDataCrc32c"),
            Self::P256(_) => {
                (&body["digest"]["sha256"], "data", "digestCrc32c", "verifiedDigestCrc32c")
            }
        };
        let input = (BASE64_STANDARD.decode(text(input)).ok())
            .filter(|input| (1..=64 << 10).contains(&input.len()) && body[other].is_null())
            .ok_or_else(|| Reply::invalid("The input does not suit the key's algorithm."))?;
        if !body[crc_field].is_null() && body[crc_field] != crc(&input) {
            return Err(Reply::invalid(format!(
                "The checksum in field {crc_field} did not match."
            )));
        }
        let signature = match self {
            Self::Ed25519(key) => key.sign(&input).as_ref().to_vec(),
            Self::P256(key) => {
                let signature: p256::ecdsa::Signature =
                    key.sign_prehash(&input).map_err(|_| Reply::invalid("Bad digest."))?;
                signature.to_der().as_bytes().to_vec()
            }
        };
        Ok(Reply::json(&json!({
            "name": name,
            "signature": BASE64_STANDARD.encode(&signature),
            "signatureCrc32c": crc(&signature),
            flag: !body[crc_field].is_null(),
        })))
    }
}

fn crc(bytes: &[u8]) -> String {
    crc32c::crc32c(bytes).to_string()
}

pub(super) fn serve(world: &World, request: &Request) -> Outcome {
    let path = request.path.trim_start_matches("/v1/");
    let key = |name: &str, permission: &str| {
        world.allow(request, permission)?;
        world.keys.get(name).ok_or_else(|| Reply::not_found(name))
    };
    match (&*request.method, path.strip_suffix("/publicKey"), path.strip_suffix(":asymmetricSign"))
    {
        ("GET", Some(name), _) => {
            Ok(key(name, "cloudkms.cryptoKeyVersions.viewPublicKey")?.describe(name))
        }
        ("POST", _, Some(name)) => {
            key(name, "cloudkms.cryptoKeyVersions.useToSign")?.sign(name, request)
        }
        _ => Err(Reply::not_found(path)),
    }
}
