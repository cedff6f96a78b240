package config

// keyNotes says in a line what a key does, for the schema and the manual. A key whose name says it all has none.
// The keys that every service shares are under "services.*".
func keyNotes() map[string]string {
	const kept = " A running cluster keeps its own."
	const fixedRange = "; two ranges for dual stack. Cannot change."
	return map[string]string{
		"cluster_name":       "Names the kubeconfig's entries. Default `local`.",
		"kubernetes_version": "`v1.34.9`, `1.34` or RKE1's form. Default `" + DefaultKubernetes + "`." + kept,
		"api_endpoint": "Host or host:port of a load balancer for the API, " +
			"used in the kubeconfig and the certificate.",
		"api_virtual_ip":        "An IPv4 address that [floats among the control plane hosts](api-address.md).",
		"expose_metrics":        "Lets Prometheus [find and scrape](monitoring.md) etcd and the Kubernetes components.",
		"prefix_path":           "Goes before the hosts' `/etc/kubernetes` and `/var/lib` paths. Cannot change.",
		"ssh_key_path":          "For each node and the bastion, unless it has its own key.",
		"ssh_cert_path":         "For each node and the bastion that uses the cluster's key.",
		"ssh_agent_auth":        "Turns the agent on for every node and the bastion.",
		"ssh_host_key_checking": "Default `accept-new`, or `strict` where `~/.ssh/config` says so.",
		"addons":                "Manifests, as text.",
		"addons_include":        "Manifests, as files or URLs.",
		"addon_job_timeout":     "Seconds to wait for an add-on, if more than 300.",
		"rotate_encryption_key": "Makes `up` rotate the encryption key.",
		"rotate_certificates":   "Makes `up` rotate certificates.",

		"nodes[].address":           "Where SSH connects. Required.",
		"nodes[].port":              "Default: what `~/.ssh/config` says, else 22.",
		"nodes[].user":              "Must be allowed to use Docker. Default: what `~/.ssh/config` says.",
		"nodes[].internal_address":  "Carries traffic inside the cluster. Default: `address`.",
		"nodes[].hostname_override": "The node's name, lower-cased. Default: `address`.",
		"nodes[].role":              "Required.",
		"nodes[].docker_socket":     "Default `" + defaultDockerSocket + "`.",

		"nodes[].kubelet": "Laid over `services.kubelet`, [for this node](kubelet.md#one-node).",

		"charts[].name":      "The name of [the release](charts.md). Required.",
		"charts[].namespace": "Default `default`. It is created if need be.",
		"charts[].chart":     "A directory, an archive, an `oci://` reference, or a name in `repo`. Required.",
		"charts[].repo":      "The URL of a chart repository.",
		"charts[].version":   "One exact version. Required unless the chart is local.",
		"charts[].user": "For `repo` or the registry. " +
			"Default for a registry: `private_registries`, then Helm's and Docker's logins.",
		"charts[].plain_http":   "Speaks HTTP to the chart's registry.",
		"charts[].values":       "Laid over `values_files`.",
		"charts[].values_files": "A later file wins.",
		"charts[].timeout": "For each hook, and for the pods. " +
			"Default `5m`, or `addon_job_timeout` if that is longer.",
		"charts[].bootstrap": "The next chart [does not wait](charts.md#a-network-or-a-cloud-controller) " +
			"for this one's pods.",

		"services.kubeproxy.enabled": "Default `true`. " +
			"Turn it off for a network that [replaces kube-proxy](charts.md#cilium).",
		"ingress.gateway_api": "Has Traefik serve [the Gateway API](ingress.md#the-gateway-api).",

		"files[].path":    "Where [the file](files.md) lies on the hosts. Required.",
		"files[].content": "Kept byte for byte, up to 1 MiB. Required.",
		"files[].mode":    "Default `0600`. The owner is root.",
		"files[].roles":   "Hosts with any of these get the file. Without `roles` and `nodes`, all do.",
		"files[].nodes":   "Names or addresses of further hosts that get it.",

		"services.etcd.path": "Cannot change.",
		"services.kube-api.secrets_encryption_config.enabled": "Only false decrypts." + kept,

		"bastion_host.ignore_proxy_env_vars": "Always so: traffic to the cluster never uses a proxy.",
		"private_registries[].url":           "host[:port][/path]. Default `docker.io`.",
		"private_registries[].is_default":    "Takes every image that is not pinned from this registry.",
		"system_images.etcd":                 "The tag must name the version.",
		"system_images.helper":               "A BusyBox image.",
		"system_images.nginx_proxy":          "A plain nginx image.",
		"system_images.ingress":              "ingress-nginx's controller.",
		"authentication.strategy":            "`x509`, with `webhook` after a vertical bar if wanted.",
		"authentication.sans":                "More names and addresses for the API's certificate.",
		"authentication.webhook.config_file": "The file's content.",
		"authorization.mode":                 "Default `rbac`.",
		"certificates.single_ca":             "Keeps etcd under `kube-ca`, as RKE1 did.",

		"services.*.extra_args":       "Flags, without dashes. Each replaces a default of the same name.",
		"services.*.extra_args_array": "Flags to repeat, each with a list.",
		"services.*.extra_binds":      "`/host/path:/container/path[:options]`.",
		"services.*.extra_env":        "`NAME=value`.",
		"services.etcd.uid":           "Counts only together with `gid`.",
		"services.etcd.snapshot":      "Scheduled snapshots. Default true.",
		"services.etcd.creation":      "Time between snapshots, without `backup_config`. Default `12h`.",
		"services.etcd.retention":     "How long they are kept, without `backup_config`. Default `72h`.",
		"services.etcd.external_urls": "Needs `ca_cert`, `cert`, `key` and `path`, and no node with the etcd role.",

		"services.etcd.backup_config.enabled": "As in RKE1, false counts only if `interval_hours` or " +
			"`retention` is left out.",
		"services.etcd.backup_config.interval_hours": "Default 12.",
		"services.etcd.backup_config.retention":      "Intervals for which a snapshot is kept. Default 6.",
		"services.etcd.backup_config.timeout":        "Seconds. Default 300.",
		"services.etcd.backup_config.encrypt_to": "age or SSH public keys, one of which is needed to " +
			"[open a snapshot](backups.md#encryption).",

		"services.kube-api.service_cluster_ip_range":   "Default `" + defaultServiceCIDR + "`" + fixedRange,
		"services.kube-api.service_node_port_range":    "Default `30000-32767`.",
		"services.kube-api.pod_security_configuration": "Default `privileged`.",
		"services.kube-api.open_health_checks": "Lets a [load balancer](api-address.md#with-a-load-balancer) " +
			"ask `/readyz`, `/livez` and `/healthz` without a login.",
		"services.kube-api.audit_log": "On, at level Metadata, unless `enabled` is false.",

		"services.kube-controller.cluster_cidr":             "Default `" + defaultClusterCIDR + "`" + fixedRange,
		"services.kube-controller.service_cluster_ip_range": "Follows `kube-api`'s; a different one draws a warning.",

		"services.kubelet.config":         "Any field of a [KubeletConfiguration](kubelet.md).",
		"services.kubelet.cluster_domain": "Default `" + defaultClusterDomain + "`." + kept,
		"services.kubelet.cluster_dns_server": "Default: the tenth address of the service range. " +
			"Cannot change.",
		"services.kubelet.infra_container_image": "Beats `system_images.pod_infra_container`.",
		"services.kubelet.volume_tools": "Uses the larger kubelet image, " +
			"which has the tools for CIFS, Ceph and making file systems.",
		"services.kubelet.generate_serving_certificate": "Always so. With custom certificates it has to be signed.",

		"services.containerd.root":      "Where the pods' images and containers are stored.",
		"services.containerd.extra_env": "`NAME=value`, such as a proxy for pulls.",

		"cloud_provider.name": "`external`, `external-aws` or `harvester`. " +
			"In-tree providers are refused.",
		"cloud_provider.customCloudProvider": "The content of the cloud config file.",

		"upgrade_strategy.max_unavailable_worker":       "A count or a percentage. Default `10%`.",
		"upgrade_strategy.max_unavailable_controlplane": "Default 1.",
		"upgrade_strategy.soak_time": "How long each node must stay healthy after its kubelet or runtime restarted, " +
			"before the next one's turn, such as `2m`. Default 0.",

		"network.plugin": "Default `flannel-policy`: flannel, with NetworkPolicy enforced. " +
			"Cannot change, except between that and `flannel`. `weave` and `aci` are only kept where they run.",
		"network.options": "RKE1's interface, backend and priority class keys, and `calico_iface`; " +
			"any other draws a warning.",
		"network.mtu":      "The pods' MTU.",
		"network.manifest": "A local copy of the Canal or Calico manifest, in place of the download.",

		"dns.provider":                 "Default `coredns`." + kept + " `kube-dns` is only kept where it runs.",
		"dns.hosts":                    "Names and the IP addresses that pods get for them.",
		"dns.options":                  "`coredns_priority_class_name`.",
		"dns.linear_autoscaler_params": "Sizes CoreDNS on each `rke up`; no autoscaler runs.",
		"dns.nodelocal.ip_address": "Turns on a DNS cache on each node. " +
			"With provider `none`, pods ask this address and the cache is yours to run.",

		"ingress.provider":     "Default `traefik`." + kept + " `nginx` is retired upstream.",
		"ingress.manifest":     "A local copy of the ingress-nginx manifest, in place of the download.",
		"ingress.network_mode": "Default `hostPort`.",
		"ingress.options": "ingress-nginx's ConfigMap. Traefik gets the sizes, timeouts and forwarding options; " +
			"one that [restricts access](ingress.md#access-rules) is an error, and any other draws a warning.",
		"ingress.extra_args":  "Flags of the controller in use. Host ports and probes follow those that move a port.",
		"monitoring.provider": "Default `metrics-server`." + kept,
		"monitoring.options":  "Flags of metrics-server.",
	}
}

