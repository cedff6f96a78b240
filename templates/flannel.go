package templates

import (
	"cmp"
	"encoding/json"
	"strconv"

	"rke/internal/pure/config"
)

// overheadOf is how many bytes a backend of flannel adds to a packet.
func overheadOf(backend string) (bytes int, known bool) {
	bytes, known = map[string]int{"vxlan": 50, "wireguard": 80, "ipip": 20, "host-gw": 0}[backend]
	return bytes, known
}

// netConf is flanneld's net-conf.json.
func (m *manifest) netConf(c *config.Cluster) string {
	o := c.Network.Flannel()
	number := func(key, text string, most int) int {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > most {
			m.fail("network.options.%s%s is %q: give a number from 1 to %d", o.Prefix, key, text, most)
		}
		return n
	}
	overhead, known := overheadOf(o.Backend)
	if !known {
		m.fail("network.options.%stype is %q: choose vxlan, host-gw, wireguard or ipip", o.Prefix, o.Backend)
	}
	backend := map[string]any{"Type": o.Backend}
	if o.Backend == "vxlan" {
		backend["Port"], backend["VNI"] = number("port", o.Port, 65535), number("vni", o.VNI, 1<<24-1)
	} else if o.Backend == "wireguard" && o.Port != config.VXLANPort {
		backend["ListenPort"] = number("port", o.Port, 65535)
	}
	if c.Network.MTU > 0 {
		backend["MTU"] = c.Network.MTU + overhead // network.mtu is the pods'; flannel wants the link's
	}
	conf := map[string]any{"Backend": backend, "EnableIPv4": false}
	v4, v6 := splitFamilies(c.Services.KubeController.ClusterCIDR)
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
	m.adaptNetwork(c)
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
	m.editPod(m.find("DaemonSet", "kube-flannel"), func(p *pod) {
		p.restartOn(settings)
		daemon := p.container("kube-flannel")
		daemon.Args = append(daemon.Args, "--iface="+cmp.Or(escapeDollars(c.Network.Flannel().Iface), "$(NODE_IP)"))
	})
}
