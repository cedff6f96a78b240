package services

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
)

// RKE1's names of the leaves, which are those of their files. Package pki has the rest.
const (
	etcdClientLeafName = "kube-apiserver-etcd-client"
	etcdLeafPrefix     = "kube-etcd-"
	kubeletLeafPrefix  = "kube-kubelet-"
)

func internalAddress(n config.Node) string { return cmp.Or(n.InternalAddress, n.Address) }

// addressSlug is a node's internal address as it appears in file names.
func addressSlug(n config.Node) string {
	return strings.ReplaceAll(strings.ToLower(internalAddress(n)), ".", "-")
}

func nodeNames(n config.Node) []string { return []string{n.Host(), internalAddress(n), n.Name()} }

func subjectNames(lists ...[]string) []string {
	var names []string
	for _, name := range slices.Concat(lists...) {
		if name != "" {
			names = append(names, strings.ToLower(name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// etcdLeaf serves clients and peers. It names no other member, so that a change of members reissues nothing.
func etcdLeaf(n config.Node) pki.Leaf {
	return pki.Leaf{
		Name: etcdLeafPrefix + addressSlug(n), Service: machine.Etcd, CA: pki.EtcdCA, CommonName: "kube-etcd",
		SANs: subjectNames(nodeNames(n), []string{loopback, "localhost"}), Server: true, Client: true,
	}
}

// apiServerLeaf serves the API for the given hosts, and is its login to kubelets.
func apiServerLeaf(c *config.Cluster, hostNames []string) pki.Leaf {
	endpoint := strings.Trim(c.APIEndpoint, "[]")
	if host, _, err := net.SplitHostPort(c.APIEndpoint); err == nil {
		endpoint = host
	}
	names := []string{endpoint, loopback, "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc",
		"kubernetes.default.svc." + strings.TrimSuffix(c.Services.Kubelet.ClusterDomain, ".")}
	for cidr := range strings.SplitSeq(c.Services.KubeAPI.ServiceClusterIPRange, ",") {
		if services, err := netip.ParsePrefix(strings.TrimSpace(cidr)); err == nil {
			names = append(names, services.Masked().Addr().Next().String())
		}
	}
	return pki.Leaf{
		Name: machine.APIServer, Service: machine.APIServer, CA: pki.KubeCA, CommonName: machine.APIServer,
		SANs:   subjectNames(names, hostNames, c.Authentication.SANs, []string{c.APIVirtualIP}),
		Server: true, Client: true,
	}
}

func proxyClientLeaf() pki.Leaf {
	return pki.Leaf{
		Name: pki.ProxyClientName, Service: machine.APIServer, CA: pki.RequestHeaderCA, CommonName: pki.ProxyClientName,
		Client: true,
	}
}

func etcdClientLeaf() pki.Leaf {
	return pki.Leaf{
		Name: etcdClientLeafName, SuppliedAs: pki.EtcdClientName, Service: machine.APIServer, CA: pki.EtcdCA,
		CommonName: etcdClientLeafName, Client: true,
	}
}

// systemLeaf is the login of a component that Kubernetes has a built-in role for.
func systemLeaf(component string) pki.Leaf {
	return pki.Leaf{
		Name: component, Service: component, CA: pki.KubeCA, CommonName: "system:" + component, Client: true,
	}
}

func nodeLeaf(n config.Node) pki.Leaf {
	return pki.Leaf{
		Name: pki.NodeName, SuppliedAs: pki.NodeLoginPrefix + addressSlug(n), Service: machine.Kubelet, CA: pki.KubeCA,
		CommonName: "system:node:" + n.Name(), Organization: "system:nodes", Client: true,
	}
}

func kubeletServingLeaf(n config.Node, moreNames []string) pki.Leaf {
	name := kubeletLeafPrefix + addressSlug(n)
	return pki.Leaf{
		Name: name, Service: machine.Kubelet, CA: pki.KubeCA, CommonName: name,
		SANs: subjectNames(nodeNames(n), moreNames), Server: true,
	}
}

// hasServingLeaf reports whether a node's kubelet can be given a certificate of the cluster's CA.
func hasServingLeaf(keys pki.Bundle, n config.Node) bool {
	if !keys.Custom() {
		return true
	}
	_, supplied := keys.Supplied[kubeletLeafPrefix+addressSlug(n)]
	return supplied
}

// KubeletServingCerts reports whether clients can verify every kubelet by the cluster's CA.
func KubeletServingCerts(in Input) bool {
	if in.UnverifiedKubelets || ownServingCerts(in.Cluster) {
		return false
	}
	// While custom certificates are being replaced, a kubelet has what the outgoing ones gave it.
	held := in.Keys.Outgoing
	if len(held) == 0 {
		held = slices.Sorted(maps.Keys(in.Keys.Supplied))
	}
	return len(held) == 0 || !slices.ContainsFunc(in.Cluster.Nodes, func(n config.Node) bool {
		_, found := slices.BinarySearch(held, kubeletLeafPrefix+addressSlug(n))
		return !found
	})
}

// ownServingCerts reports whether the user has arranged the kubelets' serving certificates.
func ownServingCerts(c *config.Cluster) bool {
	extra := c.KubeletOn(config.Node{})
	return extra.Flag("tls-cert-file") != "" || strings.EqualFold(extra.Flag("rotate-server-certificates"), "true")
}

// CustomLeaves lists, by name, the certificates that someone with their own CA has to supply. All API servers share
// one. etcd's are needed only where rke does not make that CA.
func CustomLeaves(c *config.Cluster, withEtcd bool) []pki.Leaf {
	leaves := []pki.Leaf{
		proxyClientLeaf(), pki.AdminLeaf(),
		systemLeaf(machine.ControllerManager), systemLeaf(machine.Scheduler), systemLeaf(machine.KubeProxy),
	}
	if withEtcd = withEtcd && !c.ExternalEtcd(); withEtcd {
		leaves = append(leaves, etcdClientLeaf())
	}
	var apiNames []string
	for _, n := range c.Nodes {
		if leaves = append(leaves, nodeLeaf(n)); !ownServingCerts(c) {
			leaves = append(leaves, kubeletServingLeaf(n, nil))
		}
		if n.IsControlPlane() {
			apiNames = append(apiNames, nodeNames(n)...)
		}
		if n.IsEtcd() && withEtcd {
			leaves = append(leaves, etcdLeaf(n))
		}
	}
	leaves = append(leaves, apiServerLeaf(c, apiNames))
	slices.SortFunc(leaves, func(a, b pki.Leaf) int { return strings.Compare(a.CustomName(), b.CustomName()) })
	return leaves
}

// OwnEtcdTLS names a setting by which cluster.yml chooses etcd's certificates itself, or returns "".
func OwnEtcdTLS(c *config.Cluster) string {
	for _, flag := range []string{"etcd-cafile", "etcd-certfile"} {
		if c.Services.KubeAPI.Flag(flag) != "" {
			return "--" + flag + " under services.kube-api"
		}
	}
	for _, flag := range []string{
		"trusted-ca-file", "cert-file", "client-cert-file", "peer-trusted-ca-file", "peer-cert-file",
		"peer-client-cert-file",
	} {
		if etcdSetting(c.Services.Etcd.Service, flag) != "" {
			return "--" + flag + " under services.etcd"
		}
	}
	return ""
}
