# A GPU node that keeps Docker's images on local SSD and pulls one before users arrive.
deployment_name: training
base: [ubuntu@22.04, ubuntu@24.04]
constraints: arch=amd64 gpus=8 local-ssds=2 mem=512G

install_cloud_ops_agent: true
enable_gpu_network_wait_online: true

local_ssd_filesystem:
  mountpoint: /mnt/localssd
  permissions: "1777"

docker:
  enabled: true
  daemon_config: |
    {
      "data-root": "/mnt/localssd/docker",
      "log-opts": {"max-size": "100m"}
    }

runners:
  - type: ansible-local
    destination: tune-kernel.yml
    content: |
      - hosts: localhost
        tasks:
          - name: Keep pages on the NUMA node that first used them
            ansible.posix.sysctl:
              name: kernel.numa_balancing
              value: "0"

  - type: shell
    destination: check-gpus.sh
    stage: boot
    timeout: 2m
    content: |
      #!/bin/bash
      set -euo pipefail
      nvidia-smi --persistence-mode=1
      nvidia-smi --list-gpus

  # Local SSD comes back blank after a stop, so this runs at every boot.
  - type: shell
    destination: pull-image.sh
    stage: boot
    argv: ["nvcr.io/nvidia/pytorch:25.01-py3"]
    timeout: 30m
    retries: 3
    on_failure: continue
    content: |
      #!/bin/bash
      exec docker pull --quiet "$1"
