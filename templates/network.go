package templates

import (
	"cmp"
	"strconv"
	"strings"

	"rke/internal/pure/config"
)

// network adapts the plugin's manifests to the cluster. Only a plugin that needs more than adaptNetwork has a case.
func network(m *manifest, in Input) {
	c, plugin := in.Cluster, config.PluginNamed(in.Cluster.Network.Plugin)
	if plugin.Name == "" || plugin.Retired != "" {
		m.fail("network: rke can leave %s running as RKE1 installed it, but cannot install or change it: "+
			"undo the change under `network`", c.Network.Plugin)
		return
	}
	for _, name := range plugin.Manifests {
		m.load(name)
	}
	if plugin.Download != nil {
		m.add(in.Downloads[Network])
	}
	switch plugin.Name {
	case config.PluginDefault, config.PluginFlannel:
		flannel(m, c)
	case config.PluginCanal:
		canal(m, c)
	case config.PluginCalico:
		calico(m, c)
	default:
		m.adaptNetwork(c)
	}
}

// adaptNetwork fills in the placeholders and the images, and applies the keys under `network` to each DaemonSet.
func (m *manifest) adaptNetwork(c *config.Cluster) {
	v4, v6 := splitFamilies(c.Services.KubeController.ClusterCIDR)
	placeholders := strings.NewReplacer(
		"__CLUSTER_CIDR__", c.Services.KubeController.ClusterCIDR,
		"__SERVICE_CIDR__", strings.ReplaceAll(c.Services.KubeAPI.ServiceClusterIPRange, " ", ""),
		"__NODE_PORT_RANGE__", cmp.Or(c.Services.KubeAPI.ServiceNodePortRange, "30000-32767"),
		"__HAS_IPV4__", strconv.FormatBool(v4 != ""),
		"__HAS_IPV6__", strconv.FormatBool(v6 != ""),
		"__MTU__", strconv.Itoa(c.Network.MTU),
	)
	images := c.NetworkImages()
	for _, o := range m.objects {
		replaceStrings(o.Object, placeholders)
		if o.GetKind() == "DaemonSet" {
			m.placeNetwork(o, c.Network)
		} else if o.GetKind() != "Deployment" {
			continue
		}
		m.editPod(o, func(p *pod) {
			for _, container := range p.containers() {
				container.Image = cmp.Or(images[container.Name], container.Image)
			}
		})
	}
}

func (m *manifest) placeNetwork(daemonSet *object, n config.Network) {
	m.setUpdateStrategy(daemonSet, n.UpdateStrategy)
	m.editPod(daemonSet, func(p *pod) {
		p.place(n.NodeSelector, n.Options[config.PluginNamed(n.Plugin).PriorityOption])
	})
}

// replaceStrings changes maps and lists in place.
func replaceStrings(value any, r *strings.Replacer) any {
	switch value := value.(type) {
	case string:
		return r.Replace(value)
	case []any:
		for i, item := range value {
			value[i] = replaceStrings(item, r)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = replaceStrings(item, r)
		}
	}
	return value
}

// splitFamilies splits a list of CIDRs. Either result may be empty.
func splitFamilies(cidrs string) (v4, v6 string) {
	for cidr := range strings.SplitSeq(cidrs, ",") {
		if cidr = strings.TrimSpace(cidr); strings.Contains(cidr, ":") {
			v6 = cidr
		} else {
			v4 = cidr
		}
	}
	return v4, v6
}
