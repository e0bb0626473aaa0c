#!/bin/bash
# Starts a fresh boot, kills it, and boots again. Prints sections that end with "--".
# Arguments: a call of one of the two functions, as one word, then the arguments of bootpack-vm.
set -u
read -ra kill <<<"$1"
boot=(bootpack-vm "${@:2}")

after_line_and_pause() {
  exec 3< <(ATTEMPT=first exec "${boot[@]}")
  local executor=$! lines
  for ((lines = $1; lines > 0; lines--)); do read -r -u 3 _; done
  read -r -t "$2" _ <>/run/silence
  kill -KILL "$executor" 2>/dev/null
  while read -r -u 3 _; do :; done
  wait "$executor"
}

at_write() {
  ATTEMPT=first strace -o /dev/null -e trace=write -e "inject=write:signal=KILL:when=$1" "${boot[@]}" >/dev/null
}

rm -rf /var/lib/bootpack/{journals,cache} /run/bootpack /var/trace
for file in /srv/kills/*; do echo old >"$file"; done
"${kill[@]}"

bootpack-vm status --json
echo --
md5sum /srv/kills/*
echo --
ATTEMPT=second "${boot[@]}" >&2 || exit
md5sum /srv/kills/{.[!.]*,*} 2>/dev/null
echo --
cat /var/trace
