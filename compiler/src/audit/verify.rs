//! Proving that everything a stub would run is what a key signed.

use std::io;

use anyhow::Result;
use bootpack_bundle::{BundleKey, CompressedFile, Digest, PublicKey, ensure_with, layout, limits};
use serde::Serialize;

use super::{Bundle, SignerInfo, required};
use crate::codes;
use crate::store::Store;
use crate::store::target::Target;
use crate::text::count;
use crate::{gcp, parallel};

const THREADS: usize = 8;
const NO_KEY: &str = "no signer was checked, so anyone may have made this bundle: get the author's \
                      public key from the author, and pass it with --key";

#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    /// Every check passed. Only with `signer_proven` does that say whose bundle it is.
    pub verified: bool,
    pub signer_proven: bool,
    /// Whether a key was given to check the signer against.
    pub signer_checked: bool,
    /// Says so in words when none was.
    pub warning: Option<&'static str>,
    pub digest: Option<Digest>,
    pub bundle: Option<BundleKey>,
    pub signer: Option<SignerInfo>,
    pub objects_checked: usize,
    pub given_stub_checked: bool,
    pub problems: Vec<String>,
    /// That of the first problem.
    pub error_code: Option<&'static str>,
}

/// `keys` are those that the caller got from the author, not from the store. Any of them will do.
pub fn verify(target: &Target, keys: &[PublicKey]) -> Result<Verdict> {
    let store = Store::open(&target.folder)?;
    let digest = target.one_bundle(&store)?;
    let pinned = target.stub.as_ref().map(|stub| &stub.pins.key);
    let signs =
        |key: &&PublicKey| keys.len() > 1 && Bundle::open(&store, digest, Some(key)).is_ok();
    let key = keys.iter().find(signs).or(keys.first());
    let unchecked = Verdict {
        digest: Some(digest),
        signer_checked: key.is_some(),
        warning: key.is_none().then_some(NO_KEY),
        ..Verdict::default()
    };
    let bundle = match Bundle::open(&store, digest, key.or(pinned)) {
        Ok(bundle) => bundle,
        Err(error) => return Ok(unchecked.with_problems(&[error])),
    };
    let blobs = bundle.manifest().blobs();
    let mut checks = vec![check_stored_stub(&bundle)];
    checks.extend(target.stub.iter().map(|stub| bundle.check_given_stub(&stub.bytes)));
    checks.extend(parallel::try_map(&blobs, THREADS, |blob| {
        Ok(bundle.copy_blob(blob, &mut io::sink()))
    })?);
    if checks.iter().all(Result::is_ok) {
        checks.extend(check_compressed_files(&bundle)?);
    }
    let problems: Vec<_> = checks.into_iter().filter_map(Result::err).collect();
    let verdict = Verdict {
        signer_proven: key.is_some(),
        bundle: Some(bundle.manifest().bundle.clone()),
        signer: Some((&bundle.manifest().signer).into()),
        objects_checked: blobs.len() + 3,
        given_stub_checked: target.stub.is_some(),
        ..unchecked
    };
    Ok(verdict.with_problems(&problems))
}

/// A VM goes by the digests of such a file's chunks, and an auditor by that of the whole.
fn check_compressed_files(bundle: &Bundle) -> Result<Vec<Result<()>>> {
    let mut files = Vec::new();
    for tree in bundle.manifest().steps.iter().filter_map(|step| step.action.packed_tree()) {
        files.extend(tree.compressed_files.iter().map(|stored| (tree.compression, stored)));
    }
    parallel::try_map(&files, THREADS, |(compression, CompressedFile { file, parts })| {
        Ok(bundle.copy_parts(*compression, parts, file, usize::MAX, &mut io::sink()))
    })
}

fn check_stored_stub(bundle: &Bundle) -> Result<()> {
    let name = layout::stub(&bundle.digest());
    let stub = required(bundle.store, &name, limits::STUB_BYTES)?;
    let is_signed = Digest::of(stub) == bundle.verified.stub_digest();
    ensure_with!(
        is_signed,
        codes::BUNDLE_NOT_VERIFIED,
        "{} does not have its signed SHA-256",
        bundle.store.show(&name)
    );
    Ok(())
}

impl Verdict {
    fn with_problems(self, errors: &[anyhow::Error]) -> Self {
        let code = |error| gcp::code_of(error).unwrap_or(codes::BUNDLE_NOT_VERIFIED).name;
        Self {
            verified: errors.is_empty(),
            problems: errors.iter().map(|error| format!("{error:#}")).collect(),
            error_code: errors.first().map(code),
            ..self
        }
    }

    pub fn text(&self) -> String {
        let (true, Some(key), Some(digest), Some(signer)) =
            (self.verified, &self.bundle, self.digest, &self.signer)
        else {
            let problems: String = self.problems.iter().map(|it| format!("  {it}\n")).collect();
            return format!("NOT VERIFIED [{}]\n{problems}", self.error_code.unwrap_or_default());
        };
        let objects = count(self.objects_checked, "object");
        let stub =
            if self.given_stub_checked { ", and the given stub is the signed one" } else { "" };
        let (algorithm, fingerprint) = (&signer.algorithm, signer.fingerprint.short());
        let signer = match self.signer_proven {
            true => format!("Verified: signed by the {algorithm} key {fingerprint} that you gave."),
            false => format!(
                "NO SIGNER WAS CHECKED, so the author is UNPROVEN: the {algorithm} key {fingerprint} came with the bundle, \
                 and anyone can make a key.\nGet the author's public key from the author, and pass \
                 it with --key."
            ),
        };
        format!("Bundle {digest} of {key}\nAll {objects} match the signature{stub}.\n{signer}\n")
    }
}
