//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"rke/test/harness"
)

const (
	safetyState    = "cluster.rkestate"
	safetyEndpoint = harness.Workstation + ":7443"
	safetySettings = harness.NoExtras + "dns: {provider: none}\napi_endpoint: " + safetyEndpoint + "\n"
)

// safetyStory is a cluster on host 1, reached through a load balancer, and another on host 2.
type safetyStory struct {
	*harness.Cluster
	other *harness.Cluster
}

func TestSafety(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	s := safetyStory{lab.Cluster(t, harness.AllRolesOn(safetySettings, 1)), lab.Workspace(t)}
	s.other.WriteConfig(t, harness.AllRolesOn(safetySettings, 2))
	s.balance(t)
	harness.PlayScenes(t,
		harness.Scene{Name: "a plan changes nothing", Play: s.planNewCluster},
		harness.Scene{Name: "the install crashes", Play: s.crashInstall},
		harness.Scene{Name: "api_endpoint", Play: s.useEndpoint},
		harness.Scene{Name: "the state is lost", Play: s.loseState},
		harness.Scene{Name: "a host of another cluster is reused", Play: s.reuseHost},
		harness.Scene{Name: "a drain is blocked", Play: s.blockDrain},
		harness.Scene{Name: "two run at once", Play: s.runTwoAtOnce},
		harness.Scene{Name: "get-state-file with the API down", Play: s.getStateWithoutAPI},
	)
}

// balance passes connections from safetyEndpoint to host 1's API server.
func (s safetyStory) balance(t *testing.T) {
	listener, err := s.Lab.Listen(safetyEndpoint)
	harness.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := s.Lab.Dial(t.Context(), "tcp", s.Lab.Host(1).Address()+":6443")
			if err != nil {
				_ = near.Close()
				continue
			}
			go pass(near, far)
			go pass(far, near)
		}
	}()
}

func (s safetyStory) planNewCluster(t *testing.T) {
	s.CheckUntouched(t, []int{1}, func() {
		s.RKE(t, "up", "--dry-run").Says(t, "node1:", "Start kube-apiserver on node1: it is missing")
		if code := s.Try(t, "plan", "--detailed-exitcode").Code; code != 2 {
			t.Errorf("the exit code is %d, want 2", code)
		}
	})
}

func (s safetyStory) crashInstall(t *testing.T) {
	run := s.Start(t, "up")
	run.AwaitOutput(t, "Start etcd")
	run.Signal(t, os.Interrupt)
	run.Wait(t).MustFail(t, "run the same command again")
	ca := s.StateCA(t)

	run = s.Start(t, "up")
	run.AwaitOutput(t, "Start kube-apiserver")
	run.Kill()

	run = s.Start(t, "up")
	run.AwaitOutput(t, "Start kubelet")
	s.Lab.Host(1).Cut(t)
	t.Log(run.Wait(t).MustFail(t).Output)
	s.Lab.Host(1).Heal(t)

	s.Up(t)
	s.AwaitNodes(t, 1)
	if s.StateCA(t) != ca {
		t.Error("the CA changed")
	}
}

func (s safetyStory) useEndpoint(t *testing.T) {
	harness.NoError(t, os.Remove(s.Kubeconfig))
	s.RKE(t, "util", "get-kubeconfig")
	if server := s.Server(t); server != "https://"+safetyEndpoint {
		t.Errorf("the kubeconfig points at %s", server)
	}
	s.Kubectl(t, "get", "node", "node1") // kubectl verifies the endpoint's address in the certificate
}

func (s safetyStory) loseState(t *testing.T) {
	run := s.other.Start(t, "up")
	run.AwaitOutput(t, "Wait for kube-apiserver")
	run.Kill()
	good := s.ReadFile(t, safetyState)
	refused := func() {
		s.CheckUntouched(t, []int{1}, func() { s.Try(t, "up").MustFail(t, "rke util get-state-file") })
	}
	harness.NoError(t, os.Remove(s.Path(safetyState)))
	refused()
	for _, bad := range []string{"", good[:len(good)/2], s.other.ReadFile(t, safetyState)} {
		s.WriteFile(t, safetyState, bad)
		refused()
	}
	s.CheckUntouched(t, []int{1, 2}, func() {
		s.Try(t, "remove", "--force").MustFail(t, "To remove that cluster", "Nothing was changed")
	})
	s.RKE(t, "util", "get-state-file")
	if s.ReadFile(t, safetyState) != good {
		t.Fatal("get-state-file did not bring back the state")
	}
}

