# shellcheck shell=dash disable=SC2154
# Says where the host has the named programs. Docker's static archive keeps its own in one directory.
beside=$1
shift
for name; do
  resolve "$beside/$name"
  if [ -f "$at" ] && [ -x "$at" ]; then
    say "$name" "$beside/$name"
  elif host_program "$name"; then
    say "$name" "$program"
  fi
done
