package services

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"rke/internal/pure/machine"
)

// A server that fails to connect is passed over for the next one, and then left alone for a while.
const nginxConfig = `worker_processes 1;
worker_rlimit_nofile 16384;
worker_shutdown_timeout 1s;
error_log stderr warn;
pid /tmp/nginx.pid;

events {
  worker_connections 4096;
}

stream {
  upstream apiservers {
%s  }
  server {
    listen 127.0.0.1:6443;
    proxy_pass apiservers;
    proxy_connect_timeout 2s;
    proxy_timeout 10m;
    proxy_socket_keepalive on;
  }
}
`

var upstreamLine = regexp.MustCompile(`(?m)^ *server "\[?([^"\]]+)\]?:6443"`)

// ProxiedServers are the addresses of the API servers that a host's proxy is set up for.
func ProxiedServers(files map[string]machine.File) (addresses []string) {
	for _, match := range upstreamLine.FindAllStringSubmatch(string(files[nginxFile].Content), -1) {
		addresses = append(addresses, match[1])
	}
	return addresses
}

// apiProxy gives a host without an API server one on its loopback address.
func (n node) apiProxy() (Component, error) {
	if len(n.APIServers) == 0 {
		return Component{}, errors.New("there is no API server to reach: give a node the controlplane role")
	}
	var servers strings.Builder
	for _, address := range slices.Compact(slices.Sorted(slices.Values(n.APIServers))) {
		fmt.Fprintf(&servers, "    server %q max_fails=1 fail_timeout=5s;\n", net.JoinHostPort(address, "6443"))
	}
	files := fileSet{}
	settings := files.public(nginxFile, fmt.Sprintf(nginxConfig, servers.String()))
	return Component{
		Container: machine.Container{
			Image:       n.images.APIProxy,
			Entrypoint:  []string{"nginx"},
			Args:        []string{"-c", settings, "-g", "daemon off;"},
			Binds:       []string{configBind(n.Prefix) + ":ro"},
			StopTimeout: 3 * time.Second,
		},
		Files: files,
	}, nil
}
