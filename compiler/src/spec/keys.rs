//! Every key that a spec may have. Validation, `expand` and `schema` all work from this table.

pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub about: &'static str,
}

impl Key {
    /// Whether the module's input of this name is a list.
    pub fn is_terraform_list(&self) -> bool {
        matches!(self.name, "runners" | "bucket_viewers" | "configure_ssh_host_patterns")
    }
}

#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    /// On the author's machine, starting at the spec's folder.
    Path,
    Flag,
    Count,
    Choice(&'static [&'static str]),
    /// A list of text, or a string form of one.
    Texts,
    /// A mapping of text, or a string form of one.
    TextMap,
    Object(&'static [Key]),
    Runners,
}

use Shape::{Choice, Count, Flag, Object, Path, Runners, Text, TextMap, Texts};

const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about }
}

pub fn find(keys: &'static [Key], name: &str) -> Option<&'static Key> {
    keys.iter().find(|key| key.name == name)
}

pub const RUNNER_TYPES: &[&str] = &["shell", "ansible-local", "data"];
pub const RUN_POLICIES: &[&str] = &["always", "once"];
pub const FAILURE_POLICIES: &[&str] = &["stop", "continue"];
pub const RUNNER_STAGES: &[&str] = &["any", "image", "boot"];
pub const BUNDLE_STAGES: &[&str] = &["boot", "image"];
pub const FILESYSTEMS: &[&str] = &["ext4", "xfs"];

/// Settings that the Toolkit dropped, each with what replaces it.
pub const REMOVED: &[(&str, &str)] = &[
    ("enable_docker_world_writable", "docker: {enabled: true, world_writable: true}"),
    ("install_docker", "docker: {enabled: true}"),
    ("prepend_ansible_installer", "install_ansible"),
];

pub const SETTINGS: &[Key] = &[
    key("project_id", Text, "Project of the bucket that bootpack creates."),
    key("deployment_name", Text, "Deployment that the bundle belongs to."),
    key("region", Text, "Region of the bucket that bootpack creates."),
    key("labels", TextMap, "Labels of the bucket that bootpack creates."),
    key("gcs_bucket_path", Text, "gs://BUCKET[/FOLDER] of an existing bucket to use instead."),
    key("bucket_viewers", Texts, "IAM members that may read the bucket."),
    key("debug_file", Path, "Local file that also receives the startup script."),
    key("signing_key", Path, "PEM file or gcpkms:// key version that signs the bundle."),
    key("bundle_name", Text, "Tells this bundle from the deployment's others."),
    key("bundle_role", Text, "Role whose runners are included, beside those that have none."),
    key("bundle_stage", Choice(BUNDLE_STAGES), "Whether the bundle boots VMs or builds an image."),
    key("base", Texts, "Systems that a VM may run, such as rocky@8."),
    key("constraints", TextMap, "Least hardware: arch=amd64 cores=8 mem=32G gpus=8 local-ssds=2."),
    key("http_proxy", Text, "Proxy URL for package managers, login shells and runners."),
    key("http_no_proxy", Texts, "Hosts reached without the proxy, separated by commas."),
    key("set_ofi_cloud_rdma_tunables", Flag, "Export Cloud RDMA tunables in login shells."),
    key("install_cloud_rdma_drivers", Flag, "Install Cloud RDMA drivers (Rocky or RHEL 8)."),
    key("install_cloud_ops_agent", Flag, "Install the Ops Agent."),
    key("install_stackdriver_agent", Flag, "Install the legacy monitoring and logging agents."),
    key("install_ansible", Flag, "Install Ansible. Unset: when a runner is a playbook."),
    key("ansible_virtualenv_path", Text, "Where Ansible is installed."),
    key("ansible_version", Text, "Version of the ansible package. Unset: one that suits the VM."),
    key("ansible_wheels", Path, "Folder of wheels to carry and install Ansible from."),
    key("local_ssd_filesystem", Object(LOCAL_SSD), "One filesystem over all local SSDs."),
    key("managed_lustre", Object(LUSTRE), "Client settings for Managed Lustre."),
    key("configure_ssh_host_patterns", Texts, "Hosts that users reach by SSH with no prompt."),
    key("docker", Object(DOCKER), "Docker and its configuration."),
    key("enable_gpu_network_wait_online", Flag, "Hold later boots until GPU links are routable."),
    key("compute_endpoint_version", Text, "Compute API version that gcloud uses on the VM."),
    key("gcloud_path_override", Text, "Folder on the VM that holds gcloud."),
    key("package_mirrors", Object(MIRRORS), "URLs that replace the vendors' own."),
    key("runners", Runners, "Files to write and scripts to run, in order."),
];

pub const DOCKER: &[Key] = &[
    key("enabled", Flag, "Install Docker CE unless Docker is there."),
    key("world_writable", Flag, "Let every user reach Docker's socket, and so become root."),
    key("daemon_config", Text, "JSON text for /etc/docker/daemon.json."),
];

pub const LOCAL_SSD: &[Key] = &[
    key("mountpoint", Text, "Absolute path. Empty turns the option off."),
    key("fs_type", Choice(FILESYSTEMS), "Filesystem to create."),
    key("permissions", Text, "Octal mode of the mounted folder."),
];

pub const LUSTRE: &[Key] = &[
    key("enabled", Flag, "Configure the Lustre client."),
    key("port", Count, "LNet's accept port."),
];

pub const MIRRORS: &[Key] = &[
    key("docker_repository", Text, "Docker's package repository."),
    key("docker_key", Text, "Signing key of Docker's repository."),
    key("agents_repository", Text, "Package repository of the monitoring agents."),
    key("agents_key", Text, "Signing key of the agents' repository."),
    key("rdma_repository", Text, "Package repository of the Cloud RDMA drivers."),
    key("rdma_key", Text, "Signing key of the drivers' repository."),
    key("pip_index", Text, "Python package index."),
];

pub const RUNNER: &[Key] = &[
    key("type", Choice(RUNNER_TYPES), "Run the file, play it with Ansible, or only write it."),
    key("destination", Text, "Absolute path on the VM, or a bare name for a temporary file."),
    key("content", Text, "The file's text."),
    key("source", Path, "Local file to carry, or for a data runner a folder."),
    key("secret", Text, "Secret Manager version that fills a data runner's file."),
    key("args", Texts, "Arguments: a string split by shell quoting, or a list of exact words."),
    key("argv", Texts, "Arguments as exact words."),
    key("env", TextMap, "Extra environment variables."),
    key("secrets", TextMap, "Environment variables filled from Secret Manager versions."),
    key("mode", Text, "Octal mode of the file."),
    key("owner", Text, "User that owns the file."),
    key("group", Text, "Group that owns the file."),
    key("timeout", Text, "Limit on each attempt, such as 90s or 10m."),
    key("retries", Count, "Further attempts after a failure."),
    key("on_failure", Choice(FAILURE_POLICIES), "Whether later runners run after a failure."),
    key("run", Choice(RUN_POLICIES), "Run at every boot, or once for each VM."),
    key("reboot", Flag, "Reboot after success. Implies run: once."),
    key("roles", Texts, "Only in the bundles of these roles."),
    key("stage", Choice(RUNNER_STAGES), "Whether it runs in an image build, at boot, or in both."),
];
