// Package plan decides what to do next. It does no I/O: it reads a World and returns steps.
package plan

import (
	"slices"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// World is what is wanted, what is recorded and what was seen.
type World struct {
	Now     time.Time
	Request Request
	Scope   Scope
	// MinBatch lets a dry run that only sums up take at least so many workers at once, and so fewer rounds.
	MinBatch int
	// Paths are those of the operator's files.
	Paths config.Paths
	// Config is resolved. Set it with SetConfig.
	Config *config.Cluster
	// Record and its file's content. Set them with SetRecord.
	Record    record.Record
	StateFile []byte
	// StateFileLags is set while the local file is older than the record in use.
	StateFileLags bool
	// HostKeys are the SSH host keys that this run pinned.
	HostKeys map[string]string
	// Hosts are the wanted and the departed, by name.
	Hosts []*Host
	API   API
	// Occupancy is read only where a drain is ahead.
	Occupancy Occupancy
	// Needs is read only before a takeover, or an upgrade that takes volume plugins away.
	Needs Needs
	// OldPods may know only the CA that a rotation has replaced.
	OldPods []string
	// TokenHolders would lose the API if the old service-account key were dropped now.
	TokenHolders []string
	// AsksForReboot has, by address, the answer of each host that a round with Task.IfRequired asked.
	AsksForReboot map[string]bool
	Run           Run
	Helm          Helm
	Archive       machine.Archive
	Journal       Journal

	// localRecord is the local state file, if a host had a newer one.
	localRecord record.Record
	// pending is the restore that the record describes, until that is saved.
	pending *pendingRestore
	shared  shared
	// gateOff is set only by the tests that show each gate to be needed.
	gateOff gate
}

// API is what the Kubernetes API said.
type API struct {
	Known  bool
	Nodes  map[string]machine.Node
	Addons map[string]machine.Addon
	// Releases has those of cluster.yml in its order, and then the dropped ones.
	Releases []machine.Release
	// DroppedUnknown says why it may lack dropped ones.
	DroppedUnknown string
	Leftovers      []string // RKE1's Jobs and their rights
	Delegated      machine.DelegatedTrust
	// Requests has only the nodes of NodesToWeigh.
	Requests map[string]machine.Requests
	// WasReady has the Nodes that were Ready at any time in this run.
	WasReady map[string]bool
	// FlannelUsesNodeIP is set if the flannel in the cluster announces each Node's own address as it starts.
	FlannelUsesNodeIP bool
}

// SetNode records a fresh observation of a Node.
func (a *API) SetNode(n machine.Node) {
	if a.Nodes == nil {
		a.Nodes = map[string]machine.Node{}
	}
	if a.WasReady == nil {
		a.WasReady = map[string]bool{}
	}
	a.Nodes[n.Name] = n
	if n.Ready {
		a.WasReady[n.Name] = true
	}
}

// Host returns the host with this address, or nil.
func (w *World) Host(address string) *Host { return w.shared.byAddress[address] }

// Wanted returns the hosts of cluster.yml that pass the test.
func (w *World) Wanted(test func(config.Node) bool) []*Host {
	var hosts []*Host
	for _, h := range w.Hosts {
		if !h.Departed && test(h.Node) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// AnyNode is the test that every node passes.
func AnyNode(config.Node) bool { return true }

// EtcdOrControlPlane reports whether a node has either role. Such a node holds a copy of the state, and the lock.
func EtcdOrControlPlane(n config.Node) bool { return n.IsEtcd() || n.IsControlPlane() }

// APIHosts returns the hosts whose API server is ready, the wanted ones first.
func (w *World) APIHosts() []*Host {
	var staying, leaving []*Host
	for _, h := range w.Hosts {
		switch {
		case !h.Usable() || !h.Healthy(machine.APIServer) || w.fenced(h) || w.isAlias(h):
		case h.Wants(machine.APIServer) && !w.Run.isBusy(Lane{h.Node.Address, machine.APIServer}):
			staying = append(staying, h)
		default:
			leaving = append(leaving, h)
		}
	}
	return append(staying, leaving...)
}

// ExpectsReady reports whether we install all that nodes and add-ons need to become ready.
// A chart may be what they need, so with charts that holds once all are installed.
func (w *World) ExpectsReady() bool {
	lacking := func(r machine.Release) bool { return !r.Dropped && !r.Installed }
	byCharts := len(w.Config.Charts) > 0 && !slices.ContainsFunc(w.API.Releases, lacking)
	return (w.addonsMakeNodesReady() || byCharts) && w.shared.hasWorkers
}

func (w *World) addonsMakeNodesReady() bool {
	return w.Config.Network.Plugin != config.PluginNone && w.Config.CloudProvider.Name == ""
}
