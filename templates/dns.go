package templates

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"rke/internal/pure/config"
)

// maxCorefile is the most that the API lets a ConfigMap hold.
const maxCorefile = 1 << 20

func dns(m *manifest, in Input) {
	c := in.Cluster
	if c.DNS.Provider != config.DNSCoreDNS {
		m.fail("dns: rke can leave %s running as RKE1 installed it, but cannot install or change it: "+
			"set dns.provider to coredns", c.DNS.Provider)
		return
	}
	m.load("coredns")
	corefile := m.corefile(c)
	m.set(m.find("ConfigMap", "coredns"), corefile, "data", "Corefile")
	m.set(m.find("Service", "kube-dns"), clusterDNS(c), "spec", "clusterIP")
	deployment := m.find("Deployment", "coredns")
	m.set(deployment, dnsReplicas(c.DNS.LinearAutoscalerParams, len(workersOf(c)), in.WorkerCores), "spec", "replicas")
	// A lone replica serves until its successor does.
	m.set(deployment, strategy(c.DNS.UpdateStrategy, "25%", 1), "spec", "strategy")
	m.editPod(deployment, func(p *pod) {
		p.place(c.DNS.NodeSelector, c.DNS.Options["coredns_priority_class_name"])
		p.onWorkers(c.DNS.Tolerations, replicaTolerations(c, c.DNS.NodeSelector))
		p.spread()
		p.restartOn(corefile)
		p.container("coredns").Image = c.Images().CoreDNS
	})
}

// ScaleDNS gives the add-ons with the replicas of CoreDNS that workers with these cores need, and whether it changed.
func ScaleDNS(addons []Addon, c *config.Cluster, cores int) ([]Addon, bool) {
	want := int64(dnsReplicas(c.DNS.LinearAutoscalerParams, len(workersOf(c)), cores))
	for i, addon := range addons {
		j := slices.IndexFunc(addon.Objects, func(o *object) bool { return o.GetKind() == "Deployment" })
		if addon.Name != DNS || j < 0 {
			continue
		}
		if override := addon.Overrides[j]; override != nil {
			if _, fixed, _ := unstructured.NestedFieldNoCopy(override.Object, "spec", "replicas"); fixed {
				continue
			}
		}
		deployment := addon.Objects[j].DeepCopy()
		if spec, ok := deployment.Object["spec"].(map[string]any); ok && spec["replicas"] != want {
			spec["replicas"] = want
			addons = slices.Clone(addons) // running steps may hold the old ones
			addons[i].Objects = slices.Clone(addon.Objects)
			addons[i].Objects[j] = deployment
			return addons, true
		}
	}
	return addons, false
}

func clusterDNS(c *config.Cluster) string {
	first, _, _ := strings.Cut(c.Services.Kubelet.ClusterDNSServer, ",")
	return strings.TrimSpace(first)
}

// dnsReplicas follows the linear rule of the cluster-proportional autoscaler.
func dnsReplicas(p config.Autoscaler, workers, cores int) int {
	share := func(count int, perReplica float64) int {
		if perReplica <= 0 {
			return 0
		}
		return int(min(math.Ceil(float64(count)/perReplica), math.MaxInt32))
	}
	replicas := max(share(workers, p.NodesPerReplica), share(cores, p.CoresPerReplica), p.Min, 1)
	if p.Max > 0 {
		replicas = min(replicas, p.Max)
	}
	if p.PreventSinglePointFailure && workers > 1 {
		replicas = max(replicas, 2)
	}
	return replicas
}

// corefile checks every word that it takes from cluster.yml, since a Corefile has no safe way to quote one.
func (m *manifest) corefile(c *config.Cluster) string {
	reverse, upstream := "in-addr.arpa ip6.arpa", "/etc/resolv.conf"
	if len(c.DNS.ReverseCIDRs) > 0 {
		reverse = m.words("dns.reversecidrs", "a CIDR", isReverseZone, c.DNS.ReverseCIDRs...)
	}
	if len(c.DNS.UpstreamNameservers) > 0 {
		upstream = m.servers("dns.upstreamnameservers", c.DNS.UpstreamNameservers)
	}
	hosts := m.hostsBlock(c.DNS.Hosts)
	clusterDomain := m.domain("services.kubelet.cluster_domain", c.Services.Kubelet.ClusterDomain)
	var text strings.Builder
	fmt.Fprintf(&text, `.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
%s    kubernetes %s %s {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    prometheus :9153
    forward . %s
    cache 30
    loop
    reload
    loadbalance
}
`, hosts, clusterDomain, reverse, upstream)
	for _, domain := range slices.Sorted(maps.Keys(c.DNS.StubDomains)) {
		if text.Len() > maxCorefile {
			break
		}
		fmt.Fprintf(&text, "%s:53 {\n    errors\n%s    forward . %s\n    cache 30\n}\n",
			m.domain("dns.stubdomains", domain), hosts, m.servers("dns.stubdomains", c.DNS.StubDomains[domain]))
	}
	if text.Len() > maxCorefile {
		m.fail("dns.hosts and dns.stubdomains make a Corefile of more than %d MiB, which no ConfigMap holds: "+
			"serve the names from a DNS server of your own, and list that in dns.stubdomains", maxCorefile>>20)
	}
	return text.String()
}

