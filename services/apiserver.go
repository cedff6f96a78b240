package services

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
)

const (
	defaultEtcdPrefix = "/registry"

	tlsCiphers = etcdCiphers + ",TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305"

	// rancherWebhook leads to the kube-api-auth that Rancher runs on each control plane host.
	rancherWebhook = `apiVersion: v1
kind: Config
current-context: webhook
clusters:
- name: webhook
  cluster:
    server: http://127.0.0.1:6440/v1/authenticate
users:
- name: webhook
  user: {}
contexts:
- name: webhook
  context:
    cluster: webhook
    user: webhook
`
)

func (n node) apiServer() (Component, error) {
	settings := n.Cluster.Services.KubeAPI
	files, leaf := fileSet{}, apiServerLeaf(n.Cluster, nodeNames(n.Node))
	f := flags{
		"bind-address":              anyAddress,
		"secure-port":               "6443",
		"tls-cert-file":             inContainer(leaf.CertFile()),
		"tls-private-key-file":      inContainer(leaf.KeyFile()),
		"tls-cipher-suites":         tlsCiphers,
		"profiling":                 "false",
		"allow-privileged":          "true",
		"service-cluster-ip-range":  settings.ServiceClusterIPRange,
		"service-node-port-range":   settings.ServiceNodePortRange,
		"shutdown-send-retry-after": "true", // or open watches hold up a stop for a minute

		"kubelet-client-certificate":      inContainer(leaf.CertFile()),
		"kubelet-client-key":              inContainer(leaf.KeyFile()),
		"kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
	}
	if ip, ok := n.routableIP(); ok {
		f["advertise-address"] = ip.String()
	}
	if KubeletServingCerts(n.Input) {
		f["kubelet-certificate-authority"] = files.trust(n.Keys, pki.KubeCA)
	}
	n.addAccess(f, files)
	n.addAggregation(f, files)
	if err := errors.Join(n.addStorage(f, files), n.addAdmission(f, files), n.addAudit(f, files)); err != nil {
		return Component{}, err
	}
	leaves := []pki.Leaf{leaf, proxyClientLeaf()}
	if !n.Cluster.ExternalEtcd() {
		leaves = append(leaves, etcdClientLeaf())
	}
	bind := auditBind(n.Prefix)
	return Component{
		Container: n.kubernetesContainer(machine.APIServer, n.images.APIServer, f, n.withSecondIssuer(f), bind),
		Files:     files, Leaves: leaves,
	}, nil
}

func auditBind(prefix string) string {
	return onHost(prefix, machine.AuditDir) + ":" + machine.AuditDir
}

func (n node) authorizes() bool { return n.Cluster.Authorization.Mode != config.AuthorizationNone }

func (n node) addAccess(f flags, files fileSet) {
	tokenKey := files.private(tokenKeyFile, n.Keys.ServiceAccount.Key)
	f["anonymous-auth"] = "false"
	f["client-ca-file"] = files.trust(n.Keys, pki.KubeCA)
	f["service-account-issuer"] = cmp.Or(n.Issuer, "rke")
	f["service-account-lookup"] = "true"
	f["service-account-key-file"], f["service-account-signing-key-file"] = tokenKey, tokenKey
	if trusted := n.Keys.TokenTrust(); trusted != "" {
		f["service-account-key-file"] = files.public(tokenTrustFile, trusted)
	}
	if n.Cluster.Services.KubeAPI.OpenHealthChecks {
		n.openHealthChecks(f, files)
	}
	if n.Audiences != "" {
		f["api-audiences"] = n.Audiences
	}
	f["authorization-mode"] = "AlwaysAllow"
	if n.authorizes() {
		f["authorization-mode"] = "Node,RBAC"
	}
	if webhook := n.Cluster.Authentication.Webhook; webhook != nil {
		kubeconfig := cmp.Or(webhook.ConfigFile, rancherWebhook)
		f["authentication-token-webhook-config-file"] = files.private(webhookFile, kubeconfig)
		f["authentication-token-webhook-cache-ttl"] = cmp.Or(webhook.CacheTimeout, "5s")
	}
	extra := n.Cluster.Services.KubeAPI.Service
	f.dropIfSet(extra, "authorization-config", "authorization-mode")
	if n.fileRulesAnonymous() {
		f.dropIfSet(extra, "authentication-config", "anonymous-auth")
	}
	f.dropIfSet(extra, "service-account-signing-endpoint",
		"service-account-key-file", "service-account-signing-key-file")
}

