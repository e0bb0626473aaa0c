#!/bin/bash
# Runs inside a throw-away machine: links the unpacked Slurm in $1 into place, and starts munge.
set -eu
cp -asn "$1/usr/bin" "$1/usr/sbin" "$1/usr/lib" /usr
for daemon in slurmctld slurmd slurmstepd; do ln -sf "$daemon-wlm" "/usr/sbin/$daemon"; done
mkdir -p /etc/munge /run/munge /var/{lib,log}/munge /var/spool/slurm
(umask 077 && printf 'a key for tests only %064d' 0 >/etc/munge/munge.key)
munged --force
