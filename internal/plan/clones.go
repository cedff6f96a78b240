package plan

import (
	"fmt"
	"slices"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// successorOf returns the host at a new address that has the disk of this departed one, or nil.
// It may be the same machine, or a clone.
func (w *World) successorOf(departed *Host) *Host {
	for _, h := range w.Hosts {
		if h.Departed || w.shared.known[h.Node.Address] || !h.Usable() || !h.marked() {
			continue
		}
		if h.nodeName() == departed.Name() || sharesContainer(h, departed) || sharesMember(h, departed) {
			return h
		}
	}
	return nil
}

func sharesContainer(a, b *Host) bool {
	for name, instance := range a.Instances {
		if instance.ID != "" && b.Instances[name].ID == instance.ID {
			return true
		}
	}
	return false
}

func sharesMember(a, b *Host) bool {
	first, _, _ := a.WAL()
	second, _, _ := b.WAL()
	return first.MemberID != 0 && first == second
}

// movedAway reports whether a departed host's disk has turned up at another address, now or in an earlier run.
func (w *World) movedAway(h *Host) bool {
	return h.Departed && !w.mayErase(h) && (slices.Contains(w.Record.Moved, h.Node.Address) || w.successorOf(h) != nil)
}

// clonedHost refuses to go on while a host that seems to have moved still runs at its old address.
// Nothing on a disk tells a clone from its original.
func (w *World) clonedHost() error {
	originals := only(w.Hosts, func(h *Host) bool {
		return w.movedAway(h) && (h.inUse() && w.twinOf(h) == nil || w.servesEtcdBesideItsCopy(h))
	})
	if len(originals) == 0 {
		return nil
	}
	return fmt.Errorf("cluster.yml lists a clone of %s, and the original still runs. "+
		"For a copy of a cluster, restore a snapshot on clean hosts, from a directory without this state file. "+
		"If the clone is to replace the original, which is then erased, add --clean-host %s",
		originals[0].Label(), flagValue(originals))
}

// servesEtcdBesideItsCopy finds an original that SSH cannot reach, but its peers can.
func (w *World) servesEtcdBesideItsCopy(h *Host) bool {
	if h.Seen() || !h.Etcd.Answers || record.ID(h.Etcd.ClusterID) != w.Record.Etcd.ClusterID {
		return false
	}
	successor := w.successorOf(h)
	if successor == nil || successor.Node.InternalAddress == h.Node.InternalAddress {
		return false
	}
	hasOldAddress := func(a machine.Address) bool { return a.Prefix.Addr().String() == h.Node.InternalAddress }
	return !slices.ContainsFunc(successor.Disk.System.Addresses, hasOldAddress)
}
