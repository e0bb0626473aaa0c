#!/bin/bash
# Only for the slow tests: Debian 13's Slurm and munge, unpacked, with what they need beyond the
# guest that other-debians.sh builds.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"

build_slurm13() {
  local apt=$1/apt package mirror
  # shellcheck disable=SC2016 # apt expands this.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  mkdir -p "$apt"/{lists,archives}/partial
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$apt/sources.list"
  local options=(
    -qq -o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o APT::Sandbox::User=root
    -o "Dir::State::Status=$cache/guest/debian13/root/var/lib/dpkg/status" -o Debug::NoLocking=1
  )
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install --download-only --no-install-recommends slurmctld slurmd slurm-client
  for package in "$apt"/archives/*.deb; do dpkg-deb -x "$package" "$1/files"; done
  rm -r "$apt"
}

build_if_stale "$cache" slurm13 "$(<"$0")"
