#!/bin/sh
# The public image's nginx has the stream module built in; Debian's must be told to load it.
conf=/etc/nginx/nginx.conf
previous=
for arg; do
  [ "$previous" = -c ] && conf=$arg
  previous=$arg
done
# /dev/shm is writable even where the root is not.
printf 'load_module /usr/lib/nginx/modules/ngx_stream_module.so;\ninclude %s;\n' "$conf" >/dev/shm/nginx-main.conf
exec /usr/sbin/nginx-debian "$@" -c /dev/shm/nginx-main.conf
