# shellcheck shell=dash disable=SC2154
# Describes the host and changes nothing. survey.go reads the answer.
config_dir=$1 docker_root=$2 docker_socket=$3 runtime_root=$4 runtime_socket=$5 log_links=$6 authentication=$7
default_store=$8 docker_store=$9 kubelet_root=${10} user_files=${11}
shift 11

first_line() {
  line=''
  [ ! -f "$1" ] || read -r line <"$1" || true
}

# dump KEY FILE BYTES prints the start of a file in hexadecimal.
dump() {
  local bytes
  bytes=$(od -An -v -tx1 -N "$3" "$2")
  # shellcheck disable=SC2086 # joins od's lines
  say "$1" $bytes
}

identity() {
  resolve /etc/machine-id
  first_line "$at"
  say machine-id "$line"
  first_line /proc/sys/kernel/random/boot_id
  say boot-id "$line"
  say init-started "$(sed 's/.*) //' /proc/1/stat | cut -d ' ' -f 20)"
  say network-namespace "$(readlink /proc/self/ns/net)"
  [ ! -d "$host/run/systemd/system" ] || say systemd
}

find_dockerd() {
  first_line "$host/run/docker.pid"
  dockerd=$line
  first_line "/proc/$dockerd/comm"
  [ "$line" != dockerd ] || return 0
  for dockerd in $(pidof dockerd); do
    if is_hosts_own "$dockerd"; then return 0; fi
  done
  dockerd=$PPID
}

daemon() {
  local key value inside outside count
  find_dockerd
  while read -r key value; do
    [ "$key" != CapBnd: ] || say capabilities "$value"
  done <"/proc/$dockerd/status"
  if [ -f /proc/self/uid_map ]; then
    read -r inside outside count </proc/self/uid_map
    say uid-map "$inside $outside $count"
  fi
  value=$(tr '\0' '\n' <"/proc/$dockerd/environ")
  say "$value" | awk 'tolower($0) ~ /^(https?|no)_proxy=/ { print "proxy " $0 }'
  resolve /etc/docker/daemon.json
  [ ! -f "$at" ] || dump daemon-json "$at" 65536
  resolve "$docker_socket"
  [ ! -e "$at" ] || stat -c 'socket-group %g' "$at"
  resolve "$docker_root"
  [ ! -e "$at" ] || stat -f -c 'free %a %S' "$at"
}

# Docker's static archive keeps containerd beside dockerd, wherever that is.
containerd() {
  local beside
  beside=$(readlink "/proc/$dockerd/exe")
  beside=${beside%/*}/containerd
  resolve "$beside"
  if [ -f "$at" ]; then
    say containerd "$beside"
  elif host_program containerd; then
    say containerd "$program"
  fi
}

registry_certs() {
  local registry name file
  resolve /etc/docker/certs.d
  for registry in "$at"/*; do
    name=/etc/docker/certs.d/${registry##*/}
    resolve "$name"
    for file in "$at"/*; do
      case $name$file in *"$newline"*) continue ;; esac
      if [ -f "$file" ] || [ -L "$file" ]; then say registry-cert "$name/${file##*/}"; fi
    done
  done
}

