package templates

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"rke/internal/pure/config"
)

func calico(m *manifest, in Input) {
	c := in.Cluster
	calicoCommon(m, in)
	settings := m.find("ConfigMap", "calico-config")
	m.set(settings, strconv.Itoa(c.Network.MTU), "data", "veth_mtu") // 0 makes Calico detect it
	detection := "kubernetes-internal-ip"
	if iface := c.Network.Options["calico_iface"]; iface != "" {
		detection = "interface=" + iface
	}
	v4, v6 := families(c.Services.KubeController.ClusterCIDR)
	if v6 != "" {
		m.editCNI(settings, `"type": "calico-ipam"`, `"type": "calico-ipam", "assign_ipv4": "`+strconv.FormatBool(v4 != "")+`", "assign_ipv6": "true"`)
	}
	m.calicoNode(c, "calico-node", "calico_node_priority_class_name", settings, func(p *pod) {
		node := p.container("calico-node")
		if v4 != "" {
			setEnv(node, env("CALICO_IPV4POOL_CIDR", v4), env("IP_AUTODETECTION_METHOD", detection))
		} else {
			setEnv(node, env("IP", "none"), env("CALICO_ROUTER_ID", "hash"))
		}
		if v6 != "" {
			setEnv(node, env("CALICO_IPV6POOL_CIDR", v6), env("CALICO_IPV6POOL_NAT_OUTGOING", "true"), env("IP6", "autodetect"),
				env("IP6_AUTODETECTION_METHOD", cmp.Or(strings.TrimPrefix(detection, "kubernetes-internal-ip"), "first-found")),
				env("FELIX_IPV6SUPPORT", "true"))
		}
	})
}

func canal(m *manifest, in Input) {
	c := in.Cluster
	calicoCommon(m, in)
	overlay, settings := overlayOf(c.Network), m.find("ConfigMap", "canal-config")
	overhead, _ := overlay.overhead()
	m.set(settings, m.netConf(c), "data", "net-conf.json")
	m.set(settings, overlay.Iface, "data", "canal_iface")
	m.set(settings, strconv.Itoa(cmp.Or(c.Network.MTU, 1500-overhead)), "data", "veth_mtu") // Calico cannot detect flannel's overhead
	m.calicoNode(c, "canal", "canal_priority_class_name", settings, func(p *pod) {
		flannel := p.container("kube-flannel")
		flannel.Image = c.Images().CanalFlannel
		if overlay.Iface == "" {
			setEnv(flannel, corev1.EnvVar{Name: "FLANNELD_IFACE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}}})
		}
	})
}

func calicoCommon(m *manifest, in Input) {
	c := in.Cluster
	m.add(in.Downloads[Network])
	if c.Version().Minor < 31 { // their validation rules use functions that came with 1.31
		m.objects = slices.DeleteFunc(m.objects, func(o *object) bool { return strings.HasSuffix(o.GetName(), ".policy.networking.k8s.io") })
	}
	m.editPod(m.find("Deployment", "calico-kube-controllers"), func(p *pod) {
		p.place(nil, c.Network.Options["calico_kube_controllers_priority_class_name"])
		p.container("calico-kube-controllers").Image = c.Images().CalicoControllers
		p.Tolerations = append(replicaTolerations(c, nil), corev1.Toleration{Key: "node-role.kubernetes.io/controlplane", Operator: corev1.TolerationOpExists})
		if len(c.Network.Tolerations) > 0 {
			p.Tolerations = tolerationsOf(c.Network.Tolerations)
		}
	})
}

func (m *manifest) calicoNode(c *config.Cluster, name, priorityOption string, settings *object, edit func(*pod)) {
	daemonSet := m.find("DaemonSet", name)
	m.rollDaemonSet(daemonSet, c.Network.UpdateStrategy)
	m.editPod(daemonSet, func(p *pod) {
		p.place(c.Network.NodeSelector, c.Network.Options[priorityOption])
		p.restartOn(settings.Object["data"])
		for _, container := range p.containers() {
			if strings.Contains(container.Image, "/calico/cni:") {
				container.Image = c.Images().CalicoCNI
			} else if strings.Contains(container.Image, "/calico/node:") {
				container.Image = c.Images().CalicoNode
			}
		}
		edit(p)
	})
}

// editCNI works on the text, which holds placeholders and so is not JSON yet.
func (m *manifest) editCNI(settings *object, old, replacement string) {
	text, _, _ := unstructured.NestedString(settings.Object, "data", "cni_network_config")
	if !strings.Contains(text, old) {
		m.fail("the CNI configuration in the manifest has no %s", old)
	}
	m.set(settings, strings.Replace(text, old, replacement, 1), "data", "cni_network_config")
}
