//! The public items that this crate had in the first release. If this file stops compiling, so would
//! someone's program: add to the crate, and leave this file as it is.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::Write;
use std::ops::Not;
use std::str::FromStr;

use bootpack_bundle::envelope::{self, EnvelopeError, Subjects};
use bootpack_bundle::report::{self, Outcome, Report, State, Status, StepReport};
use bootpack_bundle::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Each struct has these fields, of these types, and no others.
macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        const _: fn($name) -> ($($type,)*) = |$name { $($field),* }| ($($field,)*);
    )*};
}

/// Each enum has these variants, which hold these types, and no others.
macro_rules! enums {
    ($($name:ident {
        $($variant:ident $(($inner:ty))? $({ $($field:ident: $type:ty),* })?),* $(,)?
    })*) => {$(
        const _: fn($name) = |value| match value { $($name::$variant { .. } => {})* };
        $(
            $(const _: fn($inner) -> $name = $name::$variant;)?
            $(const _: fn($($type),*) -> $name = |$($field),*| $name::$variant { $($field),* };)?
        )*
    )*};
}

/// Each trait is implemented by these types.
macro_rules! traits {
    ($($trait:ident { $($type:ty),* $(,)? })*) => {$(
        const _: () = {
            const fn implements<T: $trait>() {}
            $(implements::<$type>();)*
        };
    )*};
}

/// Each function or constant has this type.
macro_rules! items {
    ($($item:path => $type:ty;)*) => {$(const _: $type = $item;)*};
}

structs! {
    Chunk { offset: u64, size: u64, sha256: Digest }
    Subjects { manifest: Digest, stub: Digest }
    File { destination: Destination, attributes: Attributes, content: Content }
    Attributes { mode: Option<Mode>, owner: Option<String>, group: Option<String> }
    Tree { destination: Destination, attributes: Attributes, entries: Vec<TreeEntry> }
    TreeEntry { path: String, node: TreeNode }
    BundleKey { deployment: String, name: String, role: Option<String> }
    LocalSsd { mountpoint: Destination, fs_type: String, permissions: Mode }
    Manifest {
        format: u32, bundle: BundleKey, stage: BundleStage, signer: PublicKey,
        built_with: BuiltWith, executables: BTreeMap<Arch, Blob>, base: Vec<Base>,
        constraints: Constraints, proxy: Option<Proxy>, steps: Vec<Step>,
    }
    BuiltWith { bootpack: String, stub_template: Digest }
    Proxy { url: String, no_proxy: String }
    Status { state: State, runs: Vec<Report> }
    Report {
        bundle: BundleKey, digest: Digest, stage: BundleStage, parent: Option<String>, state: State,
        instance_id: String, boot_id: String, booted_at_ms: u64, started_at_ms: u64,
        duration_ms: u64, step: Option<String>, error: Option<String>, log_tail: Vec<String>,
        step_count: usize, steps: Vec<StepReport>,
    }
    StepReport {
        id: String, outcome: Outcome, start_ms: u64, duration_ms: u64, detail: Option<String>,
    }
    Condition { os_family: Option<OsFamily>, arch: Option<Arch> }
    Base { id: String, version: Option<String> }
    Constraints {
        arch: Option<Arch>, cores: Option<u32>, memory_mib: Option<u64>, gpus: Option<u32>,
        local_ssds: Option<u32>,
    }
    Script {
        interpreter: Interpreter, args: Vec<Arg>, env: BTreeMap<String, String>,
        secrets: BTreeMap<String, String>, file: File,
    }
    Step { id: String, when: Condition, policy: Policy, action: Action }
    Policy {
        run: RunPolicy, stage: StepStage, reboot: bool, timeout_seconds: Option<u64>, retries: u32,
        on_failure: OnFailure,
    }
    Config { scope: Scope, file: File, check: Option<Box<Script>>, restarts: Vec<String> }
    Units { names: Vec<String>, start: bool }
    Ensure { goal: Probe, script: Script, inputs: Option<Tree>, fetches: Vec<String> }
    Packages {
        refuse: Vec<Refusal>, unless: Option<Probe>, sets: Vec<PackageSet>, then_start: Vec<String>,
        then_reboot: bool,
    }
    Refusal { when: Probe, because: String }
    PackageSet {
        os_family: OsFamily, base: Option<Base>, names: Vec<String>, repositories: Vec<Repository>,
    }
    SigningKey { url: String, fingerprint: Option<String> }
    Pins { manifest: Digest, key: PublicKey }
}

