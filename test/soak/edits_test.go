//go:build soak

package soak

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rke/test/harness"
)

func TestMachineRevertedToAnOlderImage(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	host, disk := lab.Host(1), lab.Host(1).Path("disk")
	c := lab.Cluster(t, harness.Config{
		Nodes: harness.Nodes(harness.AllRoles, 1), Version: "v1.34.3",
		Extra: harness.NoPods + harness.Encrypted,
	})
	c.Up(t)
	secret := c.StoreSecret(t, "kept")
	oldKey := secret.Key(t)
	host.Stop(t)
	harness.Run(t, exec.CommandContext(t.Context(), "cp", "-a", disk, disk+".image")).Must(t)
	host.Start(t)
	c.RKE(t, "encrypt", "rotate-key")
	if secret.Key(t) == oldKey {
		t.Fatal("the key was not replaced")
	}

	host.Stop(t)
	host.LoadDisk(t, disk+".image")
	host.Start(t)
	c.AwaitKubectl(t, "kept", "get", "secrets")
	c.CheckUntouched(t, []int{1}, func() {
		c.Try(t, "plan").MustFail(t, "reverted to an older disk image")
		c.Try(t, "up").MustFail(t, "reverted to an older disk image", "rke util get-state-file")
	})
	c.RKE(t, "util", "get-state-file")
	c.Up(t)
	if key := secret.Key(t); key != oldKey {
		t.Errorf("the Secret is stored with %q, want the image's %q", key, oldKey)
	}
}

// loneBinary puts in dir an rke that the hosts cannot use as their agent, as one for a Mac. It is a 32-bit build.
func loneBinary(t *testing.T, dir string) func(c *harness.Cluster, args ...string) harness.Result {
	program := filepath.Join(dir, "rke")
	build := exec.CommandContext(t.Context(), "go", "build",
		"-ldflags=-s -w -X rke/cmd.version=v9.0.0", "-o", program, ".")
	build.Dir, build.Env = harness.Root(), append(os.Environ(), "GOARCH=386", "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return func(c *harness.Cluster, args ...string) harness.Result {
		t.Helper()
		return c.Using(program).Try(t, args...)
	}
}

const inspectAgent = `docker inspect -f '{{.State.Status}} {{.Path}} {{.Args}}' etcd-rolling-snapshots`

func TestLoneBinaryKeepsTheSnapshotAgent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	lone, lab := loneBinary(t, dir), harness.NewLab(t, 1)
	host := lab.Host(1)
	file := func(etcd string) harness.Config {
		return harness.Config{
			Nodes: harness.Nodes(harness.AllRoles, 1), Version: "v1.34.3",
			Extra: harness.NoPods + "services: {etcd: " + etcd + "}",
		}
	}
	awaitSnapshot := func() {
		t.Helper()
		host.Shell(t, "touch /tmp/since")
		const find = "find /opt/rke/etcd-snapshots -name '*_etcd_*.zip' -newer /tmp/since | grep ."
		host.Await(t, "a scheduled snapshot", "sh", "-c", find)
	}
	c := lab.Cluster(t, file("{}"))
	c.CheckUntouched(t, []int{1}, func() {
		lone(c, "plan").MustFail(t, "would take no scheduled snapshots")
		lone(c, "up").MustFail(t, "would take no scheduled snapshots", "rke_linux-amd64")
	})

	c.Up(t)
	before, agent := c.Containers(t), host.Shell(t, inspectAgent)
	lone(c, "up").Must(t, "keeps the snapshot agent of rke")
	before.CheckChanged(t, c.Containers(t))

	c.WriteConfig(t, file("{creation: 5s}"))
	lone(c, "up").Must(t)
	awaitSnapshot()
	before = c.Containers(t)
	lone(c, "cert", "rotate", "--service", "etcd").Must(t)
	if name := "node1/etcd-rolling-snapshots"; c.Containers(t)[name] == before[name] {
		t.Error("the agent did not get the new certificate")
	}
	awaitSnapshot()

	lone(c, "etcd", "snapshot-save", "--name", "saved").Must(t)
	lone(c, "etcd", "snapshot-restore", "--name", "saved").Must(t)
	awaitSnapshot()
	if now := host.Shell(t, inspectAgent); now != agent {
		t.Errorf("the agent is %q, and was %q", now, agent)
	}

	harness.NoError(t, os.Symlink(harness.Binary(), filepath.Join(dir, "rke_linux-amd64")))
	lone(c, "up").Must(t)
	if now := host.Shell(t, inspectAgent); !strings.Contains(now, "rke-v9.0.0") {
		t.Errorf("with a Linux build beside rke the agent is %q", now)
	}
	awaitSnapshot()

	c.WriteConfig(t, file("{snapshot: false}"))
	lone(c, "up").Must(t)
	if _, runs := c.Containers(t)["node1/etcd-rolling-snapshots"]; runs {
		t.Error("snapshot: false left the agent")
	}
}

func TestLoneBinaryKeepsRKE1sAgent(t *testing.T) {
	t.Parallel()
	lone, c := loneBinary(t, t.TempDir()), harness.NewRKE1(t, false)
	c.PublishImages(t)
	lone(c, "up", "--adopt").Must(t, "keeps RKE1's snapshot agent")
	for _, number := range c.Hosts(harness.Etcd) {
		host := c.Lab.Host(number)
		agent := host.Shell(t, inspectAgent)
		if !strings.HasPrefix(agent, "running /opt/rke-tools/rke-etcd-backup") {
			t.Fatalf("the agent on %s is %q", host.Name(), agent)
		}
		// The lab's stand-in only idles, so etcdctl shows that the login it is given takes a snapshot.
		var login []string
		loginFlags := []string{"--cacert", "--cert", "--key", "--endpoints"}
		for flag := range strings.FieldsSeq(agent) {
			if name, _, _ := strings.Cut(flag, "="); slices.Contains(loginFlags, name) {
				login = append(login, flag)
			}
		}
		host.Shell(t, fmt.Sprintf("docker exec -e ETCDCTL_CACERT -e ETCDCTL_CERT -e ETCDCTL_KEY -e ETCDCTL_ENDPOINTS "+
			"etcd etcdctl %s snapshot save /var/lib/rancher/etcd/probe.db", strings.Join(login, " ")))
	}
	lone(c, "plan", "--detailed-exitcode").Must(t)

	c.Up(t)
	if agent := c.Lab.Host(1).Shell(t, inspectAgent); !strings.HasPrefix(agent, "running /var/lib/rke/bin/") {
		t.Errorf("with a Linux build at hand the agent is %q", agent)
	}
}