func (s safetyStory) reuseHost(t *testing.T) {
	stale, before := s.ReadFile(t, safetyState), s.Lab.Containers(t, 1)
	s.SetNodes(t, harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2))
	keys := s.Lab.Host(2).ReadFile(t, "/etc/kubernetes/ssl/kube-ca.pem")
	s.Try(t, "up").MustFail(t, "node2 (10.77.0.12) holds the keys of cluster", "--clean-host node2")
	if s.Lab.Host(2).ReadFile(t, "/etc/kubernetes/ssl/kube-ca.pem") != keys {
		t.Error("the other cluster's keys were replaced")
	}
	s.Lab.CheckEtcd(t, 2)

	s.UpAsPlanned(t, "--clean-host", "node2")
	s.Lab.Host(2).CheckNoCopyOfEtcd(t)
	s.AwaitNodes(t, 1, 2)
	before.CheckKept(t, s.Lab.Containers(t, 1), "etcd", "kube-apiserver", "kubelet", "containerd", "kube-proxy")

	current := s.ReadFile(t, safetyState)
	s.WriteFile(t, safetyState, stale)
	s.Up(t).Says(t, "is older than the cluster's state")
	if s.ReadFile(t, safetyState) != current {
		t.Error("the older state was not refreshed")
	}
}

const guardedPod = `
apiVersion: v1
kind: Pod
metadata: {name: precious, labels: {app: precious}}
spec:
  nodeName: node2
  terminationGracePeriodSeconds: 0
  containers: [{name: main, image: %s, command: [sleep, "86400"]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: precious}
spec: {minAvailable: 1, selector: {matchLabels: {app: precious}}}
`

// dropWorker deletes host 2 from cluster.yml.
func (s safetyStory) dropWorker(t *testing.T, c *harness.Cluster, drainSeconds int) {
	c.WriteConfig(t, harness.Config{
		Nodes: harness.Nodes(harness.AllRoles, 1),
		Extra: safetySettings + fmt.Sprintf("upgrade_strategy: {node_drain_input: {timeout: %d}}", drainSeconds),
	})
}

func (s safetyStory) blockDrain(t *testing.T) {
	s.Lab.Publish(t, harness.Busybox)
	s.AwaitKubectl(t, "default", "get", "serviceaccount", "default")
	s.Apply(t, "default", fmt.Sprintf(guardedPod, harness.Busybox))
	s.AwaitKubectl(t, "1", "get", "pdb", "precious", "-o=jsonpath={.status.currentHealthy}")

	s.dropWorker(t, s.Cluster, 6)
	s.Try(t, "up").MustFail(t, "allows no eviction", "default/precious", "Nothing was changed")

	// With a replica that is yet to start, the budget may allow it later.
	s.Kubectl(t, "run", "late", "--image", harness.Busybox, "--labels", "app=precious",
		"--overrides", `{"spec": {"nodeSelector": {"no": "where"}}}`)
	s.AwaitKubectl(t, "2", "get", "pdb", "precious", "-o=jsonpath={.status.expectedPods}")
	result := s.Try(t, "up").MustFail(t)
	if !regexp.MustCompile(`Drain node node2: .*precious`).MatchString(result.Output) {
		t.Error("the blocked drain does not name the pod")
	}
	s.AwaitKubectl(t, "Running", "get", "pod", "precious")
}

// runTwoAtOnce has the blocked drain keep a run in the lock for as long as it is needed there.
func (s safetyStory) runTwoAtOnce(t *testing.T) {
	s.dropWorker(t, s.Cluster, 600)
	first := s.Start(t, "up")
	first.AwaitOutput(t, "Drain node node2")
	holder := s.ReadFile(t, safetyState+".lock")
	if !strings.Contains(holder, "pid") {
		t.Fatalf("the holder is %q", holder)
	}
	elsewhere := s.Lab.Workspace(t)
	s.dropWorker(t, elsewhere, 600)
	elsewhere.WriteFile(t, safetyState, s.ReadFile(t, safetyState))
	s.Try(t, "up").MustFail(t, holder, "--lock-timeout")
	elsewhere.Try(t, "up").MustFail(t, holder, "--lock-timeout")

	elsewhere.RKE(t, "unlock").Says(t, holder)
	first.Wait(t).MustFail(t, "the lock was lost")

	first = s.Start(t, "up")
	first.AwaitOutput(t, "Drain node node2")
	second := elsewhere.Start(t, "up", "--lock-timeout", "5m")
	second.AwaitOutput(t, "Waiting up to 5m")
	first.Kill()
	second.AwaitOutput(t, "Drain node node2")
	s.Kubectl(t, "delete", "pdb", "precious")
	t.Log(second.Wait(t).Must(t).Output)
	s.AwaitNodes(t, 1)
	s.Lab.Host(2).CheckCleaned(t)
}

func (s safetyStory) getStateWithoutAPI(t *testing.T) {
	s.Lab.Host(1).Run(t, "docker", "stop", "--time=0", "kube-apiserver", "etcd")
	fresh := s.Lab.Workspace(t)
	fresh.WriteConfig(t, s.Config)
	fresh.RKE(t, "util", "get-state-file")
	if fresh.StateCA(t) != s.StateCA(t) {
		t.Error("the rebuilt state has another CA")
	}
	fresh.Up(t)
	fresh.AwaitNodes(t, 1)
}