enums! {
    EnvelopeError { TooLarge, Malformed(String), NotSigned(Digest), NotABundle }
    Content { Text(String), Blob(Blob), Secret(String) }
    TreeNode {
        Folder { mode: Mode }, File { mode: Mode, content: Content }, Link { target: String },
    }
    Algorithm { Ed25519, P256 }
    Location { Bucket { bucket: String, path: String }, Folder(String) }
    BundleStage { Boot, Image }
    ManifestError {
        TooLarge, TooManySteps(usize), UnknownFormat(u32), Malformed(serde_json::Error),
        RepeatedId(String), BadChunks(Digest), MisplacedEntry { step: String, path: String },
    }
    State { NotStarted, Running, Rebooting, Succeeded, Failed }
    Outcome { Running, Succeeded, Unchanged, Skipped, Failed, Interrupted }
    Arch { Amd64, Arm64 }
    OsFamily { Debian, Rhel }
    Interpreter { Shell, Ansible }
    Arg { Literal(String), Expand { expand: String } }
    RunPolicy { Always, Once }
    StepStage { Any, Image, Boot }
    OnFailure { Stop, Continue }
    Scope { File, Block, Section(String) }
    Repository {
        Apt { name: String, url: String, suite: String, component: String, key: SigningKey },
        Dnf { name: String, url: String, key: SigningKey },
        ReleaseRpm { url: String, key: Option<SigningKey> },
    }
    Probe {
        Exists(String), Program(String), Installed(String), Os(Base), LocalSsd,
        Succeeds(Vec<String>), Not(Box<Probe>), All(Vec<Probe>), Any(Vec<Probe>),
    }
    VerifyError {
        ManifestChanged(Digest), Manifest(ManifestError), Envelope(EnvelopeError),
        OtherBundle(Digest), OtherSigner(Digest),
    }
}

// A new kind of step adds a variant to this one enum.
items! {
    Action::File => fn(File) -> Action;
    Action::Tree => fn(Tree) -> Action;
    Action::Script => fn(Script) -> Action;
    Action::Packages => fn(Packages) -> Action;
    Action::Config => fn(Config) -> Action;
    Action::Units => fn(Units) -> Action;
    Action::Ensure => fn(Ensure) -> Action;
    Action::LocalSsd => fn(LocalSsd) -> Action;
}

