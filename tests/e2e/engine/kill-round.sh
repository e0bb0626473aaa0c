#!/bin/bash
# Starts a fresh boot, kills it PAUSE seconds after its LINES-th line, and boots again.
# Arguments: LINES PAUSE, then the arguments of bootpack-vm. Prints sections that end with "--".
set -u
lines=$1 pause=$2
shift 2
rm -rf /var/lib/bootpack/{journals,cache} /run/bootpack /var/trace
for file in /srv/kills/*; do echo old >"$file"; done

exec 3< <(ATTEMPT=first exec bootpack-vm "$@")
executor=$!
for ((; lines > 0; lines--)); do read -r -u 3 _; done
read -r -t "$pause" _ <>/run/silence
kill -KILL "$executor" 2>/dev/null
while read -r -u 3 _; do :; done
wait "$executor"

bootpack-vm status --json
echo --
md5sum /srv/kills/*
echo --
ATTEMPT=second bootpack-vm "$@" >&2 || exit
md5sum /srv/kills/{.[!.]*,*} 2>/dev/null
echo --
cat /var/trace
