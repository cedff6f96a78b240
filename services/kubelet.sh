#!/bin/sh
# Starts the kubelet, in its own container. Uses only what every variant of that image has.
set -eu
backend=$1 root=$2 logins=$3 logins_wanted=$4 socket=$5
shift 5

# The kubelet marks the iptables backend for the whole node, so it must use the host's.
mkdir -p /usr/local/sbin
for tool in iptables ip6tables; do
  for suffix in '' -save -restore; do
    if [ -e "/usr/sbin/$tool-$backend$suffix" ]; then
      ln -sf "/usr/sbin/$tool-$backend$suffix" "/usr/local/sbin/$tool$suffix"
    fi
  done
done

# Registry logins for pods. A file that the operator put there stays, unless cluster.yml has logins.
if [ "$logins_wanted" = yes ]; then
  ln -sf "$logins" "$root/config.json"
else
  find "$root" -maxdepth 1 -name config.json -lname "$logins" -delete
fi

# After a boot Docker starts containers in any order, and each exit doubles its pause.
tries=300
while [ ! -S "$socket" ] && [ "$tries" -gt 0 ]; do
  sleep 0.1
  tries=$((tries - 1))
done

exec "$@"
