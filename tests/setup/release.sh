#!/bin/bash
# Only for the slow tests: builds the release packages, and installs the last commit with cargo.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"
checkout=$(cd "$(dirname "$0")/../.." && pwd)

rm -rf "$cache/release/dist" "$cache/release/installed"
cd /
cargo install --locked --git "file://$checkout" bootpack \
  --root "$cache/release/installed" --target-dir "$cache/release/target"
CARGO_TARGET_DIR=$cache/release/target "$checkout/release/build" "$cache/release/dist"
