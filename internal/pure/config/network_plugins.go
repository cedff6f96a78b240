package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"rke/internal/pure/machine"
)

// The names of the network plugins that other code asks for.
const (
	PluginDefault = "flannel-policy" // flannel, with kube-router enforcing NetworkPolicy
	PluginFlannel = "flannel"
	PluginCanal   = "canal"
	PluginCalico  = "calico"
	PluginWeave   = "weave"
	PluginACI     = "aci"
	PluginNone    = "none"
)

// NetworkPlugin is all that the checks, the list of images, preflight and the templates know of a network plugin.
type NetworkPlugin struct {
	Name string
	// Retired says why the plugin is only kept where it runs.
	Retired string
	// Family is shared by plugins that can replace each other on a live cluster.
	Family string

	// Manifests are files in templates/manifests, without .yaml. Package templates lists their placeholders.
	Manifests []string
	// Download names a manifest that is not ours. network.manifest stands in for it.
	Download func(kubernetes Version) (url, sha256 string)
	// Images gives each container's image, by the container's name.
	Images func(*Cluster) map[string]string

	// PriorityOption is the key of network.options that has the priority class of its DaemonSets.
	PriorityOption string
	// Options are its other keys there. A key's ending, such as _iface or _port, chooses its check.
	Options []string

	// Port is what it uses between hosts. With RunsFlannel, flannel's options say that.
	Port machine.Port
	// Interfaces are the prefixes of the network interfaces that it makes.
	Interfaces []string

	RunsFlannel, NeedsBrNetfilter, SingleStack bool
}

// networkPlugins is in the order in which messages offer them. A new plugin needs an entry here and its manifest.
var networkPlugins = []NetworkPlugin{
	flannelPlugin(PluginDefault, true),
	flannelPlugin(PluginFlannel, false),
	{
		Name:     PluginCanal,
		Download: calicoManifest("canal.yaml"),
		Images: func(c *Cluster) map[string]string {
			pins := c.SystemImages
			images := c.calicoImages(pins.CanalNode, pins.CanalCNI, pins.CanalControllers)
			images["kube-flannel"] = c.image(pins.CanalFlannel, flannelImage)
			return images
		},
		PriorityOption: "canal_priority_class_name",
		Options: []string{
			"canal_iface", "canal_flannel_backend_type", "canal_flannel_backend_port", "canal_flannel_backend_vni",
			"calico_kube_controllers_priority_class_name",
		},
		Interfaces:  []string{"cali", "flannel"},
		RunsFlannel: true, NeedsBrNetfilter: true, SingleStack: true,
	},
	{
		Name:     PluginCalico,
		Download: calicoManifest("calico.yaml"),
		Images: func(c *Cluster) map[string]string {
			pins := c.SystemImages
			return c.calicoImages(pins.CalicoNode, pins.CalicoCNI, pins.CalicoControllers)
		},
		PriorityOption: "calico_node_priority_class_name",
		Options:        []string{"calico_iface", "calico_kube_controllers_priority_class_name"},
		Port:           machine.Port{Number: 179},
		Interfaces:     []string{"cali", "tunl", "vxlan", "wireguard.cali", "wg-v6.cali"},
	},
	{Name: PluginNone, Interfaces: []string{"cilium", "lxc"}}, // what users most often install themselves
	{
		Name: PluginWeave,
		Retired: "Weave Net is no longer maintained: " + onlyKept +
			"; for a new cluster leave network.plugin out, or use canal or calico",
		Interfaces: []string{"weave"},
	},
	{
		Name: PluginACI,
		Retired: "Cisco ACI needs its vendor's installer: " + onlyKept +
			"; for a new cluster use `plugin: none` and list Cisco's manifests in addons_include",
	},
}

const flannelImage = "ghcr.io/flannel-io/flannel:v0.28.11"

func flannelPlugin(name string, withPolicy bool) NetworkPlugin {
	plugin := NetworkPlugin{
		Name: name, Family: PluginFlannel, Manifests: []string{"flannel"},
		Images: func(c *Cluster) map[string]string {
			const cniPlugins = "docker.io/rancher/hardened-cni-plugins:v1.9.1-build20260819"
			pins := c.SystemImages
			images := map[string]string{
				"kube-flannel":    c.image(pins.Flannel, flannelImage),
				"install-plugins": c.image(pins.CNIPlugins, cniPlugins),
			}
			if withPolicy {
				images["kube-router"] = c.image(pins.KubeRouter, "docker.io/cloudnativelabs/kube-router:v2.11.1")
			}
			return images
		},
		PriorityOption: "kube_flannel_priority_class_name",
		Options: []string{
			"flannel_iface", "flannel_backend_type", "flannel_backend_port", "flannel_backend_vni",
		},
		Interfaces:  []string{"flannel"},
		RunsFlannel: true, NeedsBrNetfilter: true,
	}
	if withPolicy {
		plugin.Manifests = append(plugin.Manifests, "kube-router")
	}
	return plugin
}