traits! {
    Clone {
        Action, Algorithm, Arch, Arg, Attributes, Base, Blob, BuiltWith, BundleKey, BundleStage,
        Chunk, Condition, Config, Constraints, Content, Destination, Digest, Ensure, File, Hasher,
        Interpreter, InvalidValue, LocalSsd, Location, Manifest, Mode, OnFailure, OsFamily, Outcome,
        PackageSet, Packages, Pins, Policy, Probe, Proxy, PublicKey, Refusal, Report, Repository,
        RunPolicy, Scope, Script, SigningKey, State, Status, Step, StepReport, StepStage, Subjects,
        Tree, TreeEntry, TreeNode, Units,
    }
    Copy {
        Algorithm, Arch, BundleStage, Chunk, Condition, Digest, Interpreter, Mode, OnFailure,
        OsFamily, Outcome, RunPolicy, State, StepStage, Subjects,
    }
    Debug {
        Action, Algorithm, Arch, Arg, Attributes, Base, Blob, BuiltWith, BundleKey, BundleStage,
        Chunk, Condition, Config, Constraints, Content, Destination, Digest, Ensure, EnvelopeError,
        File, Interpreter, InvalidValue, LocalSsd, Location, Manifest, ManifestError, Mode,
        OnFailure, OsFamily, Outcome, PackageSet, Packages, Pins, Policy, Probe, Proxy, PublicKey,
        Refusal, Report, Repository, RunPolicy, Scope, Script, SigningKey, State, Status, Step,
        StepReport, StepStage, Subjects, Tree, TreeEntry, TreeNode, Units, Verified, VerifyError,
    }
    Default {
        Attributes, BlobHasher, BundleStage, Condition, Constraints, Hasher, OnFailure, Packages,
        Policy, RunPolicy, Scope, StepStage,
    }
    DeserializeOwned {
        Action, Arch, Arg, Attributes, Base, Blob, BuiltWith, BundleKey, BundleStage, Condition,
        Config, Constraints, Content, Destination, Digest, Ensure, File, Interpreter, LocalSsd,
        Manifest, Mode, OnFailure, OsFamily, Outcome, PackageSet, Packages, Policy, Probe, Proxy,
        PublicKey, Refusal, Report, Repository, RunPolicy, Scope, Script, SigningKey, State, Status,
        Step, StepReport, StepStage, Tree, TreeEntry, TreeNode, Units,
    }
    Display {
        Algorithm, Arch, Base, BundleKey, Destination, Digest, Location, Mode, Probe, PublicKey,
    }
    Eq {
        Action, Algorithm, Arch, Arg, Attributes, Base, Blob, BuiltWith, BundleKey, BundleStage,
        Chunk, Condition, Config, Constraints, Content, Destination, Digest, Ensure, File,
        Interpreter, InvalidValue, LocalSsd, Location, Manifest, Mode, OnFailure, OsFamily, Outcome,
        PackageSet, Packages, Pins, Policy, Probe, Proxy, PublicKey, Refusal, Report, Repository,
        RunPolicy, Scope, Script, SigningKey, State, Status, Step, StepReport, StepStage, Subjects,
        Tree, TreeEntry, TreeNode, Units,
    }
    Error { EnvelopeError, InvalidValue, ManifestError, VerifyError }
    FromStr { Arch, Base, Destination, Digest, Location, Mode, PublicKey }
    Hash { Destination, Digest }
    Not { Probe }
    Ord { Arch, BundleKey, Destination, Digest }
    PartialEq {
        Action, Algorithm, Arch, Arg, Attributes, Base, Blob, BuiltWith, BundleKey, BundleStage,
        Chunk, Condition, Config, Constraints, Content, Destination, Digest, Ensure, File,
        Interpreter, InvalidValue, LocalSsd, Location, Manifest, Mode, OnFailure, OsFamily, Outcome,
        PackageSet, Packages, Pins, Policy, Probe, Proxy, PublicKey, Refusal, Report, Repository,
        RunPolicy, Scope, Script, SigningKey, State, Status, Step, StepReport, StepStage, Subjects,
        Tree, TreeEntry, TreeNode, Units,
    }
    PartialOrd { Arch, BundleKey, Destination, Digest }
    Serialize {
        Action, Arch, Arg, Attributes, Base, Blob, BuiltWith, BundleKey, BundleStage, Condition,
        Config, Constraints, Content, Destination, Digest, Ensure, File, Interpreter, LocalSsd,
        Manifest, Mode, OnFailure, OsFamily, Outcome, PackageSet, Packages, Policy, Probe, Proxy,
        PublicKey, Refusal, Report, Repository, RunPolicy, Scope, Script, SigningKey, State, Status,
        Step, StepReport, StepStage, Tree, TreeEntry, TreeNode, Units,
    }
    Write { BlobHasher, Hasher }
}

const _: fn(Blob) -> (Digest, u64) = |blob| (blob.sha256, blob.size);
const _: fn(&Action) -> Option<&Blob> = |action| action.blobs().next();
const _: fn(&str, Action) -> Step = |id, action| Step::new(id, action);
const _: fn(Subjects) -> Result<Vec<u8>, ()> =
    |subjects| envelope::seal(subjects, |bytes: &[u8]| Ok(bytes.to_vec()));

type Verdict = Result<Verified, VerifyError>;

