package record

import (
	"cmp"
	"net"
	"slices"

	"rke/internal/pure/config"
	"rke/pki"
)

const apiPort = "6443"

// ServerURL is where the operator reaches a control plane host's API server.
func ServerURL(n config.Node) string { return "https://" + net.JoinHostPort(n.Host(), apiPort) }

// Kubeconfig is the admin's kubeconfig. It points at api_endpoint if there is one, else at
// the given server, else at the lowest-named.
func Kubeconfig(c *config.Cluster, keys pki.Bundle, server string) []byte {
	var servers []pki.Server
	for _, n := range c.Nodes {
		if n.IsControlPlane() {
			servers = append(servers, pki.Server{Name: n.Name(), URL: ServerURL(n)})
		}
	}
	slices.SortFunc(servers, func(a, b pki.Server) int { return cmp.Compare(a.Name, b.Name) })
	switch {
	case c.APIEndpoint != "":
		server = endpointURL(c.APIEndpoint)
	case server == "" && len(servers) > 0:
		server = servers[0].URL
	}
	return pki.Kubeconfig(c.ClusterName, servers, server, keys)
}

func endpointURL(endpoint string) string {
	if _, _, err := net.SplitHostPort(endpoint); err != nil {
		endpoint = net.JoinHostPort(endpoint, apiPort)
	}
	return "https://" + endpoint
}
