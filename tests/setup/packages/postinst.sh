#!/bin/sh
# A test can have the machine die while a package is being set up.
if rm "/run/kill-in-$DPKG_MAINTSCRIPT_PACKAGE" 2>/dev/null; then
  # bootpack is killed last, because the test then goes on and starts a dpkg of its own.
  pkill -STOP -f '[b]ootpack/bin/'
  pkill -KILL -x 'apt-get|dpkg'
  pkill -KILL -f '[b]ootpack/bin/'
fi
exit 0
