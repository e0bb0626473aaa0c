#!/bin/bash
# Downloads the programs that the benchmark compares with. They are installed only in its sandboxes.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/../setup/common.bash"

for part in tools guest packages task-packages; do
  bash "$(dirname "$0")/../setup/$part.sh"
done
apt_install time

# download FOLDER APT_ARGUMENTS...
download() {
  [[ ! -d $cache/$1 ]] || return 0
  as_root apt-get update -qq || true
  mkdir -p "$cache/$1.new/partial"
  as_root apt-get install -qq --download-only --reinstall --no-install-recommends \
    -o Dir::Cache::archives="$cache/$1.new" "${@:2}"
  mv "$cache/$1.new" "$cache/$1"
}

download rivals cloud-init ignition policycoreutils
# With what the guest lacks, and not what this machine lacks.
download cloud-init cloud-init gnupg -o Dir::State::status="$cache/guest/base/root/var/lib/dpkg/status"
