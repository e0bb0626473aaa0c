#!/bin/bash
# Runs inside a throw-away machine: links the unpacked Slurm in $1 into place, and starts munge.
# $2 is the host name, and $3 the cgroup plugin. It may run again after a reboot.
set -eu
[[ -e /usr/sbin/slurmd ]] || cp -asn "$1/usr/bin" "$1/usr/sbin" "$1/usr/lib" /usr
for daemon in slurmctld slurmd slurmstepd; do ln -sf "$daemon-wlm" "/usr/sbin/$daemon"; done
hostname "$2"
echo "127.0.0.1 localhost controller $2" >/etc/hosts
mkdir -p /etc/{munge,slurm} /run/munge /var/{lib,log}/munge /var/spool/slurm
(umask 077 && printf 'a key for tests only %064d' 0 >/etc/munge/munge.key)
munged --force

# slurmd wants a cgroup plugin even where it uses none, and only v1 asks nothing of the machine.
echo "CgroupPlugin=${3:-cgroup/v1}" >/etc/slurm/cgroup.conf
cat >/etc/slurm/note-power <<'END'
#!/bin/sh
echo "${0##*/} $1" >>/var/log/power
END
# Gives tasks the variables that lead to the fake cloud.
cat >/etc/slurm/task-prolog <<'END'
#!/bin/sh
cat /etc/slurm/exports 2>/dev/null
echo 'print a line from the TaskProlog'
END
chmod +x /etc/slurm/{note-power,task-prolog}
ln -sf note-power /etc/slurm/resume
ln -sf note-power /etc/slurm/suspend
