#!/bin/bash
# Only for the slow tests: builds the release packages, and installs the last commit with cargo.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"
checkout=$(cd "$(dirname "$0")/../.." && pwd)
target=$cache/release/target

# The two builds share dependencies. Cargo takes its own git checkouts for unchanging, and so
# would reuse our crates from an earlier commit.
forget_our_crates() {
  cargo clean -q --manifest-path "$checkout/Cargo.toml" --target-dir "$target" --release -p bootpack -p bootpack-bundle
  rm -rf "$target/release/vm-build"
}

rm -rf "$cache/release/dist" "$cache/release/installed"
cd /
forget_our_crates
cargo install --locked --git "file://$checkout" bootpack --root "$cache/release/installed" --target-dir "$target"
forget_our_crates
CARGO_TARGET_DIR=$target "$checkout/release/build" "$cache/release/dist"
