//go:build soak

package soak

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"rke/test/harness"
)

// Debian's Docker cannot do without glibc. So the host's own programs are changed to find it in /other,
// and it is deleted wherever any other program would look. As on Alpine, the shell is BusyBox's.
const withoutGlibc = `
cd /usr/lib/x86_64-linux-gnu
glibc=$(echo ld-linux* libc.so.6 libm.so.6 libresolv.so.2 libpthread.so.0 libdl.so.2 librt.so.1 libnss_*)
mkdir /other && cp $glibc /other
cp /bin/true /root/needs-glibc
grep -rlZF /lib64/ld-linux-x86-64.so.2 /usr/bin /usr/sbin /usr/libexec /usr/lib/openssh |
	xargs -0 perl -0777 -pi -e 's|/lib64/ld-linux|/other/ld-linux|'
echo /other >/etc/ld.so.conf.d/0.conf && ldconfig
rm $glibc /lib64/ld-linux* && ldconfig
ln -sf busybox /bin/sh`

// TestStorageWithoutGlibc runs a dynamically linked kubelet, and the image's tools, on a host that has
// neither their libraries nor such tools, and that runs nothing from /var/lib.
func TestStorageWithoutGlibc(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	host := lab.Host(1)
	host.Shell(t, withoutGlibc)
	host.Stop(t)
	host.Start(t)
	host.Run(t, "mount", "-o", "remount,bind,noexec", "/var/lib")
	harness.Run(t, host.Command("/root/needs-glibc")).MustFail(t, "No such file or directory")
	c := lab.Cluster(t, harness.Config{
		Nodes: harness.Nodes(harness.AllRoles, 1), Version: "v1.34.3",
		Extra: harness.NoPods + harness.StorageSettings + "    volume_tools: true\n" +
			"  etcd: {backup_config: {enabled: false}}", // the snapshot agent does run from /var/lib
	})
	c.Up(t)
	volumes := c.StartVolumes(t, 1, harness.Patience)
	volumes.CheckKubelet(t)
	host.Shell(t, `grep -q /libc.so "/proc/$(pgrep -x kubelet)/maps"`)
	volumes.CheckRestart(t)
	if rules := host.Run(t, "iptables-save"); !strings.Contains(rules, "KUBE-IPTABLES-HINT") {
		t.Errorf("the kubelet has not marked the iptables backend:\n%s", rules)
	}

	// The lab has no NFS server, so the helper only shows that it was asked.
	c.StartPod(t, volumes.Namespace, harness.Pod{
		Name: "nfs", Host: 1, Script: ":",
		Mounts: "{name: v, mountPath: /v}", Volumes: "{name: v, nfs: {server: '[unclosed', path: /}}",
	})
	c.AwaitKubectl(t, "mount.nfs: closing bracket", "-n", volumes.Namespace, "get", "events", "-o=json")

	namespace := c.Namespace(t)
	c.ApplyLocalVolume(t, namespace, attachBlankDisk(t, lab, host))
	for _, pod := range []struct{ name, log string }{{"first", "first"}, {"second", "first\nsecond"}} {
		c.StartPod(t, namespace, harness.Pod{
			Name: pod.name, Host: 1, Script: "echo " + pod.name + " >>/v/data; cat /v/data; exec sleep 86400",
			Mounts: "{name: v, mountPath: /v}", Volumes: "{name: v, persistentVolumeClaim: {claimName: local}}",
		})
		c.AwaitKubectl(t, pod.log, "-n", namespace, "logs", pod.name)
		c.Kubectl(t, "-n", namespace, "delete", "pod", pod.name)
		host.Await(t, "the disk to be unmounted", "sh", "-c", "! grep ^/dev/loop /proc/mounts")
	}

	c.RKE(t, "remove", "--force")
	volumes.CheckData(t)
}

// attachBlankDisk returns the path of a link to the disk, as a provisioner of local volumes would make it.
func attachBlankDisk(t *testing.T, lab *harness.Lab, host harness.Host) string {
	t.Helper()
	file := filepath.Join(lab.Dir, "disk")
	attach := exec.Command("sh", "-ec", `truncate -s 32M "$0"; losetup --find --show "$0"`, file)
	device := strings.TrimSpace(harness.Run(t, attach).Must(t).Stdout)
	t.Cleanup(func() { harness.Run(t, exec.Command("losetup", "--detach", device)).Must(t) })
	host.Run(t, "sh", "-ec", `mknod "$0" b $(tr : ' ' <"/sys/block/${0##*/}/dev"); ln -s "$0" /srv/disk`, device)
	return "/srv/disk"
}

// This takes the place of the image's NFS helper, and works only among the image's files.
const mountHelper = `#!/bin/sh -e
test -d /rke/host
mount -t tmpfs share "$2"
echo "$1" >"$2/source"
`

// TestStorageWithPrefix runs the default Kubernetes on a host like Flatcar's, with a prefix and a read-only /usr/share.
func TestStorageWithPrefix(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	host := lab.Host(1)
	host.WriteFile(t, "/opt/helper", mountHelper)
	host.Shell(t, "chmod +x /opt/helper; mount --bind /usr/share /usr/share; mount -o remount,bind,ro /usr/share")
	c := lab.Cluster(t, harness.Config{
		Nodes: harness.Nodes(harness.AllRoles, 1),
		Extra: harness.NoPods + harness.StorageSettings + "      - /opt/helper:/sbin/mount.nfs\nprefix_path: /opt/rke",
	})
	c.Up(t)
	volumes := c.StartVolumes(t, 1, harness.Patience)
	volumes.CheckKubelet(t)
	volumes.CheckRestart(t)

	c.StartPod(t, volumes.Namespace, harness.Pod{
		Name: "nfs", Host: 1, Script: "cat /v/source; exec sleep 86400",
		Mounts: "{name: v, mountPath: /v}", Volumes: "{name: v, nfs: {server: files.test, path: /share}}",
	})
	c.AwaitKubectl(t, "files.test:/share", "-n", volumes.Namespace, "logs", "nfs")

	c.RKE(t, "remove", "--force")
	volumes.CheckData(t)
	const made = "/etc/kubernetes /var/lib/kubelet /opt/rke/var/lib/kubelet /run/rke"
	if left := host.Shell(t, "ls -d "+made+" || true"); left != "" {
		t.Errorf("remove left:\n%s", left)
	}
}
