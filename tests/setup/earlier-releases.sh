#!/bin/bash
# Builds the bootpack of each earlier release, with its bootpack-vm inside, as
# $BOOTPACK_TEST_CACHE/NAME-release/PROFILE/bootpack. Every later one must stay compatible with them.
#   earlier-releases.sh [debug | release [first | second]]
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"
checkout=$(cd "$(dirname "$0")/../.." && pwd)
profile=${1:-debug}

build_commit() {
  local source=$1/source built=${CARGO_TARGET_DIR:-$checkout/target}/$profile
  mkdir -p "$source/target/$profile"
  git -C "$checkout" archive "$commit" | tar -x -C "$source"
  # Most dependencies are the same, and cargo rebuilds those that are not.
  if [[ -d $built/deps ]]; then
    rsync --archive --exclude='*bootpack*' --exclude=incremental --include='*/' --include='*.*' \
      --exclude='/deps/*' "$built/" "$source/target/$profile"
  fi
  (cd "$source" && cargo build --locked --workspace --bin bootpack --target-dir target \
    --profile "${profile/debug/dev}")
  mv "$source/target/$profile/bootpack" "$1"
  rm -rf "$source"
}

build_debug() { build_commit "$1"; }
build_release() { build_commit "$1"; }

for release in first:e5bc957 second:1f92910; do
  [[ $release == "${2:-}"* ]] || continue
  commit=${release#*:}
  if git -C "$checkout" cat-file -e "$commit^{commit}" 2>/dev/null; then
    apt_install rsync
    build_if_stale "$cache/${release%:*}-release" "$profile" "$commit"
  else
    echo "SKIPPED building the ${release%:*} release: this checkout lacks the commit $commit" >&2
  fi
done
