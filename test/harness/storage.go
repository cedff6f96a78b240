//go:build linux

package harness

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

// StorageSettings is the YAML for Config.Extra that StartVolumes needs. It ends in the kubelet's extra_binds.
const StorageSettings = `services:
  kubelet:
    extra_args: {volume-plugin-dir: /opt/drivers}
    extra_binds:
      - /mnt:/usr/share/redirected
`

// The kubelet runs by the time that these disks are mounted. The flexVolume driver needs a helper of the host's.
const prepareVolumes = `
mkdir -p /var/lib/disk/typed /var/lib/disk/local /var/lib/disk/flex /mnt/late
mount --bind /var/lib/disk /mnt/late
printf '%s\n' '#!/bin/sh' 'exec /bin/mount --bind "$1" "$2"' >/sbin/mount.hosts
mkdir -p /opt/driver
cat >/opt/driver/flex <<'DRIVER'
#!/bin/sh -e
case $1 in
init) ;;
mount) mount -t hosts /mnt/late/flex "$2" ;;
unmount) umount "$2" ;;
*) echo '{"status": "Not supported"}'; exit 1 ;;
esac
echo '{"status": "Success", "capabilities": {"attach": false}}'
DRIVER
chmod +x /sbin/mount.hosts /opt/driver/flex
mkdir /opt/drivers/lab~flex
mv /opt/driver/flex /opt/drivers/lab~flex/`

const localVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  local: {path: %[2]s}
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: local}
spec: {volumeName: %[1]s, storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
`

const hostNetworkPod = `
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  nodeName: %s
  hostNetwork: true
  terminationGracePeriodSeconds: 0
  tolerations: [{operator: Exists}]
  containers:
    - name: main
      image: ` + Busybox + `
      command: [sh, -ec, %q]
      volumeMounts: [%s]
  volumes: [%s]
`

// volumeKinds gives each volume's source, its subPath, and the host's directory in which its files must land.
var volumeKinds = []struct{ name, source, subPath, dir string }{
	{"made", "hostPath: {path: /opt/volumes/one, type: DirectoryOrCreate}", "pg", "/opt/volumes/one/pg"},
	{"typed", "hostPath: {path: /mnt/late/typed, type: Directory}", "", "/var/lib/disk/typed"},
	{"local", "persistentVolumeClaim: {claimName: local}", "db", "/var/lib/disk/local/db"},
	{"bound", "hostPath: {path: /usr/share/redirected/late, type: Directory}", "bound", "/var/lib/disk/bound"},
	{"flex", "flexVolume: {driver: lab/flex}", "", "/var/lib/disk/flex"},
}

// Volumes is pod "writer", which has written a file to each kind of volume that lies on its host.
type Volumes struct {
	cluster   *Cluster
	host      Host
	limit     time.Duration
	Namespace string
}

// StartVolumes starts the pod and waits, up to the limit, for its files. It needs no pod network.
func (c *Cluster) StartVolumes(t testing.TB, host int, limit time.Duration) Volumes {
	t.Helper()
	v := Volumes{cluster: c, host: c.Lab.Host(host), limit: limit, Namespace: c.Namespace(t)}
	v.host.Shell(t, prepareVolumes)
	c.ApplyLocalVolume(t, v.Namespace, "/mnt/late/local")
	var mounts, volumes []string
	for _, kind := range volumeKinds {
		mounts = append(mounts, fmt.Sprintf("{name: %s, mountPath: /v/%[1]s, subPath: %q}", kind.name, kind.subPath))
		volumes = append(volumes, fmt.Sprintf("{name: %s, %s}", kind.name, kind.source))
	}
	c.StartPod(t, v.Namespace, Pod{
		Name: "writer", Host: host, Mounts: strings.Join(mounts, ", "), Volumes: strings.Join(volumes, ", "),
		// As process 1, sleep would ignore SIGTERM and hold up a shutdown.
		Script: "for dir in /v/*; do echo ${dir##*/} >$dir/data; done; trap exit TERM; sleep 86400 & wait",
	})
	Within(t, limit, "the pod's files to reach the host", func() error {
		if err := v.readData(); err != nil {
			events, _ := c.TryKubectl("-n", v.Namespace, "get", "events")
			return fmt.Errorf("%w\n%s", err, events)
		}
		return nil
	})
	return v
}

// Pod is a BusyBox on the host's network. Mounts and Volumes are the items of YAML flow lists.
type Pod struct {
	Name, Script, Mounts, Volumes string
	Host                          int
}

// StartPod does not wait for the pod.
func (k Kube) StartPod(t testing.TB, namespace string, p Pod) {
	t.Helper()
	k.lab.Publish(t, Busybox)
	k.Apply(t, namespace, fmt.Sprintf(hostNetworkPod, p.Name, k.lab.Host(p.Host).Name(), p.Script, p.Mounts, p.Volumes))
}

// ApplyLocalVolume makes a local volume for a directory or a device, and binds the claim "local" to it.
func (k Kube) ApplyLocalVolume(t testing.TB, namespace, path string) {
	t.Helper()
	k.Apply(t, namespace, fmt.Sprintf(localVolume, namespace, path))
	k.AwaitKubectl(t, "Bound", "-n", namespace, "get", "pvc", "local")
}

func (v Volumes) readData() error {
	for _, kind := range volumeKinds {
		if got, err := v.host.Try("cat", kind.dir+"/data"); err != nil || got != kind.name {
			return errors.Join(fmt.Errorf("volume %s holds %q on the host", kind.name, got), err)
		}
	}
	return nil
}

// CheckData fails the test unless the host has all that the pod wrote.
func (v Volumes) CheckData(t testing.TB) {
	t.Helper()
	NoError(t, v.readData())
}

// CheckKubelet shows that the kubelet has its name, runs none of the host's code, cannot write to its container,
// and knows which pod a container belongs to.
func (v Volumes) CheckKubelet(t testing.TB) {
	t.Helper()
	for file := range strings.Lines(v.host.Shell(t, `grep -o ' /.*' "/proc/$(pgrep -x kubelet)/maps"`)) {
		if !strings.Contains(file, "/run/rke/kubelet/image/") {
			t.Errorf("the kubelet has loaded %s", file)
		}
	}
	Run(t, v.host.Command("docker", "exec", "kubelet", "mkdir", "/missed")).MustFail(t, "Read-only file system")
	metrics := "/api/v1/nodes/" + v.host.Name() + "/proxy/metrics/cadvisor"
	v.cluster.AwaitKubectl(t, `namespace="`+v.Namespace+`",pod="writer"`, "get", "--raw", metrics)
}

// CheckRestart restarts the kubelet. The pod must not notice, and the host must get no new mount.
func (v Volumes) CheckRestart(t testing.TB) {
	t.Helper()
	const state = `pgrep -fx 'sleep 86400'
		cut -d ' ' -f 5 /proc/1/mountinfo | grep -Ev '^/(var/lib/docker|run/user)/' | sort`
	before := v.host.Shell(t, state)
	v.host.Run(t, "docker", "restart", "kubelet")
	// Once a new pod has come and gone, the kubelet has been through all its volumes.
	v.cluster.StartPod(t, v.Namespace, Pod{
		Name: "reader", Host: v.host.Number, Script: "cat /v/data; exec sleep 86401",
		Mounts: "{name: v, mountPath: /v, subPath: pg}", Volumes: "{name: v, " + volumeKinds[0].source + "}",
	})
	Within(t, v.limit, "a new pod to read the old data", func() error {
		out, err := v.cluster.TryKubectl("-n", v.Namespace, "logs", "reader")
		if err == nil && out != volumeKinds[0].name {
			return fmt.Errorf("it reads %q", out)
		}
		return err
	})
	v.cluster.Kubectl(t, "-n", v.Namespace, "delete", "pod", "reader")
	Within(t, v.limit, "the host's pods and mounts to be as before", func() error {
		if after := v.host.Shell(t, state); after != before {
			return fmt.Errorf("they were\n%s\nand are\n%s", before, after)
		}
		return nil
	})
}
