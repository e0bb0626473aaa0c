# Generated from compiler/src/spec/keys. To change it, see docs/contributors/contributing.md.
# bootpack validates these, so that the module and the command line share one set of rules.

variable "project_id" {
  description = "Project of the bucket that bootpack creates."
  type        = string
  default     = null
}

variable "deployment_name" {
  description = "Deployment that the bundle belongs to."
  type        = string
  default     = null
}

variable "region" {
  description = "Region of the bucket that bootpack creates."
  type        = string
  default     = null
}

variable "labels" {
  description = "Labels of the bucket that bootpack creates."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "gcs_bucket_path" {
  description = "gs://BUCKET[/FOLDER] of an existing bucket to use."
  type        = string
  default     = null
}

variable "bucket_viewers" {
  description = "IAM members to add as viewers of the bucket."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "debug_file" {
  description = "Local file that also receives the startup script."
  type        = string
  default     = null
}

variable "signing_key" {
  description = "PEM file or gcpkms:// key version that signs."
  type        = string
  default     = null
}

variable "bundle_name" {
  description = "Tells this bundle from the deployment's others."
  type        = string
  default     = "default"
  nullable    = false
}

variable "bundle_role" {
  description = "Role whose runners join those that have none."
  type        = string
  default     = null
}

variable "bundle_stage" {
  description = "boot for VMs, or image for an image build."
  type        = string
  default     = "boot"
  nullable    = false
}

variable "accepted_findings" {
  description = "Findings that `inspect --fail-on` lets pass, each with a reason."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "base" {
  description = "Systems that a VM may run, such as rocky@8."
  type        = any
  default     = null
}

variable "constraints" {
  description = "Least hardware that a VM must have."
  type        = any
  default     = null
}

variable "http_proxy" {
  description = "Proxy URL for package managers, login shells and runners."
  type        = string
  default     = ""
  nullable    = false
}

variable "http_no_proxy" {
  description = "Hosts reached without the proxy, with commas."
  type        = string
  default     = ".google.com,.googleapis.com,metadata.google.internal,localhost,127.0.0.1"
  nullable    = false
}

variable "set_ofi_cloud_rdma_tunables" {
  description = "Export Cloud RDMA tunables in login shells."
  type        = bool
  default     = false
  nullable    = false
}

variable "install_cloud_rdma_drivers" {
  description = "Install Cloud RDMA drivers (Rocky or RHEL 8)."
  type        = bool
  default     = false
  nullable    = false
}

variable "install_cloud_ops_agent" {
  description = "Install the Ops Agent."
  type        = bool
  default     = false
  nullable    = false
}

variable "install_stackdriver_agent" {
  description = "Install the legacy monitoring and logging agents."
  type        = bool
  default     = false
  nullable    = false
}

variable "install_ansible" {
  description = "Install Ansible. Unset: when a playbook needs it."
  type        = bool
  default     = null
}

variable "compile_playbooks" {
  description = "Turn playbooks into native steps, which need no Ansible."
  type        = bool
  default     = false
  nullable    = false
}

variable "ansible_virtualenv_path" {
  description = "Where Ansible is installed."
  type        = string
  default     = "/usr/local/ghpc-venv"
  nullable    = false
}

variable "ansible_version" {
  description = "Version of Ansible. Unset: one that suits the VM."
  type        = string
  default     = null
}

variable "ansible_wheels" {
  description = "Local folder of wheels to install Ansible from."
  type        = string
  default     = null
}

variable "local_ssd_filesystem" {
  description = "One filesystem over all local SSDs."
  type = object({
    mountpoint  = optional(string, "")
    fs_type     = optional(string, "ext4")
    permissions = optional(string, "0755")
  })
  default  = {}
  nullable = false
}

variable "managed_lustre" {
  description = "Client settings for Managed Lustre."
  type = object({
    enabled = optional(bool, false)
    port    = optional(number, 988)
  })
  default  = {}
  nullable = false
}

variable "configure_ssh_host_patterns" {
  description = "Hosts that users reach by SSH with no prompt."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "docker" {
  description = "Docker and its configuration."
  type = object({
    enabled        = optional(bool, false)
    world_writable = optional(bool, false)
    daemon_config  = optional(string, "")
  })
  default  = {}
  nullable = false
}

variable "enable_gpu_network_wait_online" {
  description = "Hold later boots until GPU links are up."
  type        = bool
  default     = false
  nullable    = false
}

variable "compute_endpoint_version" {
  description = "Compute API version for gcloud on the VM."
  type        = string
  default     = null
}

variable "gcloud_path_override" {
  description = "Folder on the VM that holds gcloud."
  type        = string
  default     = ""
  nullable    = false
}

variable "package_mirrors" {
  description = "URLs that replace the vendors' own."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "prune_removed" {
  description = "Undo what a removed runner wrote, at the next boot or update."
  type        = bool
  default     = false
  nullable    = false
}

variable "script_downloads" {
  description = "What scripts fetch is live, pinned to a recording, or to record."
  type        = string
  default     = "live"
  nullable    = false
}

variable "live_hosts" {
  description = "Hosts that are never recorded."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "record_to" {
  description = "gs://BUCKET[/FOLDER] to which a VM uploads its recording."
  type        = string
  default     = null
}

variable "pins_file" {
  description = "File that holds the SHA-256 of each URL."
  type        = string
  default     = null
}

variable "runners" {
  description = "Files to write and scripts to run, in order."
  type        = list(map(string))
  default     = []
  nullable    = false
}

variable "enable_docker_world_writable" {
  description = "Removed: use `docker: {enabled: true, world_writable: true}`."
  type        = bool
  default     = null
}

variable "install_docker" {
  description = "Removed: use `docker: {enabled: true}`."
  type        = bool
  default     = null
}

variable "prepend_ansible_installer" {
  description = "Removed: use `install_ansible`."
  type        = bool
  default     = null
}
