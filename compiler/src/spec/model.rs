//! A spec after reading and validation: every value here is known to be legal.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bootpack_bundle::{
    Arg, Attributes, Base, BundleKey, BundleStage, Constraints, Destination, Location, Mode,
    Policy, Proxy,
};

#[derive(Debug, Clone)]
pub struct Spec {
    /// The role is the one chosen by `--role` or `bundle_role`.
    pub key: BundleKey,
    pub stage: BundleStage,
    pub publishing: Publishing,
    pub base: Vec<Base>,
    pub constraints: Constraints,
    pub options: Options,
    /// Of every role and stage; lowering picks.
    pub runners: Vec<Runner>,
}

/// Settings that say where a bundle goes. None of them reaches the manifest.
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
}

/// The built-in options. The default turns them all off.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub proxy: Option<Proxy>,
    pub ofi_cloud_rdma_tunables: bool,
    pub cloud_rdma_drivers: bool,
    pub monitoring_agent: Option<MonitoringAgent>,
    pub ansible: Ansible,
    pub local_ssd: Option<LocalSsd>,
    /// The port, when `managed_lustre` is enabled.
    pub lustre_port: Option<u16>,
    pub ssh_host_patterns: Vec<String>,
    pub docker: Option<Docker>,
    pub gpu_network_wait_online: bool,
    pub compute_endpoint_version: Option<String>,
    pub gcloud_path_override: Option<String>,
    pub package_mirrors: PackageMirrors,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MonitoringAgent {
    CloudOps,
    Stackdriver,
}

#[derive(Debug, Clone)]
pub struct Ansible {
    /// Unset: install when an `ansible-local` runner of the bundle needs it.
    pub install: Option<bool>,
    pub virtualenv_path: String,
    /// `ansible_version`. Unset: whichever suits the node's Python.
    pub version: Option<String>,
    /// `ansible_wheels`: a folder of wheels to carry in the bundle and install from.
    pub wheels: Option<PathBuf>,
}

impl Default for Ansible {
    fn default() -> Self {
        let virtualenv_path = "/usr/local/ghpc-venv".to_owned();
        Self { install: None, virtualenv_path, version: None, wheels: None }
    }
}

#[derive(Debug, Clone)]
pub struct LocalSsd {
    pub mountpoint: String,
    pub fs_type: String,
    pub permissions: Mode,
}

#[derive(Debug, Clone)]
pub struct Docker {
    pub world_writable: bool,
    /// A JSON object, as the author wrote it.
    pub daemon_config: Option<String>,
}

/// `package_mirrors`: URLs that replace the vendors' own.
#[derive(Debug, Clone, Default)]
pub struct PackageMirrors {
    pub docker_repository: Option<String>,
    pub docker_key: Option<String>,
    pub agents_repository: Option<String>,
    pub agents_key: Option<String>,
    pub rdma_repository: Option<String>,
    pub rdma_key: Option<String>,
    pub pip_index: Option<String>,
}
