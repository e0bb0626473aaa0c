#!/bin/sh
# A test can have the machine die while a package is being set up.
if rm "/run/kill-in-$DPKG_MAINTSCRIPT_PACKAGE" 2>/dev/null; then
  pkill -KILL -f '[b]ootpack/bin/'
  pkill -KILL -x 'apt-get|dpkg'
fi
exit 0
