//go:build linux && soak

package soak

import (
	"strings"
	"testing"

	"rke/test/harness"
)

// strandedPod writes through a subPath, which an older kubelet makes inside its own container.
func strandedPod(name string, host int, script string) harness.Pod {
	return harness.Pod{
		Name: name, Host: host, Script: script + "; exec sleep 86400", Mounts: "{name: v, mountPath: /v, subPath: pg}",
		Volumes: "{name: v, hostPath: {path: /opt/volumes/one, type: DirectoryOrCreate}}",
	}
}

func TestDataInAnOldKubeletIsMovedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	c := harness.NewLab(t, 1).Cluster(t, harness.AllRolesOn(harness.PlainFlannel, 1))
	host, old := c.Lab.Host(1), c.Using(harness.BuildCommit(t, harness.ReleasedCommit))
	old.PublishImages(t)
	old.Up(t)
	namespace := c.Namespace(t)
	c.StartPod(t, namespace, strandedPod("db", 1, "echo precious >/v/orders; echo written"))
	c.AwaitKubectl(t, "written", "-n", namespace, "logs", "db")
	old.RKE(t, "etcd", "snapshot-save", "--name", "early")
	kubelet := host.Inspect(t, "kubelet", "{{.Id}}")
	stillThere := func() {
		t.Helper()
		if now := host.Inspect(t, "kubelet", "{{.Id}} {{.State.Running}}"); now != kubelet+" true" {
			t.Fatalf("the kubelet is now %s", now)
		}
	}

	says := []string{"/opt/volumes", namespace + "/db", "rke up --move-kubelet-data node1"}
	for _, command := range []string{"plan", "up", "etcd snapshot-restore --name early", "remove --force"} {
		c.Try(t, strings.Fields(command)...).MustFail(t, says...)
		stillThere()
	}
	c.Try(t, "up", "--move-kubelet-data", "node1").MustFail(t, "is in use", namespace+"/db")
	stillThere()

	c.Kubectl(t, "-n", namespace, "delete", "pod", "db")
	host.WriteFile(t, "/opt/volumes/one/pg/orders", "other")
	host.Await(t, "the pod to end", "sh", "-c", "! pgrep -fx 'sleep 86400'")
	c.Try(t, "up", "--move-kubelet-data", "node1").MustFail(t, "/opt/volumes/one/pg/orders")
	stillThere()

	host.Run(t, "rm", "/opt/volumes/one/pg/orders")
	c.UpAsPlanned(t, "--move-kubelet-data", "node1")
	c.StartPod(t, namespace, strandedPod("db", 1, "cat /v/orders"))
	c.AwaitKubectl(t, "precious", "-n", namespace, "logs", "db")
	kept := "kubelet-kept-" + kubelet[:12]
	host.Run(t, "docker", "inspect", kept)

	c.RKE(t, "remove", "--force")
	harness.Run(t, host.Command("docker", "inspect", kept)).MustFail(t)
	if got := host.ReadFile(t, "/opt/volumes/one/pg/orders"); got != "precious\n" {
		t.Errorf("after remove, the volume holds %q", got)
	}
}
