//go:build soak

package soak

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"rke/test/harness"
)

// rotationGap allows for a few writes that time out on a busy machine.
const rotationGap = 15 * time.Second

func TestRotationsKeepTheAPIUp(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	c := lab.Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1, 2), harness.Node{Host: 3, Roles: harness.Etcd}),
		Extra: harness.PlainFlannel + harness.Encrypted,
	})
	c.Up(t)
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *harness.Cluster)
	}{{"certificates", rotateEveryLeaf}, {"key", rotateKeyWithAKill}, {"CA", rotateCAWithAKill}} {
		t.Run(scenario.name, func(t *testing.T) {
			writer := c.StartWriter(t, 1, 2)
			scenario.run(t, c)
			if report := writer.Check(t); report.LongestGap > rotationGap {
				t.Errorf("no API server took a write for %s: %v", report.LongestGap, report.LastError)
			}
			c.RKE(t, "plan", "--detailed-exitcode")
		})
	}
	t.Run("expired", func(t *testing.T) {
		c.ExpireEverything(t)
		harness.Run(t, c.KubectlCommand("get", "nodes", "--request-timeout=5s")).MustFail(t)
		c.RKE(t, "cert", "rotate")
		c.Lab.CheckEtcd(t, 1, 2, 3)
		c.CheckPodNetwork(t, 1, 2)
	})
}

func rotateEveryLeaf(t *testing.T, c *harness.Cluster) {
	sums := func(host int) []string {
		return strings.Split(c.Lab.Host(host).Shell(t, "cd /etc/kubernetes/ssl; sha256sum *-key.pem"), "\n")
	}
	before := slices.Concat(sums(1), sums(2), sums(3))
	c.RKE(t, "cert", "rotate").Says(t, "Successfully restarted Worker Plane")
	for _, line := range slices.Concat(sums(1), sums(2), sums(3)) {
		lasting := strings.HasSuffix(line, " kube-ca-key.pem") ||
			strings.HasSuffix(line, " kube-service-account-token-key.pem")
		if kept := slices.Contains(before, line); kept != lasting {
			t.Errorf("%s: kept is %v", line, kept)
		}
	}
	c.Lab.CheckEtcd(t, 1, 2, 3)
}

func rotateKeyWithAKill(t *testing.T, c *harness.Cluster) {
	early := c.StoreSecret(t, "early")
	old := early.Key(t)
	run := c.Start(t, "encrypt", "rotate-key")
	// Here one API server writes with the new key and the other with the old.
	run.AwaitOutput(t, "encryption-stage")
	run.AwaitOutput(t, "Restart kube-apiserver on node2")
	t.Log(run.Kill().Output)
	midway := c.StoreSecret(t, "midway")
	c.RKE(t, "encrypt", "rotate-key", "--lock-timeout=2m").
		Says(t, "Resuming", "Cluster secrets encryption key rotated successfully")
	if now := early.Key(t); old == "" || now == "" || now == old || midway.Key(t) != now {
		t.Errorf("the key was %q, and is %q and %q", old, now, midway.Key(t))
	}
	if file := c.Lab.Host(2).ReadFile(t, "/etc/kubernetes/ssl/encryption.yaml"); strings.Count(file, "secret:") != 1 {
		t.Error("the old key is still on the host")
	}
}

// earlyPod keeps what a client library reads once, when the pod starts.
const earlyPod = `
apiVersion: v1
kind: Pod
metadata: {name: early}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: ` + harness.Busybox + `
      command: [sh, -c, "cp /var/run/secrets/kubernetes.io/serviceaccount/ca.crt /tmp && exec sleep 86400"]
`

