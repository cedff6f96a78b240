package templates

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"rke/internal/pure/config"
)

func calico(m *manifest, c *config.Cluster) {
	calicoCommon(m, c)
	settings := m.find("ConfigMap", "calico-config")
	m.set(settings, strconv.Itoa(c.Network.MTU), "data", "veth_mtu") // 0 makes Calico detect it
	detection := "kubernetes-internal-ip"
	if iface := c.Network.Options["calico_iface"]; iface != "" {
		detection = "interface=" + iface
	}
	v4, v6 := splitFamilies(c.Services.KubeController.ClusterCIDR)
	if v6 != "" {
		const ipam = `"type": "calico-ipam"`
		m.editCNI(settings, ipam, fmt.Sprintf(`%s, "assign_ipv4": "%t", "assign_ipv6": "true"`, ipam, v4 != ""))
	}
	m.calicoNode(c, "calico-node", settings, func(p *pod) {
		node := p.container("calico-node")
		if v4 != "" {
			setEnv(node, env("CALICO_IPV4POOL_CIDR", v4), env("IP_AUTODETECTION_METHOD", detection))
		} else {
			setEnv(node, env("IP", "none"), env("CALICO_ROUTER_ID", "hash"))
		}
		if v6 != "" {
			method := cmp.Or(strings.TrimPrefix(detection, "kubernetes-internal-ip"), "first-found")
			setEnv(node, env("CALICO_IPV6POOL_CIDR", v6), env("CALICO_IPV6POOL_NAT_OUTGOING", "true"),
				env("IP6", "autodetect"), env("IP6_AUTODETECTION_METHOD", method), env("FELIX_IPV6SUPPORT", "true"))
		}
	})
}

func canal(m *manifest, c *config.Cluster) {
	calicoCommon(m, c)
	overlay, settings := c.Network.Flannel(), m.find("ConfigMap", "canal-config")
	overhead, _ := overheadOf(overlay.Backend)
	m.set(settings, m.netConf(c), "data", "net-conf.json")
	m.set(settings, overlay.Iface, "data", "canal_iface")
	// Calico cannot detect flannel's overhead.
	m.set(settings, strconv.Itoa(cmp.Or(c.Network.MTU, 1500-overhead)), "data", "veth_mtu")
	m.calicoNode(c, "canal", settings, func(p *pod) {
		flannel := p.container("kube-flannel")
		flannel.Image = c.NetworkImages()["kube-flannel"]
		if overlay.Iface == "" {
			hostIP := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}}
			setEnv(flannel, corev1.EnvVar{Name: "FLANNELD_IFACE", ValueFrom: hostIP})
		}
	})
}

func calicoCommon(m *manifest, c *config.Cluster) {
	if c.Version().Minor < 31 { // their validation rules use functions that came with 1.31
		isPolicyCRD := func(o *object) bool { return strings.HasSuffix(o.GetName(), ".policy.networking.k8s.io") }
		m.objects = slices.DeleteFunc(m.objects, isPolicyCRD)
	}
	m.editPod(m.find("Deployment", "calico-kube-controllers"), func(p *pod) {
		p.place(nil, c.Network.Options["calico_kube_controllers_priority_class_name"])
		p.container("calico-kube-controllers").Image = c.NetworkImages()["calico-kube-controllers"]
		controlPlane := corev1.Toleration{Key: controlPlaneTaint, Operator: corev1.TolerationOpExists}
		p.Tolerations = append(replicaTolerations(c, nil), controlPlane)
		if len(c.Network.Tolerations) > 0 {
			p.Tolerations = tolerationsOf(c.Network.Tolerations)
		}
	})
}

func (m *manifest) calicoNode(c *config.Cluster, name string, settings *object, edit func(*pod)) {
	daemonSet, images := m.find("DaemonSet", name), c.NetworkImages()
	m.placeNetwork(daemonSet, c.Network)
	m.editPod(daemonSet, func(p *pod) {
		p.restartOn(settings.Object["data"])
		for _, container := range p.containers() {
			if strings.Contains(container.Image, "/calico/cni:") {
				container.Image = images["install-cni"]
			} else if strings.Contains(container.Image, "/calico/node:") {
				container.Image = images["calico-node"]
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
