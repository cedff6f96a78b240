# shellcheck shell=dash disable=SC2154
# Ending pods: their processes, cgroups and mounts.
cgroups=$host/sys/fs/cgroup

# on_host PROGRAM ARG... runs one of the host's own programs among the host's mounts.
on_host() {
  host_program "$1" || fail "the host has no $1 program, which cleaning needs"
  shift
  timeout 60 nsenter -t 1 -m -- "$program" "$@"
}

# Our kubelet is removed before a full cleaning, so one that runs then is another cluster's, whatever its runtime.
look_for_pods() {
  local pid
  find_shims "$runtime_socket"
  case $action in *-all) ;; *) return 0 ;; esac
  for pid in $(pidof kubelet); do
    if is_hosts_own "$pid"; then foreign="$foreign $pid"; fi
  done
}

# cgroup_trees NAME... prints those that exist, in every hierarchy.
cgroup_trees() {
  local name tree
  for name; do
    if [ -f "$cgroups/cgroup.controllers" ]; then set -- "$cgroups/$name"; else set -- "$cgroups"/*/"$name"; fi
    for tree; do
      if [ -d "$tree" ] && [ ! -L "${tree%/*}" ]; then say "$tree"; fi
    done
  done
}

pod_cgroups() {
  cgroup_trees "$shim_cgroup"
  [ -n "$foreign" ] || cgroup_trees kubepods kubepods.slice
}

# A shim adopts whatever its pod orphans, so its descendants are the whole pod.
pod_processes() {
  local tree
  ps -o pid,ppid,stat | awk -v shims="$shims" '
    BEGIN { count = split(shims, list, " "); for (i = 1; i <= count; i++) shim[list[i]] = 1 }
    NR > 1 { parent[$1] = $2; dead[$1] = ($3 ~ /^Z/) }
    END {
      for (pid in dead) {
        for (up = pid; (up in parent) && !(up in shim); up = parent[up]) continue
        if ((up in shim) && !dead[pid]) print pid
      }
    }'
  for tree in $(pod_cgroups); do
    find "$tree" -name cgroup.procs -exec cat {} + 2>/dev/null || true # cgroups vanish meanwhile
  done
}

kill_pods() {
  local deadline=$(($(date +%s) + 30)) pids
  while :; do
    # 0 stands for a process outside this PID namespace.
    pids=$(pod_processes | awk '$1 > 1 && !seen[$1]++ { printf "%s ", $1 }')
    [ -n "$pids" ] || return 0
    [ "$(date +%s)" -lt "$deadline" ] ||
      fail "pod processes $pids will not end, perhaps stuck on a volume: reboot the host and run again"
    # shellcheck disable=SC2086
    kill -KILL $pids 2>/dev/null || true
    sleep 0.1
    look_for_pods
  done
}

remove_cgroups() {
  local tree
  # systemd refuses to stop a unit that it does not have.
  if [ -d "$host/run/systemd/system" ]; then
    on_host systemctl stop "$shim_cgroup.service" 2>/dev/null || true
    [ -n "$foreign" ] || on_host systemctl stop kubepods.slice 2>/dev/null || true
  fi
  for tree in $(pod_cgroups); do
    find "$tree" -depth -type d -exec rmdir {} + 2>/dev/null || true # an empty cgroup hinders nothing
  done
}

# The kubelet and containerd make the cgroups of pods anew, but count on those above them.
remove_pod_cgroups() {
  local tree
  for tree in $(pod_cgroups); do
    find "$tree" -depth -type d \( -path '*/pod*' -o -path '*-pod*' \) -exec rmdir {} + 2>/dev/null || true
  done
}

# detach POINT first cuts a mount off from its peers, or unmounting a volume would unmount
# whatever is mounted inside its source, too. It is lazy and blind because a server may be gone.
detach() {
  on_host mount -c --make-rslave "$1" 2>/dev/null || true
  on_host umount -l -c "$1" 2>/dev/null || on_host umount -l "$1"
}

# unmount_below DIR takes a path without links, and leaves a mount on DIR itself.
unmount_below() {
  local points point last _
  for _ in 1 2 3 4 5 6 7 8 9 10; do # mounts may be stacked
    points=$(mounts_below "$1" /proc/1/mountinfo) last=''
    [ -n "$points" ] || return 0
    while IFS='' read -r point; do
      case $point in "${last:-none}"/*) continue ;; esac
      last=$point
      detach "$point" </dev/null || true # the next round tells
    done <<POINTS
$points
POINTS
  done
  fail "cannot unmount $last: unmount it and run again"
}

# count_self_binds DIR says how often DIR is mounted on itself, or 0 if something else covers those mounts.
count_self_binds() {
  DIR=$1 awk '
    function plain(path) { gsub(/\\040/, " ", path); gsub(/\\134/, "\\", path); return path == "/" ? "" : path }
    { parent[$1] = $2; device[$1] = $3; root[$1] = plain($4); point[$1] = plain($5) }
    END {
      for (id in point) {
        if (point[id] != ENVIRON["DIR"]) continue
        up = parent[id]
        if (!(up in point)) continue
        if (device[id] == device[up] && root[id] == root[up] substr(point[id], length(point[up]) + 1)) count++
        else if (point[up] == point[id]) covered = 1
      }
      print covered ? 0 : count + 0
    }' /proc/1/mountinfo
}

# unstack DIR is for a kubelet that could not find its directory in mountinfo, which escapes a space or a backslash.
# It has mounted the directory on itself at each start, over the mounts of the pods.
unstack() {
  local left before=''
  case $1 in *' '* | *\\*) ;; *) return 0 ;; esac
  while left=$(count_self_binds "$1") && [ "$left" -gt 0 ] && [ "$left" != "$before" ]; do
    before=$left
    detach "$1" || true # unmount_below tells
  done
}

unmount_pods() {
  local dir
  resolve "${runtime_socket%/*}"
  unmount_below "$real"
  if own_store; then
    for dir in "$at"/io.containerd.* "$at/tmpmounts"; do unmount_below "${dir#"$host"}"; done
  fi
  [ -z "$foreign" ] || return 0
  resolve "$kubelet_root"
  # Short of a full cleaning the kubelet may run, and it shares mounts with the host through the topmost.
  [ "$action" != stop-all ] || unstack "$real"
  for dir in pods plugins; do
    resolve "$kubelet_root/$dir"
    unmount_below "$real"
  done
}

# own_store resolves the runtime's root, and fails if that is the store of the host's own containerd.
own_store() {
  local hosts
  resolve /var/lib/containerd
  hosts=$real
  resolve "$runtime_root"
  [ "$real" != "$hosts" ]
}

erase_pod_state() {
  resolve "${runtime_socket%/*}"
  erase "$at"/io.containerd.*
  [ -n "$foreign" ] || erase "$host/run/containerd/runc/k8s.io"
}