// startEarlyPod returns a way to call the API with the pod's token and its first CA.
func startEarlyPod(t *testing.T, c *harness.Cluster) func() error {
	c.Lab.Publish(t, harness.Busybox)
	c.Apply(t, "default", earlyPod)
	read := []string{"exec", "early", "--", "cat"}
	c.AwaitKubectl(t, "END CERTIFICATE", append(read, "/tmp/ca.crt")...)
	config, err := c.REST()
	harness.NoError(t, err)
	config.TLSClientConfig = rest.TLSClientConfig{CAData: []byte(c.Kubectl(t, append(read, "/tmp/ca.crt")...))}
	config.BearerToken = c.Kubectl(t, append(read, "/var/run/secrets/kubernetes.io/serviceaccount/token")...)
	return func() error {
		client, err := kubernetes.NewForConfig(config)
		if err == nil {
			_, err = client.Discovery().ServerVersion()
		}
		return err
	}
}

func rotateCAWithAKill(t *testing.T, c *harness.Cluster) {
	asEarlyPod := startEarlyPod(t, c)
	oldCA := c.Record(t).Keys.Kube.Signer.Cert
	c.WriteFile(t, "old-kubeconfig", c.ReadFile(t, "kube_config_cluster.yml"))
	old := c.Lab.Kube(c.Path("old-kubeconfig"))

	first, keys := c.Lab.Host(1), c.Record(t).Keys
	admin, member := harness.NewLogin(t, "the old admin", keys.Admin.Cert, keys.Admin.Key),
		c.Lab.Host(3).Login(t, "", "kube-etcd-10-77-0-13")
	member.Opens(t, first, harness.EtcdDoor)

	run := c.Start(t, "cert", "rotate", "--rotate-ca")
	run.AwaitOutput(t, "new-ca-signs")
	run.AwaitOutput(t, "Restart kube-apiserver on")
	t.Log(run.Kill().Output)
	c.RKE(t, "cert", "rotate", "--rotate-ca", "--lock-timeout=2m").Says(t, "Resuming", "default/early", "--finish")
	for _, host := range c.Hosts(harness.ControlPlane) {
		old.Via(host).Kubectl(t, "get", "nodes")
	}
	if err := asEarlyPod(); err != nil {
		t.Errorf("the early pod lost the API before --finish: %v", err)
	}

	for _, host := range c.Hosts(harness.Etcd) {
		member.IsRefused(t, c.Lab.Host(host), harness.EtcdDoor, harness.EtcdPeerDoor)
	}

	c.Try(t, "cert", "rotate", "--finish").MustFail(t, "default/early", "--force")
	admin.Opens(t, first, harness.APIDoor, harness.ControllerDoor)
	run = c.Start(t, "cert", "rotate", "--finish", "--force")
	run.AwaitOutput(t, "Restart kube-apiserver on")
	t.Log(run.Kill().Output)
	c.Try(t, "status").MustFail(t, "dropped CA")
	if strings.Contains(c.Up(t, "--lock-timeout=2m").Output, "still trusted") {
		t.Error("up left the old CA trusted")
	}
	for _, host := range c.Hosts(harness.ControlPlane) {
		admin.IsRefused(t, c.Lab.Host(host), harness.APIDoor, harness.ControllerDoor)
	}
	harness.Run(t, old.KubectlCommand("get", "nodes", "--insecure-skip-tls-verify")).MustFail(t)
	if err := asEarlyPod(); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Errorf("the old CA still vouches for the API server: %v", err)
	}
	stale := slices.DeleteFunc(c.ListCertificates(t), func(l harness.ListedCertificate) bool {
		return strings.Contains(l.Issuer, "@")
	})
	if len(stale) > 0 {
		t.Errorf("not from a new CA: %+v", stale)
	}
	configMaps := c.Clientset(t).CoreV1().ConfigMaps("kube-system")
	published, err := configMaps.Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{})
	if err != nil || strings.Contains(published.Data["client-ca-file"], oldCA) {
		t.Errorf("aggregated API servers still trust the old CA, or none (%v)", err)
	}
	c.CheckPodNetwork(t, 1, 2)
}
