# The smallest useful spec. See it run with: bootpack try examples/hello.yaml
deployment_name: hello

runners:
  - type: data
    destination: /etc/cluster/motd
    content: |
      Welcome to the hello cluster.

  - type: shell
    destination: make-scratch.sh
    args: /scratch
    content: |
      #!/bin/bash
      set -euo pipefail
      install -d -m 1777 "$1"
      echo "Scratch space is ready at $1"
