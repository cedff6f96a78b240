//go:build soak

package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"rke/test/harness"
)

const rke1Prefix = "/var/lib/prefix"

func TestTakeover(t *testing.T) {
	t.Parallel()
	c := harness.NewRKE1Under(t, rke1Prefix, false)
	c.PublishImages(t)
	workloads := openShop(t, c)
	old, rke1State := c.RKE1Kube(t), c.ReadFile(t, "cluster.rkestate")
	identities := func() string {
		return old.Kubectl(t, "get", "nodes,services", "-A",
			"-o=jsonpath={range .items[*]}{.metadata.uid} {.spec.podCIDR}{.spec.clusterIP} {end}")
	}
	identitiesBefore, etcdBefore := identities(), c.Lab.CheckEtcd(t, 1, 2, 3)
	before := rke1Components(t, c, 1, 2, 3)
	shared := c.Lab.Host(3).Login(t, rke1Prefix, "kube-node")
	shared.Opens(t, c.Lab.Host(1), harness.EtcdDoor, harness.SecretsDoor)

	t.Run("commands that change no component work at once", func(t *testing.T) {
		c.Try(t, "cert", "list").Must(t, "kube-ca", "kube-apiserver")
		c.Try(t, "etcd", "snapshot-save", "--name", "under-rke1").Must(t)
		c.Lab.Host(2).Run(t, "test", "-s", "/opt/rke/etcd-snapshots/under-rke1.zip")
		c.Try(t, "util", "get-kubeconfig").Must(t)
		c.AwaitNodes(t, 1, 2, 3)
		harness.Eventually(t, "a healthy status", func() error { return c.Try(t, "status").Err() })
		c.RKE(t, "status").Says(t, "run by RKE1", "leader", "network, dns")
	})

	t.Run("workloads that would not come back stop it", func(t *testing.T) { workloadsStopTheTakeover(t, c) })
	t.Run("hosts on which they would not stop it", func(t *testing.T) { hostsStopTheTakeover(t, c) })

	t.Run("nothing changes without consent", func(t *testing.T) {
		shown := c.Try(t, "plan", "--verbose").Must(t, "Drain node node3").Stdout
		lead, _, _ := strings.Cut(shown, "Summary")
		for _, fact := range []string{
			"Pods restart once", "keep their emptyDir data: " + workloads.namespace + "/cache-", "after 4h, not 30m",
			"copied from Docker: docker.io/library/dormant:1, docker.io/library/home-made:1",
			"names them: docker.io/library/unused:1",
		} {
			if !strings.Contains(lead, fact) {
				t.Errorf("the plan does not lead with %q", fact)
			}
		}
		c.Try(t, "up").MustFail(t, "rke up --adopt")
		answerOnTerminal(t, c, "n", "up").MustFail(t, "Take it over?", "Nothing was changed")
		before.CheckChanged(t, rke1Components(t, c, 1, 2, 3))
		if c.ReadFile(t, "cluster.rkestate") != rke1State {
			t.Error("the state file changed")
		}
	})

	caller, writer := old.StartCaller(t, 1, 2, 3), old.StartWriter(t, 1, 2, 3)
	canary := t.Run("a canary leaves a healthy half-converted cluster", func(t *testing.T) {
		others := rke1Components(t, c, 2, 3)
		answerOnTerminal(t, c, "y", "up", "--limit", "node1").
			Must(t, "Take a snapshot", "Drain node node1", "The takeover is not finished")
		others.CheckChanged(t, rke1Components(t, c, 2, 3))
		c.AwaitRuntimes(t, "containerd", "docker", "docker")
		old.Kubectl(t, "auth", "can-i", "update", "nodes/node2", "--subresource=status",
			"--as=system:node", "--as-group=system:nodes")
		old.CheckPodNetwork(t, 1, 2)
		kept, _ := filepath.Glob(c.Path("cluster.rkestate.rke1-*"))
		if len(kept) != 1 || c.ReadFile(t, filepath.Base(kept[0])) != rke1State {
			t.Errorf("RKE1's state file is not kept: %q", kept)
		}
	})
	if !canary {
		return
	}

	t.Run("the rest follows, and resumes after a kill", func(t *testing.T) {
		finishTakeover(t, c)
		workloads.check(t)
		for _, host := range c.Hosts(harness.Etcd) {
			checkConfined(t, shared, c.Lab.Host(host))
			checkConfined(t, c.Lab.Host(3).Login(t, rke1Prefix, "kube-node"), c.Lab.Host(host))
		}
		writer.Check(t)
		caller.Check(t, time.Minute)
		if now := identities(); !strings.HasPrefix(now, identitiesBefore) {
			t.Errorf("nodes and Services are %s, and were %s", now, identitiesBefore)
		}
		if now := c.Lab.CheckEtcd(t, 1, 2, 3); fmt.Sprint(now) != fmt.Sprint(etcdBefore) {
			t.Errorf("etcd is %v, and was %v", now, etcdBefore)
		}
	})
}

