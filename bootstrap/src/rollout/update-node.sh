#!/bin/bash
# Runs on a node, as root under slurmstepd. The stub is on standard input, and $1 is the time limit
# in seconds. Prints the result of `bootpack-vm update --json`.
set -eu
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
unset "${!SLURM@}" "${!SRUN@}" TMPDIR

stub=$(mktemp /run/bootpack-stub.XXXXXX)
trap 'rm -f "$stub"' EXIT
cat >"$stub"

if bootpack-vm update --help &>/dev/null; then
  update=(bootpack-vm update --json --stub "$stub")
elif grep -qxF 'main "$@"' "$stub"; then
  update=(bash "$stub" update --json)
else
  # Such a stub would ignore its arguments and run the whole bundle.
  echo '{"error": {"code": "unusable-stub", "message": "both the stub and the bootpack-vm on the node' \
    'are too old to update; publish the bundle again"}}'
  exit 1
fi

# Slurm ends a step's cgroup with the step, and with it any daemon that a runner has started there.
[[ ! -d /run/systemd/system ]] || update=(systemd-run --quiet --scope -- "${update[@]}")
# Where Slurm gives a step mounts of its own, what a runner mounts would vanish with the step.
[[ /proc/1/ns/mnt -ef /proc/self/ns/mnt ]] || update=(nsenter --target 1 --mount -- "${update[@]}")

timeout --foreground --kill-after 30 "$1" "${update[@]}" </dev/null
