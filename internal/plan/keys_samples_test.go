package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"rke/internal/pure/config"
	"rke/pki"
)

// A sample is an edit of one key. What else the file needs for it to mean anything is in with, as keys and values.
type sample struct {
	value string
	with  []string
}

// sampledNode is the host whose keys are edited, unless a test says otherwise.
const sampledNode = "n1"

// samples has one for each key that takes effect, or for a block whose keys are only handed on to Kubernetes.
func samples(keys pki.Bundle) map[string]sample {
	all := map[string]sample{}
	for _, part := range []map[string]sample{
		clusterSamples(), imageSamples(), etcdSamples(keys), serviceSamples(), addonSamples(),
	} {
		maps.Copy(all, part)
	}
	return all
}

func to(value string, with ...string) sample { return sample{value, with} }

func clusterSamples() map[string]sample {
	bastion := []string{"bastion_host.address", "bastion.test", "bastion_host.user", "u"}
	registry := []string{"private_registries", "[{url: registry.test, user: u, password: p}]"}
	taint := []string{sampledNode + ".taints", "[{key: a, value: b, effect: PreferNoSchedule}]"}
	webhook := []string{"authentication.strategy", "x509|webhook"}
	external := []string{"cloud_provider.name", "external"}
	// The scheduler reads this file.
	file := func(recipients string) []string {
		return []string{
			"files", "[{path: /etc/a.yml, content: a" + recipients + "}]",
			"services.scheduler.extra_args.config", "/etc/a.yml",
		}
	}
	return map[string]sample{
		"files[].path":    to("/etc/a.yml", append(file(""), "files", "[{path: /etc/b.yml, content: a}]")...),
		"files[].content": to("b", file("")...),
		"files[].mode":    to(`"0644"`, file("")...),
		"files[].roles":   to("[controlplane]", file(", nodes: [n2]")...),
		"files[].nodes":   to("[n1]", file(", nodes: [n2]")...),

		"nodes[].kubelet.config": to("{maxPods: 9}"), "nodes[].kubelet.extra_args": to("{v: 5}"),
		"nodes[].kubelet.extra_binds": to("['/a:/b']"), "nodes[].kubelet.extra_env": to("[A=b]"),

		"cluster_name": to("shop"), "kubernetes_version": to("v1.34.9"), "api_endpoint": to("api.test"),
		"api_virtual_ip": to("192.0.2.100"), "expose_metrics": to("true"),
		"prefix_path": to("/opt/rke"), "ssh_key_path": to("/key"), "ssh_cert_path": to("/cert"),
		"ssh_agent_auth": to("true"), "ssh_host_key_checking": to("strict"), "ignore_docker_version": to("true"),

		// The addresses get their last number from the host.
		"nodes[].address": to("203.0.113."), "nodes[].internal_address": to("198.51.100."),
		"nodes[].hostname_override": to("renamed"), "nodes[].role": to("[etcd, controlplane]"),
		"nodes[].port": to("2222"), "nodes[].user": to("other"), "nodes[].docker_socket": to("/run/other.sock"),
		"nodes[].ssh_key": to("key"), "nodes[].ssh_key_path": to("/key"), "nodes[].ssh_agent_auth": to("true"),
		"nodes[].ssh_cert": to("cert"), "nodes[].ssh_cert_path": to("/cert"), "nodes[].labels": to("{zone: a}"),
		"nodes[].taints[].key": to("c", taint...), "nodes[].taints[].value": to("c", taint...),
		"nodes[].taints[].effect": to("NoSchedule", taint...),

		"bastion_host.address": to("other.test", bastion...), "bastion_host.port": to("2222", bastion...),
		"bastion_host.user": to("other", bastion...), "bastion_host.ssh_agent_auth": to("true", bastion...),
		"bastion_host.ssh_key": to("key", bastion...), "bastion_host.ssh_key_path": to("/key", bastion...),
		"bastion_host.ssh_cert": to("cert", bastion...), "bastion_host.ssh_cert_path": to("/cert", bastion...),
		"bastion_host.ignore_proxy_env_vars": to("true", bastion...),

		"private_registries[].url": to("other.test", registry...), "private_registries[].user": to("v", registry...),
		"private_registries[].password":   to("q", registry...),
		"private_registries[].is_default": to("true", registry...),

		"authentication.strategy": to("x509|webhook"), "authentication.sans": to("[api.test]"),
		"authentication.webhook.config_file":   to(`"{kind: Config, clusters: [{name: hook}]}"`, webhook...),
		"authentication.webhook.cache_timeout": to("9s", webhook...),
		"authorization.mode":                   to("none"),
		"certificates.single_ca":               to("false", "certificates.single_ca", "true"),

		"cloud_provider.name":                   to("external"),
		"cloud_provider.awsCloudProvider":       to("{global: {zone: a}}", external...),
		"cloud_provider.azureCloudProvider":     to("{tenantId: a}", external...),
		"cloud_provider.openstackCloudProvider": to("{global: {region: a}}", external...),
		"cloud_provider.vsphereCloudProvider":   to("{global: {user: a}}", external...),
		"cloud_provider.harvesterCloudProvider": to("{cloud_config: a}", external...),
		"cloud_provider.customCloudProvider":    to("a", external...),

		"upgrade_strategy.max_unavailable_worker": to("2"), "upgrade_strategy.max_unavailable_controlplane": to("2"),
		"upgrade_strategy.soak_time": to("2m"), "upgrade_strategy.drain": to("true"),
		"upgrade_strategy.node_drain_input.force":             to("true"),
		"upgrade_strategy.node_drain_input.ignore_daemonsets": to("false"),
		"upgrade_strategy.node_drain_input.delete_local_data": to("true"),
		"upgrade_strategy.node_drain_input.grace_period":      to("5"),
		"upgrade_strategy.node_drain_input.timeout":           to("50"),

		"rotate_encryption_key":              to("true", "services.kube-api.secrets_encryption_config.enabled", "true"),
		"rotate_certificates.cacertificates": to("true"), "rotate_certificates.services": to("[kubelet]"),
	}
}

