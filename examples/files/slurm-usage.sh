#!/bin/bash
# Appends last week's use of the cluster, by user, to a log.
set -euo pipefail
sreport cluster UserUtilizationByAccount "start=$(date -d '7 days ago' +%F)" >>/var/log/slurm-usage.log
