# shellcheck shell=dash disable=SC2154,SC2034
# Finding the host's programs and its pods. These need the host's PID namespace.

# host_program NAME sets $program to its path on the host.
host_program() {
  local dir
  for dir in /usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin /opt/bin /run/current-system/sw/bin; do
    program=$dir/$1
    resolve "$program"
    if [ -f "$at" ] && [ -x "$at" ]; then return 0; fi
  done
  return 1
}

# A process of a cluster that runs inside a container is not the host's.
# shellcheck disable=SC3013
is_hosts_own() { [ "/proc/$1/ns/pid" -ef /proc/self/ns/pid ]; }

# find_shims SOCKET sets $shims to the PIDs of that containerd's pod shims, and $foreign to those of any other's.
find_shims() {
  local found entry
  shims='' foreign=''
  found=$(ps -o pid,args)
  found=$(say "$found" | SOCKET=$1 awk '$2 ~ /(^|\/)containerd-shim[^\/]*$/ && / -namespace k8s\.io / {
    print (index($0 " ", " -address " ENVIRON["SOCKET"] " ") ? "ours:" : "other:") $1 }')
  for entry in $found; do
    is_hosts_own "${entry#*:}" || continue
    case $entry in
    ours:*) shims="$shims ${entry#*:}" ;;
    *) foreign="$foreign ${entry#*:}" ;;
    esac
  done
}
