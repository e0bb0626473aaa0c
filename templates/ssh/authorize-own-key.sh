#!/bin/bash
# Written by bootpack for the configure_ssh_host_patterns setting.
# Gives the user a key pair if they have none, and lets it log in to their own account.
# Other nodes may be doing the same in the same home folder at this moment.
set -euo pipefail
umask 077

# Under su or sudo, HOME may be someone else's.
[[ -O ${HOME-} && -w $HOME ]] || exit 0
mkdir -p "$HOME/.ssh"
cd "$HOME/.ssh"

# Not every shared filesystem has locks. Without one, the worst outcome is a repeated line.
exec 9>>.bootpack-lock
flock --wait 20 9 2>/dev/null || true

draft=$(mktemp -d .bootpack-key.XXXXXX)
trap 'rm -rf "$draft"' EXIT
if [[ ! -e id_ed25519 ]]; then
  ssh-keygen -q -t ed25519 -N '' -C "$(id -un)" -f "$draft/key"
  # A link is made whole or not at all, and never over a key that another node has just made.
  ln "$draft/key" id_ed25519 2>/dev/null || mv --no-clobber "$draft/key" id_ed25519 2>/dev/null || true
fi
# Only a key with a passphrase cannot give its own public half.
public=$(ssh-keygen -y -P '' -f id_ed25519 2>/dev/null || cat id_ed25519.pub)
read -r _ body _ <<<"$public"

echo "$public" >"$draft/public"
if [[ ! -e id_ed25519.pub ]]; then
  mv "$draft/public" id_ed25519.pub
elif ! grep -qF -- "$body" id_ed25519.pub; then
  mv --backup=numbered "$draft/public" id_ed25519.pub
fi
if ! grep -qsF -- "$body" authorized_keys; then
  [[ -s authorized_keys && -n $(tail -c 1 authorized_keys) ]] && public=$'\n'$public
  echo "$public" >>authorized_keys
fi
: >.bootpack-authorized
