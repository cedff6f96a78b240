# shellcheck shell=dash disable=SC3045
# Lives, and answers, for as long as heartbeats come.
while read -r -t "$1" _; do echo; done
