#!/bin/bash
# Only for the slow tests.
# Builds, in $BOOTPACK_TEST_CACHE:
#   packages/real_debian   a part of Debian's archive, with Debian's own signed indexes: all that the
#                          base guest needs for PACKAGES, with and without the security updates
#   guest/clients/root     the base guest with git, wget, pip, Ansible, micromamba and libfaketime
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"
shopt -s inherit_errexit

ARCHIVE=http://deb.debian.org
PACKAGES=(docker.io ansible-core openmpi-bin nfs-common)
CLIENTS=(git wget python3-venv ansible-core libfaketime)
base=$cache/guest/base

# fetch PATH [FROM]
fetch() { [[ -e $out/$1 ]] || curl -fsSL --retry 3 --create-dirs -o "$out/$1" "$ARCHIVE/${2:-$1}"; }

# fetch_indexes SUITE_FOLDER
fetch_indexes() {
  local name hash by_hash
  fetch "$1/InRelease"
  for name in main/binary-amd64/Packages.xz main/i18n/Translation-en.xz; do
    hash=$(awk -v name=$name '$3 == name && length($1) == 64 { print $1 }' "$out/$1/InRelease")
    by_hash=$1/${name%/*}/by-hash/SHA256/$hash
    fetch "$by_hash"
    ln "$out/$by_hash" "$out/$1/$name"
  done
}

# needed SOURCES PACKAGE...: prints the paths of the files that the base guest would download.
needed() {
  local work
  work=$(mktemp -d)
  mkdir -p "$work/lists/partial"
  echo "$1" >"$work/sources.list"
  printf 'Dir "%s"; Dir::State::Lists "%s"; Dir::Cache "%s"; Dir::Etc::SourceList "%s";\n' \
    "$base/root" "$work/lists" "$work" "$work/sources.list" >"$work/apt.conf"
  APT_CONFIG=$work/apt.conf apt-get -qq -o APT::Sandbox::User=root update
  APT_CONFIG=$work/apt.conf apt-get -qq --print-uris --no-install-recommends install "${@:2}" |
    sed -E "s|^'copy:$out/([^']*)'.*|\1|; s/%2b/+/g; s/%7e/~/g"
  rm -r "$work"
}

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
build_if_stale "$cache/packages" real_debian "$(cat "$0" "$base/stamp")"
build_if_stale "$cache/guest" clients "$(cat "$0" "$base/stamp")"
