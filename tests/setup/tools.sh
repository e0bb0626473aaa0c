#!/bin/bash
# The real programs that the tests check bootpack against.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"

apt_install binutils bzip2 ca-certificates chromium curl git iproute2 libarchive-tools \
  openssh-client openssl patch procps python3-venv rsync shellcheck socat strace sudo systemd unzip \
  util-linux xz-utils zip zstd

if [[ ! -x $cache/venv/bin/ansible-playbook || ! -x $cache/venv/bin/ruff ]]; then
  /usr/bin/python3 -m venv --clear "$cache/venv"
  "$cache/venv/bin/pip" install -q ansible-core ruff
fi

# The modules sysctl and mount. The package has a hundred other collections, which are left out.
collections=$(echo "$cache"/venv/lib/python3*/site-packages)/ansible_collections
if [[ ! -d $collections/ansible/posix ]]; then
  scratch=$(mktemp -d "$cache/unpack.XXXXXX")
  "$cache/venv/bin/pip" download -q --no-deps --dest "$scratch" ansible
  unzip -q "$scratch"/ansible-*.whl 'ansible_collections/ansible/posix/*' -d "$scratch"
  mkdir -p "$collections/ansible"
  mv "$scratch/ansible_collections/ansible/posix" "$collections/ansible"
  rm -rf "$scratch"
fi

# Unpacked and not installed, since installing them would edit this machine's nsswitch.conf.
if [[ ! -d $cache/nss-modules ]]; then
  scratch=$(mktemp -d "$cache/unpack.XXXXXX")
  as_root apt-get update -qq || true
  (cd "$scratch" && apt-get download -qq libnss-myhostname libnss-resolve libnss-sss)
  for package in "$scratch"/*.deb; do dpkg-deb -x "$package" "$scratch/files"; done
  mkdir "$scratch/modules"
  find "$scratch/files" -name 'libnss_*.so*' -exec cp -a {} "$scratch/modules" \;
  mv "$scratch/modules" "$cache/nss-modules"
  rm -rf "$scratch"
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
