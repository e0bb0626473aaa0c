# shellcheck shell=bash
# Shared by the setup scripts.
set -euo pipefail
cache=${BOOTPACK_TEST_CACHE:-$HOME/.cache/bootpack-tests}
mkdir -p "$cache"

as_root() {
  if ((EUID == 0)); then "$@"; else sudo -n "$@"; fi
}

# Installs those of the Debian packages that are missing.
apt_install() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  # One unreachable source must not stop the others from being used.
  as_root apt-get update -qq || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# build_if_stale FOLDER NAME INPUTS: unless FOLDER/NAME was built from the same INPUTS, empties it
# and calls build_NAME, with the path in $1 and $out.
build_if_stale() {
  local out=$1/$2 stamp
  stamp=$(sha256sum <<<"$3")
  [[ -f $out/stamp && $(<"$out/stamp") == "$stamp" ]] && return
  rm -rf --one-file-system "$out"
  mkdir -p "$out"
  "build_$2" "$out"
  echo "$stamp" >"$out/stamp"
}
