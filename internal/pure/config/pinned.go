package config

// Pinned holds the settings that never change unasked: where the file is silent, a cluster keeps what it runs.
type Pinned struct {
	KubernetesVersion  string `json:"kubernetesVersion,omitempty"`
	NetworkPlugin      string `json:"networkPlugin,omitempty"`
	DNSProvider        string `json:"dnsProvider,omitempty"`
	MonitoringProvider string `json:"monitoringProvider,omitempty"`
	IngressProvider    string `json:"ingressProvider,omitempty"`
	ClusterCIDR        string `json:"clusterCidr,omitempty"`
	ServiceCIDR        string `json:"serviceCidr,omitempty"`
	ClusterDNS         string `json:"clusterDns,omitempty"`
	ClusterDomain      string `json:"clusterDomain,omitempty"`
	PrefixPath         string `json:"prefixPath,omitempty"`
}

// Pinned gives the pinned settings; before Resolve, those that the file leaves out are empty.
func (c *Cluster) Pinned() Pinned {
	return Pinned{
		KubernetesVersion:  c.KubernetesVersion,
		NetworkPlugin:      c.Network.Plugin,
		DNSProvider:        c.DNS.Provider,
		MonitoringProvider: c.Monitoring.Provider,
		IngressProvider:    c.Ingress.Provider,
		ClusterCIDR:        c.Services.KubeController.ClusterCIDR,
		ServiceCIDR:        c.Services.KubeAPI.ServiceClusterIPRange,
		ClusterDNS:         c.Services.Kubelet.ClusterDNSServer,
		ClusterDomain:      c.Services.Kubelet.ClusterDomain,
		PrefixPath:         c.PrefixPath,
	}
}

func (c *Cluster) setPinned(p Pinned) {
	c.KubernetesVersion = p.KubernetesVersion
	c.Network.Plugin = p.NetworkPlugin
	c.DNS.Provider = p.DNSProvider
	c.Monitoring.Provider = p.MonitoringProvider
	c.Ingress.Provider = p.IngressProvider
	c.Services.KubeController.ClusterCIDR = p.ClusterCIDR
	c.Services.KubeAPI.ServiceClusterIPRange = p.ServiceCIDR
	c.Services.KubeController.ServiceClusterIPRange = p.ServiceCIDR
	c.Services.Kubelet.ClusterDNSServer = p.ClusterDNS
	c.Services.Kubelet.ClusterDomain = p.ClusterDomain
	c.PrefixPath = p.PrefixPath
}
