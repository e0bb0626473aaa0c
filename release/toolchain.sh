#!/bin/bash
# Installs what cross-building and testing the arm64 bootpack-vm needs, on Debian.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/../tests/setup/common.bash"

apt_install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user-static

# rustup's own target will do. Without it, conda-forge has a compiler with a matching library.
if [[ ! -d $(rustc --print target-libdir --target aarch64-unknown-linux-gnu) && ! -e $cache/rust-arm64/.complete ]]; then
  rm -rf "$cache/rust-arm64"
  micromamba create -qy -p "$cache/rust-arm64" -c conda-forge rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0
  touch "$cache/rust-arm64/.complete"
fi
