package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
)

// rollout plays runs in which each step has its predicted effect, on three all-role hosts n1 to n3 and the
// workers n4 and n5.
type rollout struct {
	*World
	t *testing.T
}

func newRollout(t *testing.T, version string) rollout {
	r := rollout{&World{Now: time.Now()}, t}
	r.want(version)
	for _, h := range r.Hosts {
		h.Unreachable, h.Prefix, h.Instances, h.Problems = "", "/", map[string]machine.Instance{}, map[string]string{}
		h.Disk.System.ContainerdPath = "/usr/bin/containerd"
	}
	r.API.Addons = map[string]machine.Addon{}
	r.SetConfig(r.Config)
	createCluster(t, r.World, "rollout")
	r.mustPlay()
	return r
}

var keysByName sync.Map

// createCluster records a new cluster. Those of one name share their keys, since an RSA key is slow to make.
func createCluster(t *testing.T, w *World, name string) {
	t.Helper()
	once, _ := keysByName.LoadOrStore(name, sync.OnceValues(func() (pki.Bundle, error) {
		return pki.New(false, w.Now.Add(-time.Hour))
	}))
	keys, err := once.(func() (pki.Bundle, error))()
	if err != nil {
		t.Fatal(err)
	}
	w.Request.CustomKeys = &keys
	if err := w.Predict(NewCluster()); err != nil {
		t.Fatal(err)
	}
	w.Request.CustomKeys = nil
}

func (r rollout) want(version string) {
	text := "kubernetes_version: " + version + "\nnodes:\n"
	for i, roles := range append(slices.Repeat([]string{"etcd, controlplane, worker"}, 3), "worker", "worker") {
		text += fmt.Sprintf("- {address: 192.0.2.%d, hostname_override: n%[1]d, user: u, role: [%s]}\n", i+1, roles)
	}
	file, report := config.Parse([]byte(text))
	resolved, err := file.Resolve(r.Record.Pinned)
	if err := errors.Join(report.Err("cluster.yml"), err); err != nil {
		r.t.Fatal(err)
	}
	r.SetConfig(resolved)
}

// Script runs the loop with these outcomes. The external tests set it, since package run imports this one.
var Script func(w *World, perform func(Step) error) error

// play returns the changes of one run, and why it stopped short. The step described as failing fails,
// and any other second chance succeeds.
func (r rollout) play(failing string) (changes []string, problem string) {
	err := Script(r.World, func(step Step) error {
		description := r.Describe(step)
		if !step.Waits() {
			changes = append(changes, description+": "+step.Reason)
		}
		switch {
		case description == failing:
			return errors.New("it failed")
		case step.Form == secondChance:
			delete(r.Host(step.Host).Problems, step.Name)
			return nil
		}
		return r.Predict(step)
	})
	if err != nil {
		problem = err.Error()
	}
	return changes, problem
}

func (r rollout) mustPlay() []string {
	r.t.Helper()
	changes, problem := r.play("")
	if problem != "" {
		r.t.Fatalf("%s\nafter\n%s", problem, strings.Join(changes, "\n"))
	}
	return changes
}

func (r rollout) limit(names ...string) {
	for _, h := range r.Hosts {
		h.Frozen = len(names) > 0 && !slices.Contains(names, h.Name())
	}
}

// madeByRKE1 turns the cluster into one that RKE1 made.
func (r rollout) madeByRKE1() rollout {
	for _, h := range r.Hosts {
		delete(h.Instances, machine.Containerd)
		for name, instance := range h.Instances {
			instance.Labels = nil
			h.Instances[name] = instance
		}
		h.Instances[machine.Sidekick] = machine.Instance{}
		delete(h.Disk.Files, machine.OwnerFile)
		delete(h.Disk.Files, machine.StateCopyFile)
	}
	record := r.Record
	record.FromRKE1, record.Takeover.Converting, r.Request.Adopt = true, true, true
	record.Derived = true
	r.SetRecord(record, r.StateFile)
	return r
}

// inStages wants each stage to occur, and to end before the next begins.
func (r rollout) inStages(changes []string, stages ...string) {
	r.t.Helper()
	log, end := strings.Join(changes, "\n"), -1
	for _, stage := range stages {
		if strings.Index(log, stage) <= end {
			r.t.Fatalf("%q is missing or early in\n%s", stage, log)
		}
		end = strings.LastIndex(log, stage)
	}
}

func (r rollout) never(changes []string, texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if log := strings.Join(changes, "\n"); strings.Contains(log, text) {
			r.t.Errorf("%q is in\n%s", text, log)
		}
	}
}

