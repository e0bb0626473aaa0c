#!/bin/bash
# Only for the slow tests: Debian's Slurm and munge. They are unpacked and not installed, since
# installing them would add users to this machine and start services on it.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"

packages=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge
  libmunge2 libhwloc15 libnuma1 libjson-c5 libyaml-0-2)

build_slurm() {
  local package
  mkdir "$1/packages"
  as_root apt-get update -qq || true
  (cd "$1/packages" && apt-get download -qq "${packages[@]}")
  for package in "$1"/packages/*.deb; do dpkg-deb -x "$package" "$1/files"; done
  rm -r "$1/packages"
}

build_if_stale "$cache" slurm "$(<"$0")"
