#!/bin/sh
# Like the public image, takes either a command or dockerd's options, and readies the container for
# an engine. It makes no certificates, so it serves TCP only where DOCKER_TLS_CERTDIR is set empty.
set -e
case ${1:--} in
-*)
  [ -n "${DOCKER_TLS_CERTDIR-/certs}" ] || set -- --host=tcp://0.0.0.0:2375 "$@"
  set -- dockerd --host=unix:///var/run/docker.sock "$@"
  ;;
esac
[ "$1" = dockerd ] || exec "$@"

find /run -name 'docker*.pid' -exec rm {} +
mountpoint -q /tmp || mount -t tmpfs tmpfs /tmp
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
  mkdir -p /sys/fs/cgroup/init
  echo $$ >/sys/fs/cgroup/init/cgroup.procs
  sed 's/[^ ][^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi
mount --make-rshared /
exec docker-init -- "$@"
