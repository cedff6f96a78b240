package plan_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rke/internal/pure/machine"
)

// pods are those of one machine. They outlive a restart of its kubelet and runtime.
type pods struct {
	// home is what they were started under, and "" while there are none.
	home string
	// announced is set once flannel's pod has put the machine's address on its Node.
	announced bool
}

const (
	flannelAddress = "flannel.alpha.coreos.com/public-ip"
	workerRole     = "node-role.kubernetes.io/worker"

	// These settings of the kubelet do harm, and it stays up.
	evictsAll  = `eviction-hard: "nodefs.available<99%"`
	admitsNone = "max-pods: 1"
	// pressureShows is how long after its start a kubelet may take to report pressure.
	pressureShows = 20 * time.Second
)

var daemonSet = machine.Workload{Kind: "DaemonSet", Namespace: "shop", Name: "agent"}

// nodeName is what the host's kubelet calls itself, or "".
func (h *server) nodeName() string {
	if kubelet := h.containers[machine.Kubelet]; kubelet != nil {
		return kubelet.flag("hostname-override")
	}
	return ""
}

// podHome is all that a pod started now would be tied to, or "" if none can start.
func (h *server) podHome() string {
	kubelet, runtime := h.containers[machine.Kubelet], h.containers[machine.Containerd]
	switch {
	case kubelet == nil:
		return ""
	case kubelet.usesDocker():
		return "Docker"
	case runtime == nil:
		return ""
	}
	home := []string{runtime.Args[slices.Index(runtime.Args, machine.RuntimeDir)-1]}
	for _, flag := range []string{"hostname-override", "root-dir", "cgroup-driver", "cgroup-root"} {
		home = append(home, kubelet.flag(flag))
	}
	home = append(home, fmt.Sprint(kubelet.flag("cgroups-per-qos") != "false"))
	return strings.Join(home, " ")
}

func (c *container) usesDocker() bool { return c.flag("container-runtime-endpoint") == criDockerd }

// reactInAPI lets kubelets report, and the Nodes of silent ones lose their readiness.
func (s *site) reactInAPI() {
	if !s.apiAnswers() {
		return
	}
	for name, n := range s.api.nodes {
		if !slices.ContainsFunc(s.servers, func(h *server) bool { return !h.down && h.nodeName() == name }) {
			n.Ready = false
			s.api.nodes[name] = n
		}
	}
	for _, h := range s.servers {
		kubelet := h.process(machine.Kubelet)
		if kubelet == nil || kubelet.shutOut || !s.healthy(h, machine.APIServer) && !s.healthy(h, machine.APIProxy) {
			continue
		}
		// A kubelet registers only as it starts, so a Node that is deleted under it stays deleted.
		if _, exists := s.api.nodes[h.nodeName()]; exists || !kubelet.registered {
			s.report(h, kubelet)
		}
	}
}

func (s *site) report(h *server, kubelet *container) {
	name := h.nodeName()
	n, exists := s.api.nodes[name]
	if !exists {
		s.api.podRanges[name] = s.api.freeRange()
	}
	kubelet.registered = true
	n.Name, n.Heartbeat, n.Pressure, n.Runtime = name, s.clock, "", "containerd://2"
	n.InternalIPs = []string{h.address}
	if kubelet.usesDocker() {
		n.Runtime = "docker://27"
	}
	hasRuntime := kubelet.usesDocker() || h.containers[machine.Containerd] != nil
	n.Ready = s.api.addons["network"] != "" && hasRuntime && !s.brokenNetwork
	if strings.HasSuffix(kubelet.flag("eviction-hard"), "99%") && s.clock.Sub(kubelet.startedAt) >= pressureShows {
		n.Pressure = "DiskPressure"
	}
	if h.pods.home == "" {
		h.pods.home = h.podHome()
	}
	if !h.pods.announced || n.Annotations[flannelAddress] == "" {
		annotations := map[string]string{}
		maps.Copy(annotations, n.Annotations)
		if annotations[flannelAddress] = h.address; !s.flannelIsEdited {
			annotations[flannelAddress] = cmp.Or(kubelet.flag("node-ip"), h.address)
		}
		n.Annotations, h.pods.announced = annotations, true
	}
	s.api.nodes[name] = n
}

func (o objects) freeRange() int {
	taken, free := slices.Collect(maps.Values(o.podRanges)), 1
	for slices.Contains(taken, free) {
		free++
	}
	return free
}

func (o objects) deleteNode(name string) {
	delete(o.nodes, name)
	delete(o.podRanges, name)
}

// renameNode leaves a Node of the new name as it is.
func (o objects) renameNode(from, to string) {
	n, exists := o.nodes[from]
	podRange := o.podRanges[from]
	o.deleteNode(from)
	if _, taken := o.nodes[to]; exists && !taken {
		n.Name, n.Ready, n.Heartbeat, n.Annotations = to, false, time.Time{}, maps.Clone(n.Annotations)
		delete(n.Annotations, flannelAddress)
		o.nodes[to], o.podRanges[to] = n, podRange
	}
}

// podRanges are by machine.
func (s *site) podRanges() map[string]int {
	ranges := map[string]int{}
	for _, h := range s.servers {
		if name := h.nodeName(); name != "" {
			ranges[h.name] = s.api.podRanges[name]
		}
	}
	return ranges
}

func (s *site) runsPods(h *server) bool {
	n, kubelet := s.api.nodes[h.nodeName()], h.containers[machine.Kubelet]
	return !h.down && h.pods.home != "" && kubelet != nil && kubelet.flag("max-pods") != "1" &&
		n.Ready && n.Pressure == ""
}

// takesReplicas reports whether a Deployment's pods can run on the host.
func (s *site) takesReplicas(h *server) bool {
	n := s.api.nodes[h.nodeName()]
	return s.runsPods(h) && !n.Cordoned && n.Labels[workerRole] != ""
}

func (s *site) workloadsOn(h *server) []machine.Workload {
	if s.runsPods(h) {
		return []machine.Workload{daemonSet}
	}
	return nil
}

func (s *site) evict(node string, force bool) error {
	if found := s.api.occupants[node]; len(found.Protected)+len(found.Held) > 0 || len(found.Unmanaged) > 0 && !force {
		return errors.New("cannot evict its pods")
	}
	return nil
}

// watchNode lets the time of a trial pass, and says what is wrong after it.
func (s *site) watchNode(h *server, trial machine.Trial, hold time.Duration, wasReady bool) error {
	s.clock = s.clock.Add(max(hold, 0))
	if s.react(); !s.runsPods(h) {
		s.wait()
	}
	switch n := s.api.nodes[h.nodeName()]; {
	case n.Pressure != "":
		return errors.New("it is under " + n.Pressure)
	case wasReady && !n.Ready:
		return errors.New("it is not Ready")
	case len(trial.Workloads) > len(s.workloadsOn(h)):
		return fmt.Errorf("%v has not come back", trial.Workloads)
	}
	return nil
}
