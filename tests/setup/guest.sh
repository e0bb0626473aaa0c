#!/bin/bash
# Builds the Debian 12 guests of the nspawn and qemu tests into $BOOTPACK_TEST_CACHE/guest:
#   base/root    systemd and a kernel's modules, but no Docker, mdadm, xfsprogs or python3-venv
#   base/vmlinuz
#   base/debs    those four and what they need, as a flat unsigned apt repository
#   vm/disk.img  the root with those packages and the files of ./guest installed
# A part is rebuilt when what it is made from changes.
# Only for the slow tests.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/setup/common.bash
source "$here/common.bash"
cache+=/guest
export DEBIAN_FRONTEND=noninteractive

build_base() {
  local out=$1
  local packages=(
    systemd systemd-sysv dbus udev kmod iproute2 procps e2fsprogs fdisk google-guest-agent
    ca-certificates curl gnupg sudo openssh-client openssh-server python3 dnf rpm tinyproxy-bin
  )
  mkdir -p "$out/debs/partial" "$out/kernel/partial"
  apt-config dump | grep -E '^Acquire::https?::' >"$out/apt.conf" || true
  # shellcheck disable=SC2016 # mmdebstrap's hooks expand these.
  OUT=$out mmdebstrap --variant=apt --include="${packages[*]}" --aptopt="$out/apt.conf" \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='fetch() { to=$1; shift; APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install \
        --yes --download-only -o "Dir::Cache::Archives=$OUT/$to" "$@"; }
      fetch debs docker.io mdadm xfsprogs python3-venv && fetch kernel linux-image-cloud-amd64' \
    bookworm "$out/root"

  # This kernel has NVMe and ext4 built in, so it boots with no initramfs.
  dpkg-deb -x "$out"/kernel/linux-image-[0-9]*.deb "$out/kernel/files"
  mv "$out"/kernel/files/boot/vmlinuz-* "$out/vmlinuz"
  mv "$out/kernel/files/lib/modules" "$out/root/usr/lib/"
  depmod -b "$out/root" "$(ls "$out/root/usr/lib/modules")"
  (cd "$out/debs" && dpkg-scanpackages . >Packages)
  rm -rf "$out/kernel" "$out/apt.conf" "$out"/debs/{partial,lock}

  local etc=$out/root/etc
  rm -f "$etc/apt/apt.conf.d/99mmdebstrap"
  : >"$etc/apt/sources.list"
  : >"$etc/resolv.conf"
  echo guest >"$etc/hostname"
  printf '127.0.0.1 localhost guest\n169.254.169.254 metadata.google.internal\n' >"$etc/hosts"
  systemctl --root="$out/root" disable ssh.service
  systemctl --root="$out/root" mask google-guest-agent.service google-shutdown-scripts.service \
    apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer \
    e2scrub_reap.service fstrim.timer getty.target
}

build_vm() {
  local out=$1 root=$1/root
  cp -a "$cache/base/root" "$root"
  cp -a "$cache/base/debs" "$root/debs"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
  unshare --net --pid --fork --mount-proc="$root/proc" \
    chroot "$root" sh -c 'dpkg --force-unsafe-io --install /debs/*.deb'
  rm -r "$root/debs" "$root/usr/sbin/policy-rc.d"
  "$here/guest/make-disk.sh" "$root" "$out/disk.img"
  rm -rf "$root"
}

apt_install mmdebstrap qemu-system-x86 systemd-container e2fsprogs iproute2 kmod dpkg-dev
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
build_if_stale "$cache" base "$(declare -f build_base)"
build_if_stale "$cache" vm "$(declare -f build_base build_vm && cat "$here"/guest/*)"
