# The module's inputs as a variables file, which every bootpack command also reads.
project_id      = "my-project"
deployment_name = "workstation"
region          = "us-central1"

docker = {
  enabled = true
}

runners = [
  {
    type        = "shell"
    destination = "add-swap.sh"
    args        = "8G"
    content     = <<-EOT
      #!/bin/bash
      set -euo pipefail
      if [[ ! -e /swapfile ]]; then
        fallocate --length "$${1}" /swapfile.new
        chmod 600 /swapfile.new
        mkswap /swapfile.new
        mv /swapfile.new /swapfile
      fi
      grep -q '^/swapfile ' /proc/swaps || swapon /swapfile
    EOT
  },
]
