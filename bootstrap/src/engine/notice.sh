# shellcheck shell=sh
# Written by bootpack: tells users who log in that start-up is still running, or has failed.
case $- in
*i*)
  if [ -s /run/startup_script_msg ] && [ "$(id -u)" != 0 ]; then
    cat /run/startup_script_msg
  fi
  ;;
esac
