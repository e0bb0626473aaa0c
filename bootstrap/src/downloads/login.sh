# shellcheck shell=sh
# Written by bootpack for the length of a run. `su -` and `sudo -i` drop the variables that lead a
# step to its recorded downloads, and this restores them. It does nothing in anyone else's shell.
bootpack_restore_downloads() {
  set -- "$$"
  while [ "$1" -gt 1 ] && read -r bootpack_stat 2>/dev/null <"/proc/$1/stat"; do
    # After the process's number come its state, its parent and, as the 21st, its start time.
    # shellcheck disable=SC2086
    set -- "$1" ${bootpack_stat##*) }
    if [ -r "/run/bootpack/downloads/$1-${21}/variables.sh" ]; then
      # shellcheck source=/dev/null
      . "/run/bootpack/downloads/$1-${21}/variables.sh"
      return
    fi
    set -- "$3"
  done
}
bootpack_restore_downloads
unset -f bootpack_restore_downloads
unset bootpack_stat
