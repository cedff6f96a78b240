# shellcheck shell=dash disable=SC2154
locate "$1"
if present "$at"; then
  [ -f "$at" ] || fail "$1 is not a file"
  say file
  tar cf - -C "${at%/*}" "./${at##*/}"
  echo
else
  say absent
fi
