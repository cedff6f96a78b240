#!/bin/sh
# Leads port 6443 to the API servers that CP_HOSTS lists.
servers=$(echo "$CP_HOSTS" | sed 's/[^,][^,]*/server &:6443;/g; s/,/ /g')
echo "events {} stream { upstream api { $servers } server { listen 6443; proxy_pass api; } }" >/etc/nginx/nginx.conf
exec nginx -g 'daemon off;'
