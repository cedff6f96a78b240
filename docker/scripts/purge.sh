# shellcheck shell=dash disable=SC2154
# Deletes what outlasts a role.
action=$1
shift
case $action in
files)
  # DIR PATTERN..., at the top of a directory, and never on a share.
  if on_own_disk "$1"; then
    shift
    for pattern; do
      find "$at/" -maxdepth 1 -type f -name "$pattern" -exec rm -f {} +
    done
  fi
  ;;
set-aside)
  # DATA WAL. The log goes last, since it may be all that a survey finds.
  erase_in "$1" restore.tmp recover.tmp 'set-aside-*'
  erase_in "$2" 'set-aside-*'
  erase "$at".set-aside-*
  ;;
esac
