package plan

import (
	"crypto/rand"
	"errors"
	"hash/fnv"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

func newID() uint64 {
	hash := fnv.New64()
	_, _ = hash.Write([]byte(rand.Text()))
	return hash.Sum64()
}

// predictVoter makes a host a healthy voter, of a cluster of one if there is no other.
func (w *World) predictVoter(h *Host) {
	wal, _, _ := h.WAL()
	status := machine.EtcdStatus{
		Leader:  wal.MemberID,
		Members: []machine.EtcdMember{memberOn(h, wal)},
	}
	if via := w.Etcd().Via(0); via != nil && w.Record.Etcd.Stage == record.Formed {
		status = via.Etcd
	}
	status.Answers, status.Healthy, status.ClusterID, status.MemberID = true, true, wal.ClusterID, wal.MemberID
	h.Etcd = status
	delete(h.Problems, machine.Etcd)
}

func memberOn(h *Host, wal machine.WAL) machine.EtcdMember {
	return machine.EtcdMember{ID: wal.MemberID, Name: h.Name(), PeerURL: services.PeerURL(h.Node)}
}

func (h *Host) predictLog(cluster, member uint64) {
	h.Disk.WALs = map[string]machine.WAL{h.Want.EtcdDirs.WAL: {ClusterID: cluster, MemberID: member}}
}

func predictSetAside(w *World, _ Step, h *Host) error {
	delete(h.Instances, machine.Etcd)
	if h.hasWAL() {
		h.Disk.Remains = machine.Remains{Snapshots: true, SetAside: true}
	}
	h.Etcd, h.Disk.WALs = machine.EtcdStatus{}, nil
	w.Render(h)
	return nil
}

func predictRestore(w *World, _ Step, h *Host) error {
	h.predictLog(newID(), newID())
	w.Render(h)
	return nil
}

// predictCompaction cannot know how much is history, and expects it to be enough.
func predictCompaction(w *World, s Step, _ *Host) error {
	for _, address := range s.Hosts {
		w.Host(address).Etcd.SizeInUse = 0
	}
	return nil
}

func predictDefragment(_ *World, _ Step, h *Host) error {
	h.Etcd.Size = h.Etcd.SizeInUse
	return nil
}

func predictNoAlarm(w *World, s Step, _ *Host) error {
	cleared := func(a machine.EtcdAlarm) bool { return a == machine.EtcdAlarm{MemberID: s.Member, Kind: s.Name} }
	for _, h := range w.Hosts {
		h.Etcd.Alarms = slices.DeleteFunc(slices.Clone(h.Etcd.Alarms), cleared)
	}
	return nil
}

// predictQuorum expects members that were just started to find each other, and no more.
func predictQuorum(w *World, _ Step, _ *Host) error {
	var members []machine.EtcdMember
	var holders []*Host
	started := false
	for _, h := range w.Hosts {
		wal, _, _ := h.WAL()
		if w.isAlias(h) {
			continue
		} else if w.holdsOurData(h) {
			holders = append(holders, h)
			started = started || w.Run.Did(Start, h.Node.Address, machine.Etcd)
		} else if wal.MemberID = newID(); !listsAs(w.Record.Nodes(), h, config.Node.IsEtcd) {
			continue
		}
		members = append(members, memberOn(h, wal))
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

func predictMembers(w *World, s Step, h *Host) error {
	etcd := w.Etcd()
	var members []machine.EtcdMember
	var leader uint64
	for _, m := range etcd.Members {
		if m.Leads {
			leader = m.ID
		}
		if m.ID == s.Member {
			m.Learner = m.Learner && s.Kind != Promote
			if s.Kind == MoveMember {
				m.PeerURL = services.PeerURL(h.Node)
			}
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
	return nil
}
