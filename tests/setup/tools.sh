#!/bin/bash
# The real programs that the tests check bootpack against.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"

apt_install binutils bzip2 ca-certificates chromium curl git iproute2 libarchive-tools \
  openssh-client openssl patch procps python3-venv rsync shellcheck socat strace sudo systemd unzip \
  util-linux wget xz-utils zip zstd

if [[ ! -x $cache/venv/bin/mypy ]]; then
  /usr/bin/python3 -m venv --clear "$cache/venv"
  "$cache/venv/bin/pip" install -q mypy ruff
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

need_micromamba() {
  command -v micromamba >/dev/null && return
  echo "micromamba is not installed, so Ansible, cosign, gcloud, Terraform, OpenTofu and Packer are not either" >&2
  exit 1
}

# install_ansible NAME PYTHON RELEASE: the release's ansible-core, and its modules sysctl and mount.
# The release has a hundred other collections, which are left out.
install_ansible() {
  local folder=$cache/ansible-$1 wheel
  [[ -f $folder/.complete && $(<"$folder/.complete") == "$*" ]] && return
  need_micromamba
  rm -rf "$folder"
  micromamba create -qy -p "$folder" -c conda-forge "python=$2" pip
  "$folder/bin/pip" download -q --no-deps --dest "$folder" "ansible==$3"
  wheel=$(echo "$folder"/ansible-*.whl)
  "$folder/bin/pip" install -q --root-user-action=ignore \
    "$(unzip -p "$wheel" 'ansible-*/METADATA' | sed -n 's/^Requires-Dist: //p')"
  unzip -q "$wheel" 'ansible_collections/ansible/posix/*' -d "$folder/lib/python$2/site-packages"
  rm "$wheel"
  echo "$*" >"$folder/.complete"
}

# The release that most nodes get, and the newest that templates/ansible/install.sh chooses.
install_ansible usual 3.11 8.7.0
install_ansible newest 3.13 '15.*'

if [[ ! -e $cache/conda/.complete ]]; then
  need_micromamba
  rm -rf "$cache/conda"
  micromamba create -qy -p "$cache/conda" -c conda-forge cosign google-cloud-sdk opentofu packer \
    terraform terraform-provider-{external,google,local,random}
  touch "$cache/conda/.complete"
fi
