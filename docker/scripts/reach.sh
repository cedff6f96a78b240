# shellcheck shell=dash
# Arguments: PROTOCOL ADDRESS PORT for each target. Prints the index of each that answers.

try_tcp() { timeout 2 nc -w 2 "$1" "$2" -e true; }

# traceroute is the one UDP sender with a verdict in every BusyBox. Its first probe goes to the
# port after -p. A time with no "!" after it is the host's own "port unreachable".
probe_udp() {
  timeout 2 traceroute -n -f 64 -m 64 -q 1 -w 1 -p $(($2 - 1)) "$1" | grep -q ' ms *$'
}

try_udp() { probe_udp "$@" || probe_udp "$@"; }

index=0
while [ $# -gt 0 ]; do
  { if "try_$1" "$2" "$3" </dev/null >/dev/null 2>&1; then say reached $index; fi; } &
  index=$((index + 1))
  shift 3
  [ $((index % 256)) -ne 0 ] || wait
done
wait
