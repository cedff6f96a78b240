package templates

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"rke/internal/pure/config"
)

// Fingerprint digests the settings of the network, dns or ingress add-on. A value that is left out and its default
// give the same result, so RKE1's record of a cluster.yml has the fingerprint of that file. Images do not count.
func Fingerprint(c *config.Cluster, name string) string {
	switch name {
	case Network:
		n := c.Network
		return Digest([]any{n.Plugin, n.Flannel(), n.Options["calico_iface"], priorityClasses(n.Options), n.MTU, n.Manifest,
			merged(n.NodeSelector), tolerationsOf(n.Tolerations), strategy(n.UpdateStrategy, 1, 0)})
	case DNS:
		d := c.DNS
		stubs := map[string][]string{}
		maps.Copy(stubs, d.StubDomains)
		return Digest([]any{d.Provider, strings.Join(d.UpstreamNameservers, " "), strings.Join(d.ReverseCIDRs, " "), stubs, merged(d.Hosts),
			priorityClasses(d.Options), merged(d.NodeSelector), tolerationsOf(d.Tolerations), d.LinearAutoscalerParams, dnsStrategy(d.UpdateStrategy)})
	case Ingress:
		i := c.Ingress
		return Digest([]any{i.Provider, i.Manifest, cmp.Or(i.NetworkMode, config.NetworkModeHostPort), cmp.Or(i.HTTPPort, 80), cmp.Or(i.HTTPSPort, 443),
			i.DefaultBackend, i.DefaultIngressClass == nil || *i.DefaultIngressClass, merged(i.Options), nginxArgs(nil, i.ExtraArgs), merged(i.NodeSelector),
			i.DNSPolicy, tolerationsOf(i.Tolerations), strategy(i.UpdateStrategy, 1, 0), new(manifest).extrasOf(i), i.PriorityClassName})
	}
	return ""
}

// HasFingerprint reports whether an add-on's settings are still those of the fingerprint. Stored fingerprints
// hold ingress.default_backend, which operators are told to remove, so either value of that fits.
func HasFingerprint(c *config.Cluster, name, fingerprint string) bool {
	other := *c
	other.Ingress.DefaultBackend = !c.Ingress.DefaultBackend
	return Fingerprint(c, name) == fingerprint || Fingerprint(&other, name) == fingerprint
}

func priorityClasses(options map[string]string) map[string]string {
	classes := merged(options)
	maps.DeleteFunc(classes, func(key, class string) bool { return class == "" || !strings.HasSuffix(key, "_priority_class_name") })
	return classes
}

// dnsStrategy is empty for our default and for RKE1's two, of CoreDNS and of kube-dns.
func dnsStrategy(chosen *config.UpdateStrategy) string {
	digest := Digest(strategy(chosen, 1, 0))
	if slices.Contains([]string{Digest(strategy(nil, 1, 0)), Digest(strategy(nil, 0, "10%"))}, digest) {
		return ""
	}
	return digest
}
