package config

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Resolve gives a copy in which each pinned setting that the file leaves out is what runs, or else the default.
// It refuses what a live cluster cannot change, and what the outcome cannot run. A zero running means a new cluster.
func (c *Cluster) Resolve(running Pinned) (*Cluster, error) {
	var r reader
	resolved := c.resolve(&r, place{}, running)
	var errs []error
	for _, problem := range r.report().Errors {
		errs = append(errs, errors.New(problem.Message))
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return resolved, nil
}

func (c *Cluster) resolve(r *reader, root place, running Pinned) *Cluster {
	resolved, err := c.WithPinned(running)
	if err != nil {
		r.fail(root.key("kubernetes_version"), "%v", err)
		return nil
	}
	r.checkUnchanged(root, resolved.Pinned(), running)
	r.checkFlags(root, resolved)
	r.checkFlannelInterface(root, resolved)
	r.checkIngressProvider(root.key("ingress"), resolved.Ingress)
	r.checkGatewayAPI(root.at("ingress.gateway_api"), resolved)
	r.checkWithoutKubeProxy(root.at("services.kubeproxy"), resolved)
	r.checkPinnedVersions(root.key("system_images"), resolved)
	r.checkPodRangeSize(root, resolved)
	r.checkResolvedAPIAddress(root, resolved)
	if !r.faultyNodes {
		checkLayout(root.key("nodes"), resolved, r.fail)
	}

	// A cluster that already runs with one of these cannot be rid of it.
	isNew := running.ClusterCIDR == ""
	pods := parseRanges(resolved.Services.KubeController.ClusterCIDR)
	services := parseRanges(resolved.Services.KubeAPI.ServiceClusterIPRange)
	checkOverlap(root, pods, services, r.failIf(isNew))
	checkDNSInRange(root, resolved, services, r.failIf(isNew || running.DNSProvider == ProviderNone))
	r.checkAddresses(root, resolved, r.failIf(isNew))
	checkKubeletPaths(root, resolved, r.failIf(isNew))
	if secrets := c.Services.KubeAPI.SecretsEncryptionConfig; isNew && secrets.Implied && secrets.CustomConfig != nil {
		r.checkEncryption(root.at("services.kube-api.secrets_encryption_config.custom_config"), secrets.CustomConfig)
	}
	return resolved
}

// WithPinned is Resolve without its checks, for a file that describes what already runs.
func (c *Cluster) WithPinned(running Pinned) (*Cluster, error) {
	asked := c.Pinned()
	if asked.PrefixPath == "/" { // as in RKE1, this lets the hosts' system choose
		asked.PrefixPath = ""
	}
	version, err := resolveVersion(asked.KubernetesVersion, running.KubernetesVersion)
	if err != nil {
		return nil, err
	}
	p := Pinned{
		KubernetesVersion:  version.String(),
		NetworkPlugin:      cmp.Or(asked.NetworkPlugin, running.NetworkPlugin, PluginDefault),
		DNSProvider:        cmp.Or(asked.DNSProvider, running.DNSProvider, DNSCoreDNS),
		MonitoringProvider: cmp.Or(asked.MonitoringProvider, running.MonitoringProvider, MonitoringMetricsServer),
		IngressProvider:    cmp.Or(asked.IngressProvider, running.IngressProvider, IngressTraefik),
		ClusterCIDR:        cmp.Or(asked.ClusterCIDR, running.ClusterCIDR, defaultClusterCIDR),
		ServiceCIDR:        cmp.Or(asked.ServiceCIDR, running.ServiceCIDR, defaultServiceCIDR),
		ClusterDomain:      cmp.Or(asked.ClusterDomain, running.ClusterDomain, defaultClusterDomain),
		PrefixPath:         cmp.Or(asked.PrefixPath, running.PrefixPath, "/"),
	}
	p.ClusterDNS = cmp.Or(asked.ClusterDNS, running.ClusterDNS, dnsAddressIn(p.ServiceCIDR))

	resolved := *c
	resolved.Nodes = slices.Clone(c.Nodes)
	resolved.setPinned(p)
	return &resolved, nil
}

// checkPinnedVersions keeps a pin from getting round the rules of upgrades, which go by kubernetes_version.
// A tag that names no Kubernetes release is the operator's own numbering.
func (r *reader) checkPinnedVersions(at place, c *Cluster) {
	images := c.SystemImages
	pins := map[string]string{
		"kube_apiserver": images.KubeAPIServer, "kube_controller_manager": images.KubeControllerManager,
		"kube_scheduler": images.KubeScheduler, "kube_proxy": images.KubeProxy, "kubelet": images.Kubelet,
	}
	for _, key := range sortedKeys(pins) {
		tag, _ := TagVersion(pins[key])
		if _, isRelease := newestPatch(tag); isRelease && !tag.sameMinor(c.Version()) {
			r.fail(at.key(key), "its tag says Kubernetes 1.%d, and the cluster is to run %s; "+
				"change it together with kubernetes_version, one minor at a time",
				tag.Minor, c.Version())
		}
	}
}

func resolveVersion(asked, running string) (Version, error) {
	text := cmp.Or(asked, running, DefaultKubernetes)
	v, hasPatch, ok := parseLoosely(text)
	if !ok {
		return Version{}, errors.New(notAVersion(text))
	}
	newest, supported := newestPatch(v)
	if !supported {
		return Version{}, errors.New(unsupported(v))
	}
	if hasPatch {
		return v, nil
	}
	if now, err := ParseVersion(running); err == nil && now.sameMinor(v) {
		return now, nil
	}
	return newest, nil
}

func notAVersion(text string) string {
	return fmt.Sprintf("%s is not a version such as %s or 1.34; `rke config --list-version --all` lists them",
		quote(text), DefaultKubernetes)
}

func unsupported(v Version) string {
	all := SupportedVersions()
	oldest, newest := all[0], all[len(all)-1]
	advice := "choose one of those, or get a newer rke"
	if v.Compare(oldest) < 0 {
		advice = fmt.Sprintf("for a new cluster choose one of those; bring a running one to 1.%d with RKE1 first%s",
			oldest.Minor, stepsUnderRKE1(v, oldest))
	}
	return fmt.Sprintf("Kubernetes %d.%d is not supported, only 1.%d to 1.%d are; %s",
		v.Major, v.Minor, oldest.Minor, newest.Minor, advice)
}

// stepsUnderRKE1 pairs each minor on the way with a line of RKE1 that offers it.
func stepsUnderRKE1(from, to Version) string {
	var steps []string
	for minor := from.Minor + 1; from.Major == to.Major && minor <= to.Minor; minor++ {
		line := "an older RKE1"
		switch {
		case minor >= 27:
			line = "RKE v1.5"
		case minor >= 23:
			line = "RKE v1.4"
		case minor >= 19:
			line = "RKE v1.3"
		}
		steps = append(steps, fmt.Sprintf("1.%d (%s)", minor, line))
	}
	if len(steps) == 0 {
		return ""
	}
	return ", by one `rke up` for each of " + strings.Join(steps, ", ") +
		". RKE1's `rke config --list-version --all` has the full names"
}

func (r *reader) checkUnchanged(root place, p, running Pinned) {
	fixed := func(key, was, now string, same bool, why string) {
		if was != "" && !same {
			r.fail(root.at(key), "cannot change from %s to %s on a live cluster: %s. Set it back or leave it out; "+
				"to change it, build a new cluster", was, now, why)
		}
	}
	fixed("network.plugin", running.NetworkPlugin, p.NetworkPlugin,
		canSwitchPlugin(running.NetworkPlugin, p.NetworkPlugin),
		"pods on the two networks could not reach each other")
	fixed("services.kube-controller.cluster_cidr", running.ClusterCIDR, p.ClusterCIDR,
		sameRanges(p.ClusterCIDR, running.ClusterCIDR), "each node keeps the pod range that it was given")
	fixed("services.kube-api.service_cluster_ip_range", running.ServiceCIDR, p.ServiceCIDR,
		sameRanges(p.ServiceCIDR, running.ServiceCIDR), "each Service keeps its address")
	fixed("services.kubelet.cluster_dns_server", running.ClusterDNS, p.ClusterDNS,
		p.ClusterDNS == running.ClusterDNS || p.DNSProvider == ProviderNone || running.DNSProvider == ProviderNone,
		"the DNS Service and every running pod keep the old address")
	fixed("prefix_path", running.PrefixPath, p.PrefixPath,
		path.Clean(p.PrefixPath) == path.Clean(running.PrefixPath), "etcd's data and the keys are under the old path")

	if why := PluginNamed(p.NetworkPlugin).Retired; why != "" && running.NetworkPlugin == "" {
		r.fail(root.at("network.plugin"), "%s", why)
	}
	if p.DNSProvider == DNSKubeDNS && running.DNSProvider != DNSKubeDNS {
		r.fail(root.at("dns.provider"), "%s", noKubeDNS)
	}
}
