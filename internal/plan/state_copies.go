package plan

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// StateCopy is a state file found on a host.
type StateCopy struct {
	record.Record
	Content []byte
	Host    *Host
}

type decoded struct {
	record record.Record
	err    error
}

// stateOn returns the host's copy of the state, or the zero record if it has none.
func (w *World) stateOn(h *Host) (record.Record, error) {
	content := h.Disk.Files[machine.StateCopyFile].Content
	if len(content) == 0 {
		return record.Record{}, nil
	}
	key := sha256.Sum256(content)
	d, ok := w.shared.decoded[key]
	if !ok {
		if w.shared.decoded == nil {
			w.shared.decoded = map[[sha256.Size]byte]decoded{}
		}
		d.record, d.err = record.Decode(content)
		w.shared.decoded[key] = d
	}
	return d.record, d.err
}

// StateCopies returns each host's readable copy, the highest serial first. They may be of several lineages.
func (w *World) StateCopies() ([]StateCopy, error) {
	var copies []StateCopy
	for _, h := range w.Hosts {
		r, err := w.stateOn(h)
		if errors.Is(err, record.ErrNewerFormat) {
			return nil, fmt.Errorf("cannot use the state on %s: %w. Use that rke or a later one",
				h.Label(), err)
		}
		if err == nil && r.Exists() {
			copies = append(copies, StateCopy{r, h.Disk.Files[machine.StateCopyFile].Content, h})
		}
	}
	slices.SortStableFunc(copies, func(a, b StateCopy) int { return cmp.Compare(b.Serial, a.Serial) })
	return copies, nil
}

func lists(nodes []config.Node, address string) bool {
	return slices.ContainsFunc(nodes, func(n config.Node) bool { return n.Address == address })
}

// listsAs reports whether the host is among the nodes, with a role that passes the test.
func listsAs(nodes []config.Node, h *Host, test func(config.Node) bool) bool {
	return slices.ContainsFunc(nodes, func(n config.Node) bool { return n.Address == h.Node.Address && test(n) })
}

// HighestSerial is that of the newest state on any host.
func (w *World) HighestSerial() (uint64, error) {
	copies, err := w.StateCopies()
	if len(copies) == 0 {
		return 0, err
	}
	return copies[0].Serial, nil
}

// Supersedes reports whether another host's copy is an earlier state of the same cluster.
func (c StateCopy) Supersedes(other StateCopy) bool {
	address := other.Host.Node.Address
	return c.Lineage == other.Lineage || c.Derived && c.Succeeds(other.Record) && lists(c.Known(), address)
}

// NewerState returns the copy that should replace the record, if a host has one.
func (w *World) NewerState() (StateCopy, bool, error) {
	copies, err := w.StateCopies()
	if err != nil || !w.Record.Exists() {
		return StateCopy{}, false, err
	}
	// At an equal serial, a local file that no host has was never acted on.
	actedOn := slices.ContainsFunc(copies, func(c StateCopy) bool { return bytes.Equal(c.Content, w.StateFile) })
	for _, c := range copies {
		newer := c.Serial > w.Record.Serial || c.Serial == w.Record.Serial && !actedOn
		if newer && (c.Lineage == w.Record.Lineage || w.continues(c, copies)) {
			return c, true, nil
		}
	}
	return StateCopy{}, false, nil
}

// continues reports whether a copy is what became of a local file that is older than lineages.
// A rehearsal's is not: it lies on a host that the file does not list, and lists none of the file's.
func (w *World) continues(c StateCopy, copies []StateCopy) bool {
	leftOut := func(other StateCopy) bool { return other.Lineage == w.Record.Lineage && !c.Supersedes(other) }
	onKnownHost := w.shared.known[c.Host.Node.Address]
	return c.Derived && c.Succeeds(w.Record) && onKnownHost && !slices.ContainsFunc(copies, leftOut)
}

// UseNewerState replaces the record by a newer copy. Resolve cluster.yml again afterwards.
func (w *World) UseNewerState(c StateCopy) {
	if !w.localRecord.Exists() {
		w.localRecord = w.Record
	}
	w.StateFileLags = true
	w.SetRecord(c.Record, c.Content)
}

// StateToReadBy is the copy that may stand in for a missing state file, in a command that changes nothing.
// A file that lists only a few of that cluster's etcd and control plane hosts is more likely another's, with a typo.
func (w *World) StateToReadBy() (StateCopy, bool, error) {
	c, found, err := w.OnlyState()
	core := slices.DeleteFunc(slices.Clone(c.Nodes()), func(n config.Node) bool { return !EtcdOrControlPlane(n) })
	leftOut := func(n config.Node) bool { return !lists(w.Config.Nodes, n.Address) }
	listed := slices.DeleteFunc(slices.Clone(core), leftOut)
	return c, found && len(listed) >= quorumOf(len(core)), err
}

// OnlyState returns the newest copy, provided that all are of one cluster.
func (w *World) OnlyState() (StateCopy, bool, error) {
	copies, err := w.StateCopies()
	if len(copies) == 0 {
		return StateCopy{}, false, err
	}
	newest := copies[0]
	for _, other := range copies {
		if !newest.Supersedes(other) {
			return StateCopy{}, false, fmt.Errorf("%s and %s hold the state of different clusters. "+
				"Leave the host that is not yours out of cluster.yml and try again",
				newest.Host.Label(), other.Host.Label())
		}
	}
	return newest, true, nil
}
