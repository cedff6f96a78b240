package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rke/internal/client/snapshot"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/record"
)

// RecoverOptions are what `recover` is asked besides cluster.yml.
type RecoverOptions struct {
	UpOptions
	// From names the only survivors to consider.
	From []string
	// AcceptLostWrites goes on with what a running survivor has applied, if its log cannot be replayed.
	AcceptLostWrites bool
	// Confirm is shown what will be done. If it says no, nothing is.
	Confirm func(intent string) (bool, error)
}

// Recover rebuilds etcd from the survivor with the newest data, by way of a snapshot. Observe comes first.
func (s *Rescue) Recover(ctx context.Context, o RecoverOptions) error {
	w := s.world
	if err := s.recallRecord(ctx, ""); err != nil {
		return err
	}
	if err := s.RequireCluster(); err != nil {
		return err
	}
	s.takeRequest(o.UpOptions)
	if err := w.RestoreOwnership(w.Record); err != nil {
		return err
	}
	if e := w.Record.Etcd; e.Restore != nil && (e.Stage == record.Restoring || w.Etcd().Quorum()) {
		s.Log.Infof("[etcd] Resuming the restore of [%s]", e.Restore.Name)
		return s.resume(ctx, o.UpOptions)
	}
	survivors, err := s.survivors(o)
	if err != nil {
		return err
	}
	if yes, err := o.Confirm(s.recoveryIntent(survivors)); !yes {
		return err
	}
	if err := s.lockAsSeen(ctx); err != nil {
		return err
	}
	if survivors, err = s.survivors(o); err != nil {
		return err
	}
	if err := inTempDir(func(dir string) error { return s.beginRecovery(ctx, survivors, dir, o) }); err != nil {
		return err
	}
	return s.finish(ctx, o.UpOptions)
}

func (s *Rescue) resume(ctx context.Context, o UpOptions) error {
	if err := s.lockAsSeen(ctx); err != nil {
		return err
	}
	if !bytes.Equal(s.local, s.world.StateFile) {
		if err := s.keepCopy(s.Paths.State, "before-restore"); err != nil {
			return err
		}
		if err := s.writeState(s.world.StateFile); err != nil {
			return err
		}
	}
	return s.finish(ctx, o)
}

func (s *Rescue) survivors(o RecoverOptions) ([]*plan.Host, error) {
	w := s.world
	if w.Etcd().Quorum() {
		return nil, errors.New("etcd has a quorum, so there is nothing to recover and nothing was changed. `rke up` repairs or replaces single members")
	}
	if err := errors.Join(s.checkHosts(), s.checkAdoption(o.UpOptions)); err != nil {
		return nil, err
	}
	from, err := s.Addresses("--from", o.From)
	if err != nil {
		return nil, err
	}
	survivors := slices.DeleteFunc(w.Survivors(), func(h *plan.Host) bool { return len(from) > 0 && !from[h.Node.Address] })
	if len(survivors) == 0 {
		return nil, errors.New("no survivor with etcd's data was found, so nothing was changed. Restore a snapshot: `rke etcd snapshot-list` shows them")
	}
	for _, h := range survivors {
		if err := w.EtcdCopy(h); err != nil {
			return nil, err
		}
	}
	return survivors, nil
}

func (s *Rescue) recoveryIntent(survivors []*plan.Host) string {
	w := s.world
	names := func(hosts []*plan.Host) string {
		var list []string
		for _, h := range hosts {
			list = append(list, h.Name())
		}
		return strings.Join(list, ", ")
	}
	lines := []string{"etcd has no quorum:"}
	members := 0
	for _, h := range w.Hosts {
		if h.Node.IsEtcd() {
			members++
			lines = append(lines, "  "+h.Label()+": "+w.EtcdState(h))
		}
	}
	lines = append(lines, "Recovering will:",
		"  copy the data of "+names(survivors)+", and keep the newest as a snapshot",
		"  stop Kubernetes and etcd on every host, and set etcd's data aside; pods keep running",
		"  found a new etcd cluster from that snapshot on "+names(w.Wanted(config.Node.IsEtcd))+", and start Kubernetes",
		"Writes that reached only the lost members are gone for good.")
	if 2*len(w.Survivors()) > members {
		lines = append(lines, "Most members still have their data, so `rke up` may bring the quorum back without this.")
	}
	return strings.Join(lines, "\n")
}

