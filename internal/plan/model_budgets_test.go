package plan_test

import (
	"slices"
	"strconv"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

// service is a set of things that a host does for the cluster.
type service int

const (
	asControlPlane service = 1 << iota
	asNode
)

func (s *site) provides(h *server, what service) bool {
	up := func(names ...string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return h.process(name) == nil })
	}
	if what == asControlPlane {
		return up(machine.APIServer, machine.ControllerManager, machine.Scheduler)
	}
	return up(machine.Kubelet) && (up(machine.KubeProxy) || s.proxyIsReplaced) &&
		(up(machine.Containerd) || h.pods.home == "Docker") && s.runsPods(h) && !s.api.nodes[h.nodeName()].Cordoned
}

func (s *site) noteRecoveries() {
	for _, h := range s.servers {
		for _, what := range []service{asControlPlane, asNode} {
			if h.takenOut&what != 0 && (h.down || s.provides(h, what)) {
				h.takenOut &^= what
			}
		}
	}
}

// budget reads upgrade_strategy.
func (r *run) budget(what service) int {
	strategy := r.world.Config.UpgradeStrategy
	limit, hosts := strategy.MaxUnavailableWorker, len(r.file.with('w'))
	if what == asControlPlane {
		limit, hosts = strategy.MaxUnavailableControlPlane, len(r.file.with('c'))
	}
	digits, isShare := strings.CutSuffix(limit, "%")
	n, _ := strconv.Atoi(digits)
	if isShare {
		n = n * hosts / 100
	}
	return max(n, 1)
}

// watchBudgets counts the hosts that stay, and that steps of this run or an earlier one have taken out of service.
func (r *run) watchBudgets(j *job) func() {
	h := r.at(j.Host)
	r.proxyIsReplaced = !r.world.Config.Services.KubeProxy.Runs()
	served := map[service]bool{asControlPlane: r.provides(h, asControlPlane), asNode: r.provides(h, asNode)}
	if slices.Contains(r.world.Record.Etcd.Fenced, h.address) {
		return func() {} // it serves the cluster that a restore has replaced
	}
	// A node whose pods leave for good stands in for no other.
	served[asNode] = served[asNode] && (!r.takesReplicas(h) || r.file.has(h.name, 'w'))
	return func() {
		for what, role := range map[service]rune{asControlPlane: 'c', asNode: 0} {
			if !served[what] || r.provides(h, what) || !r.file.has(h.name, role) {
				continue
			}
			h.takenOut |= what
			var out []string
			for _, other := range r.servers {
				if other.takenOut&what != 0 && r.file.has(other.name, role) {
					out = append(out, other.name)
				}
			}
			if len(out) > r.budget(what) {
				r.fail("%s is over the budget: %v are out of service", r.name(j.Step), out)
			}
		}
	}
}

// watchRoomForPods lets the last worker that takes pods stop only if the file has no other to offer.
func (r *run) watchRoomForPods(j *job) func() {
	h := r.at(j.Host)
	took := r.takesReplicas(h)
	return func() {
		if !took || j.blind || slices.ContainsFunc(r.servers, r.takesReplicas) {
			return
		}
		others := slices.DeleteFunc(slices.Clone(r.servers), func(other *server) bool {
			return other == h || other.down || !r.file.has(other.name, 'w')
		})
		if len(others) > 0 && (len(others) >= r.budget(asNode) || !r.file.has(h.name, 'w')) {
			r.fail("after %s pods have nowhere to go", r.name(j.Step))
		}
	}
}

// watchPods holds that pods are drained before they are stopped, and stopped before what they are tied to changes.
func (r *run) watchPods(j *job) func() {
	h := r.at(j.Host)
	hasSuccessor := slices.ContainsFunc(r.servers, func(other *server) bool {
		return other != h && other.nodeName() == h.nodeName() && r.file.has(other.name, 0)
	})
	undrained := r.takesReplicas(h) && !hasSuccessor
	if j.Kind == plan.Drain && h.pods.home == "Docker" && r.file.has(h.name, 0) && !h.carried {
		r.fail("%s comes before containerd has the pods' images", r.name(j.Step))
	}
	return func() {
		if undrained && h.pods.home == "" {
			r.fail("%s killed pods that were not drained", r.name(j.Step))
		}
		if home := h.podHome(); j.Kind == plan.Start && h.pods.home != "" && home != "" && home != h.pods.home {
			r.fail("%s left pods running under %q", r.name(j.Step), h.pods.home)
		}
	}
}