func imageSamples() map[string]sample {
	v, _ := config.ParseVersion(firstVersion)
	all := map[string]sample{"system_images.etcd": to("registry.test/etcd:" + config.EtcdFor(v).String())}
	for _, image := range []string{
		"kube_apiserver", "kube_controller_manager", "kube_scheduler", "kube_proxy", "kubelet", "helper", "nginx_proxy",
		"pod_infra_container", "coredns", "nodelocal", "metrics_server", "flannel", "cni_plugins", "kube_router",
		"calico_node", "calico_cni", "calico_controllers", "canal_node", "canal_cni", "canal_controllers",
		"canal_flannel", "traefik", "ingress", "ingress_webhook",
	} {
		all["system_images."+image] = to("registry.test/" + image + ":" + firstVersion)
	}
	return all
}

func etcdSamples(keys pki.Bundle) map[string]sample {
	const backup, s3 = "backup_config.", "backup_config.s3backupconfig."
	scheduled := []string{"services.etcd.backup_config", "{interval_hours: 6}"}
	bucket := []string{
		"services.etcd.backup_config.s3backupconfig",
		"{bucket_name: shop, endpoint: s3.test, access_key: a, secret_key: b}",
	}
	ca, cert, key := strconv.Quote(keys.Etcd.Signer.Cert), keys.Admin.Cert, keys.Admin.Key
	external := []string{
		"services.etcd.external_urls", "['https://" + externalEtcd + ":2379']", "services.etcd.path", "/shop",
		"services.etcd.ca_cert", ca, "services.etcd.cert", strconv.Quote(cert), "services.etcd.key", strconv.Quote(key),
	}
	return under("services.etcd.", map[string]sample{
		"uid": to("52035", "services.etcd.gid", "52034"), "gid": to("52035", "services.etcd.uid", "52034"),
		backup + "encrypt_to": to("["+ageRecipient+"]", scheduled...),
		"snapshot":            to("false"), "creation": to("6h"), "retention": to("48h"),
		backup + "enabled": to("false", scheduled...), backup + "interval_hours": to("3", scheduled...),
		backup + "retention": to("9", scheduled...), backup + "timeout": to("600", scheduled...),
		s3 + "access_key": to("c", bucket...), s3 + "secret_key": to("c", bucket...),
		s3 + "bucket_name": to("other", bucket...), s3 + "region": to("north", bucket...),
		s3 + "endpoint": to("other.test", bucket...), s3 + "folder": to("a", bucket...),
		s3 + "custom_ca": to(ca, bucket...),

		"external_urls": to("['https://"+externalEtcd+":2479']", external...), "path": to("/other", external...),
		"ca_cert": to(strconv.Quote(keys.Etcd.Signer.Cert+keys.Kube.Signer.Cert), external...),
		"cert":    to(strconv.Quote(cert+keys.Kube.Signer.Cert), external...),
		"key":     to(strconv.Quote("A new copy\n"+key), external...),

		"extra_args.data-dir": to("/var/lib/rancher/etcd/new"), "extra_args.wal-dir": to("/var/lib/rancher/etcd/new"),
	})
}

