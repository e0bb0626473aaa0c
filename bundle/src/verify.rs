//! From stored bytes to a manifest that may be run.

use crate::envelope::{self, EnvelopeError};
use crate::{Digest, Manifest, ManifestError, PublicKey, layout};

/// What the caller trusts: on a VM, the values in the stub.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pins {
    pub manifest: Digest,
    pub key: PublicKey,
}

/// A manifest that matches its pins. The blobs it names must still be checked as they are read.
#[derive(Debug)]
pub struct Verified {
    manifest: Manifest,
    subjects: envelope::Subjects,
}

impl Verified {
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The bundle's digest, which is its manifest's.
    pub fn digest(&self) -> Digest {
        self.subjects.manifest
    }

    /// The digest of the stub that was signed with the manifest.
    pub fn stub_digest(&self) -> Digest {
        self.subjects.stub
    }
}

#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    #[error("the manifest was changed: its SHA-256 is {0}")]
    ManifestChanged(Digest),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Envelope(#[from] EnvelopeError),
    #[error("the signature belongs to another bundle, {0}")]
    OtherBundle(Digest),
    #[error("the manifest names another signer, the key {}", .0.short())]
    OtherSigner(Digest),
}

impl VerifyError {
    /// The name of the stored object that is at fault.
    pub fn object(&self, bundle: &Digest) -> String {
        match self {
            Self::ManifestChanged(_) | Self::Manifest(_) | Self::OtherSigner(_) => {
                layout::manifest(bundle)
            }
            Self::Envelope(_) | Self::OtherBundle(_) => layout::signature(bundle),
        }
    }
}

/// Nothing in the manifest is parsed until its digest and signature hold.
pub fn verify(manifest: &[u8], signature: &[u8], pins: &Pins) -> Result<Verified, VerifyError> {
    let found = Digest::of(manifest);
    if found != pins.manifest {
        return Err(VerifyError::ManifestChanged(found));
    }
    let subjects = envelope::open(signature, &pins.key)?;
    if subjects.manifest != pins.manifest {
        return Err(VerifyError::OtherBundle(subjects.manifest));
    }
    let manifest = Manifest::parse(manifest)?;
    if manifest.signer != pins.key {
        return Err(VerifyError::OtherSigner(manifest.signer.fingerprint()));
    }
    Ok(Verified { manifest, subjects })
}
