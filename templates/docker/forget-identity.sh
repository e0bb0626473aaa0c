#!/bin/sh
# Docker makes these again at its next start, so each VM of the image gets its own.
rm -f -- "$@"