func serviceSamples() map[string]sample {
	const audit = "kube-api.audit_log.configuration."
	audited := []string{"services.kube-api.audit_log.enabled", "true"}
	all := map[string]sample{
		"kube-api.service_cluster_ip_range": to("10.44.0.0/16"), "kube-api.service_node_port_range": to("30000-31000"),
		"kube-api.always_pull_images": to("true"), "kube-api.pod_security_configuration": to("restricted"),
		"kube-api.open_health_checks":                to("true"),
		"kube-api.secrets_encryption_config.enabled": to("true"),
		"kube-api.secrets_encryption_config.custom_config": to("{resources: [{resources: [secrets], providers: "+
			"[{aescbc: {keys: [{name: mine, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}}]}]}",
			"services.kube-api.secrets_encryption_config.enabled", "true"),
		"kube-api.audit_log.enabled": to("false"), audit + "max_age": to("3", audited...),
		audit + "max_backup": to("3", audited...), audit + "max_size": to("3", audited...),
		audit + "path": to("/var/log/kube-audit/other.json", audited...), audit + "format": to("legacy", audited...),
		audit + "policy": to("{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Request}]}",
			audited...),
		"kube-api.event_rate_limit.enabled": to("true"),
		"kube-api.event_rate_limit.configuration": to("{apiVersion: eventratelimit.admission.k8s.io/v1alpha1, "+
			"kind: Configuration, limits: [{type: Server, qps: 5, burst: 9}]}",
			"services.kube-api.event_rate_limit.enabled", "true"),
		"kube-api.admission_configuration": to("{apiVersion: apiserver.config.k8s.io/v1, " +
			"kind: AdmissionConfiguration, plugins: [{name: ResourceQuota, path: /etc/quota.yml}]}"),
		"kube-api.extra_args.etcd-prefix":              to("/other"),
		"kube-api.extra_args.service-cluster-ip-range": to("10.44.0.0/16"),

		"kube-controller.cluster_cidr":             to("10.44.0.0/16"),
		"kube-controller.extra_args.cluster-cidr":  to("10.44.0.0/16"),
		"kube-controller.service_cluster_ip_range": to("10.44.0.0/16"),

		"kubelet.cluster_domain": to("shop.local"), "kubelet.cluster_dns_server": to("10.43.0.11"),
		"kubelet.infra_container_image": to("registry.test/pause:3"), "kubelet.fail_swap_on": to("true"),
		"kubelet.generate_serving_certificate": to("true"), "kubelet.volume_tools": to("true"),
		"kubelet.extra_args.root-dir": to("/data/kubelet"), "kubelet.extra_args.cgroup-driver": to("cgroupfs"),
		"kubelet.extra_args.cgroup-root": to("/pods"), "kubelet.extra_args.cgroups-per-qos": to("false"),
		"kubelet.config": to("{maxPods: 9}"), "kubelet.config.cgroupRoot": to("/pods"),
		"kubelet.config.cgroupsPerQOS": to("false"),

		"containerd.root": to("/data/containerd"), "containerd.extra_env": to("[A=b]"),
	}
	for _, service := range []string{"etcd", "kube-api", "kube-controller", "scheduler", "kubelet", "kubeproxy"} {
		flag := "v"
		if service == "etcd" {
			flag = "snapshot-count"
		}
		maps.Copy(all, under(service+".", map[string]sample{
			"extra_args": to(fmt.Sprintf("{%s: 5}", flag)), "extra_args_array": to(fmt.Sprintf("{%s: [5]}", flag)),
			"extra_binds": to("['/a:/a']"), "extra_env": to("[A=b]"),
		}))
	}
	return under("services.", all)
}

