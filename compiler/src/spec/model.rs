//! A spec after reading and validation: every value here is known to be legal.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use bootpack_bundle::{
    Arg, Attributes, Base, BundleKey, BundleStage, Constraints, Destination, Digest, Location,
    Policy, PublicKey,
};

use super::codes;
use super::keys::options::Options;
use super::pins::PinsFile;
use super::remote_url::RemoteUrl;

#[derive(Debug, Clone)]
pub struct Spec {
    /// The role is the one chosen by `--role` or `bundle_role`.
    pub key: BundleKey,
    pub stage: BundleStage,
    pub publishing: Publishing,
    pub base: Vec<Base>,
    pub constraints: Constraints,
    pub options: Options,
    /// Of every role and stage. Lowering picks those of one bundle.
    pub runners: Vec<Runner>,
    /// Private keys in the spec's files that could sign bundles. None of them may sign this one.
    pub carried_keys: Vec<CarriedKey>,
    pub pins: Arc<PinsFile>,
    /// The path that the user gave, for commands in messages. Unset under Terraform.
    pub file: Option<PathBuf>,
    pub review: Review,
}

/// What only those who look at a spec need. None of it reaches the manifest.
#[derive(Debug, Clone, Default)]
pub struct Review {
    /// The id of its module, in a blueprint.
    pub module: Option<String>,
    pub placeholders: Vec<Placeholder>,
    /// Beside a deployment: the modules of its blueprint that no edit since then affects.
    pub modules_as_deployed: Vec<String>,
    /// The reason for each `KIND` or `KIND in STEP`.
    pub accepted_findings: BTreeMap<String, String>,
    /// All but the runners. These two are read only for a spec that is shown.
    pub settings: Vec<Leaf>,
    pub runners: Vec<WrittenRunner>,
}

impl Review {
    /// One sentence for each value that is not the real one.
    pub fn placeholder_sentences(&self) -> Vec<String> {
        self.placeholders.iter().map(|placeholder| placeholder.sentence.clone()).collect()
    }
}

/// A value that is not the real one.
#[derive(Debug, Clone)]
pub struct Placeholder {
    pub sentence: String,
    pub owner: Owner,
    /// Whether it stands for whole commands, files or settings, and not for a word among them.
    pub is_whole: bool,
    /// What the spec says of it and the stand-in bundle does not.
    pub left_out: Vec<Leaf>,
}

#[derive(Debug, Clone)]
pub enum Owner {
    Setting(String),
    /// By its destination.
    Runner(String),
}

/// A single value. The items of a list are leaves of one name.
#[derive(Debug, Clone)]
pub struct Leaf {
    /// Such as `bucket_viewers` or `docker.world_writable`.
    pub name: String,
    pub value: String,
    pub line: usize,
}

#[derive(Debug, Clone)]
pub struct WrittenRunner {
    pub destination: String,
    pub roles: Vec<String>,
    pub line: usize,
    /// Of every key but `content`.
    pub leaves: Vec<Leaf>,
    pub text: WrittenText,
}

/// Where the text of a runner's file is.
#[derive(Debug, Clone)]
pub enum WrittenText {
    /// In the spec, line for line. Quoted or computed text has only one.
    Lines(RangeInclusive<usize>),
    /// In this local file or folder.
    Source(PathBuf),
}

/// What a deployment knows that its blueprint does not say.
#[derive(Debug, Clone)]
pub struct DeployedValues {
    /// The blueprint as `gcluster` has deployed it.
    pub expanded_blueprint: PathBuf,
    /// The evaluated settings of each startup-script module, by its id.
    pub settings: BTreeMap<String, serde_json::Value>,
    /// The root modules' outputs, which `gcluster` names `OUTPUT_MODULE`.
    pub outputs: BTreeMap<String, serde_json::Value>,
}

#[derive(Debug, Clone)]
pub struct CarriedKey {
    pub public_key: PublicKey,
    /// The file or value that holds it, ready for a message.
    pub place: String,
}

/// Settings that say where a bundle goes. None of them covers the manifest.
#[derive(Debug, Clone, Default)]
pub struct Publishing {
    pub project_id: Option<String>,
    pub deployment_name: Option<String>,
    pub region: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub gcs_bucket_path: Option<Location>,
    pub bucket_viewers: Vec<String>,
    pub debug_file: Option<PathBuf>,
    /// `gcpkms://…`, or a path that no longer depends on the spec's folder.
    pub signing_key: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Runner {
    pub kind: RunnerKind,
    pub destination: Destination,
    pub body: Body,
    pub attributes: Attributes,
    pub args: Vec<Arg>,
    pub env: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, String>,
    pub user: Option<String>,
    pub cwd: Option<String>,
    /// The destinations of earlier runners.
    pub watch: Vec<Destination>,
    pub policy: Policy,
    /// Empty for a runner that is in every bundle.
    pub roles: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunnerKind {
    Shell,
    AnsibleLocal,
    Data,
}

#[derive(Debug, Clone)]
pub enum Body {
    Inline(Vec<u8>),
    File(PathBuf),
    /// Only for `data`.
    Folder(PathBuf),
    /// Only for `data`: a Secret Manager version.
    Secret(String),
    Remote(Remote),
    /// Only for `data`. The source is a file, local or remote.
    Archive {
        source: Box<Body>,
        strip: usize,
    },
    /// Only for `data`: nothing may be at the destination.
    Absent,
}

impl Body {
    pub fn remote(&self) -> Option<&Remote> {
        match self {
            Self::Remote(remote) => Some(remote),
            Self::Archive { source, .. } => source.remote(),
            Self::Inline(_) | Self::File(_) | Self::Folder(_) | Self::Secret(_) | Self::Absent => {
                None
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remote {
    /// As the author wrote it. It can hold a credential, so messages show [`Self::parsed_url`].
    pub url: String,
    /// It takes the place of the pins file's entry.
    pub sha256: Option<Digest>,
    /// Whether the store gets a copy.
    pub mirror: bool,
    /// A compiled playbook asks for it, and not a runner.
    pub is_for_task: bool,
    pub web_page: super::WebPage,
}

impl Remote {
    /// For messages.
    pub fn shown(&self) -> String {
        let url = self.parsed_url().map_or_else(|_| "the URL".to_owned(), |url| url.to_string());
        crate::text::printable(&url).into_owned()
    }

    pub fn parsed_url(&self) -> anyhow::Result<RemoteUrl> {
        RemoteUrl::parse(&self.url)
            .map_err(|problem| codes::INVALID_VALUE.error(format_args!("the source {problem}")))
    }
}

/// Compiles a spec's playbooks, and gives each download with its playbook's position in `runners`.
pub type TaskDownloads = fn(&Spec) -> anyhow::Result<Vec<(usize, Remote)>>;