func (s *Rescue) beginRecovery(ctx context.Context, survivors []*plan.Host, dir string, o RecoverOptions) error {
	ctx, cancel := s.whileLocked(ctx)
	defer cancel()
	db, err := s.newestData(ctx, survivors, dir, o.AcceptLostWrites)
	if err != nil {
		return err
	}
	f := fitted{db: db}
	// The data is this cluster's by its ID, even if no API server ever wrote to it.
	r := s.world.Record
	unfit := db.Fits(r, s.file)
	if unfit != nil && !errors.Is(unfit, snapshot.ErrNoCA) {
		return fmt.Errorf("the keys in %s do not fit the survivor's data: %w. Nothing was changed",
			s.Paths.State, unfit)
	}
	if f.record, err = runnable(r, db); err != nil {
		return err
	}
	name := "rke_recover_" + time.Now().UTC().Format(time.RFC3339Nano)
	if err := s.keepAsSnapshot(ctx, name, db, unfit == nil); err != nil {
		return err
	}
	return s.begin(ctx, name, f, o.UpOptions)
}

// errReplay marks a failure after which a survivor still has its applied data to give.
var errReplay = errors.New("its log cannot be replayed")

// newestData fails if any survivor does, since that one may be the newest.
func (s *Rescue) newestData(
	ctx context.Context, survivors []*plan.Host, dir string, acceptLoss bool,
) (newest *snapshot.Snapshot, err error) {
	for _, h := range survivors {
		task := s.Progress.Begin("etcd", h.Name(), "Copy the data of "+h.Name())
		db, err := s.copySurvivor(ctx, h, dir, acceptLoss)
		if task.End(err); err != nil {
			remedy := "To do without this host's data, name another survivor with --from"
			if errors.Is(err, errReplay) {
				remedy = "The log may hold acknowledged writes that etcd has not applied. " +
					"Put this right and run again, or add --accept-lost-writes to go on without them"
			}
			return nil, Problems{
				fmt.Sprintf("cannot copy the data of %s: %v", h.Label(), err), "Nothing was changed. " + remedy,
			}
		}
		s.Log.Infof("[etcd] %s holds revision %d", h.Label(), db.Revision)
		if newest == nil || db.Revision > newest.Revision {
			newest, db = db, newest
		}
		if db != nil {
			if err := db.Close(); err != nil {
				return nil, err
			}
		}
	}
	return newest, nil
}

func (s *Rescue) copySurvivor(
	ctx context.Context, h *plan.Host, dir string, acceptLoss bool,
) (*snapshot.Snapshot, error) {
	replay := func() (*snapshot.Snapshot, error) {
		return receive(ctx, dir, func(ctx context.Context, w io.Writer) error { return s.replay(ctx, h, dir, w) })
	}
	if !h.Etcd.Answers {
		return replay()
	}
	client, err := s.etcdOn(h)
	if err != nil {
		return nil, err
	}
	applied, err := receive(ctx, dir, func(ctx context.Context, w io.Writer) error {
		_, err := client.Snapshot(ctx, w)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.withUnapplied(ctx, h, applied, replay, acceptLoss)
}

// withUnapplied returns the newer of what a running member has applied and a replay of its log. A write
// is acknowledged once it is in the log, and a member without a leader never learns to apply it.
func (s *Rescue) withUnapplied(
	ctx context.Context, h *plan.Host, applied *snapshot.Snapshot,
	replay func() (*snapshot.Snapshot, error), acceptLoss bool,
) (*snapshot.Snapshot, error) {
	var replayed *snapshot.Snapshot
	err := errors.New("its log is not on the disk")
	if wal, _, ok := h.WAL(); ok && wal.ClusterID == h.Etcd.ClusterID {
		replayed, err = replay()
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && !acceptLoss:
		return nil, fmt.Errorf("%w: %w", errReplay, err)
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
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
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
	if err := writePrivate(zip, func(w io.Writer) error { return snapshot.Pack(w, name, file, s.world.StateFile) }); err != nil {
		return err
	}
	if fits {
		if err := snapshot.AddLabel(zip, s.world.Record.Lineage); err != nil {
			return err
		}
	}
	saver := s.newSaver(name, s.stayingEtcdHosts())
	holders, err := saver.spread(ctx, zip)
	return saver.requireCopy(ctx, len(holders) > 0, err)
}
