# shellcheck shell=dash disable=SC2154
# Deletes what outlasts a role.
action=$1
shift
case $action in
snapshots) find_snapshots "$1" -exec rm -f {} + ;;
audit-log) ! on_own_disk "$1" || find "$at/" -maxdepth 1 -type f -name '*audit*' -exec rm -f {} + ;;
set-aside)
  # DATA WAL. The log goes last, since it may be all that a survey finds.
  erase_in "$1" restore.tmp recover.tmp 'set-aside-*'
  erase_in "$2" 'set-aside-*'
  erase "$at".set-aside-*
  ;;
esac
