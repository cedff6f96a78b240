package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"rke/internal/machine"
	"rke/internal/plan"
	"rke/internal/snapshot"
)

// prepareSnapshot returns work that takes one snapshot, verifies it, and puts it with the state
// on every etcd host within reach. also, if set, gets the local zip as well.
func (s *Session) prepareSnapshot(name string, also func(ctx context.Context, zip string) error) func(context.Context) error {
	client, err := s.etcdOn(s.world.Etcd().Via(0))
	var targets []*plan.Host
	for _, h := range s.world.Hosts {
		if h.Usable() && (h.Node.IsEtcd() && !h.Departed || h.Has(machine.Etcd)) {
			targets = append(targets, &plan.Host{Node: h.Node})
		}
	}
	stateFile := s.world.StateFile
	return within(s.world.Config.SnapshotTimeout(), func(ctx context.Context) error {
		if err != nil {
			return err
		}
		zip, err := os.CreateTemp("", "rke-snapshot-*.zip")
		if err != nil {
			return err
		}
		defer func() { _ = os.Remove(zip.Name()) }()
		stream := func(w io.Writer) (int64, error) { return client.Snapshot(ctx, w) }
		if err := errors.Join(snapshot.Save(ctx, stream, name, stateFile, zip), zip.Close()); err != nil {
			return err
		}
		errs := each(s.Concurrency, targets, func(h *plan.Host) error {
			if err := uploadFile(ctx, s.fleet.get(h.Node.Address), zip.Name(), path.Join(machine.SnapshotDir, name+".zip"), 0o600, false); err != nil {
				return fmt.Errorf("cannot put the snapshot on %s: %w", h.Label(), err)
			}
			s.Log.Infof("[etcd] Saved snapshot [%s] on %s", name, h.Label())
			return nil
		})
		if also != nil {
			errs = append(errs, also(ctx, zip.Name()))
		}
		return errors.Join(errs...)
	})
}
