package config

import "strings"

// Class is the most that an edit of a key does to a running cluster.
type Class string

// The classes, from the mildest.
const (
	Live          Class = "live"
	Restarts      Class = "restarts a component"
	ReplacesPods  Class = "restarts a node's pods"
	CannotChange  Class = "cannot change"
	classNotKnown Class = ""
)

// keyClasses gives a block's class to each key in it that has none of its own.
// The planner's tests hold each class against the steps that an edit of the key leads to.
var keyClasses = map[Class][]string{
	Live: {
		"cluster_name", "ssh_key_path", "ssh_cert_path", "ssh_agent_auth", "ssh_host_key_checking", "bastion_host",
		"ignore_docker_version", "nodes[]", "upgrade_strategy", "network", "dns", "ingress",
		"monitoring", "addons", "addons_include", "addon_job_timeout", "system_images", "charts", "charts[]",
		"services.kube-controller.service_cluster_ip_range", "services.kubelet.extra_args.cgroup-driver",
		"services.kubelet.generate_serving_certificate",
	},
	Restarts: {
		"kubernetes_version", "api_endpoint", "nodes[].address", "nodes[].internal_address", "private_registries[]",
		"authentication", "authorization", "services", "cloud_provider", "rotate_encryption_key",
		"certificates", "rotate_certificates", "dns.nodelocal.ip_address", "network.enable_br_netfilter",
		"files[]", "nodes[].kubelet", "api_virtual_ip", "expose_metrics",
		"system_images.etcd", "system_images.kube_apiserver", "system_images.kube_controller_manager",
		"system_images.kube_scheduler", "system_images.kube_proxy", "system_images.kubelet",
		"system_images.nginx_proxy", "system_images.pod_infra_container",
	},
	ReplacesPods: {
		"nodes[].hostname_override", "nodes[].role", "services.containerd.root",
		"services.kubelet.extra_args.root-dir",
		"services.kubelet.extra_args.cgroup-root", "services.kubelet.extra_args.cgroups-per-qos",
		"services.kubelet.config.cgroupRoot", "services.kubelet.config.cgroupsPerQOS",
	},
	CannotChange: {
		"prefix_path", "network.plugin", "services.etcd.path", "services.kube-api.service_cluster_ip_range",
		"services.kube-controller.cluster_cidr", "services.kubelet.cluster_dns_server",
		"services.etcd.extra_args.data-dir", "services.etcd.extra_args.wal-dir",
		"services.kube-api.extra_args.etcd-prefix", "services.kube-api.extra_args.service-cluster-ip-range",
		"services.kube-controller.extra_args.cluster-cidr",
	},
}

// ClassOf takes a key such as "nodes[].role", or a flag such as "services.kubelet.extra_args.root-dir".
func ClassOf(path string) Class {
	class, longest := classNotKnown, 0
	for c, blocks := range keyClasses {
		for _, block := range blocks {
			if len(block) > longest && strings.HasPrefix(path+".", block+".") {
				class, longest = c, len(block)
			}
		}
	}
	if whyRetired(path) != "" {
		return Live
	}
	return class
}
