#!/bin/sh
# Starts the host's containerd a second time, for pods. Runs among the host's mounts, with the
# host's tools, and assumes nothing of /run or of the cgroup tree: both are empty after a boot.
set -eu
program=$1 config=$2 environment=$3 root=$4 run=$5 shims=$6 bridge=$7 registry_files=$8
shift 8 # what remains are the registries that have a file
PATH=${program%/*}:$PATH:/opt/bin

# A module may be built in, and a host that is itself a container cannot load any.
modprobe -q overlay 2>/dev/null || :
if [ "$bridge" = true ]; then
  modprobe -q br_netfilter 2>/dev/null || :
  for family in iptables ip6tables; do
    { echo 1 >"/proc/sys/net/bridge/bridge-nf-call-$family"; } 2>/dev/null ||
      echo "rke: cannot set net.bridge.bridge-nf-call-$family; is br_netfilter installed?" >&2
  done
fi

# Others may pass through, so that Docker's group can reach the socket.
mkdir -p "$root" "$run"
chmod 711 "${run%/*}" "$run"
chmod 700 "$root"
if [ -e /sys/fs/selinux/enforce ]; then
  chcon -t container_var_lib_t "$root" || :
fi

rm -rf "$run/certs.d"
for registry; do
  mkdir -p "$run/certs.d/$registry"
  cp "$registry_files$registry.toml" "$run/certs.d/$registry/hosts.toml"
done

# Shims leave this container's cgroup, or Docker would kill them, and the pods, when it stops the container.
cd /sys/fs/cgroup
if [ -f cgroup.controllers ]; then
  mkdir -p "$shims"
  members=$PWD/$shims/cgroup.procs
else
  for hierarchy in */; do mkdir -p "$hierarchy$shims" || :; done
  for file in cpuset.cpus cpuset.mems; do
    if [ -f "cpuset/$file" ]; then cat "cpuset/$file" >"cpuset/$shims/$file"; fi
  done
  members=$PWD/memory/$shims/cgroup.procs
fi
cd /

# Shims ignore SIGTERM and belong to no unit, so systemd would wait 90 s for them at shutdown.
# This unit does nothing until it is stopped, which is after Docker and the pods.
if [ -d /run/systemd/system ] && ! systemctl -q is-active "$shims.service"; then
  systemd-run --quiet --no-block --collect --unit="$shims.service" --description='End the shims of Kubernetes pods at shutdown' \
    -p RemainAfterExit=yes -p IgnoreOnIsolate=yes -p 'Before=docker.service kubepods.slice' \
    -p "ExecStop=-/bin/sh -c 'kill -KILL \`cat $members\`'" /bin/sh -c : ||
    echo "rke: cannot start $shims.service; a shutdown may wait for the pods' shims" >&2
fi

# Pods inherit this limit, and newer releases of Docker start containers with 1024.
# shellcheck disable=SC3045 # every /bin/sh on Linux has these options
ulimit -n 1048576 2>/dev/null || ulimit -n "$(ulimit -H -n)"

# A package upgrade replaces the shim too, which the old daemon cannot start. So this one ends, and Docker starts
# the new one. That waits until Docker's own containerd is the new one: before, Docker can start nothing either.
# shellcheck disable=SC3013 # every /bin/sh on Linux has -ef
is_superseded() {
  [ ! /proc/self/fd/9 -ef "$program" ] || return 1
  for process in /proc/[0-9]*; do
    [ ! "$process/exe" -ef "$program" ] || return 0
  done
  return 1
}
(
  exec 9<"$program"
  until is_superseded && sleep 5 && is_superseded; do
    sleep 5
    kill -0 $$
  done
  echo "rke: $program was replaced; restarting" >&2
  kill $$
) &

# shellcheck source=/dev/null
. "$environment"
exec "$program" --config "$config"
