//go:build linux && e2e

package e2e

import (
	"strings"
	"testing"

	"rke/test/harness"
)

// localMachine is a lab host with rke and kubectl on it, as a developer's machine has.
type localMachine struct{ harness.Host }

func newLocalMachine(t *testing.T, images ...string) localMachine {
	lab := harness.NewLab(t, 1)
	lab.Cluster(t, harness.AllRolesOn(harness.NoExtras, 1))
	lab.Publish(t, append(images, harness.Busybox)...)
	m := localMachine{lab.Host(1)}
	for name, path := range map[string]string{"rke": harness.Binary(), "kubectl": harness.Tool("kubectl")} {
		m.WriteFile(t, "/usr/local/bin/"+name, harness.ReadFile(t, path))
		m.Run(t, "chmod", "+x", "/usr/local/bin/"+name)
	}
	return m
}

// try runs a command line in root's home.
func (m localMachine) try(t *testing.T, line string) harness.Result {
	t.Helper()
	result := harness.Run(t, m.Command("sh", "-c", "cd /root && export KUBECONFIG=kube_config_cluster.yml && "+line))
	result.Log(t, line)
	return result
}

// checkPods has a pod look up a Service, which takes the pod network, kube-proxy, DNS and exec.
func (m localMachine) checkPods(t *testing.T) {
	t.Helper()
	const kubectl = "kubectl --kubeconfig /root/kube_config_cluster.yml "
	for _, line := range []string{
		"run client --image=" + harness.Busybox + " -- sleep 86400",
		"exec client -- nslookup -type=a kubernetes.default.svc.cluster.local",
	} {
		m.Await(t, kubectl+line, strings.Fields(kubectl+line)...)
	}
}

func (m localMachine) checkEmpty(t *testing.T) {
	t.Helper()
	const list = `docker ps -a --format '{{.Names}}'; docker volume ls -q
		find /root -name '*.rkestate' -o -name 'kube_config_*'`
	if left := m.Shell(t, list); left != "" {
		t.Errorf("these are left:\n%s", left)
	}
}

func TestLocalCluster(t *testing.T) {
	t.Parallel()
	m := newLocalMachine(t)
	m.WriteFile(t, "/root/cluster.yml", harness.NoExtras)
	m.try(t, "rke up --local").Must(t, "Finished building Kubernetes cluster successfully")
	m.try(t, "kubectl get nodes").Must(t, "localhost   Ready")
	m.checkPods(t)

	m.try(t, "rke plan --local --detailed-exitcode").Must(t, "No changes")
	m.try(t, "rm kube_config_cluster.yml && rke util get-kubeconfig && kubectl get nodes").Must(t, "localhost   Ready")
	m.try(t, "rke up").MustFail(t, "made with --local")
	m.try(t, "rke remove --dind --force").MustFail(t, "made with --local")

	m.try(t, "rm cluster.yml && rke remove --local").Must(t, "Cluster removed successfully")
	m.checkEmpty(t)
}

func TestDindCluster(t *testing.T) {
	t.Parallel()
	m := newLocalMachine(t, "docker:28.5.2-dind")
	const nodes = "nodes: [{address: one, user: me, role: [controlplane, etcd, worker]}]\n"
	m.WriteFile(t, "/root/cluster.yml", nodes+harness.NoExtras)
	m.try(t, "rke plan --dind").MustFail(t, "rke-dind-one does not run")
	m.try(t, "rke up --dind --dind-storage-driver nonesuch").MustFail(t, "rke-dind-one", "nonesuch")
	m.checkEmpty(t)

	m.try(t, "rke up --dind --dind-storage-driver overlay2 --dind-dns-server "+harness.Workstation).
		Must(t, "Finished building Kubernetes cluster successfully")
	address := m.Inspect(t, "rke-dind-one", "{{.NetworkSettings.Networks.bridge.IPAddress}}")
	m.try(t, "kubectl get node one -o wide").Must(t, " Ready ", address)
	m.checkPods(t)
	m.try(t, "docker inspect -f '{{.HostConfig.Dns}}' rke-dind-one").Must(t, harness.Workstation)
	listening := m.Run(t, "docker", "exec", "rke-dind-one", "netstat", "-ltn")
	if strings.Contains(listening, ":2375 ") || strings.Contains(listening, ":2376 ") {
		t.Errorf("Docker listens on TCP:\n%s", listening)
	}

	m.try(t, "rke plan --dind --detailed-exitcode").Must(t, "No changes")
	m.try(t, "rm kube_config_cluster.yml && rke util get-kubeconfig && kubectl get nodes").Must(t, " Ready ")
	m.try(t, "rke remove --local").MustFail(t, "made with --dind")
	m.try(t, "mkdir other && cp cluster.yml other && rke remove --dind --force --config other/cluster.yml").
		MustFail(t, "belongs to the cluster of")

	m.try(t, "rke remove --dind --force").Must(t, "Cluster removed successfully")
	m.checkEmpty(t)
}
