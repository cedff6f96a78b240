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

func runInDir(t *testing.T, c *harness.Cluster, script, argument string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script, "sh", argument)
	cmd.Dir = c.Dir
	harness.Run(t, cmd).Must(t)
}

func TestCustomCertificates(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	c := lab.Cluster(t, harness.AllRolesOn(harness.NoPods, 1))
	sign := func(pattern string) { runInDir(t, c, signRequests, pattern) }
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

	c.SetNodes(t, c.Config.Nodes, harness.Nodes(harness.Worker, 2))
	c.Try(t, "up").MustFail(t, "kube-node-10-77-0-12.pem is missing")
	c.RKE(t, "cert", "generate-csr")
	sign("*-10-77-0-12")
	c.Up(t, "--custom-certs")
	checkConfined(t, lab.Host(2).Login(t, "", "kube-node"), lab.Host(1))
}

func checkConfined(t *testing.T, login harness.Login, server harness.Host) {
	t.Helper()
	login.Opens(t, server, harness.APIDoor)
	login.IsRefused(t, server, harness.SecretsDoor, harness.EtcdDoor, harness.EtcdPeerDoor)
}

// The released rke asked for RKE1's certificates: one login for all kubelets, and one CA.
func TestSharedLoginOfCustomCertificatesIsRetired(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	c := lab.Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2)...), Extra: harness.NoPods,
	})
	server, old := lab.Host(1), c.Using(harness.BuildCommit(t, harness.ReleasedCommit))
	old.PublishImages(t)
	old.RKE(t, "cert", "generate-csr")
	runInDir(t, c, signRequests, "*")
	old.Up(t, "--custom-certs")
	shared := lab.Host(2).Login(t, "", "kube-node")
	shared.Opens(t, server, harness.SecretsDoor, harness.EtcdDoor)

	c.Up(t).Says(t, "any node can read every Secret")
	shared.IsRefused(t, server, harness.EtcdDoor, harness.EtcdPeerDoor)
	c.Up(t, "--custom-certs") // the same directory does not bring the one CA back
	shared.IsRefused(t, server, harness.EtcdDoor)

	c.RKE(t, "cert", "generate-csr").Says(t, "kube-node-10-77-0-12-csr.pem", "kube-kubelet-10-77-0-12-csr.pem")
	runInDir(t, c, signRequests, "kube-[nk]*-10-77-0-*")
	c.Up(t, "--custom-certs")
	checkConfined(t, shared, server)
	checkConfined(t, lab.Host(2).Login(t, "", "kube-node"), server)
	c.AwaitKubectl(t, "ok", "get", "--raw", "/api/v1/nodes/node2/proxy/healthz")
	c.RKE(t, "plan", "--detailed-exitcode")
}
