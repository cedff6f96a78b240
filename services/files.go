package services

import (
	"fmt"
	"strings"

	"rke/internal/pure/machine"
	"rke/pki"
)

// Files under machine.ConfigDir.
const (
	caFile               = "ssl/kube-ca.pem"
	caKeyFile            = "ssl/kube-ca-key.pem"
	signerFile           = "ssl/kube-ca-signer.pem"
	etcdCAFile           = "ssl/kube-etcd-ca.pem"
	requestHeaderCAFile  = "ssl/kube-apiserver-requestheader-ca.pem"
	tokenKeyFile         = "ssl/kube-service-account-token-key.pem"
	tokenTrustFile       = "ssl/kube-service-account-token-trust.pem"
	openHealthFile       = "rke/authentication.yaml"
	externalEtcdCAFile   = "ssl/kube-etcd-client-ca.pem"
	externalEtcdCertFile = "ssl/kube-etcd-client.pem"
	externalEtcdKeyFile  = "ssl/kube-etcd-client-key.pem"
	admissionFile        = "admission.yaml"
	auditPolicyFile      = "audit-policy.yaml"
	webhookFile          = "kube-api-authn-webhook.yaml"
	cloudConfigFile      = "cloud-config"
	nginxFile            = "rke/nginx.conf"
	containerdFile       = "rke/containerd.toml"
	containerdEnvFile    = "rke/containerd.env"
	loginsFile           = "rke/registry-logins.json"
	registryFilePrefix   = "rke/registry-host-"

	// EncryptionFile holds the API server's EncryptionConfiguration.
	EncryptionFile = "ssl/encryption.yaml"
)

// fileSet collects the files that a component reads. Each method returns the path at which the
// container sees the file, so that no flag can name one that is not written.
type fileSet map[string]machine.File

func (s fileSet) private(name, content string) string {
	s[name] = machine.File{Content: []byte(content), Mode: 0o600}
	return inContainer(name)
}

func (s fileSet) public(name, content string) string {
	s[name] = machine.File{Content: []byte(content), Mode: 0o644}
	return inContainer(name)
}

// trust adds the certificates by which a CA's leaves are verified.
func (s fileSet) trust(keys pki.Bundle, ca pki.CA) string {
	name := caFile
	switch ca {
	case pki.EtcdCA:
		name = etcdCAFile
	case pki.RequestHeaderCA:
		name = requestHeaderCAFile
	}
	return s.public(name, keys.Authority(ca).Trust())
}

// kubeconfig adds a login to the API server on the host's loopback address, and the CA that it names.
func (s fileSet) kubeconfig(keys pki.Bundle, leaf pki.Leaf) string {
	return s.private(kubeconfigFile(leaf.Name), fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: local
clusters:
- name: local
  cluster:
    server: %q
    certificate-authority: %s
users:
- name: %[3]s-local
  user:
    client-certificate: %[4]s
    client-key: %[5]s
contexts:
- name: local
  context:
    cluster: local
    user: %[3]s-local
`, localAPI, s.trust(keys, pki.KubeCA), leaf.Name, inContainer(leaf.CertFile()), inContainer(leaf.KeyFile())))
}

func kubeconfigFile(leafName string) string { return "ssl/kubecfg-" + leafName + ".yaml" }

// shellCommand runs a script with its values as arguments, never as part of its text.
func shellCommand(name, script string, args ...string) []string {
	return append([]string{"/bin/sh", "-c", script, name}, args...)
}

// withoutComments lets a script's comments be reworded without a restart.
func withoutComments(script string) string {
	var code strings.Builder
	for line := range strings.Lines(script) {
		if text := strings.TrimSpace(line); text != "" && !strings.HasPrefix(text, "#") {
			code.WriteString(line)
		}
	}
	return code.String()
}
