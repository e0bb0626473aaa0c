# A Cluster Toolkit blueprint: one startup script serves the controller, login and compute nodes.
#   bootpack check examples/slurm-cluster.yaml
#   bootpack plan examples/slurm-cluster.yaml --role compute
blueprint_name: slurm-cluster

vars:
  project_id: my-project
  deployment_name: chem
  region: europe-west4
  zone: europe-west4-a
  scratch: /mnt/scratch
  labels:
    team: chemistry

deployment_groups:
- group: primary
  modules:
  - id: network
    source: modules/network/vpc

  - id: homefs
    source: modules/file-system/filestore
    use: [network]
    settings:
      local_mount: /home

  - id: startup
    # In place of modules/scripts/startup-script.
    source: ../terraform
    settings:
      base: rocky
      configure_ssh_host_patterns: ["$(vars.deployment_name)-*"]
      runners:
      - type: data
        destination: /etc/security/limits.d/90-mpi.conf
        content: |
          * - memlock unlimited
          * - nofile 1048576

      - type: shell
        destination: make-scratch.sh
        roles: compute
        args: $(vars.scratch)
        content: |
          #!/bin/bash
          set -euo pipefail
          install -d -m 1777 "$1"
          echo "\$(hostname) has scratch space at $1"

      - type: data
        destination: /etc/profile.d/site.sh
        roles: login,compute
        content: |
          export SCRATCH=$(vars.scratch)

      - type: data
        destination: /etc/cron.weekly/slurm-usage
        roles: controller
        mode: "0755"
        source: $(ghpc_stage("files/slurm-usage.sh"))

  - id: nodeset
    source: community/modules/compute/schedmd-slurm-gcp-v6-nodeset
    use: [network]
    settings:
      machine_type: c2d-standard-56
      node_count_dynamic_max: 32
      startup_script: $(startup.compute_startup_script)

  - id: partition
    source: community/modules/compute/schedmd-slurm-gcp-v6-partition
    use: [nodeset]
    settings:
      partition_name: batch
      is_default: true

  - id: login
    source: community/modules/scheduler/schedmd-slurm-gcp-v6-login
    use: [network]

  - id: controller
    source: community/modules/scheduler/schedmd-slurm-gcp-v6-controller
    use: [network, homefs, partition, login]
    settings:
      controller_startup_script: $(startup.controller_startup_script)
      login_startup_script: $(startup.startup_scripts_by_role.login)
