//go:build soak

package soak

import (
	"testing"

	"rke/test/harness"
)

// A 1.7 daemon cannot start a 2.x shim.
func TestContainerdPackageIsUpgraded(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	c, host := lab.Cluster(t, harness.AllRolesOn(harness.PlainFlannel, 1)), lab.Host(1)
	c.Up(t)
	pair := c.StartPodPair(t, harness.Busybox, 1, 1)
	pair.Check(t)
	pods := c.NoteRunningPods(t, pair.Namespace, 1)
	c.AwaitRuntimeVersion(t, 1, "containerd://1.7")

	// As the package does it: the files are renamed into place, and only the host's own daemon is restarted.
	for _, name := range []string{"containerd-shim-runc-v2", "containerd"} {
		host.WriteFile(t, "/usr/bin/new", harness.ReadFile(t, harness.Tool("../new-rootfs/usr/bin/"+name)))
		host.Shell(t, "chmod 755 /usr/bin/new && mv /usr/bin/new /usr/bin/"+name)
	}
	host.Shell(t, `pkill -x -P "$(pgrep -x dockerd)" containerd`)
	c.AwaitRuntimeVersion(t, 1, "containerd://2.")
	c.CheckPodNetwork(t, 1, 1)
	pair.Check(t)
	pods.CheckUnchanged(t)
	c.RKE(t, "status")
	c.RKE(t, "plan", "--detailed-exitcode")
	c.RKE(t, "remove", "--force")
	host.CheckRemoved(t)
}
