package plan

import (
	"crypto/rand"
	"errors"
	"hash/fnv"
	"maps"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// Predict changes the world as a step that succeeds would. A dry run is Next and Predict in turn.
// A second chance is taken to fail, so that the plan shows what would then be replaced.
func (w *World) Predict(s Step) error {
	if s.Waits() && s.Optional() {
		return errors.New("nothing says that it will recover")
	}
	h := w.Host(s.Host)
	switch s.Kind {
	case Save:
		r, err := w.Amend(s)
		if err != nil {
			return err
		}
		file, err := record.Encode(r)
		w.Saved(s, r, file)
		return err
	case WriteFiles:
		write, remove, err := w.Files(s)
		w.Wrote(h, write, remove)
		return err
	case AddLearner, Promote, RemoveMember, MoveLeader, AwaitLearner:
		w.predictMembers(s, h)
	case AwaitQuorum:
		return w.predictQuorum()
	case SyncNode, Drain, Uncordon, DeleteNode, AwaitRegistered, AwaitReady:
		w.predictNode(s, h)
	case ApplyAddon, PruneAddon, AwaitAddon, RemoveLeftovers, ReadAPI:
		w.predictAddon(s)
	default:
		if h != nil {
			w.predictHost(s, h)
		}
	}
	return nil
}

func (w *World) predictHost(s Step, h *Host) {
	switch s.Kind {
	case Pull:
		h.AddImage(s.Name)
		return
	case Start:
		w.predictStart(s, h)
	case AwaitComponent:
		delete(h.Problems, s.Name)
		if s.Name == machine.Etcd {
			w.predictVoter(h)
		}
		return
	case RemoveContainer, MoveKubeletData:
		delete(h.Instances, s.Name)
	case RemoveDockerPods:
		delete(h.Instances, machine.Sidekick)
	case LinkLogs:
		h.Disk.LogLinks = h.LogLinks()
	case Clean:
		h.Instances, h.Etcd, h.Disk = map[string]machine.Instance{}, machine.EtcdStatus{}, machine.Disk{System: h.Disk.System}
	case SetAside:
		delete(h.Instances, machine.Etcd)
		h.Etcd, h.Disk.WALs = machine.EtcdStatus{}, nil
	case Restore:
		h.Disk.WALs = map[string]machine.WAL{h.Want.EtcdDirs.WAL: {ClusterID: newID(), MemberID: newID()}}
	}
	w.Render(h)
}

func newID() uint64 {
	hash := fnv.New64()
	_, _ = hash.Write([]byte(rand.Text()))
	return hash.Sum64()
}

func (w *World) predictStart(s Step, h *Host) {
	c := w.Container(s)
	logPath := ""
	if !slices.ContainsFunc(slices.Collect(maps.Values(h.Instances)), func(i machine.Instance) bool { return i.LogPath == "" }) {
		logPath = "a log"
	}
	h.Instances[s.Name] = machine.Instance{Container: c, ID: rand.Text(), Running: true, StartedAt: w.Now, LogPath: logPath}
	h.Problems[s.Name] = "it is starting"
	switch {
	case s.Name == machine.Kubelet:
		if n, ok := w.API.Nodes[h.Name()]; ok {
			n.Heartbeat, n.Runtime = w.Now.AddDate(0, 0, -1), ""
			w.API.Nodes[h.Name()] = n
		}
	case s.Form == services.FormFounder:
		h.Disk.WALs = map[string]machine.WAL{h.Want.EtcdDirs.WAL: {ClusterID: newID(), MemberID: newID()}}
	case s.Form == services.FormJoiner:
		h.Disk.WALs = map[string]machine.WAL{h.Want.EtcdDirs.WAL: {ClusterID: uint64(w.Record.Etcd.ClusterID), MemberID: s.Member}}
	}
	if s.Name == machine.Etcd {
		h.Etcd.Answers = false
		// With one or two voters etcd pauses, and is back when the wait is over.
		h.Etcd.Healthy = h.Etcd.Healthy && w.Etcd().voters() <= 2
		if h.Etcd.Healthy {
			delete(h.Problems, s.Name)
		}
	}
}

// predictVoter makes a host a healthy voter, of a cluster of one if there is no other.
func (w *World) predictVoter(h *Host) {
	wal, _, _ := h.WAL()
	status := machine.EtcdStatus{
		Leader:  wal.MemberID,
		Members: []machine.EtcdMember{{ID: wal.MemberID, Name: h.Name(), PeerURL: services.PeerURL(h.Node)}},
	}
	if via := w.Etcd().Via(0); via != nil && w.Record.Etcd.Stage == record.Formed {
		status = via.Etcd
	}
	status.Answers, status.Healthy, status.ClusterID, status.MemberID = true, true, wal.ClusterID, wal.MemberID
	h.Etcd = status
	delete(h.Problems, machine.Etcd)
}

// predictQuorum expects members that were just started to find each other, and no more.
func (w *World) predictQuorum() error {
	var members []machine.EtcdMember
	var holders []*Host
	started := false
	for _, h := range w.Hosts {
		wal, _, _ := h.WAL()
		if w.holdsOurData(h) {
			holders = append(holders, h)
			started = started || w.Run.Did(Start, h.Node.Address, machine.Etcd)
		} else if wal.MemberID = newID(); !slices.ContainsFunc(w.Record.Nodes(), func(n config.Node) bool { return n.IsEtcd() && n.Address == h.Node.Address }) {
			continue
		}
		members = append(members, machine.EtcdMember{ID: wal.MemberID, Name: h.Name(), PeerURL: services.PeerURL(h.Node)})
	}
	if !started || len(holders) < quorumOf(len(members)) {
		return errors.New("no member serves reads")
	}
	for _, h := range holders {
		w.predictVoter(h)
		h.Etcd.Members = members
	}
	return nil
}

func (w *World) predictMembers(s Step, h *Host) {
	etcd := w.Etcd()
	var members []machine.EtcdMember
	var leader uint64
	for _, m := range etcd.Members {
		if m.Leads {
			leader = m.ID
		}
		if m.ID == s.Member {
			m.Learner = m.Learner && s.Kind != Promote
			if s.Kind == AwaitLearner {
				m.Name, h.Etcd.Answers = h.Name(), true
			}
		}
		if m.ID != s.Member || s.Kind != RemoveMember {
			members = append(members, m.EtcdMember)
		} else if m.Host != nil {
			m.Host.Etcd = machine.EtcdStatus{}
		}
	}
	switch s.Kind {
	case AddLearner:
		members = append(members, machine.EtcdMember{ID: newID(), PeerURL: services.PeerURL(h.Node), Learner: true})
	case MoveLeader:
		leader = s.Member
	case Promote:
		w.predictVoter(h)
	}
	for _, other := range w.Hosts {
		if other.Etcd.Healthy {
			other.Etcd.Members, other.Etcd.Leader = members, leader
		}
	}
}

func (w *World) predictNode(s Step, h *Host) {
	n := w.API.Nodes[s.Name]
	n.Name = s.Name
	switch s.Kind {
	case DeleteNode:
		delete(w.API.Nodes, s.Name)
		return
	case AwaitRegistered:
		kubelet := h.Instances[machine.Kubelet]
		n.Heartbeat, n.KubeletVersion = kubelet.StartedAt, kubelet.Labels[machine.VersionLabel]
	case AwaitReady:
		n.Ready = true
	case SyncNode:
		n.NodeMeta = n.With(h.Want.Meta)
	case Drain:
		n.CordonedByUs = n.CordonedByUs || !n.Cordoned
		n.Cordoned = true
	case Uncordon:
		n.Cordoned, n.CordonedByUs = false, false
	}
	w.API.SetNode(n)
}

func (w *World) predictAddon(s Step) {
	a := w.API.Addons[s.Name]
	switch s.Kind {
	case ReadAPI:
		w.API.Known = true
		return
	case RemoveLeftovers:
		w.API.Leftovers = nil
		return
	case ApplyAddon:
		a.Missing, a.Changed, a.NotReady = nil, nil, "it was just applied"
		if s.Name != UserAddon {
			a.Dropped = nil
		}
		if w.Request.Overwrite {
			a.Edited = nil
		}
	case PruneAddon:
		a.Dropped = nil
	case AwaitAddon:
		a.NotReady = ""
	}
	w.API.Addons[s.Name] = a
}
