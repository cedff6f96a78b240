package config

import (
	"cmp"
	"strings"
)

const (
	defaultDockerSocket  = "/var/run/docker.sock"
	defaultClusterCIDR   = "10.42.0.0/16"
	defaultServiceCIDR   = "10.43.0.0/16"
	defaultClusterDomain = "cluster.local"
)

func fill[T comparable](setting *T, fallback T) { *setting = cmp.Or(*setting, fallback) }

// fillDefaults sets all that the file leaves out, apart from the Pinned settings.
func (c *Cluster) fillDefaults(root place) {
	fill(&c.ClusterName, "local")
	fill(&c.Authorization.Mode, AuthorizationRBAC)
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.HostnameOverride = n.Name()
		fill(&n.InternalAddress, n.Address)
		fill(&n.DockerSocket, defaultDockerSocket)
		c.inheritSSH(n.SSHKey, n.SSHCert, &n.SSHKeyPath, &n.SSHCertPath, &n.SSHAgentAuth)
	}
	if b := &c.BastionHost; b.Address != "" {
		c.inheritSSH(b.SSHKey, b.SSHCert, &b.SSHKeyPath, &b.SSHCertPath, &b.SSHAgentAuth)
	}
	c.Authentication.fillDefaults()
	c.Services.KubeAPI.fillDefaults(root.at("services.kube-api"))
	c.UpgradeStrategy.fillDefaults(root.key("upgrade_strategy"))
	c.fillAddonDefaults()
}

func (c *Cluster) inheritSSH(key, cert string, keyPath, certPath *string, agent *bool) {
	*agent = *agent || c.SSHAgentAuth
	if key != "" {
		return
	}
	fill(keyPath, c.SSHKeyPath)
	if cert == "" && *keyPath == c.SSHKeyPath { // the certificate fits only the cluster's key
		fill(certPath, c.SSHCertPath)
	}
}

func (a *Authentication) fillDefaults() {
	fill(&a.Strategy, "x509")
	if strings.Contains(a.Strategy, "webhook") {
		fill(&a.Webhook, &Webhook{})
	}
	if a.Webhook != nil {
		fill(&a.Webhook.CacheTimeout, "5s")
	}
}

func (api *KubeAPI) fillDefaults(at place) {
	fill(&api.ServiceNodePortRange, "30000-32767")
	fill(&api.PodSecurityConfiguration, PodSecurityPrivileged)
	secrets := &api.SecretsEncryptionConfig
	secrets.Disabled = !secrets.Enabled && at.at("secrets_encryption_config.enabled").written()
	secrets.Implied = secrets.LeftOut() && at.key("secrets_encryption_config").written()
	api.AuditLog.Enabled = api.audits(at)
	audit := &api.AuditLog.Configuration
	fill(&audit.MaxAge, 30)
	fill(&audit.MaxBackup, 10)
	fill(&audit.MaxSize, 100)
	fill(&audit.Path, "/var/log/kube-audit/audit-log.json")
	fill(&audit.Format, "json")
	if audit.Policy == nil {
		audit.Policy = map[string]any{
			"apiVersion": "audit.k8s.io/v1", "kind": "Policy",
			"rules": []any{map[string]any{"level": "Metadata"}},
		}
	}
}

// audits is false only where the file says `enabled: false`.
func (api *KubeAPI) audits(at place) bool {
	return api.AuditLog.Enabled || !at.at("audit_log.enabled").written()
}

func (s *UpgradeStrategy) fillDefaults(at place) {
	fill(&s.MaxUnavailableWorker, "10%")
	fill(&s.MaxUnavailableControlPlane, "1")
	fill(&s.NodeDrainInput.GracePeriod, -1)
	fill(&s.NodeDrainInput.Timeout, 120)
	if !at.at("node_drain_input.ignore_daemonsets").written() {
		s.NodeDrainInput.IgnoreDaemonSets = true
	}
}

func (c *Cluster) fillAddonDefaults() {
	c.Network.fillOption("canal_iface", c.Network.CanalNetworkProvider.Iface)
	c.Network.fillOption("flannel_iface", c.Network.FlannelNetworkProvider.Iface)
	fill(&c.DNS.LinearAutoscalerParams, Autoscaler{
		CoresPerReplica: 128, NodesPerReplica: 4, Min: 1, PreventSinglePointFailure: true,
	})
	fill(&c.Monitoring.Replicas, 1)
	fill(&c.Ingress.NetworkMode, NetworkModeHostPort)
	fill(&c.Ingress.HTTPPort, 80)
	fill(&c.Ingress.HTTPSPort, 443)
	fill(&c.Ingress.DefaultIngressClass, new(true))
}

func (n *Network) fillOption(name, fallback string) {
	if fallback == "" || n.Options[name] != "" {
		return
	}
	if n.Options == nil {
		n.Options = map[string]string{}
	}
	n.Options[name] = fallback
}
