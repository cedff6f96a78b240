package templates

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"rke/internal/pure/config"
)

// Settings gives, as a JSON object, the settings of the network, dns or ingress add-on that differ from their
// defaults. So RKE1's record of a cluster.yml has the fingerprint of that file. Images do not count, and a setting
// that may hold a secret appears only as its digest.
func Settings(c *config.Cluster, name string) string {
	blocks := config.Cluster{Network: c.Network, DNS: c.DNS, Ingress: c.Ingress}
	defaults, public := settingsOf(new(config.Cluster), name), settingsOf(blocks.Redacted(), name)
	stored := map[string]json.RawMessage{}
	for key, value := range settingsOf(c, name) {
		if !bytes.Equal(value, public[key]) {
			stored[key] = concealed(value)
		} else if !bytes.Equal(value, defaults[key]) {
			stored[key] = value
		}
	}
	return string(toJSON(stored))
}

// HasSettings reports whether an add-on's settings are still those of the fingerprint. It compares key by key, so
// a later rke can add a setting, or stop counting one, without replacing what was kept.
func HasSettings(c *config.Cluster, name, fingerprint string) bool {
	var stored map[string]json.RawMessage
	if json.Unmarshal([]byte(fingerprint), &stored) != nil {
		return hasFormat1Digest(c, name, fingerprint)
	}
	defaults := settingsOf(new(config.Cluster), name)
	for key, value := range settingsOf(c, name) {
		kept, isSet := stored[key]
		if !isSet {
			kept = defaults[key]
		}
		if !bytes.Equal(kept, value) && !bytes.Equal(kept, concealed(value)) {
			return false
		}
	}
	return true
}

func concealed(value json.RawMessage) json.RawMessage { return toJSON("digest:" + Digest(value)) }

func toJSON(value any) json.RawMessage {
	text, _ := json.Marshal(value) // the reader lets in nothing that JSON cannot hold
	return text
}

// settingsOf spells each setting in one way, whether it is left out or has its default. State files hold the result:
// never rename a key or change a value's form.
func settingsOf(c *config.Cluster, name string) map[string]json.RawMessage {
	var settings map[string]any
	switch name {
	case Network:
		settings = networkSettings(c.Network)
	case DNS:
		settings = dnsSettings(c.DNS)
	case Ingress:
		settings = ingressSettings(c.Ingress)
	}
	encoded := map[string]json.RawMessage{}
	for key, value := range settings {
		encoded[key] = toJSON(value)
	}
	return encoded
}

func networkSettings(n config.Network) map[string]any {
	flannel := n.Flannel()
	return map[string]any{
		"plugin":               n.Plugin,
		"flannel_iface":        flannel.Iface,
		"flannel_backend_type": flannel.Backend,
		"flannel_backend_port": flannel.Port,
		"flannel_backend_vni":  flannel.VNI,
		"calico_iface":         n.Options["calico_iface"],
		"priority_classes":     priorityClasses(n.Options),
		"mtu":                  n.MTU,
		"manifest":             n.Manifest,
		"node_selector":        merged(n.NodeSelector),
		"tolerations":          tolerationsOf(n.Tolerations),
		"update_strategy":      strategy(n.UpdateStrategy, 1, 0),
	}
}

func dnsSettings(d config.DNS) map[string]any {
	return map[string]any{
		"provider":                 d.Provider,
		"upstreamnameservers":      strings.Join(d.UpstreamNameservers, " "),
		"reversecidrs":             strings.Join(d.ReverseCIDRs, " "),
		"stubdomains":              maps.Collect(maps.All(d.StubDomains)),
		"hosts":                    merged(d.Hosts),
		"priority_classes":         priorityClasses(d.Options),
		"node_selector":            merged(d.NodeSelector),
		"tolerations":              tolerationsOf(d.Tolerations),
		"linear_autoscaler_params": d.LinearAutoscalerParams,
		"update_strategy":          dnsStrategy(d.UpdateStrategy),
	}
}

func ingressSettings(i config.Ingress) map[string]any {
	extra, stock := new(manifest).extrasOf(i), nginxArgs(nil, nil)
	isStock := func(arg string) bool { return slices.Contains(stock, arg) }
	return map[string]any{
		"provider":              i.Provider,
		"manifest":              i.Manifest,
		"network_mode":          cmp.Or(i.NetworkMode, config.NetworkModeHostPort),
		"http_port":             cmp.Or(i.HTTPPort, 80),
		"https_port":            cmp.Or(i.HTTPSPort, 443),
		"default_ingress_class": isDefaultClass(i),
		"options":               merged(i.Options),
		"extra_args":            slices.DeleteFunc(nginxArgs(nil, i.ExtraArgs), isStock),
		"node_selector":         merged(i.NodeSelector),
		"dns_policy":            i.DNSPolicy,
		"tolerations":           tolerationsOf(i.Tolerations),
		"update_strategy":       strategy(i.UpdateStrategy, 1, 0),
		"extra_envs":            extra.Env,
		"extra_volumes":         extra.Volumes,
		"extra_volume_mounts":   extra.Mounts,
		"priority_class":        i.PriorityClassName,
	}
}

func priorityClasses(options map[string]string) map[string]string {
	classes := map[string]string{}
	for key, class := range options {
		if class != "" && strings.HasSuffix(key, "_priority_class_name") {
			classes[key] = class
		}
	}
	return classes
}

// dnsStrategy is nil for our default and for RKE1's two, of CoreDNS and of kube-dns.
func dnsStrategy(chosen *config.UpdateStrategy) map[string]any {
	s := strategy(chosen, 1, 0)
	if digest := Digest(s); digest == Digest(strategy(nil, 1, 0)) || digest == Digest(strategy(nil, 0, "10%")) {
		return nil
	}
	return s
}
