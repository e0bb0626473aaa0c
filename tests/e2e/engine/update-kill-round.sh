#!/bin/bash
# Kills a command at one system call. Then, each time from what that left, runs each further command.
# Arguments: the call's name and number, then the commands. Exits 3 if the command ended first.
# After the kill and after each command, it prints status and the files, each followed by "--".
set -u
own=(/var/lib/bootpack/{journals,claims} /run/bootpack /srv/k)
save() { tar -Pcf "$1" "${own[@]}"; }
load() { rm -rf "${own[@]}" && tar -Pxf "$1"; }
show() {
  bootpack-vm status --json
  echo --
  (cd /srv/k && grep -r . | sort)
  echo --
}

[[ -e /run/start.tar ]] || save /run/start.tar
load /run/start.tar
# shellcheck disable=SC2086
if strace -o /dev/null -e "trace=$1" -e "inject=$1:signal=KILL:when=$2" $3 >&2; then exit 3; fi
while pgrep bootpack-watch -r RSD >/dev/null; do sleep 0.002; done
show
save /run/killed.tar
for command in "${@:4}"; do
  load /run/killed.tar
  $command >&2
  show
done