// keyChoices gives the values to offer for a key that has few.
func keyChoices() map[string][]string {
	return map[string][]string{
		"nodes[].role":            {RoleControlPlane, RoleEtcd, RoleWorker},
		"files[].roles":           {RoleControlPlane, RoleEtcd, RoleWorker},
		"nodes[].taints[].effect": {"NoSchedule", "PreferNoSchedule", "NoExecute"},
		"ssh_host_key_checking":   {HostKeyStrict, HostKeyAcceptNew, HostKeyOff},
		"authorization.mode":      {AuthorizationRBAC, AuthorizationNone},
		"network.plugin":          pluginNames(NetworkPlugin.isOffered),
		"dns.provider":            {DNSCoreDNS, ProviderNone},
		"ingress.provider":        {IngressTraefik, IngressNginx, ProviderNone},
		"ingress.network_mode":    {NetworkModeHostPort, NetworkModeHostNetwork, NetworkModeNone},
		"monitoring.provider":     {MonitoringMetricsServer, ProviderNone},

		"services.kube-api.pod_security_configuration": {
			PodSecurityPrivileged, PodSecurityBaseline, PodSecurityRestricted,
		},
	}
}

// sharedPath is the key's path, with * for the service if every service has the key.
func (k key) sharedPath() string {
	if len(k.index) > 1 { // promoted from Service
		return "services.*." + k.key
	}
	return k.path()
}
