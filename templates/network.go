package templates

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"rke/internal/pure/config"
)

func network(m *manifest, in Input) {
	switch plugin := in.Cluster.Network.Plugin; plugin {
	case config.PluginDefault:
		flannel(m, in.Cluster)
		kubeRouter(m, in.Cluster)
	case config.PluginFlannel:
		flannel(m, in.Cluster)
	case config.PluginCanal:
		canal(m, in)
	case config.PluginCalico:
		calico(m, in)
	case config.PluginNone:
	default:
		m.fail("network: rke can leave %s running as RKE1 installed it, but cannot install or change it: undo the change under `network`", plugin)
	}
}

// families splits a list of CIDRs. Either result may be empty.
func families(cidrs string) (v4, v6 string) {
	for cidr := range strings.SplitSeq(cidrs, ",") {
		if cidr = strings.TrimSpace(cidr); strings.Contains(cidr, ":") {
			v6 = cidr
		} else {
			v4 = cidr
		}
	}
	return v4, v6
}

// overlay holds flannel's options, which Canal has too under a longer prefix.
type overlay struct{ Prefix, Iface, Backend, Port, VNI string }

const vxlanPort = "8472"

func overlayOf(n config.Network) overlay {
	o := overlay{Prefix: "flannel_backend_", Iface: cmp.Or(n.Options["flannel_iface"], n.FlannelNetworkProvider.Iface)}
	if n.Plugin == config.PluginCanal {
		o = overlay{Prefix: "canal_flannel_backend_", Iface: cmp.Or(n.Options["canal_iface"], n.CanalNetworkProvider.Iface)}
	}
	o.Backend = cmp.Or(n.Options[o.Prefix+"type"], "vxlan")
	o.Port = cmp.Or(n.Options[o.Prefix+"port"], vxlanPort)
	o.VNI = cmp.Or(n.Options[o.Prefix+"vni"], "1")
	return o
}

// overhead is how many bytes the backend adds to a packet.
func (o overlay) overhead() (bytes int, known bool) {
	bytes, known = map[string]int{"vxlan": 50, "wireguard": 80, "ipip": 20, "host-gw": 0}[o.Backend]
	return bytes, known
}

// netConf is flanneld's net-conf.json.
func (m *manifest) netConf(c *config.Cluster) string {
	o := overlayOf(c.Network)
	number := func(key, text string, most int) int {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > most {
			m.fail("network.options.%s%s is %q: give a number from 1 to %d", o.Prefix, key, text, most)
		}
		return n
	}
	overhead, known := o.overhead()
	if !known {
		m.fail("network.options.%stype is %q: choose vxlan, host-gw, wireguard or ipip", o.Prefix, o.Backend)
	}
	backend := map[string]any{"Type": o.Backend}
	if o.Backend == "vxlan" {
		backend["Port"], backend["VNI"] = number("port", o.Port, 65535), number("vni", o.VNI, 1<<24-1)
	} else if o.Backend == "wireguard" && o.Port != vxlanPort {
		backend["ListenPort"] = number("port", o.Port, 65535)
	}
	if c.Network.MTU > 0 {
		backend["MTU"] = c.Network.MTU + overhead // network.mtu is the pods'; flannel wants the link's
	}
	conf := map[string]any{"Backend": backend, "EnableIPv4": false}
	v4, v6 := families(c.Services.KubeController.ClusterCIDR)
	if v4 != "" {
		conf["Network"], conf["EnableIPv4"] = v4, true
	}
	if v6 != "" {
		conf["IPv6Network"], conf["EnableIPv6"] = v6, true
	}
	return m.indented(conf)
}

func (m *manifest) indented(value any) string {
	text, err := json.MarshalIndent(value, "", "  ")
	m.check(err)
	return string(text) + "\n"
}

func flannel(m *manifest, c *config.Cluster) {
	m.load("flannel")
	delegate := map[string]any{"forceAddress": true, "hairpinMode": true, "isDefaultGateway": true}
	if c.Network.MTU > 0 {
		delegate["mtu"] = c.Network.MTU
	}
	settings := map[string]string{
		"net-conf.json": m.netConf(c),
		"cni-conf.json": m.indented(map[string]any{"name": "cbr0", "cniVersion": "0.3.1", "plugins": []map[string]any{
			{"type": "flannel", "delegate": delegate},
			{"type": "portmap", "capabilities": map[string]bool{"portMappings": true}},
		}}),
	}
	m.set(m.find("ConfigMap", "kube-flannel-cfg"), settings, "data")
	daemonSet := m.find("DaemonSet", "kube-flannel")
	m.rollDaemonSet(daemonSet, c.Network.UpdateStrategy)
	m.editPod(daemonSet, func(p *pod) {
		p.place(c.Network.NodeSelector, c.Network.Options["kube_flannel_priority_class_name"])
		p.restartOn(settings)
		p.container("install-plugins").Image = c.Images().CNIPlugins
		daemon := p.container("kube-flannel")
		daemon.Image = c.Images().Flannel
		daemon.Args = append(daemon.Args, "--iface="+cmp.Or(literal(overlayOf(c.Network).Iface), "$(NODE_IP)"))
	})
}

func kubeRouter(m *manifest, c *config.Cluster) {
	m.load("kube-router")
	v4, v6 := families(c.Services.KubeController.ClusterCIDR)
	daemonSet := m.find("DaemonSet", "kube-router")
	m.rollDaemonSet(daemonSet, c.Network.UpdateStrategy)
	m.editPod(daemonSet, func(p *pod) {
		p.place(c.Network.NodeSelector, c.Network.Options["kube_flannel_priority_class_name"])
		router := p.container("kube-router")
		router.Image = c.Images().KubeRouter
		router.Args = append(router.Args, flags(map[string]string{
			"enable-ipv4":              strconv.FormatBool(v4 != ""),
			"enable-ipv6":              strconv.FormatBool(v6 != ""),
			"service-cluster-ip-range": strings.ReplaceAll(c.Services.KubeAPI.ServiceClusterIPRange, " ", ""),
			"service-node-port-range":  cmp.Or(c.Services.KubeAPI.ServiceNodePortRange, "30000-32767"),
		})...)
	})
}
