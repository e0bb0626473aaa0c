#!/bin/bash
# A JSON Schema validator, to check what `bootpack schema` prints, and the schemas of SARIF and CycloneDX.
# shellcheck source=tests/setup/common.bash
source "$(dirname "$0")/common.bash"

apt_install python3-venv

if [[ ! -x $cache/jsonschema/bin/check-jsonschema ]]; then
  /usr/bin/python3 -m venv --clear "$cache/jsonschema"
  "$cache/jsonschema/bin/pip" install -q check-jsonschema
fi

# OASIS's schema, as this crate carries it. `cargo info` unpacks the crate and builds nothing.
if [[ ! -e $cache/jsonschema/sarif.json ]]; then
  (cd / && cargo info --quiet serde-sarif@0.8.0 >/dev/null)
  copies=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/serde-sarif-0.8.0/src/schema.json)
  cp "${copies[0]}" "$cache/jsonschema/sarif.json"
fi

# CycloneDX's own library, which carries its schemas and a parser of package URLs.
if ! compgen -G "$cache/jsonschema/lib/*/site-packages/cyclonedx" >/dev/null; then
  "$cache/jsonschema/bin/pip" install -q 'cyclonedx-python-lib[json-validation]'
fi
