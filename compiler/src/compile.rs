//! From a spec to the objects of a bundle. Nothing here writes to a store.

use anyhow::Result;
use bootpack_bundle::envelope::{self, Note, Subjects};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::recording::DownloadMode;
use bootpack_bundle::{Arch, BuiltWith, Digest, FORMAT, Location, Manifest, PublicKey, Step};
use bootpack_bundle::{bail_with, ensure_with};

use crate::executables::Executables;
use crate::lower::sources::{Fetcher, RecordedBodies};
use crate::lower::{self, PackedBlob, Packer, Verdict};
use crate::signing::Signer;
use crate::spec::{Spec, codes};
use crate::stub;

/// A bundle that is not signed yet. Signing is separate because it may call a key service.
#[derive(Debug)]
pub struct Compiled {
    pub manifest: Manifest,
    pub manifest_bytes: Vec<u8>,
    pub digest: Digest,
    pub stub: String,
    /// The name's folder in the store; the names in `layout` are relative to it.
    pub folder: Location,
    /// Each blob once, with the executables and the archives that were downloaded.
    pub blobs: Vec<PackedBlob>,
    /// These are not among `blobs`.
    pub recorded: RecordedBodies,
    pub playbooks: Vec<Verdict>,
    /// A signed note, which is stored beside the manifest.
    pub note: Option<PackedBlob>,
}

/// `store` is the top of the store, above the deployment's folder. A download that the cache lacks
/// is looked for there first.
pub fn compile(
    spec: &Spec,
    store: &Location,
    signer: &PublicKey,
    executables: &Executables,
) -> Result<Compiled> {
    let fetcher = Fetcher::new(spec, Some(store.join(&spec.key.store_folder())));
    compile_with(fetcher, spec, store, signer, executables)
}

pub fn compile_with(
    fetcher: Fetcher,
    spec: &Spec,
    store: &Location,
    signer: &PublicKey,
    executables: &Executables,
) -> Result<Compiled> {
    let wanted = |arch: &Arch| spec.constraints.arch.is_none_or(|only| only == *arch);
    let script_downloads = lower::script_downloads(spec);
    let lacks_recording = script_downloads.as_ref().is_some_and(|downloads| {
        downloads.mode == DownloadMode::Pinned && downloads.recordings.is_empty()
    });
    ensure_with!(
        !lacks_recording || fetcher.is_for_review,
        codes::NOT_RECORDED,
        "`script_downloads` is pinned, but {} has no recording of {}: run `{}`",
        spec.pins.path.display(),
        spec.key,
        spec.record_command(spec.key.role.as_deref())
    );
    let recorded = RecordedBodies::new(script_downloads.as_ref(), spec, fetcher.clone());
    let mut packer = Packer::fetching(fetcher);
    let (steps, playbooks) = lower::steps_and_verdicts(spec, &mut packer)?;
    // Validation knows the spec's own key and the default one, but not the one from `--key`.
    if let Some(key) =
        spec.carried_keys.iter().chain(&packer.carried_keys).find(|key| key.public_key == *signer)
    {
        bail_with!(
            codes::SIGNING_KEY_IN_BUNDLE,
            "{} holds the key that signs this bundle: move it away, or every reader of the store \
             could sign bundles",
            key.place
        );
    }
    let manifest = Manifest {
        format: FORMAT,
        bundle: spec.key.clone(),
        stage: spec.stage,
        signer: signer.clone(),
        built_with: BuiltWith {
            bootpack: env!("CARGO_PKG_VERSION").to_owned(),
            stub_template: Digest::of(stub::TEMPLATE.source),
        },
        // All of them, so that a VM of the wrong kind can run far enough to say what was wanted.
        executables: executables.iter().map(|(&a, vm)| (a, packer.blob(vm.clone()))).collect(),
        base: spec.base.clone(),
        constraints: spec.constraints.clone(),
        proxy: spec.options.proxy.clone(),
        prune_removed: spec.options.prune_removed,
        script_downloads,
        steps,
    };
    ensure_with!(
        executables.keys().any(wanted),
        codes::ARCHITECTURE_NOT_BUILT,
        "constraints ask for an architecture that this build of bootpack has no bootpack-vm for: \
         pass one with --vm-binary"
    );
    Compiled::of(
        manifest,
        store.join(&spec.key.store_folder()),
        packer.into_blobs(),
        recorded,
        playbooks,
    )
}

impl Compiled {
    fn of(
        manifest: Manifest,
        folder: Location,
        blobs: Vec<PackedBlob>,
        recorded: RecordedBodies,
        playbooks: Vec<Verdict>,
    ) -> Result<Self> {
        let manifest_bytes =
            manifest.to_bytes().with_code(codes::SPEC_OVER_LIMIT, || "cannot make the bundle")?;
        let digest = Digest::of(&manifest_bytes);
        let stub = stub::render(&manifest, digest, &folder)?;
        Ok(Self {
            manifest,
            manifest_bytes,
            digest,
            stub,
            folder,
            blobs,
            recorded,
            playbooks,
            note: None,
        })
    }

    pub fn with_only(mut self, is_kept: impl FnMut(&Step) -> bool) -> Result<Self> {
        self.manifest.steps.retain(is_kept);
        Self::of(self.manifest, self.folder, self.blobs, self.recorded, self.playbooks)
    }

    pub fn subjects(&self) -> Subjects {
        Subjects { manifest: self.digest, stub: Digest::of(&self.stub) }
    }

    /// The bytes of `signature.json`, checked as a VM will check them.
    pub fn sign(&self, signer: &Signer) -> Result<Vec<u8>> {
        let signature = envelope::seal(self.subjects(), |message| signer.sign(message))?;
        envelope::open(&signature, &self.manifest.signer)?;
        Ok(signature)
    }

    pub fn add_note(&mut self, note: &Note, signer: &Signer) -> Result<()> {
        let sealed = envelope::seal_note(self.subjects(), note, |message| signer.sign(message))?;
        self.note = Some(PackedBlob::of_bytes(sealed));
        Ok(())
    }

    /// Architectures that the spec allows and the bundle cannot boot.
    pub fn missing_architectures(&self) -> Vec<Arch> {
        let missing = |arch: &Arch| !self.manifest.executables.contains_key(arch);
        let allowed = self.manifest.constraints.arch.map_or(Arch::ALL.to_vec(), |only| vec![only]);
        allowed.into_iter().filter(missing).collect()
    }
}
