//go:build soak

package soak

import (
	"os/exec"
	"strings"
	"testing"

	"rke/test/harness"
)

// signRequests acts as a company's CA: an intermediate signs, and only the root goes into kube-ca.pem.
const signRequests = `cd cluster_certs
new() { openssl req -x509 -newkey rsa:2048 -nodes "$@"; }
if [ ! -e kube-ca.pem ]; then
	new -subj /CN=root -keyout ../root.key -out kube-ca.pem
	new -subj /CN=issuing -keyout ../issuing.key -out ../issuing.pem -CA kube-ca.pem -CAkey ../root.key
	openssl genrsa -out kube-service-account-token-key.pem 2048
fi
for request in $1-csr.pem; do
	openssl x509 -req -in "$request" -days 20 -copy_extensions copy \
		-CA ../issuing.pem -CAkey ../issuing.key -out ../signed.pem
	cat ../signed.pem ../issuing.pem >"${request%-csr.pem}.pem"
done`

func TestCustomCertificates(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	c := lab.Cluster(t, harness.AllRolesOn(harness.NoPods, 1))
	sign := func(pattern string) {
		cmd := exec.Command("sh", "-ec", signRequests, "sh", pattern)
		cmd.Dir = c.Dir
		harness.Run(t, cmd).Must(t)
	}
	c.RKE(t, "cert", "generate-csr").Says(t, "Successfully Deployed certificates at")
	sign("*")
	c.Up(t, "--custom-certs").Says(t, "put a new one in the certificate directory")
	c.AwaitKubectl(t, "ok", "get", "--raw", "/api/v1/nodes/node1/proxy/healthz")
	c.RKE(t, "plan", "--detailed-exitcode")
	c.Try(t, "cert", "rotate").MustFail(t, "does not hold their CA's key")

	before := c.Containers(t)
	c.SetExtra(t, harness.NoPods+"authentication: {sans: [api.example.test]}")
	c.Try(t, "up").MustFail(t, "kube-apiserver.pem is not valid for api.example.test")
	before.CheckChanged(t, c.Containers(t))

	out := c.RKE(t, "cert", "generate-csr").Says(t, "kube-apiserver-csr.pem").Output
	if strings.Count(out, "-csr.pem") != 1 {
		t.Error("requests that still fit were made again")
	}
	sign("kube-apiserver")
	c.Up(t, "--custom-certs")
	c.Kubectl(t, "--tls-server-name=api.example.test", "get", "nodes")
	chain := c.ReadFile(t, "cluster_certs/kube-apiserver.pem")
	if lab.Host(1).ReadFile(t, "/etc/kubernetes/ssl/kube-apiserver.pem") != chain {
		t.Error("the host does not have the whole chain")
	}
}
