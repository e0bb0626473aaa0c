#!/bin/bash
# Stands in for dockerd 23 or later. It records the configuration of each start.
case ${1-} in
  --help) echo '      --validate   Validate daemon configuration and exit' ;;
  --validate) ! grep no-such-setting "$3" ;;
  *) { cat /etc/docker/daemon.json || printf default; } | tr -d '\n' && echo ;;
esac
