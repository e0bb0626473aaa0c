#!/bin/bash
# Adds a version of a small tool to a repository of each kind, in the present folder.
set -euo pipefail
version=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p apt dnf simple/tool conda/noarch conda/linux-64

mkdir -p "$work/deb/DEBIAN"
printf '%s\n' "Package: tool" "Version: $version" "Architecture: all" "Maintainer: none" \
  "Description: a tool" >"$work/deb/DEBIAN/control"
if ((version > 1)); then
  # Later versions are split in two, so going back means removing a package.
  cp -a "$work/deb" "$work/data"
  sed -i 's/^Package: tool/&-data/' "$work/data/DEBIAN/control"
  echo "Breaks: tool (<< $version)" >>"$work/data/DEBIAN/control"
  echo "Depends: tool-data" >>"$work/deb/DEBIAN/control"
  dpkg-deb --root-owner-group --build "$work/data" apt
fi
dpkg-deb --root-owner-group --build "$work/deb" apt
(cd apt && apt-ftparchive packages . >Packages && apt-ftparchive release . >"$work/Release")
mv "$work/Release" apt/

printf '%s\n' "Name: tool" "Version: $version" "Release: 1" "Summary: a tool" "License: none" \
  "BuildArch: noarch" "%description" "%files" >"$work/tool.spec"
rpmbuild --quiet -bb -D "_topdir $work/rpm" -D "_rpmdir $PWD/dnf" "$work/tool.spec"
createrepo_c --quiet dnf

info=$work/wheel/tool-$version.dist-info
mkdir -p "$info"
printf '%s\n' "Metadata-Version: 2.1" "Name: tool" "Version: $version" >"$info/METADATA"
printf '%s\n' "Wheel-Version: 1.0" "Root-Is-Purelib: true" "Tag: py3-none-any" >"$info/WHEEL"
touch "$info/RECORD"
wheel=$PWD/simple/tool/tool-$version-py3-none-any.whl
(cd "$work/wheel" && zip -qr "$wheel" .)

mkdir -p "$work/conda/info"
fields='"name": "tool", "version": "'$version'", "build": "0", "build_number": 0, "depends": []'
echo "{$fields}" >"$work/conda/info/index.json"
echo '{"paths": [], "paths_version": 1}' >"$work/conda/info/paths.json"
package=tool-$version-0.tar.bz2
tar -cjf "conda/noarch/$package" -C "$work/conda" info
sum=$(sha256sum <"conda/noarch/$package")
echo "{\"packages\": {\"$package\": {$fields, \"sha256\": \"${sum%% *}\"}}}" >conda/noarch/repodata.json
echo '{"packages": {}}' >conda/linux-64/repodata.json

echo "$version" >version
