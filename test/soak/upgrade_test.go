//go:build soak

package soak

import (
	"strings"
	"testing"

	"rke/test/harness"
)

// The budget allows no eviction, and the pod can run only on the first worker.
const unevictable = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      nodeSelector: {kubernetes.io/hostname: node2}
      terminationGracePeriodSeconds: 0
      containers: [{name: db, image: ` + harness.Busybox + `, command: [sleep, "86400"]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: keep-db}
spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}
`

const kubeletTuning = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 50\n"

func TestUpgradeStopsAndResumes(t *testing.T) {
	t.Parallel()
	const from, to = "v1.33.4", "v1.34.3"
	at := func(version string) harness.Config {
		return harness.Config{
			Nodes:   append(harness.Nodes("controlplane, etcd", 1), harness.Nodes(harness.Worker, 2, 3)...),
			Version: version,
			// metrics-server stays on: its emptyDir volume must not stop a drain.
			Extra: "ingress: {provider: none}\nupgrade_strategy: {drain: true, node_drain_input: {timeout: 60}}\n" +
				"services: {kubelet: {extra_args: {config: /etc/kubernetes/tuning.yaml}}}\n",
		}
	}
	lab := harness.NewLab(t, 3)
	c := lab.Cluster(t, at(from))
	for _, host := range c.Hosts("") {
		lab.Host(host).WriteFile(t, "/etc/kubernetes/tuning.yaml", kubeletTuning)
	}
	c.Up(t)
	lab.Publish(t, harness.Busybox)
	namespace := c.Namespace(t)
	c.Apply(t, namespace, unevictable)
	c.Kubectl(t, "-n", namespace, "rollout", "status", "--timeout", harness.Patience.String(), "deployment/db")
	last := lab.Containers(t, 3)

	t.Run("a blocked drain names the pod and its budget", func(t *testing.T) {
		c.Configure(t, at(to))
		c.Try(t, "up").MustFail(t, "Nothing was changed", "node2 has to be drained", namespace+"/db-", "keep-db")
		last.CheckChanged(t, lab.Containers(t, 3))
		c.AwaitKubectl(t, "1", "-n", namespace, "get", "deployment/db", "-o=jsonpath={.status.readyReplicas}")
	})
	c.Kubectl(t, "-n", namespace, "delete", "poddisruptionbudget", "keep-db")

	t.Run("the first host that fails stops the roll", func(t *testing.T) {
		// The running kubelet has read its settings; the next one on this host finds them broken.
		lab.Host(2).WriteFile(t, "/etc/kubernetes/tuning.yaml", "not: [yaml")
		c.Try(t, "up").MustFail(t, "kubelet on node2", "tuning.yaml")
		last.CheckChanged(t, lab.Containers(t, 3))
		c.AwaitKubectl(t, "True", "get", "node", "node3", `-o=jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
	})

	t.Run("a rerun resumes", func(t *testing.T) {
		lab.Host(2).WriteFile(t, "/etc/kubernetes/tuning.yaml", kubeletTuning)
		c.Up(t).Says(t, "Drain node node3")
		c.CheckVersions(t, to, "3.6")
		if cordoned := c.Cordoned(t); cordoned != "" {
			t.Errorf("still cordoned: %s", cordoned)
		}
		c.RKE(t, "plan", "--detailed-exitcode")
	})

	t.Run("an API server that hangs is waited for, then replaced", func(t *testing.T) {
		changed := at(to)
		changed.Extra = strings.Replace(changed.Extra, "services: {", "services: {kube-api: {extra_args: {v: 1}}, ", 1)
		c.WriteConfig(t, changed)
		lab.Host(1).Run(t, "pkill", "-STOP", "-x", "kube-apiserver")
		c.RKE(t, "plan", "--verbose").Says(t, "replace it out of turn if this lasts", "Restart kube-apiserver on node1")
		before, _, replaced := strings.Cut(c.Up(t).Output, "Restart kube-apiserver on node1")
		if !replaced || strings.Count(before, `Wait for kube-apiserver on node1"`) != 1 {
			t.Error("it was not replaced, or not waited for once")
		}
	})
}
