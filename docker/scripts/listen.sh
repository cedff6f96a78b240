# shellcheck shell=dash
# Holds TCP ports open until the input closes. httpd, unlike nc, is the same in every BusyBox.

listening() {
  cat /proc/net/tcp* | awk -v port="$(printf ':%04X$' "$1")" '$4 == "0A" && $2 ~ port { found = 1 } END { exit !found }'
}

empty=$(mktemp -d)
for port; do
  # It goes to the background once it has the port.
  httpd -p "$port" -h "$empty" </dev/null >/dev/null || listening "$port" || fail "cannot listen on port $port"
done
say ready
read -r _ || true
