#!/bin/bash
# A rollout's visit to a node. It runs as root under slurmstepd, and `visit.rs` is its other end.
# Arguments: the update's time limit and the limit on waiting for an order, both in seconds, then
# the patterns of the site's Epilog.
set -eu
shopt -s nullglob globstar
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
time_limit=$1
order_limit=$2
shift 2

# Slurm gives a step one core and perhaps mounts of its own, and kills what it leaves running. A
# service descends from process 1, and so escapes all that under both versions of cgroups.
outside=(env)
if [[ -d /run/systemd/system ]]; then
  outside=(systemd-run --quiet --wait --pipe --collect '--description=bootpack rollout'
    --property=KillMode=process --property=TasksMax=infinity --)
elif ! [[ /proc/1/ns/mnt -ef /proc/self/ns/mnt ]]; then
  outside=(nsenter --target 1 --mount --)
fi

# slurmd has run the site's Prolog for this step, and runs an Epilog only for a real job.
run_epilog() {
  local IFS='' LC_ALL=C pattern scripts last configuration=${SLURM_CONF:-/etc/slurm/slurm.conf}
  # Only slurmstepd's title has the id that the Prolog saw. The fallback is one that no job can have.
  local job=4294901760 title='slurmstepd: \[([0-9]+)\.'
  if [[ $(tr '\0' ' ' <"/proc/$PPID/cmdline") =~ $title ]]; then job=${BASH_REMATCH[1]}; fi
  local variables=(
    "PATH=$PATH" "SLURM_CONF=$configuration" SLURM_SCRIPT_CONTEXT=epilog_slurmd
    SLURM_{UID,JOB_UID,JOB_GID}"=0" SLURM_JOB_USER=root SLURM_{JOBID,JOB_ID}"=$job"
    {SLURMD_NODENAME,SLURM_NODELIST,SLURM_JOB_NODELIST}"=$SLURMD_NODENAME"
    "SLURM_CLUSTER_NAME=${SLURM_CLUSTER_NAME:-}"
  )
  for pattern; do
    [[ $pattern == /* ]] || pattern=${configuration%/*}/$pattern
    # shellcheck disable=SC2206 # It is a pattern.
    scripts=($pattern)
    # Slurm runs a pattern's matches in reverse order.
    for ((last = ${#scripts[@]} - 1; last >= 0; last--)); do
      if ! "${outside[@]}" env -i "${variables[@]}" "${scripts[last]}" </dev/null >&2; then
        echo "bootpack-failed-epilog ${scripts[last]}"
        exit 1
      fi
    done
  done
}

greet() {
  local path
  for path in /var/lib/bootpack/journals/*.jsonl; do echo "bootpack-journal ${path##*/}"; done
  for path in /slurm/custom_scripts/nodeset.d/**/ghpc_nodeset_startup.sh; do
    echo "bootpack-script $path"
    { head -c 1M "$path" && echo; } | sed 's/^/bootpack-line /'
  done
  echo "bootpack-boot $(</proc/sys/kernel/random/boot_id)"
}

# Each order ends with a zero byte. When there is none, the visit is over.
await_order() {
  IFS='' read -r -d '' -t "$order_limit" order || exit 0
}

# Prints the result of `bootpack-vm update --json` for the stub in the file $1.
update() {
  local command
  if bootpack-vm update --help &>/dev/null; then
    command=(bootpack-vm update --json --stub "$1")
  elif grep -qxF 'main "$@"' "$1"; then
    command=(bash "$1" update --json)
  else
    # Such a stub would ignore its arguments and run the whole bundle.
    echo '{"error": {"code": "unusable-stub", "message": "both the stub and the bootpack-vm on the node' \
      'are too old to update; publish the bundle again"}}'
    return 1
  fi
  "${outside[@]}" timeout --foreground --kill-after 30 "$time_limit" "${command[@]}" </dev/null
}

run_epilog "$@"
unset "${!SLURM@}" "${!SRUN@}" TMPDIR
greet

await_order
stub=$(mktemp /run/bootpack-stub.XXXXXX)
trap 'rm -f "$stub"' EXIT
printf %s "$order" >"$stub"
status=0
update "$stub" || status=$?
rm "$stub"
printf '\nbootpack-status %s\n' "$status"

await_order
[[ $order != reboot ]] || systemctl reboot || reboot
