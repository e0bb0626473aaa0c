# Bakes the image of one role of cluster.yaml:
#
#   bootpack publish cluster.yaml --store gs://BUCKET --role controller --stage image >bake.sh
#   packer init .
#   packer build -var project_id=PROJECT -var role=controller -var stub=bake.sh .

packer {
  required_plugins {
    googlecompute = {
      source  = "github.com/hashicorp/googlecompute"
      version = "~> 1.1"
    }
  }
}

variable "project_id" {
  type = string
}

variable "role" {
  type        = string
  description = "The role that the stub was published for. It names the image."
}

variable "stub" {
  type        = string
  description = "A file holding what `bootpack publish --stage image` printed."
}

variable "zone" {
  type    = string
  default = "us-central1-a"
}

variable "service_account" {
  type        = string
  default     = null
  description = "Must read the bucket and set its own VM's metadata. Default: Compute Engine's."
}

source "googlecompute" "node" {
  project_id          = var.project_id
  zone                = var.zone
  source_image_family = "debian-12"
  image_family        = "demo-${var.role}"
  image_name          = "demo-${var.role}-${formatdate("YYYYMMDD-hhmmss", timestamp())}"

  # Packer's wrapper reports the stub's exit status, and runs it again after a reboot.
  startup_script_file = var.stub
  wrap_startup_script = true

  # Nothing logs in, so no account or key of Packer's ends up in the image.
  communicator = "none"
  metadata     = { block-project-ssh-keys = "TRUE" }

  # Packer's default scopes do not reach Secret Manager.
  service_account_email = var.service_account
  scopes                = ["https://www.googleapis.com/auth/cloud-platform"]
}

build {
  sources = ["source.googlecompute.node"]
}
