#!/bin/bash
# make-disk.sh ROOT IMAGE: adds what a qemu guest needs to the folder ROOT and packs it as ext4.
set -euo pipefail

here=$(dirname "$0")
root=$1
install -D -m 755 -t "$root/usr/local/lib/rig" "$here/agent.sh"
install -D -m 644 -t "$root/etc/systemd/system" "$here/rig-agent.service"
install -D -m 644 -t "$root/etc/udev/rules.d" "$here/65-disk-names.rules"
systemctl --quiet --root="$root" enable rig-agent.service google-startup-scripts.service
mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$root" "$2" 4G
