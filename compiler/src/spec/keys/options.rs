//! The built-in options: how each is declared, and the value that lowering gets.

use std::path::PathBuf;

use bootpack_bundle::recording::{ALWAYS_LIVE, DownloadMode};
use bootpack_bundle::{Mode, Proxy};

use super::key::Shape::{Choice, Count, Flag, Object, Path, Text, Texts};
use super::key::{Key, key};
use crate::spec::names::{is_made_of, normalised};

/// The built-in options. The default turns them all off.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub proxy: Option<Proxy>,
    pub ofi_cloud_rdma_tunables: bool,
    pub cloud_rdma_drivers: bool,
    pub monitoring_agent: Option<MonitoringAgent>,
    pub ansible: Ansible,
    pub compile_playbooks: bool,
    pub local_ssd: Option<LocalSsd>,
    /// The port, when `managed_lustre` is enabled.
    pub lustre_port: Option<u16>,
    pub ssh_host_patterns: Vec<String>,
    pub docker: Option<Docker>,
    pub gpu_network_wait_online: bool,
    pub compute_endpoint_version: Option<String>,
    pub gcloud_path_override: Option<String>,
    pub package_mirrors: PackageMirrors,
    pub prune_removed: bool,
    pub downloads: Downloads,
}

/// `script_downloads`, and the settings that go with it.
#[derive(Debug, Clone, Default)]
pub struct Downloads {
    /// Unset for `live`.
    pub mode: Option<DownloadMode>,
    pub live_hosts: Vec<String>,
    pub record_to: Option<String>,
    /// A run that records answers from the earlier recordings first. Only `bootpack record` sets it.
    pub builds_on_earlier: bool,
}

