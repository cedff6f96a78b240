//go:build linux && e2e

package e2e

import (
	"testing"

	"rke/test/harness"
)

// TestStorage runs a kubelet that needs glibc. Its directory is a link, as where it was moved to a bigger disk.
func TestStorage(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	host := lab.Host(1)
	host.Shell(t, "mkdir /var/lib/big && ln -s /var/lib/big /var/lib/kubelet")
	c := lab.Cluster(t, harness.Config{
		Nodes: harness.Nodes(harness.AllRoles, 1), Version: "v1.34.3",
		Extra: harness.NoPods + harness.StorageSettings,
	})
	c.Up(t)
	volumes := c.StartVolumes(t, 1, harness.Patience)

	t.Run("the kubelet", func(t *testing.T) { volumes.CheckKubelet(t) })
	t.Run("a restart", func(t *testing.T) { volumes.CheckRestart(t) })
	t.Run("a new resolv.conf", func(t *testing.T) {
		host.Shell(t, "cd /etc && { cat resolv.conf; echo search changed.test; } >new && mv new resolv.conf")
		c.StartPod(t, volumes.Namespace, harness.Pod{
			Name: "dns", Host: 1, Script: "cat /etc/resolv.conf; exec sleep 86400",
		})
		c.AwaitKubectl(t, "changed.test", "-n", volumes.Namespace, "logs", "dns")
	})
	t.Run("the host's iscsiadm", func(t *testing.T) {
		host.Shell(t, `printf '#!/bin/sh\necho "$@" >>/root/asked; exit 1\n' >/sbin/iscsiadm; chmod +x /sbin/iscsiadm`)
		c.StartPod(t, volumes.Namespace, harness.Pod{
			Name: "iscsi", Host: 1, Script: ":", Mounts: "{name: v, mountPath: /v}",
			Volumes: "{name: v, iscsi: {targetPortal: 127.0.0.1, iqn: 'iqn.2026-01.lab:a', lun: 0}}",
		})
		host.Await(t, "the kubelet to run iscsiadm", "grep", "-q", "iface", "/root/asked")
	})
	t.Run("remove", func(t *testing.T) {
		host.Shell(t, strayVolumes)
		host.Shell(t, stuckMounts)
		c.Try(t, "remove", "--force").MustFail(t, "cannot unmount /var/lib/big/pods/gone")
		volumes.CheckData(t)
		host.Run(t, "rm", "/usr/local/bin/umount")

		c.RKE(t, "remove", "--force")
		volumes.CheckData(t)
		expectText(t, "a disk inside a volume", host.Run(t, "cat", "/mnt/late/local/inner/data"), "inner")
		expectText(t, "the files left", host.Shell(t, "cd /var/lib/big; find pods plugins ! -type d | sort"),
			"plugins/driver/volumes/data\npods/gone/volumes/kubernetes.io~csi/pv/mount/data")
		expectText(t, "the mounts left", host.Shell(t, "grep ' /var/lib/big' /proc/mounts || true"), "")
	})
}

// strayVolumes is what storage drivers leave in the kubelet's directory, mounted and not.
const strayVolumes = `
mkdir /mnt/late/local/inner && mount -t tmpfs inner /mnt/late/local/inner && echo inner >/mnt/late/local/inner/data
cd /var/lib/big
for dir in 'plugins/kubernetes.io/csi/a b/globalmount' pods/gone/volumes/kubernetes.io~nfs/share; do
	mkdir -p "$dir" && mount --rbind /mnt/late "$dir" && mount --make-rslave "$dir" && mount --bind /opt/volumes "$dir"
done
for dir in plugins/driver/volumes pods/gone/volumes/kubernetes.io~csi/pv/mount \
	pods/gone/volumes/kubernetes.io~empty-dir/v; do
	mkdir -p $dir && echo unmounted >$dir/data
done`

// stuckMounts gives the host an umount that fails for one of those.
const stuckMounts = `
printf '%s\n' '#!/bin/sh' 'case $* in *~nfs/*) exit 32 ;; esac' 'exec /bin/umount "$@"' >/usr/local/bin/umount
chmod +x /usr/local/bin/umount`
