#!/bin/bash
# Only for the slow tests.
# Builds, in $BOOTPACK_TEST_CACHE:
#   packages/real_debian   a part of Debian's archive, with Debian's own signed indexes: all that the
#                          base guest needs for PACKAGES, with and without the security updates
#   guest/clients/root     the base guest with git, wget, pip, Ansible and micromamba
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"
# shellcheck source=tests/setup/debian-archive.bash
source "$(dirname "$0")/debian-archive.bash"
shopt -s inherit_errexit

PACKAGES=(docker.io ansible-core openmpi-bin nfs-common)
CLIENTS=(git wget python3-venv ansible-core)

build_real_debian() {
  local main="deb [trusted=yes] copy:$out/debian bookworm main" path
  local security="deb [trusted=yes] copy:$out/debian-security bookworm-security main"
  fetch_indexes debian/dists/bookworm
  fetch_indexes debian-security/dists/bookworm-security
  needed "$main"$'\n'"$security" "${CLIENTS[@]}" >"$out/clients.txt"
  needed "$main" "${PACKAGES[@]}" >"$out/released.txt"
  needed "$main"$'\n'"$security" "${PACKAGES[@]}" >"$out/patched.txt"
  while read -r path; do fetch "$path"; done < <(cat "$out"/*.txt)
}

build_clients() {
  local root=$out/root mirror=$cache/packages/real_debian
  cp -a "$base/root" "$root"
  mkdir "$root/debs"
  (cd "$mirror" && xargs cp -t "$root/debs" <clients.txt)
  unshare --net --pid --fork --mount-proc="$root/proc" chroot "$root" \
    sh -c 'DEBIAN_FRONTEND=noninteractive dpkg --force-unsafe-io --install /debs/*.deb' >/dev/null
  rm -r "$root/debs"
  cp "$(command -v micromamba)" "$root/usr/local/bin/"
}

bash "$(dirname "$0")/guest.sh"
build_if_stale "$cache/packages" real_debian "$(declare -f fetch fetch_indexes needed && cat "$0" "$base/stamp")"
build_if_stale "$cache/guest" clients "$(cat "$0" "$base/stamp")"
