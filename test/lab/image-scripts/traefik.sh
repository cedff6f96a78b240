#!/bin/sh
# Like the public image, takes either a command or Traefik's options.
case $1 in -*) set -- traefik "$@" ;; esac
exec "$@"
