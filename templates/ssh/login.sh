# shellcheck shell=sh
# Written by bootpack for the configure_ssh_host_patterns setting.
# A key made while an image is being built would be on every VM made from it.
if [ ! -e /run/bootpack/baking ] && [ ! -e /var/lib/bootpack/baking ] &&
  [ -x /usr/local/libexec/bootpack/authorize-own-key ] &&
  ! { [ -e "${HOME-}/.ssh/id_ed25519" ] && [ -e "${HOME-}/.ssh/.bootpack-authorized" ]; }; then
  /usr/local/libexec/bootpack/authorize-own-key </dev/null >&2 || true
fi
