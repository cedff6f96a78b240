#!/bin/sh
# Like the public image, copies the plugins that SKIP_CNI_BINARIES does not list to the host.
set -e
cd /opt/cni/bin
for plugin in *; do
  case ,${SKIP_CNI_BINARIES:-}, in *,"$plugin",*) continue ;; esac
  cp "$plugin" "/host/opt/cni/bin/.$plugin"
  mv "/host/opt/cni/bin/.$plugin" "/host/opt/cni/bin/$plugin"
done