// withSecondIssuer gives the user's additions with that issuer among them, unless the user has replaced the first.
// The API server refuses to start with an issuer that is listed twice.
func (n node) withSecondIssuer(f flags) config.Service {
	const flag = "service-account-issuer"
	extra := n.Cluster.Services.KubeAPI.Service
	if _, replaced := extra.ExtraArgs[flag]; replaced || n.SecondIssuer == "" {
		return extra
	}
	isListed := func(issuer string) bool { return issuer == f[flag] || issuer == n.SecondIssuer }
	others := slices.DeleteFunc(slices.Clone(extra.ExtraArgsArray[flag]), isListed)
	extra.ExtraArgsArray = maps.Collect(maps.All(extra.ExtraArgsArray))
	extra.ExtraArgsArray[flag] = append([]string{n.SecondIssuer}, others...)
	return extra
}

func (n node) addAggregation(f flags, files fileSet) {
	leaf := proxyClientLeaf()
	f["proxy-client-cert-file"], f["proxy-client-key-file"] = inContainer(leaf.CertFile()), inContainer(leaf.KeyFile())
	f["requestheader-client-ca-file"] = files.trust(n.Keys, pki.RequestHeaderCA)
	f["requestheader-allowed-names"] = leaf.CommonName
	f["requestheader-username-headers"] = "X-Remote-User"
	f["requestheader-group-headers"] = "X-Remote-Group"
	f["requestheader-extra-headers-prefix"] = "X-Remote-Extra-"
}

func (n node) addStorage(f flags, files fileSet) error {
	f["storage-backend"] = "etcd3"
	if n.Encryption != "" {
		f["encryption-provider-config"] = files.private(EncryptionFile, n.Encryption)
	}
	if etcd := n.Cluster.Services.Etcd; n.Cluster.ExternalEtcd() {
		f["etcd-servers"], f["etcd-prefix"] = strings.Join(etcd.ExternalURLs, ","), etcd.Path
		f["etcd-cafile"] = files.public(externalEtcdCAFile, etcd.CACert)
		f["etcd-certfile"] = files.private(externalEtcdCertFile, etcd.Cert)
		f["etcd-keyfile"] = files.private(externalEtcdKeyFile, etcd.Key)
		return nil
	}
	if len(n.EtcdServers) == 0 {
		return errors.New("there is no etcd to use: give a node the etcd role, or set services.etcd.external_urls")
	}
	servers := slices.Compact(slices.Sorted(slices.Values(n.EtcdServers)))
	if own := slices.Index(servers, ClientURL(n.Node)); own > 0 {
		servers = slices.Concat(servers[own:own+1], servers[:own], servers[own+1:])
	}
	leaf := etcdClientLeaf()
	f["etcd-servers"], f["etcd-prefix"] = strings.Join(servers, ","), defaultEtcdPrefix
	f["etcd-cafile"] = files.trust(n.Keys, pki.EtcdCA)
	f["etcd-certfile"], f["etcd-keyfile"] = inContainer(leaf.CertFile()), inContainer(leaf.KeyFile())
	return nil
}

// EtcdPrefix is the key in etcd under which cluster.yml has the API servers keep their objects.
func EtcdPrefix(c *config.Cluster) string {
	f := flags{"etcd-prefix": defaultEtcdPrefix}
	if c.ExternalEtcd() {
		f["etcd-prefix"] = c.Services.Etcd.Path
	}
	return EtcdPrefixOf(machine.Container{Args: f.args(c.Services.KubeAPI.Service)})
}

// EtcdPrefixOf is EtcdPrefix for an API server's container, rke's or RKE1's. Stray slashes mean nothing to it.
func EtcdPrefixOf(c machine.Container) string {
	prefix, set := Flag(c, "etcd-prefix")
	if !set {
		return defaultEtcdPrefix
	}
	return path.Join("/", prefix)
}

func (n node) addAudit(f flags, files fileSet) error {
	settings := n.Cluster.Services.KubeAPI
	if !settings.AuditLog.Enabled {
		return nil
	}
	log := settings.AuditLog.Configuration
	f["audit-log-path"], f["audit-log-format"] = log.Path, log.Format
	f["audit-log-maxage"] = strconv.Itoa(log.MaxAge)
	f["audit-log-maxbackup"] = strconv.Itoa(log.MaxBackup)
	f["audit-log-maxsize"] = strconv.Itoa(log.MaxSize)
	if settings.Flag("audit-policy-file") != "" {
		return nil
	}
	policy, err := yaml.Marshal(withTypeMeta(log.Policy, "audit.k8s.io/v1", "Policy"))
	if err != nil {
		return blame("services.kube-api.audit_log.configuration.policy", err)
	}
	f["audit-policy-file"] = files.private(auditPolicyFile, string(policy))
	return nil
}
