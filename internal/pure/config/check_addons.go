package config

import (
	"cmp"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

func (r *reader) checkAddons(root place, c *Cluster) {
	r.checkNetwork(root.key("network"), &c.Network)
	r.checkDNS(root.key("dns"), &c.DNS)
	r.checkIngress(root.key("ingress"), &c.Ingress)

	at, m := root.key("monitoring"), &c.Monitoring
	var known bool
	if m.Provider, known = matchChoice(m.Provider, MonitoringMetricsServer, ProviderNone); !known {
		r.warn(at.key("provider"), "%s is read as metrics-server; the other choice is none", quote(m.Provider))
		m.Provider = MonitoringMetricsServer
	}
	r.checkBetween(at.key("replicas"), m.Replicas, 1, MaxNodes)
	checkFlagNames(r, at.key("options"), m.Options)
	r.checkObjectName(at.key("metrics_server_priority_class_name"), m.PriorityClassName)
	r.checkScheduling(at, m.NodeSelector, m.Tolerations)
	r.checkUpdateStrategy(at, &m.UpdateStrategy, "Recreate")
}

// checkScheduling takes the keys that say where an add-on's pods run.
func (r *reader) checkScheduling(at place, selector map[string]string, tolerations []Toleration) {
	r.checkLabels(at.key("node_selector"), selector)
	for i := range tolerations {
		here, t := at.key("tolerations").item(i), &tolerations[i]
		r.checkChoice(here.key("operator"), &t.Operator, "Equal", "Exists")
		r.checkEffect(here.key("effect"), &t.Effect)
		if t.Key != "" {
			r.checkLabel(here, t.Key, t.Value)
		}
	}
}

// checkUpdateStrategy also drops an empty one. alternative is what the workload has besides RollingUpdate.
func (r *reader) checkUpdateStrategy(addon place, update **UpdateStrategy, alternative string) {
	at, s := addon.key("update_strategy"), *update
	if s == nil || s.Strategy == "" && s.RollingUpdate == nil {
		*update = nil
		return
	}
	r.checkChoice(at.key("strategy"), &s.Strategy, "RollingUpdate", alternative)
	dropUnknownKeys(r, at.key("rollingUpdate"), s.RollingUpdate, "maxUnavailable", "maxSurge")
}

// dropUnknownKeys warns of each key that it drops.
func dropUnknownKeys[V any](r *reader, at place, block map[string]V, known ...string) {
	for _, name := range sortedKeys(block) {
		if slices.Contains(known, name) {
			continue
		}
		delete(block, name)
		if r.warnings.isFull() { // a hint is costly
			r.warnings.truncated = true
			continue
		}
		r.noteUnknown(at, name, known)
		here := place{path: at.path, line: at.key(name).line}
		r.warn(here, "unknown key %s is ignored%s", quote(name), didYouMean(name, known))
	}
}

func (r *reader) checkNetwork(at place, n *Network) {
	var retired bool
	if n.Plugin, retired = matchChoice(n.Plugin, pluginNames(NetworkPlugin.isRetired)...); !retired {
		r.checkChoice(at.key("plugin"), &n.Plugin, pluginNames(NetworkPlugin.isOffered)...)
	}
	plugin := PluginNamed(cmp.Or(n.Plugin, PluginDefault))
	if plugin.isRetired() {
		r.warn(at.key("plugin"), "%s", plugin.Retired)
	}
	r.checkBetween(at.key("mtu"), n.MTU, 576, math.MaxUint16)
	if n.Manifest != "" && n.Plugin != "" && !plugin.isDownloaded() {
		downloaded := strings.Join(pluginNames(NetworkPlugin.isDownloaded), " and ")
		r.warn(at.key("manifest"), "has no effect: only %s come from a manifest", downloaded)
	}
	if on := n.EnableBrNetfilter; on != nil && !*on && plugin.RunsFlannel {
		r.warn(at.key("enable_br_netfilter"), "flannel exits without br_netfilter; "+
			"delete this, or load the module at every boot through /etc/modules-load.d")
	}
	r.checkInterface(at.at("canal_network_provider.iface"), n.CanalNetworkProvider.Iface)
	r.checkInterface(at.at("flannel_network_provider.iface"), n.FlannelNetworkProvider.Iface)
	r.checkNetworkOptions(at.key("options"), n)
	r.checkScheduling(at, n.NodeSelector, n.Tolerations)
	r.checkUpdateStrategy(at, &n.UpdateStrategy, "OnDelete")
}

var interfaceForm = regexp.MustCompile(`^[A-Za-z0-9_.:@-]{0,45}$`)

func (r *reader) checkInterface(at place, name string) {
	if !interfaceForm.MatchString(name) {
		r.fail(at, "%s is not the name or address of a network interface", quote(name))
	}
}

// networkOptions gives the plugins that each key of network.options applies to. Some of RKE1's apply to none.
func networkOptions() map[string][]string {
	options := map[string][]string{
		"canal_flex_volume_plugin_dir": nil, "calico_flex_volume_plugin_dir": nil, "calico_cloud_provider": nil,
		"WeavePassword": nil, "weave_net_priority_class_name": nil,
	}
	for _, plugin := range networkPlugins {
		for _, name := range append([]string{plugin.PriorityOption}, plugin.Options...) {
			options[name] = append(options[name], plugin.Name)
		}
	}
	delete(options, "")
	return options
}

var vniForm = regexp.MustCompile(`^[1-9]\d{0,6}$`)

func (r *reader) checkNetworkOptions(at place, n *Network) {
	known := networkOptions()
	dropUnknownKeys(r, at, n.Options, sortedKeys(known)...)
	for _, name := range sortedKeys(n.Options) {
		here, setting, plugins := at.key(name), n.Options[name], known[name]
		switch {
		case setting == "":
			delete(n.Options, name)
			continue
		case plugins == nil:
			r.warn(here, "has no effect: no manifest that rke installs has this setting; remove the key")
		case !slices.Contains(plugins, cmp.Or(n.Plugin, PluginDefault)):
			r.warn(here, "applies only where network.plugin is %s", strings.Join(plugins, " or "))
		}
		switch {
		case strings.HasSuffix(name, "_iface"):
			r.checkInterface(here, setting)
		case strings.HasSuffix(name, "_class_name"):
			r.checkObjectName(here, setting)
		case strings.HasSuffix(name, "_type"):
			r.checkChoice(here, &setting, "vxlan", "host-gw", "wireguard", "ipip")
			n.Options[name] = setting
		case strings.HasSuffix(name, "_port") && !isPort(setting):
			r.fail(here, "%s is not a port between 1 and 65535", quote(setting))
		case strings.HasSuffix(name, "_vni") && !vniForm.MatchString(setting):
			r.fail(here, "%s is not a VXLAN network number such as 1 or 4096", quote(setting))
		}
	}
}

func (r *reader) checkDNS(at place, d *DNS) {
	var known bool
	if d.Provider, known = matchChoice(d.Provider, DNSCoreDNS, DNSKubeDNS, ProviderNone); !known {
		hint := didYouMean(d.Provider, []string{DNSCoreDNS, ProviderNone})
		r.warn(at.key("provider"), "%s is ignored, since it is not coredns or none%s", quote(d.Provider), hint)
		d.Provider = ""
	} else if d.Provider == DNSKubeDNS {
		r.warn(at.key("provider"), "%s", noKubeDNS)
	}
	r.checkZones(at, d)
	dropUnknownKeys(r, at.key("options"), d.Options, "coredns_priority_class_name",
		"coredns_autoscaler_priority_class_name", "kube_dns_priority_class_name",
		"kube_dns_autoscaler_priority_class_name")
	for _, name := range sortedKeys(d.Options) {
		if name == "coredns_priority_class_name" {
			r.checkObjectName(at.key("options").key(name), d.Options[name])
		} else if d.Options[name] != "" {
			r.warn(at.key("options").key(name),
				"has no effect: rke installs neither kube-dns nor an autoscaler; use coredns_priority_class_name")
		}
	}
	p := d.LinearAutoscalerParams
	if min(p.CoresPerReplica, p.NodesPerReplica) < 0 || min(p.Min, p.Max) < 0 || p.Max > 0 && p.Max < p.Min {
		r.fail(at.key("linear_autoscaler_params"), "no number may be negative, and max may not be below min")
	}
	r.checkScheduling(at, d.NodeSelector, d.Tolerations)
	r.checkUpdateStrategy(at, &d.UpdateStrategy, "Recreate")
	r.checkNodeLocal(at.key("nodelocal"), d)
}

func (r *reader) checkNodeLocal(at place, d *DNS) {
	cache := &d.NodeLocal
	if cache.IPAddress != "" && !isIP(cache.IPAddress) {
		r.fail(at.key("ip_address"), "%s is not an IP address such as 169.254.20.10", quote(cache.IPAddress))
	} else if cache.IPAddress != "" && !d.RunsCache() {
		r.warn(at.key("ip_address"), "pods will ask %s for names, "+
			"but with dns.provider none rke installs no cache there; run your own, or remove the key", cache.IPAddress)
	}
	r.checkObjectName(at.key("node_local_dns_priority_class_name"), cache.PriorityClassName)
	r.checkScheduling(at, cache.NodeSelector, nil)
	r.checkUpdateStrategy(at, &cache.UpdateStrategy, "OnDelete")
}

// checkZones takes all that is written into CoreDNS's config file.
func (r *reader) checkZones(at place, d *DNS) {
	r.checkNameservers(at.key("upstreamnameservers"), d.UpstreamNameservers)
	for i, cidr := range d.ReverseCIDRs {
		if _, err := netip.ParsePrefix(cidr); err != nil && !isHostName(cidr) {
			r.fail(at.key("reversecidrs").item(i), "%s is not a range such as 10.0.0.0/8", quote(cidr))
		}
	}
	for _, domain := range sortedKeys(d.StubDomains) {
		here := at.key("stubdomains").key(domain)
		if !isHostName(domain) || len(d.StubDomains[domain]) == 0 {
			r.fail(here, "expected a domain name and a list of its servers")
		}
		r.checkNameservers(here, d.StubDomains[domain])
	}
	for _, name := range sortedKeys(d.Hosts) {
		if !isHostName(name) || !isIP(d.Hosts[name]) {
			r.fail(at.key("hosts").key(name),
				"expected a host name and its IP address, as in `rancher.example.com: 10.0.0.5`")
		}
	}
}

func (r *reader) checkNameservers(at place, servers []string) {
	for i, server := range servers {
		address := strings.TrimPrefix(strings.TrimPrefix(server, "tls://"), "dns://")
		if _, err := netip.ParseAddrPort(address); err != nil && !isIP(address) || strings.Contains(address, "%") {
			r.fail(at.item(i), "%s is not an IP address, with or without a port", quote(server))
		}
	}
}
