//! Reading published bundles, with no more than the right to get and list objects.

// A new kind of step must be shown, so no match may pass over one.
#![deny(clippy::wildcard_enum_match_arm)]

mod abridged;
mod commands;
pub mod describe;
pub mod diff;
mod downloads;
mod findings;
pub mod gate;
pub mod history;
pub mod html;
pub mod inspect;
mod large_trees;
mod markdown;
pub mod nested;
mod notes;
mod packed;
mod places;
mod playbooks;
mod recorded;
pub mod sbom;
mod search;
mod spec_findings;
mod step_kinds;
pub mod subject;
pub mod verify;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::LazyLock;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::stub::without_proxy_passwords;
use bootpack_bundle::{
    Blob, Content, Digest, Hasher, Location, Manifest, Pins, Proxy, PublicKey, Verified, bail_with,
    ensure_with, layout, limits,
};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use serde::Serialize;

use crate::codes;
use crate::codes::BUNDLE_NOT_VERIFIED as NOT_VERIFIED;
use crate::gcp::status_of;
use crate::spec::Spec;
use crate::store::Store;
use crate::store::target::Target;
use crate::text::printable;

/// The most of one file that is held in memory to be searched, shown or compared.
const READABLE_BYTES: u64 = 16 << 20;

const NO_SIGNER_CHECKED: &str =
    "No signer was checked: only `bootpack verify --key` shows who made a bundle.\n";

/// A stored bundle whose manifest has the expected digest and a signature that holds.
pub struct Bundle<'a> {
    store: &'a Store,
    verified: Verified,
    in_place: BTreeMap<Digest, Location>,
    packed_files: packed::PackedFiles,
    /// What it was compiled from, if it is not a published one.
    spec: Option<&'a Spec>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SignerInfo {
    pub algorithm: String,
    pub fingerprint: Digest,
    pub public_key: String,
}

impl From<&PublicKey> for SignerInfo {
    fn from(key: &PublicKey) -> Self {
        let (algorithm, fingerprint) = (key.algorithm().to_string(), key.fingerprint());
        Self { algorithm, fingerprint, public_key: key.to_pem() }
    }
}

impl<'a> Bundle<'a> {
    /// Checked against the key in the stub if one was given, and else the manifest's own.
    pub fn of(target: &Target, store: &'a Store) -> Result<Self> {
        let key = target.stub.as_ref().map(|stub| &stub.pins.key);
        let bundle = Self::open(store, target.one_bundle(store)?, key)?;
        if let Some(stub) = &target.stub {
            bundle.check_given_stub(&stub.bytes)?;
        }
        Ok(bundle)
    }

    /// Without `key` the manifest's own is used, which proves nothing about who signed.
    pub fn open(store: &'a Store, digest: Digest, key: Option<&PublicKey>) -> Result<Self> {
        let manifest = required(store, &layout::manifest(&digest), limits::MANIFEST_BYTES)?;
        let signature = required(store, &layout::signature(&digest), limits::SIGNATURE_BYTES)?;
        let name_object = |error: bootpack_bundle::VerifyError| {
            let object = store.show(&error.object(&digest));
            NOT_VERIFIED.error(format_args!("{object}: {}", printable(&error.to_string())))
        };
        let key = match key {
            Some(key) => key.clone(),
            None => Manifest::parse(&manifest).map_err(|error| name_object(error.into()))?.signer,
        };
        let pins = Pins { manifest: digest, key };
        let verified =
            bootpack_bundle::verify(&manifest, &signature, &pins).map_err(name_object)?;
        let in_place = verified.manifest().blobs_in_place();
        Ok(Self { store, verified, in_place, packed_files: Default::default(), spec: None })
    }

    pub fn manifest(&self) -> &Manifest {
        self.verified.manifest()
    }

    pub fn digest(&self) -> Digest {
        self.verified.digest()
    }

    fn placeholders(&self) -> Vec<String> {
        self.spec.map(|spec| spec.review.placeholder_sentences()).unwrap_or_default()
    }

    /// Shells and metadata tools add and drop final line feeds, which change nothing.
    fn check_given_stub(&self, stub: &[u8]) -> Result<()> {
        let end = stub.iter().rposition(|&byte| byte != b'\n').map_or(0, |last| last + 1);
        ensure_with!(
            Digest::of([&stub[..end], b"\n"].concat()) == self.verified.stub_digest(),
            NOT_VERIFIED,
            "the given stub is not the signed one, so it may do more than this bundle says: \
             compare it with {}",
            self.store.show(&layout::stub(&self.digest()))
        );
        Ok(())
    }

    /// Writes a blob to `out`, which must be thrown away unless this succeeds. Checks the chunks
    /// too, since those are what a VM goes by.
    fn copy_blob(&self, blob: &Blob, out: &mut dyn Write) -> Result<()> {
        self.copy_chunks(blob, usize::MAX, out)
    }

    /// Like [`Self::copy_blob`], but it stops after `most` chunks.
    fn copy_chunks(&self, blob: &Blob, most: usize, out: &mut dyn Write) -> Result<()> {
        let in_place;
        let (store, name) = match self.in_place.get(&blob.sha256) {
            Some(Location::Bucket { bucket, path }) => {
                in_place =
                    Store::open(&Location::Bucket { bucket: bucket.clone(), path: String::new() })?;
                (&in_place, path.clone())
            }
            Some(Location::Folder(_)) | None => (self.store, layout::blob(&blob.sha256)),
        };
        let shown = store.show(&name);
        let reader =
            store.read(&name)?.with_code(NOT_VERIFIED, || format!("{shown} is missing"))?;
        Self::copy_checked(reader, &shown, blob, most, out)
    }

