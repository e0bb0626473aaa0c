#!/bin/bash
# Runs as process 1 of new namespaces: assembles an overlay of / and stays until its input closes.
# Arguments: the folder that holds the machine's disk, then folders to show read-only.
set -eu
disk=$1
root=$disk/root
read -r pid _ </proc/self/stat

mkdir -p "$disk/upper" "$disk/work" "$root"
mount -t overlay overlay -o "lowerdir=/,upperdir=$disk/upper,workdir=$disk/work" "$root"
cd "$root"
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} dev/
mkdir -m 1777 dev/shm run/lock
mount -t sysfs -o ro sysfs sys
mount -t proc proc proc
mount -o bind,ro proc/sys proc/sys
[[ ! -e proc/sysrq-trigger ]] || mount -o bind,ro proc/sysrq-trigger proc/sysrq-trigger
read -r boot_id </proc/sys/kernel/random/uuid
echo "$boot_id" >run/boot_id
mount --bind run/boot_id proc/sys/kernel/random/boot_id
for folder in "${@:2}"; do
  [[ ! -d $folder ]] || { mkdir -p "./$folder" && mount -o bind,ro "$folder" "./$folder"; }
done
pivot_root . .
umount -l .

echo "$pid"
read -r _ || true