func finishTakeover(t *testing.T, c *harness.Cluster) {
	t.Helper()
	edited := c.Corefile(t) + "\n# edited by hand"
	c.EditCorefile(t, edited)
	if shown := c.RKE(t, "plan").Stdout; !strings.Contains(shown, "Edited by hand") {
		t.Error("plan does not show the edited Corefile")
	}

	c.Lab.Host(3).Run(t, "docker", "rm", "service-sidekick") // as `docker container prune` does
	for _, line := range []string{"from Docker to containerd on node2", "Remove Docker's pods from node2"} {
		killed := c.Start(t, "up")
		killed.AwaitOutput(t, line)
		t.Log(killed.Kill().Output)
	}
	moveRKE1sVolumeData(t, c)

	c.AwaitRuntimes(t, "containerd", "containerd", "containerd")
	c.CheckVersions(t, "v1.31.4", "3.5")
	c.CheckRKE1Data(t, c.RKE1Kube(t))
	c.RKE1Kube(t).CheckPodNetwork(t, 2, 3)
	checkNothingOfRKE1IsLeft(t, c)
	if now := c.Corefile(t); now != edited {
		t.Errorf("the edited Corefile is now\n%s", now)
	}
	c.RKE(t, "plan", "--detailed-exitcode")
}

// moveRKE1sVolumeData puts a file where a pod's subPath would have, and takes the last host over.
func moveRKE1sVolumeData(t *testing.T, c *harness.Cluster) {
	t.Helper()
	const file = "/opt/volumes/one/pg/orders"
	host := c.Lab.Host(3)
	host.Run(t, "docker", "exec", "kubelet", "sh", "-c", "mkdir -p /opt/volumes/one/pg && echo precious >"+file)
	c.Try(t, "up").MustFail(t, "/opt/volumes", "--move-kubelet-data node3")
	c.AwaitRuntimes(t, "containerd", "containerd", "docker")
	c.Up(t, "--move-kubelet-data", "node3")
	if got := host.ReadFile(t, file); got != "precious\n" {
		t.Errorf("the volume holds %q", got)
	}
}

// rke1Components leaves out the pods' containers, which come and go by themselves.
func rke1Components(t *testing.T, c *harness.Cluster, hosts ...int) harness.Containers {
	t.Helper()
	containers := c.Lab.Containers(t, hosts...)
	for name := range containers {
		if strings.Contains(name, "/k8s_") || strings.Contains(name, "/rke-") {
			delete(containers, name)
		}
	}
	return containers
}

func checkNothingOfRKE1IsLeft(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, query := range [][]string{
		{"-n", "kube-system", "jobs", "-o=name"},
		{"-n", "kube-system", "clusterrolebinding/job-deployer", "serviceaccount/rke-job-deployer",
			"secret/full-cluster-state", "--ignore-not-found", "-o=name"},
		{"clusterrolebinding", "system:node", "-o=jsonpath={.subjects}"},
		{"nodes", "--field-selector=spec.unschedulable=true", "-o=name"},
	} {
		if left := c.Kubectl(t, append([]string{"get"}, query...)...); left != "" {
			t.Errorf("%q finds %s", query, left)
		}
	}
	for name := range c.Containers(t) {
		if strings.Contains(name, "/k8s_") || strings.Contains(name, "sidekick") {
			t.Errorf("Docker still has %s", name)
		}
	}
}

// answerOnTerminal runs rke with a terminal as its input, on which the answer is already typed.
func answerOnTerminal(t *testing.T, c *harness.Cluster, answer string, args ...string) harness.Result {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	harness.NoError(t, err)
	defer func() { _ = keyboard.Close() }()
	harness.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	harness.NoError(t, err)
	terminal, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	harness.NoError(t, err)
	defer func() { _ = terminal.Close() }()
	_, err = keyboard.WriteString(answer + "\n")
	harness.NoError(t, err)
	cmd := c.Command(args...)
	cmd.Stdin = terminal
	result := harness.Run(t, cmd)
	t.Logf("rke %s, answered with %s:\n%s", strings.Join(args, " "), answer, result.Output)
	return result
}
