# shellcheck shell=bash
# Copies parts of Debian's archive into the folder $out.
# shellcheck disable=SC2154 # common.bash sets `cache` and `out`.
ARCHIVE=http://deb.debian.org
base=$cache/guest/base

# fetch PATH [FROM]
fetch() { [[ -e $out/$1 ]] || curl -fsSL --retry 3 --create-dirs -o "$out/$1" "$ARCHIVE/${2:-$1}"; }

# fetch_indexes SUITE_FOLDER
fetch_indexes() {
  local name hash by_hash
  fetch "$1/InRelease"
  for name in main/binary-amd64/Packages.xz main/i18n/Translation-en.xz; do
    hash=$(awk -v name=$name '$3 == name && length($1) == 64 { print $1 }' "$out/$1/InRelease")
    by_hash=$1/${name%/*}/by-hash/SHA256/$hash
    fetch "$by_hash"
    ln "$out/$by_hash" "$out/$1/$name"
  done
}

# needed SOURCES PACKAGE...: prints the paths of the files that the base guest would download.
needed() {
  local work
  work=$(mktemp -d)
  mkdir -p "$work/lists/partial"
  echo "$1" >"$work/sources.list"
  printf 'Dir "%s"; Dir::State::Lists "%s"; Dir::Cache "%s"; Dir::Etc::SourceList "%s";\n' \
    "$base/root" "$work/lists" "$work" "$work/sources.list" >"$work/apt.conf"
  APT_CONFIG=$work/apt.conf apt-get -qq -o APT::Sandbox::User=root update
  APT_CONFIG=$work/apt.conf apt-get -qq --print-uris --no-install-recommends install "${@:2}" |
    sed -E "s|^'copy:$out/([^']*)'.*|\1|; s/%2b/+/g; s/%7e/~/g"
  rm -r "$work"
}
