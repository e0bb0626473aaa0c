#!/bin/bash
# Only for the slow tests.
# Builds, in $BOOTPACK_TEST_CACHE/packages, what the tests of apt's and dnf's tasks work on:
#   tasks/apt/SUITE, tasks/dnf/REPOSITORY   the packages of the tables in ./task-packages
#   tasks/main.asc and other keys           `extra` is signed by extra.asc, `unsigned` by none
#   python_apt/root                         the files that Ansible's apt modules need in a guest
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"
tables=$(cd "$(dirname "$0")/task-packages" && pwd)

signer() { if [[ $1 == extra ]]; then echo extra; else echo main; fi; }

# deb SUITE NAME VERSION [FIELD]
deb() {
  local root=$work/deb-$2-$3
  mkdir -p "$root"/{DEBIAN,etc} "$out/apt/$1"
  echo "$3" >"$root/etc/$2.conf"
  echo "/etc/$2.conf" >"$root/DEBIAN/conffiles"
  printf '%s\n' "Package: $2" "Version: $3" ${4:+"$4"} 'Architecture: all' 'Maintainer: none' \
    'Description: stand-in' >"$root/DEBIAN/control"
  if [[ $2 == t-service* ]]; then
    mkdir -p "$root/usr/lib/systemd/system"
    printf '[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n' \
      >"$root/usr/lib/systemd/system/$2.service"
  fi
  dpkg-deb --root-owner-group --build "$root" "$out/apt/$1/$2_$3.deb" >/dev/null
}

apt_index() (
  cd "$out/apt/$1"
  local release=(-o "APT::FTPArchive::Release::Suite=$1")
  [[ $1 != backports ]] || release+=(-o APT::FTPArchive::Release::NotAutomatic=yes)
  apt-ftparchive packages . >Packages
  apt-ftparchive "${release[@]}" release . >"$work/Release"
  mv "$work/Release" .
  [[ $1 == unsigned ]] || gpg --local-user "$(signer "$1")" --clearsign --output InRelease Release
)

# rpm_package REPOSITORY NAME VERSION [FIELD]
rpm_package() {
  printf '%s\n' "Name: $2" "Version: $3" "${4-}" 'Release: 1' 'Summary: stand-in' 'License: Apache-2.0' \
    'BuildArch: noarch' %description stand-in %files >"$work/package.spec"
  rpmbuild --quiet -bb -D "_topdir $work/rpmbuild" -D "_rpmdir $out/dnf/$1" \
    -D '_rpmfilename %%{NAME}-%%{VERSION}.rpm' "$work/package.spec" </dev/null
}

dnf_index() {
  local groups=()
  [[ $1 != main ]] || groups=(--groupfile "$tables/groups.xml")
  [[ $1 == unsigned ]] || rpmsign -D "_gpg_name $(signer "$1")" -D "__gpg $(command -v gpg)" \
    --addsign "$out/dnf/$1"/*.rpm >/dev/null </dev/null
  createrepo_c --quiet --no-database "${groups[@]}" "$out/dnf/$1"
}

# each_row TABLE FUNCTION
each_row() {
  local place name versions field version
  while read -r place name versions field; do
    for version in ${versions//,/ }; do "$2" "$place" "$name" "$version" "$field"; done
  done < <(grep -v '^#' "$tables/$1")
}

build_tasks() {
  local name folder
  for name in main extra spare; do
    gpg --quiet --batch --passphrase '' --quick-gen-key "$name" rsa2048 sign never
    gpg --armor --export "$name" >"$out/$name.asc"
    gpg --export "$name" >"$out/$name.gpg"
    gpg --quiet --list-keys --with-colons "$name" | awk -F: '$1 == "fpr" { printf "%s", $10 }' >"$out/$name.id"
  done
  each_row debs.txt deb
  for folder in "$out"/apt/*; do apt_index "${folder##*/}"; done
  each_row rpms.txt rpm_package
  for folder in "$out"/dnf/*; do dnf_index "${folder##*/}"; done
}

build_python_apt() {
  local package
  apt-get update -qq || true
  (cd "$work" && apt-get download -qq python3-apt python-apt-common distro-info-data lsb-release)
  for package in "$work"/*.deb; do dpkg-deb -x "$package" "$out/root"; done
  /usr/bin/python3 -m compileall -q "$out/root/usr/lib/python3"
}

apt_install apt-utils createrepo-c gnupg rpm
shopt -s inherit_errexit
work=$(mktemp -d)
export GNUPGHOME=$work GPG_TTY=/dev/null
trap 'gpgconf --kill all; rm -rf "$work"' EXIT
build_if_stale "$cache/packages" python_apt "$(declare -f build_python_apt)"
build_if_stale "$cache/packages" tasks "$(cat "$0" "$tables"/*)"
