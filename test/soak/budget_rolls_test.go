//go:build soak

package soak

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rke/test/harness"
)

const rollsFrom, rollsTo = "v1.33.4", "v1.34.3"

// rollStory has a host with every role and two workers.
type rollStory struct {
	*harness.Cluster
	settings rollSettings // what the cluster has between scenes
}

// rollSettings are the insides of three maps of cluster.yml.
type rollSettings struct{ kubeletArgs, containerd, strategy string }

func (r rollSettings) yaml() string {
	return harness.PlainFlannel + echoAddon + fmt.Sprintf(
		"services: {kubelet: {extra_args: {%s}}, containerd: {%s}}\nupgrade_strategy: {%s}\n",
		r.kubeletArgs, r.containerd, r.strategy)
}

func TestRollsStop(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	lab.Publish(t, harness.Busybox)
	s := &rollStory{settings: rollSettings{kubeletArgs: "allowed-unsafe-sysctls: net.core.somaxconn"}}
	s.Cluster = lab.Cluster(t, harness.Config{
		Nodes:   append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2, 3)...),
		Version: rollsFrom, Extra: s.settings.yaml(),
	})
	s.Up(t)
	awaitEcho(t, s.Cluster)
	scene := func(name string, play func(*testing.T)) harness.Scene {
		return harness.Scene{Name: name, Play: func(t *testing.T) {
			writer := s.StartWriter(t, 1)
			play(t)
			writer.CheckGap(t, clientGap)
			checkSettled(t, s.Cluster)
		}}
	}
	harness.PlayScenes(t,
		scene("a budget forbids the upgrade", s.meetsStrictBudget),
		scene("a bare pod forbids the upgrade", s.meetsBarePod),
		scene("a local volume forbids a rename", s.meetsLocalVolume),
		scene("a setting causes pressure", s.causesPressure),
		scene("a pod does not come back", s.losesDaemonPod),
		scene("soak time spaces the restarts", s.soaks),
		scene("containerd moves its root", s.movesContainerdRoot),
		scene("a node is renamed", s.renamesNode),
		// The only API server restarts here, so the writer's gap has no limit.
		harness.Scene{Name: "an upgrade is half done", Play: s.upgradesHalfway},
	)
}

// checkStopsAtFirst runs up with settings that harm a node, and returns the name of the one that got them.
func (s *rollStory) checkStopsAtFirst(t *testing.T, harmful rollSettings, texts ...string) string {
	t.Helper()
	before := s.Containers(t)
	s.SetExtra(t, harmful.yaml())
	result := s.Try(t, "up")
	reached := slices.DeleteFunc(before.Changed(s.Containers(t)), func(name string) bool {
		return !strings.HasSuffix(name, "/kubelet")
	})
	if len(reached) == 0 {
		t.Fatal("no kubelet got the setting")
	}
	if len(reached) > 1 {
		t.Errorf("the setting reached %q, want one node", reached)
	}
	node := strings.TrimSuffix(reached[0], "/kubelet")
	checkFails(t, result, append(texts, node)...)
	return node
}

func (s *rollStory) revert(t *testing.T) {
	t.Helper()
	s.SetExtra(t, s.settings.yaml())
	s.Up(t)
}

func (s *rollStory) causesPressure(t *testing.T) {
	const pressure = `{.status.conditions[?(@.type=="DiskPressure")].status}`
	harmful := s.settings
	// No disk that holds a host is that empty. 100% would switch the threshold off.
	harmful.kubeletArgs += `, eviction-hard: "nodefs.available<99.999%"`
	node := s.checkStopsAtFirst(t, harmful, "DiskPressure")
	s.AwaitKubectl(t, "True", "get", "node", node, "-o=jsonpath="+pressure)
	checkFails(t, s.Try(t, "status"), node, "DiskPressure")

	// Trying again must not take the setting to the next node.
	before := s.Containers(t)
	checkFails(t, s.Try(t, "up"), node, "DiskPressure")
	before.CheckKept(t, s.Containers(t), "kubelet")

	// A kubelet holds on to a pressure for five minutes, but not across the restart that the revert brings.
	s.revert(t)
	harness.Within(t, time.Minute, "the pressure to end", func() error {
		if now := s.Field(t, "", "nodes", "{range .items[*]}"+pressure+" {end}"); now != "False False False" {
			return fmt.Errorf("the Nodes say %s", now)
		}
		return nil
	})
}

// A kubelet that no longer allows the sysctl turns this pod away, and no other. Its Node stays Ready.
const tunedDaemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: tuned}
spec:
  selector: {matchLabels: {app: tuned}}
  template:
    metadata: {labels: {app: tuned}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {sysctls: [{name: net.core.somaxconn, value: "1024"}]}
      containers: [{name: tuned, image: ` + harness.Busybox + `, command: [sleep, "86400"]}]
`

func (s *rollStory) losesDaemonPod(t *testing.T) {
	namespace := s.Namespace(t)
	s.Apply(t, namespace, tunedDaemonSet)
	awaitReady := func(count string) {
		t.Helper()
		s.AwaitKubectl(t, count, "-n", namespace, "get", "daemonset/tuned", "-o=jsonpath={.status.numberReady}")
	}
	awaitReady("3")

	harmful := s.settings
	harmful.kubeletArgs = ""
	s.checkStopsAtFirst(t, harmful, "tuned")
	s.AwaitKubectl(t, "SysctlForbidden", "-n", namespace, "get", "events")
	if !t.Failed() {
		awaitReady("2")
		before := s.Containers(t)
		checkFails(t, s.Try(t, "up"), "tuned")
		before.CheckKept(t, s.Containers(t), "kubelet")
	}

	s.revert(t)
	awaitReady("3")
	s.Kubectl(t, "-n", namespace, "delete", "--cascade=foreground", "daemonset/tuned")
}

func (s *rollStory) soaks(t *testing.T) {
	// Longer than a node takes without it.
	const soakTime = 25 * time.Second
	s.settings.kubeletArgs += ", max-pods: 77"
	slow := s.settings
	slow.strategy = "soak_time: " + soakTime.String()
	s.SetExtra(t, slow.yaml())
	s.Up(t)
	s.AwaitKubectl(t, "77 77 77", "get", "nodes", "-o=jsonpath={.items[*].status.capacity.pods}")

	var starts []time.Time
	for _, host := range s.Hosts("") {
		start, err := time.Parse(time.RFC3339Nano, s.Lab.Host(host).Inspect(t, "kubelet", "{{.State.StartedAt}}"))
		harness.NoError(t, err)
		starts = append(starts, start)
	}
	slices.SortFunc(starts, time.Time.Compare)
	for i, start := range starts[1:] {
		if apart := start.Sub(starts[i]); apart < soakTime {
			t.Errorf("two kubelets restarted %s apart, want %s or more", apart, soakTime)
		}
	}
	s.revert(t)
}
