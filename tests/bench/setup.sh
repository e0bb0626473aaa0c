#!/bin/bash
# Downloads the programs that the benchmark compares with. They are installed only in its sandboxes.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/../setup/common.bash"

for part in tools guest packages task-packages; do
  bash "$(dirname "$0")/../setup/$part.sh"
done
apt_install time

if [[ ! -d $cache/rivals ]]; then
  as_root apt-get update -qq || true
  mkdir -p "$cache/rivals.new/partial"
  as_root apt-get install -qq --download-only --reinstall --no-install-recommends \
    -o Dir::Cache::archives="$cache/rivals.new" cloud-init ignition policycoreutils
  mv "$cache/rivals.new" "$cache/rivals"
fi
