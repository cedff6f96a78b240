//go:build linux

package harness

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

// RunningPods are pods that have to outlive a restart of containerd.
type RunningPods struct {
	kube      Kube
	namespace string
	lives     map[string]string
	split     []string
}

// NoteRunningPods notes the pods of a namespace, or of all if it is empty. They run on these hosts.
//
// It leaves out a pod with a second shim. On a starved host, containerd gives up on a pod's shim after 100 ms and
// starts another on the same socket. Whoever restarts containerd next then loses the pod's sandbox.
func (k Kube) NoteRunningPods(t testing.TB, namespace string, hosts ...int) RunningPods {
	t.Helper()
	p := RunningPods{kube: k, namespace: namespace, lives: map[string]string{}}
	pods := p.list(t)
	var shims strings.Builder
	for _, host := range hosts {
		shims.WriteString(k.lab.Host(host).Run(t, "pgrep", "-a", "containerd-shim"))
	}
	for name, pod := range pods {
		if hasSecondShim(pod, shims.String()) {
			t.Logf("pod %s has a second shim, and may restart with containerd", name)
			p.split = append(p.split, name)
		} else {
			p.lives[name] = lifeOf(pod)
		}
	}
	if len(p.lives) == 0 {
		t.Fatal("no pod is left to compare")
	}
	return p
}

// CheckUnchanged fails the test if a pod came or went, or one of its containers restarted.
func (p RunningPods) CheckUnchanged(t testing.TB) {
	t.Helper()
	now := map[string]string{}
	for name, pod := range p.list(t) {
		now[name] = lifeOf(pod)
	}
	for _, name := range p.split {
		delete(now, name)
	}
	if !maps.Equal(p.lives, now) {
		t.Errorf("pods were restarted (-before +after):\n%s\n%s", cmp.Diff(p.lives, now),
			p.kube.Kubectl(t, "get", "events", "-A", "--field-selector=reason!=Pulled,reason!=Created,reason!=Scheduled"))
	}
}

func (p RunningPods) list(t testing.TB) map[string]corev1.Pod {
	t.Helper()
	scope := "--namespace=" + p.namespace
	if p.namespace == "" {
		scope = "--all-namespaces"
	}
	var list corev1.PodList
	NoError(t, json.Unmarshal([]byte(p.kube.Kubectl(t, "get", "pods", scope, "-o=json")), &list))
	pods := map[string]corev1.Pod{}
	for _, pod := range list.Items {
		pods[pod.Namespace+"/"+pod.Name] = pod
	}
	return pods
}

// hasSecondShim reads the shims' command lines. Each names what it was started for, which should be a sandbox.
func hasSecondShim(pod corev1.Pod, shims string) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		id, started := strings.CutPrefix(c.ContainerID, "containerd://")
		return started && strings.Contains(shims, " -id "+id)
	})
}

func lifeOf(pod corev1.Pod) string {
	life := []string{string(pod.UID)}
	for _, c := range pod.Status.ContainerStatuses {
		life = append(life, fmt.Sprintf("%s: %d restarts, %v", c.ContainerID, c.RestartCount, c.State.Running))
	}
	return strings.Join(life, "\n")
}
