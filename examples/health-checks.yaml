# Keeps jobs off a node that has lost a GPU, an RDMA link or a filesystem. See docs/guides/health.md.
deployment_name: training
constraints: gpus=8

runners:
  # Name this file as HealthCheckProgram in slurm.conf.
  - type: data
    destination: /usr/local/sbin/node-health
    mode: "0755"
    content: |
      #!/bin/sh
      exec /usr/bin/bootpack-vm health --drain

  # `constraints` counts the GPUs on the bus. This asks the driver.
  - type: shell
    destination: check-gpus.sh
    run: check
    timeout: 20s
    env: {WANTED: "8"}
    content: |
      #!/bin/bash
      set -euo pipefail
      gpus=$(nvidia-smi --query-gpu=index,ecc.errors.uncorrected.volatile.total --format=csv,noheader) ||
        { echo "nvidia-smi failed: ${gpus%%$'\n'*}"; exit 1; }
      found=$(grep -c '^[0-9]' <<<"$gpus" || true)
      ((found >= WANTED)) || { echo "the driver sees $found of $WANTED GPUs"; exit 1; }
      while IFS=', ' read -r index errors; do
        case $errors in
          0 | '[N/A]') ;;
          [1-9]*) echo "GPU $index has $errors uncorrected memory errors"; exit 1 ;;
          *) echo "GPU $index reports $errors"; exit 1 ;;
        esac
      done <<<"$gpus"

  # The links can come up a little after the boot has begun.
  - type: shell
    destination: check-rdma.sh
    run: check
    timeout: 5s
    retries: 3
    env: {WANTED: "8"}
    content: |
      #!/bin/bash
      set -euo pipefail
      links=$(rdma link show)
      active=$(grep -c ' state ACTIVE ' <<<"$links" || true)
      ((active >= WANTED)) || { echo "$active of $WANTED RDMA links are active"; exit 1; }

  - type: shell
    destination: check-mounts.sh
    run: check
    timeout: 15s
    argv: [/home, /opt/apps]
    content: |
      #!/bin/bash
      for folder; do
        # This asks the server, so it finds a mount that hangs or is stale.
        timeout --signal KILL 5 stat --file-system "$folder/." >/dev/null ||
          { echo "$folder does not answer"; exit 1; }
        findmnt --mountpoint "$folder" >/dev/null || { echo "$folder is not mounted"; exit 1; }
      done
