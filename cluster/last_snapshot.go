package cluster

import (
	"context"
	"time"

	"rke/internal/pure/record"
)

// saveLastSnapshot keeps the data that a command is about to replace or erase, if any member can
// still serve it. Its name is not one that is ever pruned.
func (s *Session) saveLastSnapshot(ctx context.Context, command string) error {
	w := s.world
	if w.Record.Etcd.Stage != record.Formed || w.Config.ExternalEtcd() {
		return nil
	}
	if len(w.SnapshotSources()) == 0 {
		s.Log.Warn("[etcd] No etcd member answers, so no snapshot is taken first")
		return nil
	}
	name := "rke_before_" + command + "_" + time.Now().UTC().Format(time.RFC3339Nano)
	if err := s.prepareSafetySnapshotAs(name)(ctx); err != nil {
		return err
	}
	s.Log.Infof("[etcd] To go back to the data from before this %s, run `rke etcd snapshot-restore --name %s`", command, name)
	return nil
}

// saveReplacedData is saveLastSnapshot for a restore, whose session already has the snapshot's keys.
func (s *Rescue) saveReplacedData(ctx context.Context, before record.Record, file []byte) error {
	o := s.Options
	o.Lenient, o.OnlyKeepers = true, true
	old := newSession(s.file, o)
	old.fleet = s.fleet
	old.world.SetRecord(before, file)
	if err := old.resolve(); err != nil {
		return err
	}
	defer func() { old.access.close() }()
	if err := old.applyLimit(); err != nil {
		return err
	}
	for _, h := range old.world.Hosts {
		now := s.world.Host(h.Node.Address)
		h.Skipped = h.Skipped || now == nil || !now.Seen()
	}
	old.observeHosts(ctx, old.world.Hosts, 0)
	return old.saveLastSnapshot(ctx, "restore")
}