func addonSamples() map[string]sample {
	all := map[string]sample{
		"addons": to(`"{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"`), "addon_job_timeout": to("600"),
		"addons_include": to("['https://addons.test/shop.yml']"),

		"network.plugin": to("calico"), "network.options": to("{flannel_backend_type: host-gw}"),
		"network.mtu": to("1400"), "network.manifest": to("canal.yml"), "network.enable_br_netfilter": to("false"),
		"network.canal_network_provider.iface": to("eth1"), "network.flannel_network_provider.iface": to("eth1"),

		"dns.provider": to("none"), "dns.upstreamnameservers": to("[192.0.2.53]"),
		"dns.hosts":        to("{a.test: 192.0.2.9}"),
		"dns.reversecidrs": to("[192.0.2.0/24]"), "dns.stubdomains": to("{a.test: [192.0.2.53]}"),
		"dns.options": to("{coredns_priority_class_name: high}"),
		"dns.linear_autoscaler_params.cores_per_replica": to("8"), "dns.linear_autoscaler_params.min": to("3"),
		"dns.linear_autoscaler_params.nodes_per_replica": to("8"), "dns.linear_autoscaler_params.max": to("9"),
		"dns.linear_autoscaler_params.prevent_single_point_failure": to("false"),
		"dns.nodelocal.ip_address":                                  to("169.254.20.10"),
		"dns.nodelocal.node_local_dns_priority_class_name":          to("high"),

		"ingress.provider": to("none"), "ingress.manifest": to("nginx.yml"), "ingress.network_mode": to("hostNetwork"),
		"ingress.http_port": to("8080"), "ingress.https_port": to("8443"), "ingress.default_ingress_class": to("false"),
		"ingress.options": to("{proxy-body-size: 8m}"), "ingress.extra_args": to("{log.level: DEBUG}"),
		"ingress.gateway_api": to("true"), "charts": to("[{name: a, chart: ./a}]"),
		"services.kubeproxy.enabled": to("false", "network.plugin", "none"),
		"ingress.dns_policy":         to("Default"), "ingress.extra_envs": to("[{name: A, value: b}]"),
		"ingress.extra_volumes":                                to("[{name: a, emptyDir: {}}]"),
		"ingress.extra_volume_mounts":                          to("[{name: a, mountPath: /a}]"),
		"ingress.nginx_ingress_controller_priority_class_name": to("high"),

		"monitoring.provider": to("none"), "monitoring.replicas": to("2"), "monitoring.options": to("{v: 5}"),
		"monitoring.metrics_server_priority_class_name": to("high"),
	}
	addons := []string{"network", "dns", "ingress", "monitoring"}
	for _, addon := range addons {
		all[addon+".tolerations"] = to("[{key: a, operator: Equal, value: b, effect: NoExecute, tolerationseconds: 5}]")
	}
	for _, addon := range slices.Concat(addons, []string{"dns.nodelocal"}) {
		all[addon+".node_selector"] = to("{zone: a}")
		all[addon+".update_strategy"] = to("{strategy: RollingUpdate, rollingUpdate: {maxUnavailable: 2}}")
	}
	return all
}

func under(prefix string, samples map[string]sample) map[string]sample {
	all := map[string]sample{}
	for key, s := range samples {
		all[prefix+key] = s
	}
	return all
}
