#!/bin/bash
# Written by bootpack for the enable_gpu_network_wait_online setting.
# On a machine type with GPU networks, waits until every link has a carrier and a global address.
# delay-gpu-network.service sets the time limit.
set -euo pipefail

machine_type=$(curl --fail --silent --show-error --noproxy '*' --max-time 5 \
  --retry 5 --retry-connrefused --header 'Metadata-Flavor: Google' \
  "http://${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1/instance/machine-type")
case ${machine_type##*/} in
  a3-highgpu-8g | a3-megagpu-8g | a3-ultragpu-8g | a4-highgpu-8g) ;;
  a4x-highgpu-4g | a4x-maxgpu*) ;;
  *) exit 0 ;;
esac

reported=
while :; do
  waiting=
  # Bridges and other virtual links have no device.
  for device in /sys/class/net/*/device; do
    link=${device%/device}
    if [[ $(cat "$link/carrier" 2>/dev/null) != 1 ||
      -z $(ip -oneline address show dev "${link##*/}" scope global) ]]; then
      waiting+=" ${link##*/}"
    fi
  done
  [[ -n $waiting ]] || exit 0
  [[ $waiting == "$reported" ]] || echo "waiting for$waiting"
  reported=$waiting
  sleep 0.5
done
