package backup

import (
	"errors"
	"testing"

	"rke/internal/client/snapshot"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/plantest"
)

func TestARunningSurvivorGivesTheNewerOfSnapshotAndLog(t *testing.T) {
	for name, c := range map[string]struct {
		logOf          uint64
		replayed, want int64
		losesWrites    bool
	}{
		"the log is ahead":      {7, 12, 12, false},
		"the log is behind":     {7, 9, 10, false},
		"the replay fails":      {7, 0, 10, true},
		"another cluster's log": {8, 12, 10, true},
	} {
		log, said := plantest.Log()
		s := &Rescue{Store: &Store{Log: log}}
		h := &plan.Host{Etcd: machine.EtcdStatus{ClusterID: 7}}
		h.Disk.WALs = map[string]machine.WAL{"/wal": {ClusterID: c.logOf}}
		replay := func() (*snapshot.Snapshot, error) {
			if c.replayed == 0 {
				return nil, errors.New("no space left on device")
			}
			return &snapshot.Snapshot{Revision: c.replayed}, nil
		}
		_, err := s.withUnapplied(t.Context(), h, &snapshot.Snapshot{Revision: 10}, replay)
		if errors.Is(err, plan.ErrReplay) != c.losesWrites || (err != nil) != c.losesWrites {
			t.Errorf("%s: without consent, got %v", name, err)
		}
		s.AcceptLostWrites = true
		db, err := s.withUnapplied(t.Context(), h, &snapshot.Snapshot{Revision: 10}, replay)
		if err != nil || db.Revision != c.want || (said.Len() > 0) != c.losesWrites {
			t.Errorf("%s: got %+v, %v, and said %q", name, db, err, said.String())
		}
	}
}
