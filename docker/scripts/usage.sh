# shellcheck shell=dash disable=SC2154
# What a kubelet would hold its eviction thresholds against. Each line has what is free, the whole, and their unit.

# Of the page cache, the kubelet counts only the inactive part as free.
memory_usage() {
  local group used
  awk '$1 == "MemTotal:" { all = $2 } $1 == "MemFree:" || $1 == "Inactive(file):" { free += $2 }
    $1 == "Hugetlb:" { print "usage huge-pages 0", $2, 1024 }
    END { printf "usage memory %.0f %.0f 1024\n", free, all }' /proc/meminfo
  for group in "$host"/sys/fs/cgroup/kubepods* "$host"/sys/fs/cgroup/memory/kubepods*; do
    for used in "$group/memory.current" "$group/memory.usage_in_bytes"; do
      [ -f "$used" ] || continue
      awk -v used="$(cat "$used")" '$1 == "inactive_file" || $1 == "total_inactive_file" { free = $2 }
        END { print "usage pods-memory", free, used, 1 }' "$group/memory.stat"
    done
  done
}

# disk_usage KUBELET_ROOT
disk_usage() {
  [ -n "$1" ] || return 0
  nearest "$1"
  stat -f -c 'usage kubelet-disk %a %b %S' "$at/"
  stat -f -c 'usage kubelet-inodes %d %c 1' "$at/"
}
