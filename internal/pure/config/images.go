package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// Images names every image but etcd's, which changes in steps: see EtcdImage.
type Images struct {
	Helper, APIServer, ControllerManager, Scheduler, KubeProxy, Kubelet, Pause, APIProxy string
	Flannel, CNIPlugins, KubeRouter, CoreDNS, NodeLocalDNS, MetricsServer, Traefik       string
	CalicoNode, CalicoCNI, CalicoControllers, CanalFlannel, IngressNginx, IngressWebhook string
}

// Version is the Kubernetes version of a resolved Cluster, and otherwise the one that a new cluster would get.
func (c *Cluster) Version() Version {
	v, hasPatch, ok := parseLoosely(c.KubernetesVersion)
	if !ok {
		v, hasPatch, _ = parseLoosely(DefaultKubernetes)
	}
	if newest, known := newestPatch(v); known && !hasPatch {
		return newest
	}
	return v
}

// Images gives the images of a resolved Cluster, with pins and the default registry applied.
func (c *Cluster) Images() Images {
	v, pins := c.Version(), c.SystemImages
	if c.Network.Plugin == PluginCanal {
		pins.CalicoNode, pins.CalicoCNI, pins.CalicoControllers = pins.CanalNode, pins.CanalCNI, pins.CanalControllers
	}
	calico := CalicoFor(v)
	return Images{
		Helper:            c.HelperImage(),
		APIServer:         c.image(pins.KubeAPIServer, "registry.k8s.io/kube-apiserver:"+v.String()),
		ControllerManager: c.image(pins.KubeControllerManager, "registry.k8s.io/kube-controller-manager:"+v.String()),
		Scheduler:         c.image(pins.KubeScheduler, "registry.k8s.io/kube-scheduler:"+v.String()),
		KubeProxy:         c.image(pins.KubeProxy, "registry.k8s.io/kube-proxy:"+v.String()),
		Kubelet:           c.image(pins.Kubelet, "ghcr.io/siderolabs/kubelet:"+kubeletTag(v, c.Services.Kubelet.VolumeTools)),
		Pause:             c.image(cmp.Or(c.Services.Kubelet.InfraContainerImage, pins.PodInfraContainer), "registry.k8s.io/pause:3.10.2"),
		APIProxy:          c.image(pins.NginxProxy, "docker.io/library/nginx:1.30.4-alpine"),
		Flannel:           c.image(pins.Flannel, "ghcr.io/flannel-io/flannel:v0.28.11"),
		CNIPlugins:        c.image(pins.CNIPlugins, "docker.io/rancher/hardened-cni-plugins:v1.9.1-build20260819"),
		KubeRouter:        c.image(pins.KubeRouter, "docker.io/cloudnativelabs/kube-router:v2.11.1"),
		CoreDNS:           c.image(pins.CoreDNS, "registry.k8s.io/coredns/coredns:v1.14.7"),
		NodeLocalDNS:      c.image(pins.NodeLocal, "registry.k8s.io/dns/k8s-dns-node-cache:1.26.8"),
		MetricsServer:     c.image(pins.MetricsServer, "registry.k8s.io/metrics-server/metrics-server:"+metricsServerTag(v)),
		Traefik:           c.image(pins.Traefik, "docker.io/library/traefik:v3.7.11"),
		CalicoNode:        c.image(pins.CalicoNode, "quay.io/calico/node:"+calico),
		CalicoCNI:         c.image(pins.CalicoCNI, "quay.io/calico/cni:"+calico),
		CalicoControllers: c.image(pins.CalicoControllers, "quay.io/calico/kube-controllers:"+calico),
		CanalFlannel:      c.image(pins.CanalFlannel, "ghcr.io/flannel-io/flannel:v0.28.11"),
		IngressNginx:      c.image(pins.Ingress, "registry.k8s.io/ingress-nginx/controller:"+ingressNginxTag(v)),
		IngressWebhook:    c.image(pins.IngressWebhook, "registry.k8s.io/ingress-nginx/kube-webhook-certgen:v1.6.9"),
	}
}