func (m *manifest) hostsBlock(hosts map[string]string) string {
	if len(hosts) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("    hosts /dev/null {\n") // without a file, it would also serve the pod's /etc/hosts
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		address := m.words("dns.hosts", "an IP address", isIP, hosts[name])
		fmt.Fprintf(&text, "        %s %s\n", address, m.domain("dns.hosts", name))
	}
	return text.String() + "        fallthrough\n    }\n"
}

func (m *manifest) servers(key string, servers []string) string {
	const most = 15 // CoreDNS refuses to start with more
	if len(servers) == 0 || len(servers) > most {
		m.fail("%s: give from 1 to %d servers, not %d", key, most, len(servers))
	}
	return m.words(key, "an IP address, with or without a port", isServer, servers...)
}

func (m *manifest) domain(key, name string) string {
	return m.words(key, "a domain name", isDomain, name)
}

// words joins them, and fails for one that is not valid.
func (m *manifest) words(key, kind string, valid func(string) bool, words ...string) string {
	for _, word := range words {
		if !valid(word) {
			m.fail("%s: %q is not %s", key, word, kind)
		}
	}
	return strings.Join(words, " ")
}

func isDomain(text string) bool {
	text = strings.ReplaceAll(strings.ToLower(strings.TrimSuffix(text, ".")), "_", "x")
	return len(validation.IsDNS1123Subdomain(text)) == 0
}

func isIP(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.Zone() == ""
}

func isServer(text string) bool {
	text = strings.TrimPrefix(strings.TrimPrefix(text, "tls://"), "dns://")
	address, err := netip.ParseAddrPort(text)
	return isIP(text) || err == nil && address.Addr().Zone() == ""
}

func isReverseZone(text string) bool {
	_, err := netip.ParsePrefix(text)
	return err == nil || isDomain(text)
}

// nodeLocal caches, and sends every miss to the cluster's DNS, so that stub domains and dns.hosts hold for it too.
func nodeLocal(m *manifest, in Input) {
	c, local := in.Cluster, in.Cluster.DNS.NodeLocal
	m.load("nodelocal")
	addresses := []string{local.IPAddress, clusterDNS(c)}
	upstream := "__PILLAR__CLUSTER__DNS__" // the cache puts the address of kube-dns-upstream here
	// IPVS holds the Service's address on every node itself.
	if c.Services.KubeProxy.ExtraArgs["proxy-mode"] == "ipvs" || local.IPAddress == clusterDNS(c) {
		addresses = addresses[:1]
	}
	health := local.IPAddress
	if strings.Contains(health, ":") {
		health = "[" + health + "]"
	}
	corefile := fmt.Sprintf(`.:53 {
    errors
    bind %s
    health %s:8080
    cache {
        success 9984 30
        denial 9984 5
    }
    forward . %s {
        force_tcp
    }
    prometheus :9253
    reload
}
`, m.words("dns.nodelocal.ip_address", "an IP address", isIP, addresses...), health, upstream)
	m.set(m.find("ConfigMap", "node-local-dns"), corefile, "data", "Corefile")
	daemonSet := m.find("DaemonSet", "node-local-dns")
	m.setUpdateStrategy(daemonSet, local.UpdateStrategy)
	m.editPod(daemonSet, func(p *pod) {
		p.place(local.NodeSelector, local.PriorityClassName)
		cache := p.container("node-cache")
		cache.Image = c.Images().NodeLocalDNS
		cache.Args = append(cache.Args, "-localip", strings.Join(addresses, ","))
		cache.StartupProbe.HTTPGet.Host, cache.LivenessProbe.HTTPGet.Host = local.IPAddress, local.IPAddress
	})
}
