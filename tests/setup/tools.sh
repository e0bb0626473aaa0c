#!/bin/bash
# The real programs that the tests check bootpack against.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"

apt_install ca-certificates curl git iproute2 openssl procps python3-venv shellcheck util-linux

if [[ ! -x $cache/venv/bin/ansible-playbook ]]; then
  /usr/bin/python3 -m venv --clear "$cache/venv"
  "$cache/venv/bin/pip" install -q ansible-core
fi

if [[ ! -e $cache/conda/.complete ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed, so cosign, gcloud, Terraform, OpenTofu and Packer are not either" >&2
    exit 1
  fi
  rm -rf "$cache/conda"
  micromamba create -qy -p "$cache/conda" -c conda-forge cosign google-cloud-sdk opentofu packer \
    terraform terraform-provider-{external,google,local,random}
  touch "$cache/conda/.complete"
fi