// kubeletTag follows the image's naming: the bare tag is the fat variant up to 1.30 and the slim one after.
// Up to 1.30 we always take the bare tag, since only the later patches have a -slim one.
func kubeletTag(v Version, volumeTools bool) string {
	if volumeTools && v.Minor >= 31 {
		return v.String() + "-fat"
	}
	return v.String()
}

// CalicoFor is the release of Calico and Canal that goes with a Kubernetes version.
func CalicoFor(v Version) string {
	if v.Minor >= 34 {
		return "v3.32.1"
	}
	return "v3.31.7"
}

func metricsServerTag(v Version) string {
	switch {
	case v.Minor >= 34:
		return "v0.9.0"
	case v.Minor >= 31:
		return "v0.8.1"
	default:
		return "v0.7.2"
	}
}

func ingressNginxTag(v Version) string {
	switch {
	case v.Minor >= 31:
		return "v1.15.1"
	case v.Minor == 30:
		return "v1.14.5"
	default:
		return "v1.13.9"
	}
}

// HelperImage is the image of short-lived helper containers. It does not depend on the version.
func (c *Cluster) HelperImage() string {
	return c.image(c.SystemImages.Helper, "docker.io/library/busybox:1.37.0")
}

// EtcdVersion is the etcd that a resolved Cluster should end up with.
func (c *Cluster) EtcdVersion() Version {
	if v, ok := TagVersion(c.SystemImages.Etcd); ok {
		return v
	}
	return EtcdFor(c.Version())
}

// EtcdImage is the image of one etcd version. A pin serves only the version in its tag.
func (c *Cluster) EtcdImage(v Version) string {
	if pinned, ok := TagVersion(c.SystemImages.Etcd); ok && pinned == v {
		return c.SystemImages.Etcd
	}
	return c.image("", "quay.io/coreos/etcd:"+v.String())
}

// TagVersion reads a version from the tag of an image.
func TagVersion(image string) (Version, bool) {
	ref, err := reference.Parse(image)
	tagged, ok := ref.(reference.Tagged)
	if err != nil || !ok {
		return Version{}, false
	}
	v, err := ParseVersion(tagged.Tag())
	return v, err == nil
}

// image is the pin as it was written, or else the upstream name, whose host gives way to the default registry.
func (c *Cluster) image(pin, upstream string) string {
	if pin != "" {
		return pin
	}
	for _, r := range c.PrivateRegistries {
		if r.IsDefault {
			_, path, _ := strings.Cut(upstream, "/")
			return r.URL + "/" + path
		}
	}
	return upstream
}

// ImageList gives every image that a resolved Cluster needs, sorted.
func (c *Cluster) ImageList() []string {
	i := c.Images()
	list := append(c.AddonImages(), i.Helper, i.APIServer, i.ControllerManager, i.Scheduler, i.KubeProxy, i.Kubelet, i.APIProxy)
	if !c.ExternalEtcd() {
		list = append(list, c.EtcdImage(c.EtcdVersion()))
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// AddonImages gives the images that a resolved Cluster's pods pull, sorted.
func (c *Cluster) AddonImages() []string {
	i := c.Images()
	list := []string{i.Pause}
	switch c.Network.Plugin {
	case PluginDefault:
		list = append(list, i.Flannel, i.CNIPlugins, i.KubeRouter)
	case PluginFlannel:
		list = append(list, i.Flannel, i.CNIPlugins)
	case PluginCanal:
		list = append(list, i.CalicoNode, i.CalicoCNI, i.CalicoControllers, i.CanalFlannel)
	case PluginCalico:
		list = append(list, i.CalicoNode, i.CalicoCNI, i.CalicoControllers)
	}
	if c.DNS.Provider == DNSCoreDNS {
		list = append(list, i.CoreDNS)
	}
	if c.DNS.RunsCache() {
		list = append(list, i.NodeLocalDNS)
	}
	if c.Monitoring.Provider == MonitoringMetricsServer {
		list = append(list, i.MetricsServer)
	}
	switch c.Ingress.Provider {
	case IngressTraefik:
		list = append(list, i.Traefik)
	case IngressNginx:
		list = append(list, i.IngressNginx, i.IngressWebhook)
	}
	slices.Sort(list)
	return slices.Compact(list)
}
