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

// VirtualURL is the server at api_virtual_ip, or "".
func VirtualURL(c *config.Cluster) string {
	if c.APIVirtualIP == "" {
		return ""
	}
	return endpointURL(c.APIVirtualIP)
}

func apiServers(c *config.Cluster) (servers []pki.Server) {
	for _, n := range c.Nodes {
		if n.IsControlPlane() {
			servers = append(servers, pki.Server{Name: n.Name(), URL: ServerURL(n)})
		}
	}
	slices.SortFunc(servers, func(a, b pki.Server) int { return cmp.Compare(a.Name, b.Name) })
	return servers
}

// Server is where a kubeconfig points: at api_endpoint if there is one, else at the given server, else at the
// virtual address, else at the lowest-named host.
func Server(c *config.Cluster, given string) string {
	if c.APIEndpoint != "" {
		return endpointURL(c.APIEndpoint)
	}
	server := cmp.Or(given, VirtualURL(c))
	if servers := apiServers(c); server == "" && len(servers) > 0 {
		return servers[0].URL
	}
	return server
}

// Kubeconfig is the admin's kubeconfig.
func Kubeconfig(c *config.Cluster, keys pki.Bundle, server string) []byte {
	return pki.Kubeconfig(c.ClusterName, apiServers(c), Server(c, server), keys)
}

func endpointURL(endpoint string) string {
	if _, _, err := net.SplitHostPort(endpoint); err != nil {
		endpoint = net.JoinHostPort(endpoint, apiPort)
	}
	return "https://" + endpoint
}
