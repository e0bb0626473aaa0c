#!/bin/bash
# Asks dockerd whether it accepts the configuration file $1.
set -euo pipefail

if [[ $(dockerd --help) == *--validate* ]]; then
  exec dockerd --validate --config-file "$1"
fi

# Before version 23 there is no --validate. Run by nobody, dockerd reads its configuration and
# then stops for want of root.
verdict=$(setpriv --reuid=65534 --regid=65534 --clear-groups \
  bash -c 'cat | dockerd --config-file /dev/stdin' <"$1" 2>&1) || true
if [[ $verdict == *'unable to configure the Docker daemon'* ]]; then
  echo "$verdict" >&2
  exit 1
fi
