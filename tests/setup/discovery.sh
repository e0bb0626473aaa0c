#!/bin/bash
# Google's descriptions of its APIs, which bootpack's requests and the fake's replies must match.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"

[[ ! -e $cache/discovery/logging.v2.json ]] || exit 0
apt_install python3-venv
work=$(mktemp -d "$cache/discovery.XXXXXX")
trap 'rm -rf "$work"' EXIT
/usr/bin/python3 -m venv "$work/venv"
"$work/venv/bin/pip" install -q --no-deps --no-compile --target "$work/client" \
  google-api-python-client==2.204.1
mkdir "$work/documents"
mv "$work"/client/googleapiclient/discovery_cache/documents/{{cloudkms,compute,secretmanager,storage}.v1,logging.v2}.json \
  "$work/documents"
rm -rf "$cache/discovery"
mv "$work/documents" "$cache/discovery"
