//! `signature.json`: a DSSE envelope around an in-toto Statement.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::layout::{MANIFEST_FILE, STUB_FILE};
use crate::{Digest, PublicKey, limits};

pub const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
pub const PREDICATE_TYPE: &str = "urn:bootpack:bundle:v1";
pub const NOTE_PREDICATE_TYPE: &str = "urn:bootpack:note:v1";

/// What a publisher says about a bundle. It is outside the manifest, so it changes no stub.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    /// Of the git repository that holds the spec.
    pub commit: Option<String>,
    pub uncommitted_changes: bool,
}

/// The two files that a signature vouches for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Subjects {
    pub manifest: Digest,
    pub stub: Digest,
}

#[derive(Debug, thiserror::Error)]
pub enum EnvelopeError {
    #[error("the signature is over the limit of {} KiB", limits::SIGNATURE_BYTES >> 10)]
    TooLarge,
    #[error("the signature cannot be read: {0}")]
    Malformed(String),
    #[error("the signature was not made by the key {}, or was changed since", .0.short())]
    NotSigned(Digest),
    #[error("the signature is genuine, but not that of a bootpack bundle")]
    NotABundle,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    sig: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement<P> {
    #[serde(rename = "_type")]
    statement_type: String,
    subject: Vec<Subject>,
    predicate_type: String,
    #[serde(default)]
    predicate: P,
}

#[derive(Default, Serialize, Deserialize)]
struct Predicate {}

#[derive(Serialize, Deserialize)]
struct Subject {
    name: String,
    digest: BTreeMap<String, String>,
}

/// The bytes that DSSE signs: its pre-authentication encoding.
pub fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let header = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
    [header.as_bytes(), payload].concat()
}

/// Builds `signature.json`, calling `sign` once with the bytes to sign.
pub fn seal<E>(
    subjects: Subjects,
    sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
) -> Result<Vec<u8>, E> {
    seal_as(PREDICATE_TYPE, Predicate {}, subjects, sign)
}

pub fn seal_note<E>(
    subjects: Subjects,
    note: &Note,
    sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
) -> Result<Vec<u8>, E> {
    seal_as(NOTE_PREDICATE_TYPE, note, subjects, sign)
}

fn seal_as<E>(
    predicate_type: &str,
    predicate: impl Serialize,
    subjects: Subjects,
    sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
) -> Result<Vec<u8>, E> {
    let subject = |name: &str, digest: Digest| Subject {
        name: name.to_owned(),
        digest: [("sha256".to_owned(), digest.to_string())].into(),
    };
    let statement = Statement {
        statement_type: STATEMENT_TYPE.to_owned(),
        subject: vec![subject(MANIFEST_FILE, subjects.manifest), subject(STUB_FILE, subjects.stub)],
        predicate_type: predicate_type.to_owned(),
        predicate,
    };
    let payload = serde_json::to_vec(&statement).expect("a statement is all strings");
    let sig = BASE64_STANDARD.encode(sign(&signed_bytes(PAYLOAD_TYPE, &payload))?);
    let envelope = Envelope {
        payload_type: PAYLOAD_TYPE.to_owned(),
        payload: BASE64_STANDARD.encode(payload),
        signatures: vec![Signature { sig }],
    };
    let mut bytes = serde_json::to_vec_pretty(&envelope).expect("an envelope is all strings");
    bytes.push(b'\n');
    Ok(bytes)
}

/// Checks that `key` signed the envelope, and only then reads what it says.
pub fn open(bytes: &[u8], key: &PublicKey) -> Result<Subjects, EnvelopeError> {
    open_as::<Predicate>(PREDICATE_TYPE, bytes, key).map(|(subjects, _)| subjects)
}

pub fn open_note(bytes: &[u8], key: &PublicKey) -> Result<(Subjects, Note), EnvelopeError> {
    open_as(NOTE_PREDICATE_TYPE, bytes, key)
}

fn open_as<P: Default + DeserializeOwned>(
    predicate_type: &str,
    bytes: &[u8],
    key: &PublicKey,
) -> Result<(Subjects, P), EnvelopeError> {
    if bytes.len() as u64 > limits::SIGNATURE_BYTES {
        return Err(EnvelopeError::TooLarge);
    }
    let envelope: Envelope = serde_json::from_slice(bytes)
        .map_err(|error| EnvelopeError::Malformed(error.to_string()))?;
    let payload = decode(&envelope.payload)
        .ok_or_else(|| EnvelopeError::Malformed("its payload is not base64".to_owned()))?;
    let message = signed_bytes(&envelope.payload_type, &payload);
    let mut signatures = envelope.signatures.iter().filter_map(|entry| decode(&entry.sig));
    if !signatures.any(|signature| key.signed(&message, &signature)) {
        return Err(EnvelopeError::NotSigned(key.fingerprint()));
    }
    statement_in(&envelope.payload_type, predicate_type, &payload).ok_or(EnvelopeError::NotABundle)
}

fn statement_in<P: Default + DeserializeOwned>(
    payload_type: &str,
    predicate_type: &str,
    payload: &[u8],
) -> Option<(Subjects, P)> {
    let statement: Statement<P> = serde_json::from_slice(payload).ok()?;
    let types = [payload_type, &statement.statement_type, &statement.predicate_type];
    if types != [PAYLOAD_TYPE, STATEMENT_TYPE, predicate_type] {
        return None;
    }
    let digest = |name: &str| {
        let subject = statement.subject.iter().find(|subject| subject.name == name)?;
        subject.digest.get("sha256")?.parse().ok()
    };
    Some((
        Subjects { manifest: digest(MANIFEST_FILE)?, stub: digest(STUB_FILE)? },
        statement.predicate,
    ))
}

/// DSSE requires verifiers to accept both alphabets.
fn decode(text: &str) -> Option<Vec<u8>> {
    let text = text.trim_end_matches('=');
    BASE64_STANDARD_NO_PAD.decode(text).or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(text)).ok()
}
