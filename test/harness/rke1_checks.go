//go:build linux

package harness

import (
	"encoding/base64"
	"strings"
	"testing"

	"rke/internal/tools/shareddir"
)

// RKE1Kube reaches the cluster of NewRKE1 with the kubeconfig that RKE1 wrote.
func (c *Cluster) RKE1Kube(t testing.TB) Kube {
	t.Helper()
	return c.Lab.Kube(shareddir.Path(t, "rke1-fixture", "kube_config_cluster.yml"))
}

// CheckRKE1Data shows that every API server accepts this kubeconfig and the token that was issued
// under RKE1, and has the fixture's ConfigMap and its encrypted Secret.
func (c *Cluster) CheckRKE1Data(t testing.TB, kube Kube) {
	t.Helper()
	token := strings.TrimSpace(ReadFile(t, shareddir.Path(t, "rke1-fixture", "serviceaccount.token")))
	password := base64.StdEncoding.EncodeToString([]byte("swordfish"))
	review := `{"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview","spec":{"token":"` + token + `"}}`
	for _, number := range c.Hosts(ControlPlane) {
		via := kube.Via(number)
		via.AwaitKubectl(t, "world", "-n", "fixture", "get", "configmap", "marker", "-o=jsonpath={.data.hello}")
		via.AwaitKubectl(t, password, "-n", "fixture", "get", "secret", "secret", "-o=jsonpath={.data.password}")
		cmd := via.KubectlCommand("create", "--raw", "/apis/authentication.k8s.io/v1/tokenreviews", "-f", "-")
		cmd.Stdin = strings.NewReader(review)
		Run(t, cmd).Must(t, `"authenticated":true`, "system:serviceaccount:fixture:default")
	}
}

// AwaitRuntimes waits until the nodes, by name, run these container runtimes, such as "docker" or "containerd".
func (c *Cluster) AwaitRuntimes(t testing.TB, runtimes ...string) {
	t.Helper()
	for i, number := range c.Hosts("") {
		c.AwaitRuntimeVersion(t, number, runtimes[i]+"://")
	}
}

// AwaitRuntimeVersion waits until a node reports a runtime such as "containerd://2.".
func (c *Cluster) AwaitRuntimeVersion(t testing.TB, host int, prefix string) {
	t.Helper()
	c.AwaitKubectl(t, prefix, "get", "node", c.Lab.Host(host).Name(),
		"-o=jsonpath={.status.nodeInfo.containerRuntimeVersion}")
}
