# shellcheck shell=dash
# Arguments: KIND TARGET for each check. All run at once, and each reports "INDEX ok|fail DETAIL"
# in the container's termination message, which reaches the API without a call to the kubelet.

get() { timeout 3 wget -q -Y off -O /dev/null "http://$1" 2>&1 || { echo "no answer in 3 s" && false; }; }

check_http() {
  get "$1/small" || return
  get "$1/large" >/dev/null && return
  # The way may have closed in between, whatever the size.
  get "$1/small" && echo "large" && false
}

check_tcp() { timeout 3 nc -w 3 "$1" 443 -e true 2>&1 || { echo "no answer in 3 s" && false; }; }

check_name() {
  found=$(timeout 6 nslookup "$1" 2>&1 |
    awk '/^Name:/ { named = 1 } named && /^Address/ { printf "%s ", $1 == "Address:" ? $2 : $3 }')
  echo "$found"
  [ -n "$found" ]
}

# A new Service or pod takes a moment to be routed, so a failure counts only if it lasts.
insist() {
  deadline=$(($(date +%s) + PATIENCE))
  [ "$2" != name ] || deadline=$(($(date +%s) + 3))
  kind=$2
  [ "$kind" != dns ] || kind=name
  until detail=$("check_$kind" "$3"); do
    if [ "$(date +%s)" -ge "$deadline" ]; then
      printf '%s fail %.100s\n' "$1" "$(echo "$detail" | head -n 1)"
      return
    fi
    sleep 1
  done
  printf '%s ok %.100s\n' "$1" "$detail"
}

index=0
while [ $# -gt 0 ]; do
  insist $index "$1" "$2" </dev/null >>"$REPORT" &
  index=$((index + 1))
  shift 2
done
wait