items! {
    Action::contents => fn(&Action) -> Vec<(String, &Content)>;
    Action::packages => fn(&Action) -> Vec<&str>;
    Action::urls => fn(&Action) -> Vec<&str>;
    Arch::ALL => [Arch; 2];
    Arch::machine => fn(Arch) -> &'static str;
    Base::matches => fn(&Base, &str, &str) -> bool;
    Blob::chunks => fn(&Blob) -> Vec<Chunk>;
    Blob::of => fn(Vec<u8>) -> Blob;
    BlobHasher::finish => fn(BlobHasher) -> Blob;
    BlobHasher::update => fn(&mut BlobHasher, &[u8]);
    BundleKey::store_folder => fn(&BundleKey) -> String;
    Condition::holds => fn(&Condition, Option<OsFamily>, Arch) -> bool;
    Content::measure => fn(&Content) -> Option<(Digest, u64)>;
    Destination::as_str => fn(&Destination) -> &str;
    Destination::is_temporary => fn(&Destination) -> bool;
    Digest::as_bytes => fn(&Digest) -> &[u8; 32];
    Digest::of => fn(Vec<u8>) -> Digest;
    Digest::short => fn(&Digest) -> String;
    Hasher::finish => fn(Hasher) -> Digest;
    Hasher::update => fn(&mut Hasher, &[u8]);
    Interpreter::ANSIBLE_COMMAND => [&str; 5];
    Location::join => fn(&Location, &str) -> Location;
    Manifest::blobs => fn(&Manifest) -> Vec<&Blob>;
    Manifest::parse => fn(&[u8]) -> Result<Manifest, ManifestError>;
    Manifest::to_bytes => fn(&Manifest) -> Result<Vec<u8>, ManifestError>;
    Mode::bits => fn(Mode) -> u32;
    Mode::new => fn(u32) -> Mode;
    Packages::names => fn(&Packages) -> Vec<&str>;
    Proxy::password => fn(&Proxy) -> Option<&str>;
    Proxy::redacted_url => fn(&Proxy) -> String;
    PublicKey::algorithm => fn(&PublicKey) -> Algorithm;
    PublicKey::fingerprint => fn(&PublicKey) -> Digest;
    PublicKey::from_der => fn(&[u8]) -> Option<PublicKey>;
    PublicKey::from_pem => fn(&str) -> Option<PublicKey>;
    PublicKey::signed => fn(&PublicKey, &[u8], &[u8]) -> bool;
    PublicKey::to_pem => fn(&PublicKey) -> String;
    Repository::key => fn(&Repository) -> Option<&SigningKey>;
    Repository::url => fn(&Repository) -> &str;
    Step::fingerprint => fn(&Step) -> Digest;
    Step::is_runner => fn(&Step) -> bool;
    Verified::digest => fn(&Verified) -> Digest;
    Verified::manifest => fn(&Verified) -> &Manifest;
    Verified::stub_digest => fn(&Verified) -> Digest;
    VerifyError::object => fn(&VerifyError, &Digest) -> String;
    envelope::open => fn(&[u8], &PublicKey) -> Result<Subjects, EnvelopeError>;
    envelope::signed_bytes => fn(&str, &[u8]) -> Vec<u8>;
    format_of => fn(&[u8]) -> serde_json::Result<u32>;
    layout::blob => fn(&Digest) -> String;
    layout::manifest => fn(&Digest) -> String;
    layout::signature => fn(&Digest) -> String;
    layout::stub => fn(&Digest) -> String;
    layout::url_segment => fn(&str) -> String;
    path_segment => fn(&str) -> String;
    report::attribute_name => fn(&BundleKey) -> String;
    verify => fn(&[u8], &[u8], &Pins) -> Verdict;
    FORMAT => u32;
}

#[test]
fn the_names_in_stored_data_and_the_limits_keep_their_values() {
    for (constant, value) in [
        (envelope::PAYLOAD_TYPE, "application/vnd.in-toto+json"),
        (envelope::STATEMENT_TYPE, "https://in-toto.io/Statement/v1"),
        (envelope::PREDICATE_TYPE, "urn:bootpack:bundle:v1"),
        (layout::BUNDLES, "bundles"),
        (layout::BLOBS, "blobs"),
        (layout::LOCK, "lock.json"),
        (layout::MANIFEST_FILE, "manifest.json"),
        (layout::STUB_FILE, "stub.sh"),
        (layout::SIGNATURE_FILE, "signature.json"),
        (report::NAMESPACE, "bootpack"),
        (LocalSsd::SETTINGS_FILE, "/etc/bootpack/local-ssd.json"),
        (Step::RUNNER_PREFIX, "runner:"),
    ] {
        assert_eq!(constant, value);
    }
    let sizes = [limits::MANIFEST_BYTES, limits::SIGNATURE_BYTES, limits::STUB_BYTES];
    assert_eq!(sizes, [64u64 << 20, 64 << 10, 16 << 10]);
    assert_eq!((limits::STEPS, limits::NESTING), (20_000usize, 16u32));
}