func calicoManifest(file string) func(Version) (url, sha256 string) {
	return func(kubernetes Version) (string, string) {
		calico := releaseOf(kubernetes).calico
		const repository = "https://raw.githubusercontent.com/projectcalico/calico/"
		return repository + calico.tag + "/manifests/" + file, calico.sha256[file]
	}
}

func (c *Cluster) calicoImages(nodePin, cniPin, controllersPin string) map[string]string {
	tag := CalicoFor(c.Version())
	return map[string]string{
		"calico-node":             c.image(nodePin, "quay.io/calico/node:"+tag),
		"install-cni":             c.image(cniPin, "quay.io/calico/cni:"+tag),
		"calico-kube-controllers": c.image(controllersPin, "quay.io/calico/kube-controllers:"+tag),
	}
}

// PluginNamed describes a network plugin. An unknown name gives the zero value.
func PluginNamed(name string) NetworkPlugin {
	for _, plugin := range networkPlugins {
		if plugin.Name == name {
			return plugin
		}
	}
	return NetworkPlugin{}
}

func pluginNames(wanted func(NetworkPlugin) bool) (names []string) {
	for _, plugin := range networkPlugins {
		if wanted(plugin) {
			names = append(names, plugin.Name)
		}
	}
	return names
}

func (p NetworkPlugin) isRetired() bool { return p.Retired != "" }

func (p NetworkPlugin) isOffered() bool { return p.Retired == "" }

func (p NetworkPlugin) isDownloaded() bool { return p.Download != nil }

func canSwitchPlugin(from, to string) bool {
	family := PluginNamed(from).Family
	return from == to || family != "" && family == PluginNamed(to).Family
}

// NetworkImages gives the images of a resolved Cluster's network plugin, by container name.
func (c *Cluster) NetworkImages() map[string]string {
	if images := PluginNamed(c.Network.Plugin).Images; images != nil {
		return images(c)
	}
	return nil
}

// IsPodInterface reports whether any pod network, kube-proxy or the DNS cache makes interfaces of this name.
func IsPodInterface(name string) bool {
	matches := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	makesIt := func(p NetworkPlugin) bool { return slices.ContainsFunc(p.Interfaces, matches) }
	return slices.ContainsFunc([]string{"cni", "veth", "kube-", "nodelocaldns"}, matches) ||
		slices.ContainsFunc(networkPlugins, makesIt)
}

// VXLANPort is flannel's default.
const VXLANPort = "8472"

// Flannel holds flannel's options, with their defaults.
type Flannel struct {
	// Prefix begins the backend's keys in network.options. Canal has a longer one.
	Prefix                    string
	Iface, Backend, Port, VNI string
}

// Flannel reads the options of flannel, alone or as a part of Canal.
func (n Network) Flannel() Flannel {
	prefix, iface := "flannel_backend_", cmp.Or(n.Options["flannel_iface"], n.FlannelNetworkProvider.Iface)
	if n.Plugin == PluginCanal {
		prefix, iface = "canal_"+prefix, cmp.Or(n.Options["canal_iface"], n.CanalNetworkProvider.Iface)
	}
	return Flannel{
		Prefix:  prefix,
		Iface:   iface,
		Backend: cmp.Or(n.Options[prefix+"type"], "vxlan"),
		Port:    cmp.Or(n.Options[prefix+"port"], VXLANPort),
		VNI:     cmp.Or(n.Options[prefix+"vni"], "1"),
	}
}

// Port is what the pod network uses between hosts, or zero if that is not known.
func (n Network) Port() machine.Port {
	plugin := PluginNamed(n.Plugin)
	switch {
	case plugin.RunsFlannel:
		flannel := n.Flannel()
		if number, err := strconv.Atoi(flannel.Port); err == nil && flannel.Backend == "vxlan" {
			return machine.Port{Number: number, UDP: true}
		}
	case !plugin.isDownloaded() || n.Manifest == "": // the user's manifest may choose another
		return plugin.Port
	}
	return machine.Port{}
}
