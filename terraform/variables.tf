# bootpack validates these, so that the module and the command line share one set of rules.

variable "project_id" {
  description = "Project of the bucket that the module creates."
  type        = string
  default     = null
}

variable "deployment_name" {
  description = "Deployment that the bundle belongs to. Also starts the name of a created bucket."
  type        = string
  default     = null
}

variable "region" {
  description = "Region of the bucket that the module creates."
  type        = string
  default     = null
}

variable "labels" {
  description = "Labels of the bucket that the module creates."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "gcs_bucket_path" {
  description = "gs://BUCKET[/FOLDER] of an existing bucket to use instead of creating one."
  type        = string
  default     = null
}

variable "bucket_viewers" {
  description = "IAM members to give roles/storage.objectViewer on the bucket, beside those who have it."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "debug_file" {
  description = "Local file that also receives the startup script when it is published."
  type        = string
  default     = null
}

variable "runners" {
  description = "Files to write and scripts to run, in order. Write argv, env and secrets with jsonencode, and roles with commas."
  type        = list(map(string))
  default     = []
  nullable    = false
}

variable "docker" {
  description = "Install Docker, open its socket to all users, and set /etc/docker/daemon.json."
  type = object({
    enabled        = optional(bool, false)
    world_writable = optional(bool, false)
    daemon_config  = optional(string, "")
  })
  default  = {}
  nullable = false
}

variable "local_ssd_filesystem" {
  description = "One filesystem over all local SSDs. An empty mountpoint turns it off."
  type = object({
    fs_type     = optional(string, "ext4")
    mountpoint  = optional(string, "")
    permissions = optional(string, "0755")
  })
  default  = {}
  nullable = false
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
  description = "Install Ansible. Null: only when a runner is a playbook."
  type        = bool
  default     = null
}

variable "ansible_virtualenv_path" {
  description = "Where Ansible is installed."
  type        = string
  default     = "/usr/local/ghpc-venv"
  nullable    = false
}

variable "configure_ssh_host_patterns" {
  description = "Hosts that users reach by SSH with a generated key and no host key check."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "http_proxy" {
  description = "Proxy URL for package managers, login shells and runners."
  type        = string
  default     = ""
  nullable    = false
}

variable "http_no_proxy" {
  description = "Hosts reached without the proxy, separated by commas."
  type        = string
  default     = ".google.com,.googleapis.com,metadata.google.internal,localhost,127.0.0.1"
  nullable    = false
}

variable "install_cloud_rdma_drivers" {
  description = "Install Cloud RDMA drivers (Rocky or RHEL 8), then reboot once."
  type        = bool
  default     = false
  nullable    = false
}

variable "set_ofi_cloud_rdma_tunables" {
  description = "Export Cloud RDMA tunables in login shells."
  type        = bool
  default     = false
  nullable    = false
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

variable "enable_gpu_network_wait_online" {
  description = "Hold later boots of GPU machines until all links are routable."
  type        = bool
  default     = false
  nullable    = false
}

variable "compute_endpoint_version" {
  description = "Compute API version that gcloud uses on the VM."
  type        = string
  default     = null
}

variable "gcloud_path_override" {
  description = "Folder on the VM that holds gcloud."
  type        = string
  default     = ""
  nullable    = false
}

variable "enable_docker_world_writable" {
  description = "Removed: use docker."
  type        = bool
  default     = null
}

variable "install_docker" {
  description = "Removed: use docker."
  type        = bool
  default     = null
}

variable "prepend_ansible_installer" {
  description = "Removed: use install_ansible."
  type        = bool
  default     = null
}

variable "bundle_name" {
  description = "Tells this bundle from the deployment's others. The Toolkit fills it with the module's id."
  type        = string
  default     = "default"
  nullable    = false
}

variable "bundle_role" {
  description = "Role whose runners startup_script carries, beside those that have none."
  type        = string
  default     = null
}

variable "bundle_stage" {
  description = "Whether startup_script boots VMs (boot) or builds an image (image)."
  type        = string
  default     = "boot"
  nullable    = false
}

variable "signing_key" {
  description = "PEM file or gcpkms:// key version. Null: an Ed25519 key whose seed is in the state."
  type        = string
  default     = null
}

variable "base" {
  description = "System that a VM must run, such as rocky@8, or a list of them."
  type        = any
  default     = null
}

variable "constraints" {
  description = "Least hardware that a VM must have, such as arch=amd64 cores=8 mem=32G gpus=8 local-ssds=2."
  type        = any
  default     = null
}

variable "ansible_version" {
  description = "Version of the ansible package. Null: one that suits the VM's Python."
  type        = string
  default     = null
}

variable "ansible_wheels" {
  description = "Local folder of wheels to carry in the bundle and install Ansible from."
  type        = string
  default     = null
}

variable "package_mirrors" {
  description = "URLs that replace the vendors' package repositories, keys and index."
  type        = map(string)
  default     = {}
  nullable    = false
}
