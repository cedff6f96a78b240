#!/bin/sh
# Starts the component named first. The kubelet gets its runtime beside it, in the same container.
set -e
if [ "$1" = kubelet ]; then
  for arg; do
    case $arg in --pod-infra-container-image=*) pause=${arg#*=} ;; esac
  done
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
  rm -f /var/run/cri-dockerd.sock
  /opt/rke-tools/docker-cri -pause "$pause" &
  until [ -S /var/run/cri-dockerd.sock ]; do kill -0 $! && sleep 0.1 || exit; done
fi
exec "$@"
