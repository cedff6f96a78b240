//go:build soak

package soak

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rke/test/harness"
)

// The scenes of TestRollsStop that drain nodes, or are refused because no drain would do.

// checkRefused shows that plan and up refuse this cluster.yml and change nothing. It then puts the old one back.
func (s *rollStory) checkRefused(t *testing.T, config harness.Config, texts ...string) {
	t.Helper()
	defer s.WriteConfig(t, s.Config)
	s.Configure(t, config)
	before := s.Containers(t)
	// What plan lets through would leave the cluster unfit for the next scene.
	if checkFails(t, s.Try(t, "plan"), texts...) {
		checkFails(t, s.Try(t, "up"), texts...)
	}
	before.CheckChanged(t, s.Containers(t))
	if cordoned := s.Cordoned(t); cordoned != "" {
		t.Errorf("the refusal left a cordon on %s", cordoned)
	}
}

func (s *rollStory) upgradeWithDrain() harness.Config {
	settings := s.settings
	settings.strategy = "drain: true, node_drain_input: {timeout: 60}"
	return harness.Config{Nodes: s.Config.Nodes, Version: rollsTo, Extra: settings.yaml()}
}

// renamed is cluster.yml with another hostname_override for this host.
func (s *rollStory) renamed(host int, name string) harness.Config {
	config := s.Config
	config.Nodes = slices.Clone(config.Nodes)
	config.Nodes[host-1].Name = name
	return config
}

func (s *rollStory) meetsStrictBudget(t *testing.T) {
	namespace := s.Namespace(t)
	s.Apply(t, namespace, unevictable)
	s.AwaitKubectl(t, "1", "-n", namespace, "get", "pdb/keep-db", "-o=jsonpath={.status.currentHealthy}")
	s.checkRefused(t, s.upgradeWithDrain(), "node2", "keep-db")
	s.Kubectl(t, "-n", namespace, "delete", "--cascade=foreground", "pdb/keep-db", "deployment/db")
}

const barePod = `
apiVersion: v1
kind: Pod
metadata: {name: one-off}
spec:
  nodeName: node2
  terminationGracePeriodSeconds: 0
  containers: [{name: idle, image: ` + harness.Busybox + `, command: [sleep, "86400"]}]
`

func (s *rollStory) meetsBarePod(t *testing.T) {
	namespace := s.Namespace(t)
	s.Apply(t, namespace, barePod)
	s.AwaitKubectl(t, "Running", "-n", namespace, "get", "pod/one-off", "-o=jsonpath={.status.phase}")
	s.checkRefused(t, s.upgradeWithDrain(), "node2", "one-off")
	s.Kubectl(t, "-n", namespace, "delete", "pod/one-off")
}

const tiedVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: ledger}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  local: {path: /srv}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node2]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: ledger}
spec: {volumeName: ledger, storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
`

func (s *rollStory) meetsLocalVolume(t *testing.T) {
	namespace := s.Namespace(t)
	s.Apply(t, namespace, tiedVolume)
	s.AwaitKubectl(t, "Bound", "get", "pv/ledger", "-o=jsonpath={.status.phase}")
	s.checkRefused(t, s.renamed(2, "second"), "node2", "ledger")
	s.Kubectl(t, "-n", namespace, "delete", "pvc/ledger", "pv/ledger")
}

// checkDrains calls a Service of three replicas while change runs. Its budget must hold, at most one node may be
// cordoned at a time, and each pod that ran before must have been evicted.
func (s *rollStory) checkDrains(t *testing.T, caller *harness.Caller, change func()) {
	t.Helper()
	pods := func() []string {
		return strings.Fields(s.Field(t, caller.Namespace, "pods", "{.items[*].metadata.name}"))
	}
	before := pods()
	budget := harness.StartMonitor(t, "two ready replicas and at most one cordon", func() error {
		const flags = `-o=go-template={{range .items}}{{if .spec.unschedulable}}cordon {{end}}` +
			`{{if and (eq .kind "Pod") (not .metadata.deletionTimestamp)}}{{range .status.conditions}}` +
			`{{if and (eq .type "Ready") (eq .status "True")}}ready {{end}}{{end}}{{end}}{{end}}`
		out, err := s.TryKubectl("-n", caller.Namespace, "get", "nodes,pods", flags)
		if ready, cordons := strings.Count(out, "ready"), strings.Count(out, "cordon"); err == nil &&
			(ready < 2 || cordons > 1) {
			return fmt.Errorf("%d were ready and %d cordoned", ready, cordons)
		}
		return err
	})
	change()
	s.Kubectl(t, "-n", caller.Namespace, "wait", "--timeout", harness.Patience.String(),
		"--for=jsonpath={.status.readyReplicas}=3", "deployment/web")
	caller.Check(t, clientGap)
	budget.Check(t, 0)
	for _, pod := range pods() {
		if slices.Contains(before, pod) {
			t.Errorf("%s was not evicted", pod)
		}
	}
	s.Kubectl(t, "-n", caller.Namespace, "delete", "--cascade=foreground", "pdb,service,deployment", "web")
}

func (s *rollStory) movesContainerdRoot(t *testing.T) {
	const root = "/var/lib/big-disk/containerd"
	// A process is told by its ID and its start, since an ID can be used again.
	podProcesses := func(host int) []string {
		return strings.Split(s.Lab.Host(host).Shell(t, "ps -o pid=,lstart=,comm= -C pause,httpd,flanneld,coredns | "+
			"sed 's/^ *//'"), "\n")
	}
	caller, old := s.StartCaller(t, 1, 2, 3), map[int][]string{}
	for _, host := range s.Hosts("") {
		if old[host] = podProcesses(host); len(old[host]) < 4 {
			t.Fatalf("the pods of host %d have only the processes %q", host, old[host])
		}
	}
	s.checkDrains(t, caller, func() {
		s.settings.containerd = "root: " + root
		s.SetExtra(t, s.settings.yaml())
		checkSays(t, s.RKE(t, "plan", "--verbose"), "Drain node node1", "Drain node node2")
		s.Up(t)
	})
	for _, host := range s.Hosts("") {
		s.Lab.Host(host).Run(t, "test", "-d", root+"/io.containerd.content.v1.content")
		for _, process := range podProcesses(host) {
			if slices.Contains(old[host], process) {
				t.Errorf("host %d still runs %s, of the old store", host, process)
			}
		}
	}
}

func (s *rollStory) renamesNode(t *testing.T) {
	// With all replicas on the node, only a drain within the budget keeps the Service up.
	s.Kubectl(t, "cordon", "node1", "node2")
	caller := s.StartCaller(t, 1, 2, 3)
	s.Kubectl(t, "uncordon", "node1", "node2")
	others := s.Lab.Containers(t, 2)
	s.checkDrains(t, caller, func() {
		s.WriteConfig(t, s.renamed(3, "third"))
		checkSays(t, s.RKE(t, "plan", "--verbose"), "Drain node node3")
		s.Up(t)
	})
	others.CheckChanged(t, s.Lab.Containers(t, 2))
	if names := s.Field(t, "", "nodes", "{.items[*].metadata.name}"); names != "node1 node2 third" {
		t.Errorf("the Nodes are %s", names)
	}
}

func (s *rollStory) upgradesHalfway(t *testing.T) {
	writer := s.StartWriter(t, 1)
	s.Configure(t, s.upgradeWithDrain())
	s.Up(t, "--limit", "node1")
	// The table of hosts has one version in each row. Some line must put the two together.
	status := strings.Split(s.Try(t, "status").Stdout, "\n")
	if !slices.ContainsFunc(status, func(line string) bool {
		return strings.Contains(line, rollsFrom) && strings.Contains(line, rollsTo)
	}) {
		t.Errorf("status does not say that the cluster is between %s and %s", rollsFrom, rollsTo)
	}

	s.Up(t)
	writer.Check(t)
	checkSettled(t, s.Cluster)
	if strings.Contains(s.RKE(t, "status").Output, rollsFrom) {
		t.Errorf("status still names %s", rollsFrom)
	}
}
