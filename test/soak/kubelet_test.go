//go:build soak

package soak

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"rke/test/harness"
)

// The host has room for this pod only while nothing is reserved.
const greedyPod = `
apiVersion: v1
kind: Pod
metadata: {name: greedy}
spec:
  nodeName: node1
  terminationGracePeriodSeconds: 0
  tolerations: [{operator: Exists}]
  containers:
    - {name: main, image: ` + harness.Busybox + `, command: [sleep, "86400"], resources: {requests: {cpu: %dm}}}
`

type kubeletStory struct {
	*harness.Cluster
	pair harness.PodPair
}

// TestKubeletLimits begins with a cluster of the rke that gave kubelets no thresholds.
func TestKubeletLimits(t *testing.T) {
	t.Parallel()
	c := harness.NewLab(t, 2).Cluster(t, harness.Config{
		Nodes: append(harness.Nodes("controlplane, etcd", 1), harness.Nodes(harness.Worker, 2)...),
		Extra: harness.PlainFlannel,
	})
	old := c.Using(harness.BuildCommit(t, harness.ReleasedCommit))
	old.PublishImages(t)
	old.Up(t)
	s := kubeletStory{c, c.StartPodPair(t, harness.Busybox, 2, 2)}
	s.pair.Check(t)
	harness.PlayScenes(t,
		harness.Scene{Name: "full nodes are named and lose no pod", Play: s.sparesFullNodes},
		harness.Scene{Name: "they follow once there is room", Play: s.followsWithRoom},
		harness.Scene{Name: "settings of the cluster and of a node", Play: s.takesSettings},
		harness.Scene{Name: "a pod that fills the disk is evicted", Play: s.evictsAHog},
	)
}

func (s kubeletStory) pods(t *testing.T) string {
	const each = `{range .items[*]}{.metadata.name} {.status.phase} {.status.containerStatuses[*].containerID}; {end}`
	return s.Kubectl(t, "get", "pods", "-A", "-o=jsonpath="+each)
}

func (s kubeletStory) sparesFullNodes(t *testing.T) {
	s.Apply(t, s.pair.Namespace, fmt.Sprintf(greedyPod, runtime.NumCPU()*1000-300))
	s.AwaitKubectl(t, "Running", "-n", s.pair.Namespace, "get", "pod/greedy", "-o=jsonpath={.status.phase}")
	s.Lab.Host(2).Shell(t, `cd /var/lib; fallocate -l $(($(df -B1 --output=avail . | tail -1) - 1600000000)) ballast`)
	before := s.pods(t)
	named := []string{
		"node1 (10.77.0.11): its kubelet is not given systemReserved cpu", "its pods request",
		"node2 (10.77.0.12): its kubelet is not given evictionHard imagefs.available of 15% (only",
	}
	s.RKE(t, "plan").Says(t, named...)
	s.UpAsPlanned(t).Says(t, named...)
	s.RKE(t, "status").Says(t, named...)
	s.RKE(t, "plan", "--detailed-exitcode")
	first, second := s.KubeletConfig(t, 1), s.KubeletConfig(t, 2)
	if first.EvictionHard["nodefs.available"] != "10%" || first.SystemReserved["cpu"] != "" ||
		second.EvictionHard["nodefs.available"] != "0%" || second.EvictionHard["memory.available"] != "100Mi" {
		t.Errorf("node1 has %v and %v, and node2 %v", first.EvictionHard, first.SystemReserved, second.EvictionHard)
	}
	if now := s.pods(t); now != before {
		t.Errorf("the pods were %s\nand are %s", before, now)
	}
}

func (s kubeletStory) followsWithRoom(t *testing.T) {
	s.Kubectl(t, "-n", s.pair.Namespace, "delete", "pod/greedy")
	s.Lab.Host(2).Run(t, "rm", "/var/lib/ballast")
	if output := s.UpAsPlanned(t).Output; strings.Contains(output, "is not given") {
		t.Error("something is still held back")
	}
	first, second := s.KubeletConfig(t, 1), s.KubeletConfig(t, 2)
	if first.SystemReserved["cpu"] == "" || second.EvictionHard["imagefs.available"] != "15%" {
		t.Errorf("node1 has %v, and node2 %v", first.SystemReserved, second.EvictionHard)
	}
}

func (s kubeletStory) takesSettings(t *testing.T) {
	config := s.Config
	config.Nodes[1].Extra = "kubelet: {config: {maxPods: 200}, extra_args: {registry-qps: 7}}"
	config.Extra += "services: {kubelet: {extra_args: {registry-burst: 33}, " +
		"config: {maxPods: 50, registryBurst: 22, containerLogMaxSize: 20Mi}}}\n"
	s.WriteConfig(t, config)
	s.UpAsPlanned(t).Says(t, "registryBurst: has no effect beside")
	for host, want := range map[int]string{1: "50 33 5 20Mi", 2: "200 33 7 20Mi"} {
		k := s.KubeletConfig(t, host)
		if got := fmt.Sprint(k.MaxPods, k.RegistryBurst, *k.RegistryPullQPS, " ", k.ContainerLogMaxSize); got != want {
			t.Errorf("node%d has %s, want %s", host, got, want)
		}
	}
}

func (s kubeletStory) evictsAHog(t *testing.T) {
	s.StartPod(t, s.pair.Namespace, harness.Pod{
		Name: "hog", Host: 2, Script: "sleep 86400",
		Mounts: "{name: data, mountPath: /data}", Volumes: "{name: data, emptyDir: {}}",
	})
	s.AwaitKubectl(t, "Running", "-n", s.pair.Namespace, "get", "pod/hog", "-o=jsonpath={.status.phase}")
	// BusyBox could only write the gigabytes.
	s.Lab.Host(2).Shell(t, `cd /var/lib/kubelet/pods/*/volumes/*empty-dir/data
		fallocate -l $(($(df -B1 --output=avail . | tail -1) - 1000000000)) hoard`)
	s.AwaitKubectl(t, "Evicted", "-n", s.pair.Namespace, "get", "pod/hog", "-o=jsonpath={.status.reason}")
}
