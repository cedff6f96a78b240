# shellcheck shell=dash disable=SC2154
locate "$1"
if listable "$at"; then
  cd "$at" || exit
  set --
  for name in ./*; do
    case $name in *"$newline"*) continue ;; esac
    [ ! -f "$name" ] || set -- "$@" "$name"
  done
  [ $# -eq 0 ] || stat -L -c 'entry %s %Y %n' "$@"
fi
