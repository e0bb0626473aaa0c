# All three kinds of runner. A relative `source` starts at this file's folder.
project_id: demo
deployment_name: tour
region: us-central1
bucket_viewers: ["group:auditors@example.com"]

# The image has Ansible already. Without this line bootpack installs it for the playbook.
install_ansible: false

runners:
  - type: data
    source: modulefiles
    destination: /opt/apps/modulefiles

  - type: shell
    destination: make-project.sh
    argv: [/projects/wind tunnel]
    env: {PROJECT_MODE: "2775"}
    content: |
      #!/bin/bash
      set -euo pipefail
      install -d -m "$PROJECT_MODE" "$1"
      echo "Made $1"

  - type: ansible-local
    source: limits.yml
    destination: limits.yml
    args: --extra-vars open_files=65536
