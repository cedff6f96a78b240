# shellcheck shell=dash
# Holds the TCP ports in its arguments open until its input closes. Each line of input is
# "INDEX PROTOCOL ADDRESS PORT" of a target to try, or "wait", which is answered once all are tried.

listening() {
  cat /proc/net/tcp* | awk -v port="$(printf ':%04X$' "$1")" '$4 == "0A" && $2 ~ port { found = 1 } END { exit !found }'
}

try_tcp() { timeout 2 nc -w 2 "$1" "$2" -e true; }

# traceroute is the one UDP sender with a verdict in every BusyBox. Its first probe goes to the
# port after -p. A time with no "!" after it is the host's own "port unreachable".
probe_udp() {
  timeout 2 traceroute -n -f 64 -m 64 -q 1 -w 1 -p $(($2 - 1)) "$1" | grep -q ' ms *$'
}

try_udp() { probe_udp "$@" || probe_udp "$@"; }

empty=$(mktemp -d)
for port; do
  # httpd, unlike nc, is the same in every BusyBox. It goes to the background once it has the port.
  httpd -p "$port" -h "$empty" </dev/null >/dev/null || listening "$port" || fail "cannot listen on port $port"
done
say ready

try() { if "try_$protocol" "$address" "$port" </dev/null >/dev/null 2>&1; then say reached "$index"; fi; }

while read -r index protocol address port; do
  if [ "$index" = wait ]; then
    wait
    say ready
  elif [ "$protocol" = udp ]; then
    try # one at a time: a traceroute takes the answer to another's probe for its own
  else
    try &
    [ $((index % 256)) -ne 255 ] || wait
  fi
done