func TestAnUpgradeKeepsItsOrderFromMinorToMinor(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.32.3")
	for _, step := range []struct{ version, etcd string }{
		{"v1.33.4", ""}, {"v1.34.3", "v3.6.14"}, {"v1.35.4", ""}, {"v1.36.3", ""}, {"v1.37.2", "v3.7.1"},
	} {
		r.want(step.version)
		changes := r.mustPlay()
		r.inStages(changes, "Pull ", "Take a snapshot", "Restart kube-apiserver", "Restart kubelet on n3",
			"Restart kubelet on n4")
		if r.never(changes, "Drain"); step.etcd == "" {
			r.never(changes, "Restart etcd on")
		} else {
			r.inStages(changes, "Take a snapshot", ", not "+step.etcd, "Restart kube-apiserver")
		}
	}
}

func TestAnUpgradeIsRefused(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.33.4")
	for version, want := range map[string]string{
		"v1.32.3": "cannot go back", "v1.36.3": "v1.34.9, then v1.35.6, then v1.36.3",
	} {
		r.want(version)
		if changes, problem := r.play(""); len(changes) > 0 || !strings.Contains(problem, want) {
			t.Errorf("%s: got %q after %q", version, problem, changes)
		}
	}
	r.madeByRKE1().want("v1.34.3")
	if changes, problem := r.play(""); len(changes) > 0 || !strings.Contains(problem, "a takeover keeps the minor") {
		t.Errorf("got %q after %q", problem, changes)
	}
}

func TestAFailureStopsAnUpgradeAndARerunResumes(t *testing.T) {
	t.Parallel()
	for failing, spared := range map[string]string{
		"Restart etcd on n1":           "Restart kube-apiserver",
		"Restart kube-apiserver on n1": "Restart kube-apiserver on n2",
		"Restart kubelet on n4":        "Restart kubelet on n5",
	} {
		r := newRollout(t, "v1.33.4")
		r.want("v1.34.3")
		changes, problem := r.play(failing)
		if r.never(changes, spared); problem == "" {
			t.Errorf("%q failed unnoticed", failing)
		}
		r.inStages(r.mustPlay(), failing, spared)
	}
}

// unready makes the API servers of these hosts fail their probe.
func (r rollout) unready(hosts ...int) {
	for _, i := range hosts {
		r.Hosts[i-1].Problems[machine.APIServer] = "failing checks: etcd"
	}
}

func TestAPIServersThatAreBrieflyUnreadyKeepTheirTurn(t *testing.T) {
	t.Parallel()
	for _, hosts := range [][]int{{1}, {3}, {1, 2, 3}} {
		r := newRollout(t, "v1.33.4")
		r.want("v1.34.3")
		r.play("Restart etcd on n1")
		r.unready(hosts...)
		r.inStages(r.mustPlay(), "Restart etcd on", "Restart kube-apiserver on n1", "Restart kube-scheduler on n1",
			"Restart kube-apiserver on n2", "Restart kube-apiserver on n3", "Restart kubelet")
	}
}

func TestAnAPIServerThatStaysUnreadyIsReplacedFirst(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.32.3")
	r.want("v1.33.4")
	r.play("Restart kube-apiserver on n1")
	r.unready(3)
	r.Run.Forget()
	steps := Next(r.World).Steps
	if len(steps) != 1 || r.Describe(steps[0]) != "Wait for kube-apiserver on n3" {
		t.Fatalf("got %v", steps)
	}
	if err := r.Begin(steps[0]); err != nil {
		t.Fatal(err)
	}
	r.End(steps[0], r.Predict(steps[0]))
	steps = Next(r.World).Steps
	if len(steps) != 1 || r.Describe(steps[0]) != "Restart kube-apiserver on n3" || r.Run.Halted() {
		t.Fatalf("got %v, and halted is %t", steps, r.Run.Halted())
	}
}

func TestLimitNeverPutsAKubeletAheadOfAnAPIServer(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.32.3")
	r.want("v1.33.4")
	r.limit("n1", "n4")
	changes, problem := r.play("")
	if r.never(changes, "Restart kubelet"); !strings.Contains(problem, "the API servers go first") {
		t.Errorf("got %q", problem)
	}
	r.limit("n1", "n2", "n3", "n4")
	r.never(r.mustPlay(), "on n5")
}

