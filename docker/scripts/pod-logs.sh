# shellcheck shell=dash disable=SC2154
# list DIR names the logs of the pods. read FILE and follow FILE print one, whose lines all begin with a time.
case $1 in
list)
  resolve "$2"
  for file in "$at"/*/*/*.log; do
    [ ! -e "$file" ] && [ ! -L "$file" ] || say log "$(stat -c %Y "$file")" "${file#"$at"/}"
  done
  ;;
read)
  locate "$2"
  cat "$at"
  echo
  ;;
follow)
  locate "$2"
  tail -n +1 -F "$at" &
  read -r _ || true # until rke has gone
  ;;
esac