/// Whether requests to the host pass by every recording.
pub fn is_live_host(host: &str, live_hosts: &[String]) -> bool {
    let all = ALWAYS_LIVE.into_iter().chain(live_hosts.iter().map(String::as_str));
    Proxy { url: String::new(), no_proxy: Vec::from_iter(all).join(",") }.exempts(host)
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
        let virtualenv_path = VIRTUALENV_PATH.default_text().to_owned();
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

pub struct Declaration {
    pub key: Key,
    pub reading: Reading,
}

/// How a setting's value gets into [`Options`].
pub enum Reading {
    Flag(fn(&mut Options) -> &mut bool),
    /// One line of text. `wanted` describes the valid ones, and completes the hint "write …".
    Line {
        field: fn(&mut Options) -> &mut Option<String>,
        is_valid: fn(&str) -> bool,
        wanted: &'static str,
    },
    /// A function in `validate/options.rs` reads it, since it has parts or depends on others.
    Custom,
}

const fn flag(key: Key, field: fn(&mut Options) -> &mut bool) -> Declaration {
    Declaration { key: key.or_empty(), reading: Reading::Flag(field) }
}

const fn custom(key: Key) -> Declaration {
    Declaration { key, reading: Reading::Custom }
}

pub const OPTIONS: &[Declaration] = &[
    custom(
        key("http_proxy", Text, "Proxy URL for package managers, login shells and runners.")
            .details(
                "`http[s]://[USER:PASSWORD@]HOST[:PORT]`; no scheme means `http`. A password \
             draws a warning, since viewers can read it.",
            )
            .or_empty(),
    ),
    custom(NO_PROXY),
    flag(
        key("set_ofi_cloud_rdma_tunables", Flag, "Export Cloud RDMA tunables in login shells."),
        |options| &mut options.ofi_cloud_rdma_tunables,
    ),
    flag(
        key("install_cloud_rdma_drivers", Flag, "Install Cloud RDMA drivers (Rocky or RHEL 8)."),
        |options| &mut options.cloud_rdma_drivers,
    ),
    custom(key("install_cloud_ops_agent", Flag, "Install the Ops Agent.").or_empty()),
    custom(
        key("install_stackdriver_agent", Flag, "Install the legacy monitoring and logging agents.")
            .details("It excludes `install_cloud_ops_agent`.")
            .or_empty(),
    ),
    custom(
        key("install_ansible", Flag, "Install Ansible. Unset: when a playbook needs it.")
            .details("`check` warns about a runner that needs Ansible when nothing installs it."),
    ),
    flag(
        key("compile_playbooks", Flag, "Turn playbooks into native steps, which need no Ansible.")
            .details("A playbook that cannot be compiled whole is left to Ansible. See [Playbooks](playbooks.md)."),
        |options| &mut options.compile_playbooks,
    ),
    custom(VIRTUALENV_PATH),
    custom(
        key("ansible_version", Text, "Version of Ansible. Unset: one that suits the VM.")
            .details("`9`, `9.13` or `9.13.0`."),
    ),
    custom(
        key("ansible_wheels", Path, "Local folder of wheels to install Ansible from.")
            .details("Its `.whl` files travel in the bundle."),
    ),
    custom(
        key("local_ssd_filesystem", Object(LOCAL_SSD), "One filesystem over all local SSDs.")
            .or_empty(),
    ),
    custom(key("managed_lustre", Object(LUSTRE), "Client settings for Managed Lustre.").or_empty()),
    custom(
        key("configure_ssh_host_patterns", Texts, "Hosts that users reach by SSH with no prompt.")
            .details("A list of patterns with none of `\" ' \\ # =`.")
            .or_empty(),
    ),
    custom(key("docker", Object(DOCKER), "Docker and its configuration.").or_empty()),
    flag(
        key("enable_gpu_network_wait_online", Flag, "Hold later boots until GPU links are up."),
        |options| &mut options.gpu_network_wait_online,
    ),
    Declaration {
        key: key("compute_endpoint_version", Text, "Compute API version for gcloud on the VM.")
            .details("For example, `beta`."),
        reading: Reading::Line {
            field: |options| &mut options.compute_endpoint_version,
            is_valid: |version| is_made_of(version, "_-."),
            wanted: "a version such as v1 or beta",
        },
    },
    Declaration {
        key: key("gcloud_path_override", Text, "Folder on the VM that holds gcloud.")
            .details("It cannot be `/usr/local/bin`.")
            .or_empty(),
        reading: Reading::Line {
            field: |options| &mut options.gcloud_path_override,
            is_valid: |path| {
                path.starts_with('/') && normalised(path).is_some_and(|it| it != "usr/local/bin")
            },
            wanted: "a folder's absolute path, but not /usr/local/bin, where the wrapper goes",
        },
    },
    custom(
        key("package_mirrors", Object(MIRRORS), "URLs that replace the vendors' own.")
            .details("Each is an `http`, `https` or `file` URL.")
            .in_terraform("map(string)")
            .or_empty(),
    ),
    flag(
        key("prune_removed", Flag, "Undo what a removed runner wrote, at the next boot or update.")
            .details("See [Removing a runner](../guides/updating.md#removing-a-runner)."),
        |options| &mut options.prune_removed,
    ),
    custom(
        key("script_downloads", Choice(DOWNLOAD_MODES), "What scripts fetch is live, pinned to a recording, or to record.")
            .details("`live`, `pinned` or `record`. See [A cluster with no egress](../guides/no-egress.md).")
            .or("live"),
    ),
    custom(
        key("live_hosts", Texts, "Hosts that are never recorded.")
            .details("A name covers those under it. The metadata server and `googleapis.com` are always live.")
            .or_empty(),
    ),
    custom(
        key("record_to", Text, "gs://BUCKET[/FOLDER] to which a VM uploads its recording.")
            .details("Used only with `script_downloads: record`. A Packer build needs it."),
    ),
];

pub const DOWNLOAD_MODES: &[&str] = &["live", "pinned", "record"];

pub const NO_PROXY: Key =
    key("http_no_proxy", Texts, "Hosts reached without the proxy, with commas.")
        .details("A list will do too. Only with `http_proxy`. See [Exempt hosts](#exempt-hosts).")
        .in_terraform("string")
        .or(".google.com,.googleapis.com,metadata.google.internal,localhost,127.0.0.1");

pub const VIRTUALENV_PATH: Key =
    key("ansible_virtualenv_path", Text, "Where Ansible is installed.")
        .details("Absolute, with parts of letters, digits, `_` and `-`.")
        .or("/usr/local/ghpc-venv");

pub const DOCKER: &[Key] = &[
    key("enabled", Flag, "Install Docker CE unless Docker is there.").or_empty(),
    key("world_writable", Flag, "Let every user reach Docker's socket, and so become root.")
        .details("Needs `enabled`.")
        .or_empty(),
    key("daemon_config", Text, "A JSON object, as text, for /etc/docker/daemon.json.")
        .details("Needs `enabled`.")
        .or_empty(),
];

pub const LOCAL_SSD: &[Key] = &[
    key("mountpoint", Text, "Absolute path. Empty turns the option off.").or_empty(),
    FS_TYPE,
    PERMISSIONS,
];
pub const FILESYSTEMS: &[&str] = &["ext4", "xfs"];
pub const FS_TYPE: Key =
    key("fs_type", Choice(FILESYSTEMS), "Filesystem to create: ext4 or xfs.").or("ext4");
pub const PERMISSIONS: Key =
    key("permissions", Text, "Octal mode of the mounted folder.").or("0755");

pub const LUSTRE: &[Key] =
    &[key("enabled", Flag, "Configure the Lustre client.").or_empty(), LUSTRE_PORT];
pub const LUSTRE_PORT: Key =
    key("port", Count, "LNet's accept port.").details("Another needs `enabled`.").or("988");

pub const MIRRORS: &[Key] = &[
    key("docker_repository", Text, "Docker's package repository."),
    key("docker_key", Text, "Signing key of Docker's repository."),
    key("agents_repository", Text, "Package repository of the monitoring agents."),
    key("agents_key", Text, "Signing key of the agents' repository."),
    key("rdma_repository", Text, "Package repository of the Cloud RDMA drivers."),
    key("rdma_key", Text, "Signing key of the drivers' repository."),
    key("pip_index", Text, "Python package index."),
];
