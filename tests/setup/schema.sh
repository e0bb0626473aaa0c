#!/bin/bash
# A JSON Schema validator, to check what `bootpack schema` prints.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"

apt_install python3-venv

if [[ ! -x $cache/jsonschema/bin/check-jsonschema ]]; then
  /usr/bin/python3 -m venv --clear "$cache/jsonschema"
  "$cache/jsonschema/bin/pip" install -q check-jsonschema
fi
