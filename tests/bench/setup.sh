#!/bin/bash
# Gathers the benchmark's inputs, and the programs that it compares with. Those are installed only in its guests.
#   bench/debian   Debian's signed indexes, and all that the base guest needs for PACKAGES
#   bench/trees    the installations of Python and Rust that this machine has, each as a tar.zst
setup=$(dirname "$0")/../setup
# shellcheck source=tests/setup/common.bash
source "$setup/common.bash"
# shellcheck source=tests/setup/debian-archive.bash
source "$setup/debian-archive.bash"
shopt -s inherit_errexit

PACKAGES=(openmpi-bin libopenmpi-dev nfs-common docker.io)

build_debian() {
  local path paths
  cp -al "$cache"/packages/real_debian/debian* "$out/"
  paths=$(needed "deb [trusted=yes] copy:$out/debian bookworm main
deb [trusted=yes] copy:$out/debian-security bookworm-security main" "${PACKAGES[@]}")
  for path in $paths; do fetch "$path"; done
}

build_trees() {
  tar -C "$python" -cf - . | zstd -q >"$out/python.tar.zst"
  tar -C "$rust" -cf - . | zstd -q >"$out/rust.tar.zst"
}

for part in tools guest packages task-packages real-debian slurm; do
  bash "$setup/$part.sh"
done
apt_install time zstd

# The system's own Python shares /usr with everything else, so only its library is taken.
python=$(python3 -c 'import sys, sysconfig
print(sysconfig.get_path("stdlib") if sys.base_prefix == "/usr" else sys.base_prefix)')
rust=$(rustc --print sysroot)/lib
build_if_stale "$cache/bench" debian "${PACKAGES[*]} $(<"$cache/packages/real_debian/stamp")"
build_if_stale "$cache/bench" trees "$python $rust"

# With what the guest lacks, and not what this machine lacks.
if [[ ! -d $cache/cloud-init ]]; then
  as_root apt-get update -qq || true
  mkdir -p "$cache/cloud-init.new/partial"
  as_root apt-get install -qq --download-only --reinstall --no-install-recommends cloud-init gnupg \
    -o Dir::Cache::archives="$cache/cloud-init.new" -o Dir::State::status="$base/root/var/lib/dpkg/status"
  mv "$cache/cloud-init.new" "$cache/cloud-init"
fi
