#!/bin/sh
# Installs the plugins and the network's configuration, then stays, since it is not an init container.
set -e
/install-cnis.sh
printf %s "$CNI_NETWORK_CONFIG" >"/host/etc/cni/net.d/$CNI_CONF_NAME"
exec /pause