func TestATakeoverGoesOneHostAtATime(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.31.4").madeByRKE1()
	// A node that is not Ready may still run its pods.
	for _, name := range []string{"n4", "n5"} {
		n := r.API.Nodes[name]
		n.Ready = false
		r.API.SetNode(n)
	}
	stages := []string{"Take a snapshot", "(takeover)", "Restart etcd on", "Restart kube-scheduler"}
	for _, name := range []string{"n4", "n5", "n1", "n2", "n3"} {
		stages = append(stages, "Drain node "+name, "Remove kubelet from "+name, "Remove Docker's pods from "+name,
			"Start kubelet on "+name, "Uncordon node "+name)
	}
	r.inStages(r.mustPlay(), append(stages, "(takeover-finished)")...)
}

func TestACanaryLeavesTheRestToRKE1(t *testing.T) {
	t.Parallel()
	for _, canary := range []string{"n2", "n4"} {
		r := newRollout(t, "v1.31.4").madeByRKE1()
		r.limit(canary)
		changes := r.mustPlay()
		r.inStages(changes, "Drain node "+canary, "Uncordon node "+canary)
		r.never(changes, "etcd on n1", "node n1", "node n5", "(takeover-finished)")
		r.limit()
		changes = r.mustPlay()
		r.never(changes, "Drain node "+canary)
		r.inStages(changes, "Drain node n5", "(takeover-finished)")
	}
}

func TestAFailureStopsATakeover(t *testing.T) {
	t.Parallel()
	for failing, spared := range map[string]string{
		"Restart etcd on n1": "kube-apiserver on", "Drain node n1": "Remove kubelet", "Uncordon node n1": "node n2",
	} {
		r := newRollout(t, "v1.31.4").madeByRKE1()
		changes, _ := r.play(failing)
		r.never(changes, spared)
		r.inStages(r.mustPlay(), failing, "(takeover-finished)")
	}
}

func TestDockersPodsGoEvenWithoutTheSidekick(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.31.4").madeByRKE1()
	for _, h := range r.Hosts {
		delete(h.Instances, machine.Sidekick)
		n := r.API.Nodes[h.Name()]
		n.Runtime = "docker://27.0.0"
		r.API.SetNode(n)
	}
	const removal = "Remove Docker's pods from n1"
	changes, problem := r.play(removal)
	r.inStages(changes, "Drain node n1", "Remove kubelet from n1", removal)
	if r.never(changes, "Start kubelet", "node n2"); problem == "" {
		t.Error("the failure went unnoticed")
	}
	r.inStages(r.mustPlay(), removal, "Start kubelet on n1", "Remove Docker's pods from n2", "(takeover-finished)")
}

func TestWorkersOutsideTheLimitStayWithinTheSkew(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.31.4")
	for _, version := range []string{"v1.32.3", "v1.33.4", "v1.34.3", "v1.35.4"} {
		r.want(version)
		r.limit("n1", "n2", "n3")
		for _, h := range r.Hosts {
			h.Skipped = h.Frozen
		}
		changes, problem := r.play("")
		refused := strings.Contains(problem, "v1.31.4, cannot work with")
		if refused != (version == "v1.35.4") || refused == (len(changes) > 0) {
			t.Fatalf("%s: got %q after %q", version, problem, changes)
		}
	}
}

func TestAVersionIsReachedOnlyWhenAllIsHealthy(t *testing.T) {
	t.Parallel()
	for fault, stage := range map[string]func(rollout){
		"":                  func(rollout) {},
		"a failing kubelet": func(r rollout) { r.Hosts[4].Problems[machine.Kubelet] = "it exits" },
		"a missing kubelet": func(r rollout) { delete(r.Hosts[4].Instances, machine.Kubelet) },
		"an old kube-proxy": func(r rollout) {
			r.Hosts[4].Instances[machine.KubeProxy].Labels[machine.VersionLabel] = "v1.32.3"
		},
		"a DNS that is down": func(r rollout) { r.API.Addons["dns"] = machine.Addon{NotReady: "no pod is ready"} },
		"a cordon of ours":   func(r rollout) { n := r.API.Nodes["n5"]; n.CordonedByUs = true; r.API.SetNode(n) },
	} {
		r := newRollout(t, "v1.33.4")
		version := r.Config.Version()
		r.want("v1.36.3")
		if stage(r); r.Reached(version) != (fault == "") {
			t.Errorf("with %q, Reached is %t", fault, r.Reached(version))
		}
	}
}

func TestAKubeletCountsAsRegisteredAfterItsClockIsSetBack(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for started, want := range map[time.Duration]bool{-time.Hour: true, 0: false, 2 * time.Hour: true} {
		h := Host{Instances: map[string]machine.Instance{machine.Kubelet: {StartedAt: now.Add(started)}}}
		if h.Registered(machine.Node{Name: "n", Heartbeat: now.Add(-time.Minute)}, now) != want {
			t.Errorf("a kubelet that started at %s from now should count: %t", started, want)
		}
	}
}
