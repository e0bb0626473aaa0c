# One spec for the images of a cluster and for the VMs that boot from them: see docs/guides/images.md.
deployment_name: demo
bundle_name: nodes

install_ansible: true
docker:
  enabled: true
  daemon_config: '{"data-root": "/mnt/localssd/docker"}'
local_ssd_filesystem:
  mountpoint: /mnt/localssd
  permissions: "1777"

runners:
  # Baked in. A VM from a stock image runs it once instead.
  - type: shell
    destination: install-tools.sh
    stage: image
    content: |
      apt-get update && apt-get install -y git tmux

  - type: shell
    destination: install-database.sh
    stage: image
    roles: [controller]
    content: |
      apt-get update && apt-get install -y mariadb-server

  # Runs in the bake and at every boot.
  - type: data
    destination: /etc/motd
    content: |
      This node is part of the demo cluster.

  # Needs the node's own name and disks, so never runs in a bake.
  - type: shell
    destination: make-scratch.sh
    stage: boot
    roles: [compute]
    content: |
      install -d -m 1777 "/mnt/localssd/$(hostname)"
