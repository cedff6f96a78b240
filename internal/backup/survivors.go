package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"rke/internal/client/snapshot"
	"rke/internal/fleet"
	"rke/internal/plan"
)

// PrepareCopy returns the work of reading a survivor's data, of which only the newest is kept. It reads the world,
// so no other step may run beside it.
func (s *Rescue) PrepareCopy(h *plan.Host) func(context.Context) error {
	return func(ctx context.Context) error {
		db, err := s.copySurvivor(ctx, h)
		if err != nil {
			return err
		}
		s.Log.Infof("[etcd] %s holds revision %d", h.Label(), db.Revision)
		if s.data.db == nil || db.Revision > s.data.db.Revision {
			s.data.db, db = db, s.data.db
		}
		if db == nil {
			return nil
		}
		return db.Close()
	}
}

// PrepareKeep returns the work of making a snapshot of the newest data. No other step may run beside it.
func (s *Rescue) PrepareKeep() func(context.Context) error {
	return func(ctx context.Context) (err error) {
		// The data is this cluster's by its ID, even if no API server ever wrote to it.
		db, r := s.data.db, s.World.Record
		unfit := db.Fits(r, s.File)
		if unfit != nil && !errors.Is(unfit, snapshot.ErrNoCA) {
			return fmt.Errorf("the keys in %s do not fit the survivor's data: %w", s.World.Paths.State, unfit)
		}
		if s.data.Record, err = runnable(r, db); err != nil {
			return err
		}
		s.name = recoveryName()
		return s.keepAsSnapshot(ctx, s.name, db, unfit == nil)
	}
}

// PredictRecovery stands in for the survivors' data, which a dry run does not copy.
func (s *Rescue) PredictRecovery() (err error) {
	s.name, s.data.db = recoveryName(), &snapshot.Snapshot{}
	s.data.Record, err = runnable(s.World.Record, s.data.db)
	return err
}

func recoveryName() string { return "rke_recover_" + time.Now().UTC().Format(time.RFC3339Nano) }

func (s *Rescue) copySurvivor(ctx context.Context, h *plan.Host) (*snapshot.Snapshot, error) {
	replay := func() (*snapshot.Snapshot, error) {
		return receive(ctx, s.Dir, func(ctx context.Context, w io.Writer) error { return s.replay(ctx, h, w) })
	}
	if !h.Etcd.Answers {
		return replay()
	}
	client, err := s.Fleet.EtcdOn(s.World, h)
	if err != nil {
		return nil, err
	}
	applied, err := receive(ctx, s.Dir, func(ctx context.Context, w io.Writer) error {
		_, err := client.Snapshot(ctx, w)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.withUnapplied(ctx, h, applied, replay)
}

// withUnapplied returns the newer of what a running member has applied and a replay of its log. A write
// is acknowledged once it is in the log, and a member without a leader never learns to apply it.
func (s *Rescue) withUnapplied(
	ctx context.Context, h *plan.Host, applied *snapshot.Snapshot,
	replay func() (*snapshot.Snapshot, error),
) (*snapshot.Snapshot, error) {
	var replayed *snapshot.Snapshot
	err := errors.New("its log is not on the disk")
	if wal, _, ok := h.WAL(); ok && wal.ClusterID == h.Etcd.ClusterID {
		replayed, err = replay()
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && !s.AcceptLostWrites:
		return nil, fmt.Errorf("%w: %w", plan.ErrReplay, err)
	case err != nil:
		s.Log.Warnf("[etcd] Cannot replay the log of %s, so going on with what it has applied, "+
			"which may lack the last writes: %v", h.Label(), err)
		return applied, nil
	case replayed.Revision > applied.Revision:
		return replayed, applied.Close()
	}
	return applied, replayed.Close()
}

// receive verifies the database that send writes, and keeps it in dir.
func receive(ctx context.Context, dir string, send func(context.Context, io.Writer) error) (*snapshot.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, fleet.TransferTimeout)
	defer cancel()
	local := filepath.Join(dir, "survivor")
	defer func() { _ = os.Remove(local) }() // the directory goes in the end anyway
	if err := writePrivate(local, func(w io.Writer) error { return send(ctx, w) }); err != nil {
		return nil, err
	}
	return snapshot.Unpack(ctx, local, dir)
}

func (s *Rescue) keepAsSnapshot(ctx context.Context, name string, db *snapshot.Snapshot, fits bool) error {
	file, err := os.Open(db.DB)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	zip := filepath.Join(filepath.Dir(db.DB), "snapshot.zip")
	saver := s.newSaver(name, s.World.StayingEtcdHosts())
	pack := func(w io.Writer) error { return snapshot.Pack(w, name, file, saver.state) }
	if err := writePrivate(zip, pack); err != nil {
		return err
	}
	if err := saver.finish(ctx, zip, fits); err != nil {
		return err
	}
	holders, err := saver.spread(ctx, zip)
	return saver.requireCopy(ctx, len(holders) > 0, err)
}