network() {
  local addresses table
  resolve /etc/resolv.conf
  if [ -f "$at" ] && grep -Eq '^nameserver[[:space:]]+127\.0\.0\.5[34]([[:space:]]|$)' "$at" &&
    [ -d "$host/run/systemd/resolve" ]; then
    say resolved
  fi
  # The link says what Docker uses, and unlike a count of rules it is the same after a reboot.
  if host_program iptables; then
    case ${real##*/} in *legacy* | xtables-multi) say legacy-iptables ;; esac
  fi
  # Only the initial network namespace has this setting, whichever modules are loaded.
  [ ! -e /proc/sys/net/core/netdev_max_backlog ] || say initial-network
  addresses=$(ip -o addr)
  say "$addresses" | awk '$3 ~ /^inet6?$/ { print (/ rke-vip([\\ ]|$)/ ? "virtual-ip" : "address"), $2, $4 }'
  set --
  for table in tcp tcp6 udp udp6; do
    [ ! -f /proc/net/$table ] || set -- "$@" /proc/net/$table
  done
  awk '{ kind = substr(FILENAME, 11, 3); sub(/.*:/, "", $2) }
    $4 == (kind == "tcp" ? "0A" : "07") && !seen[kind $2]++ { print kind, $2 }' "$@"
}

kernel() {
  local name
  first_line /proc/sys/kernel/osrelease
  resolve "/lib/modules/$line"
  # Without both lists, a module that does not show may still be built in.
  if [ -f "$at/modules.dep" ] && [ -f "$at/modules.builtin" ]; then
    for name in overlay br_netfilter vxlan nf_conntrack; do
      [ -d /sys/module/$name ] || grep -q "/$name\.ko" "$at/modules.builtin" "$at/modules.dep" || say no-module $name
    done
  fi
  first_line "$host/sys/fs/cgroup/cgroup.controllers"
  for name in cpu cpuset memory pids; do
    case " $line " in *" $name "*) continue ;; esac
    [ -e "$host/sys/fs/cgroup/$name/tasks" ] || say no-controller $name
  done
}

# nearest PATH resolves the path, or else the last directory on the way to it.
nearest() {
  resolve "$1"
  until [ -e "$at/" ]; do at=${at%/*}; done
}

has_store() {
  resolve "$1/io.containerd.metadata.v1.bolt"
  [ -e "$at" ]
}

# A disk that is mounted for the store itself wins. containerd's overlays do not work on every ZFS.
only_docker_has_a_disk() {
  local system
  nearest /var/lib
  system=$(stat -c %d "$at/")
  nearest "$docker_root"
  [ "$(stat -c %d "$at/")" != "$system" ] && [ "$(stat -f -c %t "$at/")" != 2fc12fc1 ] || return 1
  nearest "$default_store"
  [ "$(stat -c %d "$at/")" = "$system" ]
}

store() {
  if [ -n "$docker_store" ] && ! has_store "$default_store" &&
    { has_store "$docker_store" || only_docker_has_a_disk; }; then
    say store-with-docker
    [ "$runtime_root" != "$default_store" ] || runtime_root=$docker_store
  fi
  [ -n "$runtime_root" ] || return 0
  nearest "$runtime_root"
  stat -f -c 'store-space %a %b %S' "$at/"
  stat -f -c 'usage store-inodes %d %c 1' "$at/"
}

orphans() {
  [ -n "$runtime_root" ] || return 0
  locate "$runtime_root/io.containerd.metadata.v1.bolt/meta.db"
  if present "$at"; then
    # containerd makes this directory. Only a new network pod fills it again after a script deleted it.
    locate /etc/cni/net.d
    if present "$at"; then return 0; fi
  fi
  find_shims "$runtime_socket"
  set -- "$host${runtime_socket%/*}"/io.containerd.runtime.v2.task/k8s.io/*
  if [ -n "$shims" ] || [ -e "$1" ]; then say orphan-pods; fi
}

wals() {
  local index=0 dir file newest
  for dir; do
    locate "$dir"
    newest=''
    if listable "$at"; then
      for file in "$at"/*.wal; do
        if [ -e "$file" ] || [ -L "$file" ]; then newest=$file; fi
      done
    fi
    if [ -n "$newest" ]; then
      locate "${newest#"$host"}"
      dump "wal $index" "$at" 128
      has_log=true
    fi
    index=$((index + 1))
  done
}

remains() {
  local dir file
  for dir; do
    resolve "$dir"
    for file in "$at".set-aside-* "$at"/set-aside-* "${at%/member/wal}"/set-aside-*; do
      [ ! -e "$file" ] || say set-aside
    done
  done
  [ -z "$(find_snapshots /opt/rke/etcd-snapshots -print)" ] || say snapshots
}

# Each zip's name, and then its last bytes. One may be pruned meanwhile.
snapshot_tails() {
  local bytes
  resolve /opt/rke/etcd-snapshots
  [ -d "$at" ] || return 0
  bytes=$(cd "$at" && find . -maxdepth 1 -type f -name '[!.]*.zip' -exec tail -v -c 22 {} + 2>/dev/null |
    od -An -v -tx1)
  # shellcheck disable=SC2086 # joins od's lines
  say snapshot-tails $bytes
}

log_links() {
  local link
  resolve "$log_links"
  for link in "$at"/*.log; do
    case $link in *"$newline"*) continue ;; esac
    [ -L "$link" ] || continue
    resolve "${link#"$host"}"
    [ -n "$dangling" ] || say log-link "${link##*/}"
  done
}

