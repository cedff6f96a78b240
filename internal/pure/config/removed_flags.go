package config

import (
	"fmt"
	"slices"
	"strings"
)

// removal lists names that stop a component from starting, from one minor on.
type removal struct {
	minor   int    // 0: before any supported release
	service string // "": every Kubernetes component
	within  string // the flag whose value holds the names, or "" if they are flags
	names   string // separated by white space; a final * matches any ending
}

func removals() []removal {
	const plugins = "enable-admission-plugins"
	list := []removal{
		{0, "", "", "logtostderr"},
		{0, "kube-api", "", "insecure-port kubelet-https service-account-api-audiences enable-swagger-ui"},
		{0, "kube-api", plugins, "PodSecurityPolicy PodPreset Initializers"},
		{0, "kube-controller", "", "pod-eviction-timeout experimental-cluster-signing-duration"},
		{0, "kubelet", "", "allow-privileged network-plugin container-runtime image-pull-progress-deadline dynamic-config-dir"},
		{30, "kubelet", "", "azure-container-registry-config"},
		{30, "kube-api", plugins, "SecurityContextDeny"},
		{31, "kube-api", "", "cloud-provider-gce-lb-src-cidrs cloud-provider-gce-l7lb-src-cidrs"},
		{31, "kube-api", plugins, "PersistentVolumeLabel"},
		{31, "kube-controller", "", "horizontal-pod-autoscaler-upscale-delay horizontal-pod-autoscaler-downscale-delay " +
			"volume-host-cidr-denylist volume-host-allow-local-loopback cloud-provider-gce-lb-src-cidrs"},
		{31, "kubelet", "", "keep-terminated-pod-volumes iptables-masquerade-bit iptables-drop-bit"},
		{31, "kubeproxy", "", "proxy-port-range"},
		{33, "kube-api", "", "cloud-provider cloud-config"},
		{34, "kubelet", "", "cloud-config register-schedulable"},
		{35, "kubelet", "", "pod-infra-container-image"},
		{37, "kube-controller", "", "concurrent-service-syncs"},
		{37, "kubelet", "", "containerd containerd-namespace application-metrics-count-limit boot-id-file container-hints " +
			"enable-load-reader event-storage-age-limit event-storage-event-limit global-housekeeping-interval " +
			"log-cadvisor-usage machine-id-file storage-driver-*"},
		{6, "etcd", "", "enable-v2 experimental-enable-v2v3 proxy proxy-*"},
		{7, "etcd", "", "discovery discovery-proxy experimental-*"},
	}
	// The API server also refuses to turn off a plugin that it does not know.
	for _, rm := range list {
		if rm.within == plugins {
			rm.within = "disable-admission-plugins"
			list = append(list, rm)
		}
	}
	return append(list, removedGates()...)
}

// values gives all that extra_args and extra_args_array set a flag to.
func (s Service) values(flag string) []string {
	if v, ok := s.ExtraArgs[flag]; ok {
		return append([]string{v}, s.ExtraArgsArray[flag]...)
	}
	return s.ExtraArgsArray[flag]
}

// uses gives the removed names that a service sets.
func (rm removal) uses(s *Service) []string {
	used := append(sortedKeys(s.ExtraArgs), sortedKeys(s.ExtraArgsArray)...)
	if rm.within != "" {
		used = strings.FieldsFunc(strings.Join(s.values(rm.within), ","), func(c rune) bool { return strings.ContainsRune(",= ", c) })
	}
	removed := strings.Fields(rm.names)
	return slices.DeleteFunc(used, func(name string) bool {
		return !slices.ContainsFunc(removed, func(pattern string) bool {
			start, open := strings.CutSuffix(pattern, "*")
			return name == pattern || open && strings.HasPrefix(name, start)
		})
	})
}

// checkFlags finds what the chosen version has removed. Until that is known it can only warn.
func (r *reader) checkFlags(at place, c *Cluster) {
	_, _, known := parseLoosely(c.KubernetesVersion)
	services := c.Services.byKey()
	for _, rm := range removals() {
		minor, release := c.Version().Minor, fmt.Sprintf("Kubernetes 1.%d", rm.minor)
		if rm.service == "etcd" {
			minor, release = c.EtcdVersion().Minor, fmt.Sprintf("etcd 3.%d", rm.minor)
		} else if rm.minor == 0 {
			release = "before Kubernetes 1.28"
		}
		if minor < rm.minor || rm.service == "etcd" && c.ExternalEtcd() {
			continue
		}
		report := r.warn
		if known || rm.minor == 0 {
			report = r.fail
		}
		for _, key := range sortedKeys(services) {
			if key != rm.service && (rm.service != "" || key == "etcd") {
				continue
			}
			for _, name := range rm.uses(services[key]) {
				report(rm.place(at.key(key), services[key], name), "%s is gone since %s, and the component refuses to start with it; delete it", printable(name), release)
			}
		}
	}
}

func (rm removal) place(service place, s *Service, name string) place {
	if rm.within != "" {
		name = rm.within
	}
	if _, ok := s.ExtraArgs[name]; ok {
		return service.key("extra_args").key(name)
	}
	return service.key("extra_args_array").key(name)
}
