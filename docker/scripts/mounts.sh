# shellcheck shell=dash disable=SC2154
# Says what any process has mounted, and which pods the host has.
for list in /proc/[0-9]*/mountinfo; do
  cat "$list" 2>/dev/null || true # the process may have ended
done | awk '!seen[$4 " " $5]++ { print "mount", $4, $5 }'
resolve /var/log/pods
for pod in "$at"/*_*_*; do
  [ ! -d "$pod" ] || say pod "${pod##*/}"
done