    fn copy_checked(
        mut reader: impl Read,
        shown: &str,
        blob: &Blob,
        most: usize,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (mut whole, mut buffer) = (Hasher::default(), vec![0; 256 << 10]);
        let mut read = |buffer: &mut [u8]| {
            reader.read(buffer).with_code(codes::STORE_ACCESS, || format!("cannot read {shown}"))
        };
        for (number, chunk) in blob.chunks().into_iter().enumerate() {
            if number == most {
                return Ok(());
            }
            let (mut part, mut left) = (Hasher::default(), chunk.size);
            while left > 0 {
                let wanted = left.min(buffer.len() as u64) as usize;
                let got = read(&mut buffer[..wanted])?;
                ensure_with!(got > 0, NOT_VERIFIED, "{shown} is shorter than its signed size");
                part.update(&buffer[..got]);
                whole.update(&buffer[..got]);
                out.write_all(&buffer[..got])?;
                left -= got as u64;
            }
            ensure_with!(
                part.finish() == chunk.sha256,
                NOT_VERIFIED,
                "{shown} does not have its signed SHA-256"
            );
        }
        ensure_with!(
            read(&mut buffer[..1])? == 0,
            NOT_VERIFIED,
            "{shown} is longer than its signed size"
        );
        ensure_with!(
            whole.finish() == blob.sha256,
            NOT_VERIFIED,
            "{shown} does not have its signed SHA-256"
        );
        Ok(())
    }

    fn stored_copy(&self, blob: &Blob) -> Result<File> {
        let mut copy = tempfile::tempfile()?;
        self.copy_blob(blob, &mut copy)?;
        io::Seek::rewind(&mut copy)?;
        Ok(copy)
    }

    /// Like [`Self::copy_chunks`], for a file that a tree may have compressed.
    fn copy_file(&self, file: &Blob, most: usize, out: &mut dyn Write) -> Result<()> {
        match self.parts_of(file) {
            Some((compression, parts)) => self.copy_parts(compression, parts, file, most, out),
            None => self.copy_chunks(file, most, out),
        }
    }

    fn copy_of_file(&self, file: &Blob) -> Result<File> {
        let mut copy = tempfile::tempfile()?;
        self.copy_file(file, usize::MAX, &mut copy)?;
        io::Seek::rewind(&mut copy)?;
        Ok(copy)
    }

    /// A file's verified bytes, of any size.
    pub fn reader(&self, content: &Content) -> Result<Box<dyn Read>> {
        match content {
            Content::Text(text) => Ok(Box::new(io::Cursor::new(text.clone()))),
            Content::Blob(blob) => Ok(match self.packed_file(blob)? {
                Some(bytes) => Box::new(io::Cursor::new(bytes)),
                None => Box::new(self.copy_of_file(blob)?),
            }),
            Content::Secret(version) => {
                bail_with!(
                    codes::NO_SUCH_FILE,
                    "its value is not in the bundle: VMs fetch it from {}",
                    printable(version)
                )
            }
        }
    }

    /// A file's verified bytes. None for a secret, and for what is too large to hold or may not be read.
    fn bytes(&self, content: &Content) -> Result<Option<Vec<u8>>> {
        let is_small = content.measure().is_some_and(|(_, size)| size <= READABLE_BYTES);
        if is_small { self.start_of(content) } else { Ok(None) }
    }

    /// Like [`Self::bytes`], but of a large file it gives as much as can be held.
    fn start_of(&self, content: &Content) -> Result<Option<Vec<u8>>> {
        let blob = match content {
            Content::Text(text) => return Ok(Some(text.clone().into())),
            Content::Secret(_) => return Ok(None),
            Content::Blob(blob) => blob,
        };
        if let Some(bytes) = self.packed_file(blob)? {
            return Ok(Some(bytes));
        }
        let mut bytes = Vec::new();
        let ends = blob.chunks().into_iter().map(|chunk| chunk.offset + chunk.size);
        let copied = match ends.take_while(|end| *end <= READABLE_BYTES).count() {
            0 => self.copy_of_file(blob).and_then(|whole| {
                Ok(whole.take(READABLE_BYTES).read_to_end(&mut bytes).map(drop)?)
            }),
            fitting => self.copy_file(blob, fitting, &mut bytes),
        };
        match copied {
            // A viewer of the store need not be one of the bucket that VMs read in place.
            Err(error)
                if self.in_place.contains_key(&blob.sha256) && status_of(&error) == Some(403) =>
            {
                Ok(None)
            }
            copied => copied.map(|()| Some(bytes)),
        }
    }

    /// Reports get passed around, so they leave out the proxy's password, and that of any stub.
    fn without_passwords(&self, text: &str) -> String {
        without_proxy_passwords(&self.without_own_password(text))
    }

    fn without_own_password<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let Some(password) = self.manifest().proxy.as_ref().and_then(Proxy::password) else {
            return text.into();
        };
        // Configs hold it percent-encoded or quoted in several ways.
        static IN_URL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(://[^\s/:]*):([^\s/]+)@"#).expect("a fixed pattern"));
        let letters = |text: &str| {
            let text = percent_decode_str(text).decode_utf8_lossy();
            text.chars().filter(|c| !matches!(c, '\'' | '"' | '\\')).collect::<String>()
        };
        let masked = IN_URL.replace_all(text, |url: &Captures| {
            match letters(&url[2]) == letters(password) {
                true => format!("{}:***@", &url[1]),
                false => url[0].to_owned(),
            }
        });
        masked.replace(&format!(":{password}@"), ":***@").into()
    }
}

fn required(store: &Store, name: &str, limit: u64) -> Result<Vec<u8>> {
    store.get(name, limit)?.with_code(NOT_VERIFIED, || format!("{} is missing", store.show(name)))
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}
