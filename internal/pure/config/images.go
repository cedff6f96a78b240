package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// Images names every image but etcd's and the network plugin's: see EtcdImage and NetworkImages.
type Images struct {
	Helper, APIServer, ControllerManager, Scheduler, KubeProxy, Kubelet, Pause, APIProxy string
	CoreDNS, NodeLocalDNS, MetricsServer, Traefik, IngressNginx, IngressWebhook          string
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
	v, pins, kubelet := c.Version(), c.SystemImages, c.Services.Kubelet
	tags := releaseOf(v)
	k8s := func(pin, name, tag string) string { return c.image(pin, "registry.k8s.io/"+name+":"+tag) }
	return Images{
		Helper:            c.HelperImage(),
		APIServer:         k8s(pins.KubeAPIServer, "kube-apiserver", v.String()),
		ControllerManager: k8s(pins.KubeControllerManager, "kube-controller-manager", v.String()),
		Scheduler:         k8s(pins.KubeScheduler, "kube-scheduler", v.String()),
		KubeProxy:         k8s(pins.KubeProxy, "kube-proxy", v.String()),
		Kubelet:           c.image(pins.Kubelet, "ghcr.io/siderolabs/kubelet:"+kubeletTag(v, kubelet.VolumeTools)),
		Pause:             k8s(cmp.Or(kubelet.InfraContainerImage, pins.PodInfraContainer), "pause", "3.10.2"),
		APIProxy:          c.image(pins.NginxProxy, "docker.io/library/nginx:1.30.4-alpine"),
		CoreDNS:           k8s(pins.CoreDNS, "coredns/coredns", "v1.14.7"),
		NodeLocalDNS:      k8s(pins.NodeLocal, "dns/k8s-dns-node-cache", "1.26.8"),
		MetricsServer:     k8s(pins.MetricsServer, "metrics-server/metrics-server", tags.metricsServer),
		Traefik:           c.image(pins.Traefik, "docker.io/library/traefik:v3.7.11"),
		IngressNginx:      k8s(pins.Ingress, "ingress-nginx/controller", tags.ingressNginx),
		IngressWebhook:    k8s(pins.IngressWebhook, "ingress-nginx/kube-webhook-certgen", "v1.6.9"),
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
	return Mirrored(c.DefaultRegistry(), upstream)
}

// DefaultRegistry is the URL of the private registry that has is_default, or "".
func (c *Cluster) DefaultRegistry() string {
	for _, r := range c.PrivateRegistries {
		if r.IsDefault {
			return r.URL
		}
	}
	return ""
}

// Mirrored gives an image, spelt in full, the name that it has in a registry, which may be "" for none.
func Mirrored(registry, image string) string {
	if registry == "" || strings.HasPrefix(image, registry+"/") {
		return image
	}
	_, path, _ := strings.Cut(image, "/")
	return registry + "/" + path
}

// ImageList gives every image that a resolved Cluster needs, sorted.
func (c *Cluster) ImageList() []string {
	i := c.Images()
	list := []string{i.Helper, i.APIServer, i.ControllerManager, i.Scheduler, i.Kubelet, i.APIProxy}
	if c.Services.KubeProxy.Runs() {
		list = append(list, i.KubeProxy)
	}
	list = append(list, c.AddonImages()...)
	if !c.ExternalEtcd() {
		list = append(list, c.EtcdImage(c.EtcdVersion()))
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// AddonImages gives the images that a resolved Cluster's pods pull, sorted.
func (c *Cluster) AddonImages() []string {
	i := c.Images()
	list := slices.AppendSeq([]string{i.Pause}, maps.Values(c.NetworkImages()))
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
