package backup

import (
	"context"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/record"
)

// Rescue holds the data to restore: a snapshot that was fetched, or the newest of the survivors'.
type Rescue struct {
	*Store
	// Dir is a private directory to work in.
	Dir string
	// AcceptLostWrites goes on with what a running survivor has applied, if its log cannot be replayed.
	AcceptLostWrites bool
	// WaitTimeout, if set, replaces the deadline of a replay.
	WaitTimeout time.Duration

	name         string
	data         Restorable
	saveReplaced func(context.Context) error
}

// Fetch finds and verifies a snapshot.
func (s *Rescue) Fetch(ctx context.Context, source Source) (err error) {
	s.name = source.Name
	if s.data, err = s.fetchAndFit(ctx, source, s.Dir); err == nil {
		d := s.data
		s.Log.Infof("[etcd] Verified %s: revision %d, and the keys in %s fit", d.Where, d.Revision, d.Keys)
	}
	return err
}

// Record is the state that can run the data.
func (s *Rescue) Record() record.Record { return s.data.Record }

// Database is the path of the data.
func (s *Rescue) Database() string { return s.data.db.DB }

// Description tells the planner of the data.
func (s *Rescue) Description() plan.Database {
	db := s.data.db
	return plan.Database{Name: s.name, Digest: db.Digest, Revision: db.Revision, HasChecksum: db.HasChecksum}
}

// RememberReplaced readies the snapshot of the present data. Call it while the world still has the keys to that.
func (s *Rescue) RememberReplaced() {
	if s.World.CanSnapshot() {
		s.saveReplaced = s.Store.PrepareSnapshot(plan.BeforeRestore)
	}
}

// PrepareSnapshot returns the work of RememberReplaced, which is the only snapshot that a rescue plans.
func (s *Rescue) PrepareSnapshot(string) func(context.Context) error { return s.saveReplaced }
