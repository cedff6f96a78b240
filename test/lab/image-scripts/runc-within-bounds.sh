#!/bin/sh
# Docker 20.10 asks for every capability for a privileged container, and fails on a machine that lacks one.
# This takes CAP_SYS_RESOURCE out of the request, as later releases do by themselves.
previous=
for arg; do
  case $previous in
  --bundle) file=$arg/config.json ;;
  --process) file=$arg ;;
  esac
  previous=$arg
done
[ -z "${file:-}" ] || sed -i 's/"CAP_SYS_RESOURCE",//g' "$file"
exec /usr/sbin/runc "$@"