agents() {
  local file
  resolve /var/lib/rke/bin
  for file in "$at"/rke-*; do
    case $file in *"$newline"*) continue ;; esac
    [ ! -s "$file" ] || say agent "${file##*/}"
  done
  # Of the mounts that lead to the directory, the deepest counts, and of those the last.
  DIR=$at/ HOST=$host awk '
    index(ENVIRON["DIR"], $5 "/") == 1 && length($5) >= length(point) { point = $5; options = "," $6 "," }
    END {
      point = substr(point, length(ENVIRON["HOST"]) + 1)
      if (options ~ /,noexec,/) print "noexec", (point == "" ? "/" : point)
    }' /proc/self/mountinfo
}

# files DIR archives one directory of the configuration. No file of ours but the state reaches 1 MiB.
files() {
  local dir="$1" large name
  locate "$config_dir/$dir"
  listable "$at" || return 0
  cd "$at" || exit
  large=$(find . -maxdepth 1 -type f -size +1024k ! -name cluster.rkestate)
  set --
  for name in ./*; do
    case $name in *"$newline"*) continue ;; esac
    case $newline$large$newline in *"$newline$name$newline"*) continue ;; esac
    if [ -L "$name" ]; then
      resolve "$config_dir/$dir/$name"
      if [ -f "$at" ] && [ "$(stat -c %s "$at")" -le 1048576 ]; then
        say file "$dir/$name"
        tar cf - -C "${at%/*}" "./${at##*/}"
      fi
    elif [ -f "$name" ]; then
      set -- "$@" "$name"
    fi
  done
  if [ $# -gt 0 ]; then
    say files "$dir"
    tar cf - "$@"
  fi
}

authentication() {
  [ -n "$authentication" ] || return 0
  resolve "$authentication"
  if [ -f "$at" ] && [ "$(stat -c %s "$at")" -le 16777216 ]; then
    say authentication
    tar cf - -C "${at%/*}" "./${at##*/}"
  fi
}

# Those of cluster.yml, and those that an earlier one had rke create.
user_files() {
  local file
  resolve "$config_dir/rke/created-files"
  [ ! -f "$at" ] || user_files=$user_files$newline$(cat "$at")
  [ -n "$user_files" ] || return 0
  say "$user_files" | sort -u | while IFS= read -r file; do
    case $file in /?*) ;; *) continue ;; esac
    resolve "$file"
    if [ -f "$at" ] && [ "$(stat -c %s "$at")" -le 1048576 ]; then
      say file "$file"
      tar cf - -C "${at%/*}/" "./${at##*/}"
    elif [ -n "$dangling" ] || present "$at"; then
      say unread-file "$file"
    fi
  done
}

identity
daemon
containerd
registry_certs
network
kernel
firewalls
store
disk_usage "$kubelet_root"
memory_usage
orphans
has_log=false
wals "$@"
if $has_log; then snapshot_tails; else remains "$@"; fi
log_links
agents
authentication
user_files
files .
files ssl
files rke
