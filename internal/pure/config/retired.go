package config

import (
	"reflect"
	"strings"
)

const (
	noBackend    = "the ingress controller answers unknown hosts itself; remove the key"
	noWindows    = "Windows nodes are not supported; remove the key"
	noCRIDockerd = "pods run under containerd, not cri-dockerd; remove the key, and see services.containerd"
	noReader     = "nothing reads it, and nothing in RKE1 did; remove the key"
	noKubeDNS    = "CoreDNS has replaced kube-dns: " + onlyKept + "; use coredns"
	onlyKept     = "rke leaves it running where it already runs, but cannot install or change it"
)

// whyRetired says why a key has no effect and what to use instead. It is "" for a key that takes effect.
func whyRetired(path string) string {
	if service, ok := strings.CutPrefix(path, "services."); ok {
		switch _, key, _ := strings.Cut(service, "."); {
		case key == "image":
			return "images are pinned under system_images"
		case strings.HasPrefix(key, "win_"):
			return noWindows
		}
	}
	if image, ok := strings.CutPrefix(path, "system_images."); ok {
		return whyImageRetired(image)
	}
	switch path {
	case "win_prefix_path":
		return noWindows
	case "enable_cri_dockerd", "cri_dockerd_stream_server_address", "cri_dockerd_stream_server_port":
		return noCRIDockerd
	case "restore":
		return "restore with `rke etcd snapshot-restore --name NAME`"
	case "nodes[].nodeName":
		return "name a node with hostname_override"
	case "nodes[].taints[].timeAdded", "authorization.options", "services.etcd.backup_config.safe_timestamp":
		return noReader
	case "private_registries[].ecr_credential_plugin":
		return "rke fetches no ECR tokens; set `user: AWS` and `password: {from_env: NAME}` " +
			"to the output of `aws ecr get-login-password`, and give the kubelet a credential provider for pods"
	case "services.kube-api.pod_security_policy":
		return "Kubernetes 1.25 removed PodSecurityPolicy; use `pod_security_configuration: restricted`"
	case "network.weave_network_provider":
		return PluginNamed(PluginWeave).Retired
	case "network.aci_network_provider":
		return PluginNamed(PluginACI).Retired
	case "ingress.default_backend", "ingress.default_http_backend_priority_class_name":
		return noBackend
	case "network.calico_network_provider":
		return "Calico's manifests have no cloud setting; remove the key"
	case "cloud_provider.useInstanceMetadataHostname":
		return "rke does not ask the cloud for names; " +
			"set each node's hostname_override to its instance's private DNS name"
	}
	return ""
}

func whyImageRetired(image string) string {
	switch image {
	case "kubernetes":
		return "there is no hyperkube image now; set kubernetes_version, or pin kube_apiserver, " +
			"kube_controller_manager, kube_scheduler, kube_proxy and kubelet"
	case "alpine", "cert_downloader", "kubernetes_services_sidecar":
		return "rke-tools is not used; pin helper, a BusyBox image, instead"
	case "coredns_autoscaler":
		return "no autoscaler runs; `rke up` sizes CoreDNS from dns.linear_autoscaler_params"
	case "kubedns", "dnsmasq", "kubedns_sidecar", "kubedns_autoscaler":
		return "kube-dns is not installed; pin coredns instead"
	case "flannel_cni":
		return "pin cni_plugins instead"
	case "calico_ctl", "calico_flexvol", "canal_flexvol":
		return "Calico's manifests do not use this image; remove the key"
	case "weave_node", "weave_cni":
		return "Weave is not installed; remove the key"
	case "ingress_backend":
		return noBackend
	case "windows_pod_infra_container":
		return noWindows
	}
	if strings.HasPrefix(image, "aci_") {
		return "ACI is not installed; remove the key"
	}
	return ""
}

// checkRetired warns of each key that is set and has no effect. checkImages does so for system_images.
func (r *reader) checkRetired(root place) {
	for _, k := range keysUnder("", reflect.TypeFor[Cluster]()) {
		if why := whyRetired(k.path()); why != "" && k.parent != "system_images" {
			for _, at := range root.all(k.path()) {
				if isSet(at.value) {
					r.warn(at, "has no effect: %s", why)
				}
			}
		}
	}
}

// all gives the written places that a path such as "nodes[].user" stands for.
func (p place) all(path string) []place {
	head, rest, inList := strings.Cut(path, "[].")
	if p = p.at(head); !p.written() {
		return nil
	}
	if !inList {
		return []place{p}
	}
	var places []place
	for i := range p.value.items {
		places = append(places, p.item(i).all(rest)...)
	}
	return places
}

// isSet reports whether a value holds anything but blanks and false.
func isSet(v *value) bool {
	for _, e := range v.entries {
		if isSet(e.value) {
			return true
		}
	}
	on, isBool := parseBool(v.text)
	return len(v.items) > 0 || on || !isBool && v.text != ""
}
