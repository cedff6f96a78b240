package backup

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"rke/internal/client/snapshot"
	"rke/internal/fleet"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
)

// keptSafetySnapshots covers an upgrade through every supported minor.
const keptSafetySnapshots = 10

// PrepareSnapshot returns the work of the planner's Snapshot step. If that names a command which is about to end
// the data, the snapshot's name is not one that is ever pruned.
func (s *Store) PrepareSnapshot(command string) func(context.Context) error {
	switch now := time.Now(); {
	case command != "":
		return s.prepareLastSnapshot(command, "rke_before_"+command+"_"+now.UTC().Format(time.RFC3339Nano))
	case s.World.Record.FromRKE1:
		return s.prepareSafetySnapshot(snapshot.TakeoverName(now))
	default:
		return s.prepareSafetySnapshot(snapshot.SafetyName(now, s.World.Record.Lineage))
	}
}

func (s *Store) prepareLastSnapshot(command, name string) func(context.Context) error {
	save := s.prepareSafetySnapshot(name)
	return func(ctx context.Context) error {
		err := save(ctx)
		if err == nil {
			s.Log.Infof("[etcd] To go back to the data from before this %s, run `rke etcd snapshot-restore --name %s`",
				command, name)
		}
		return err
	}
}

// prepareSafetySnapshot returns the work of taking a snapshot before a risky change. It succeeds once one copy
// lies on a host that stays or in the bucket: a full disk or an outage of S3 must not hold up a repair.
// If the keys do not fit, the copies stay and the error is errKeysDoNotFit.
func (s *Store) prepareSafetySnapshot(name string) func(context.Context) error {
	v := safetySaver{saver: s.newSaver(name, s.World.StayingEtcdHosts())}
	// RKE1's copy of its state in etcd may hold SSH keys and passwords, which should not stay in a bucket for ever.
	if place := s.File.S3(); place != nil && !s.World.Record.FromRKE1 {
		v.openBucket = s.prepareBucket(*place)
	}
	return func(ctx context.Context) error {
		return InTempDir(func(dir string) error { return v.save(ctx, dir) })
	}
}

type safetySaver struct {
	saver
	openBucket func(context.Context) (*snapshot.Bucket, error) // nil without S3
}

func (v safetySaver) save(ctx context.Context, dir string) error {
	taken, err := v.take(ctx, dir)
	if err != nil {
		return err
	}
	holders, hostErr := v.spread(ctx, taken.zip)
	bucket, bucketErr := v.uploadIfSet(ctx, taken.zip)
	if bucket != nil {
		defer func() { _ = bucket.Close() }()
	}
	if err := v.requireCopy(ctx, len(holders) > 0 || bucket != nil, errors.Join(hostErr, bucketErr)); err != nil {
		return err
	}
	switch {
	case errors.Is(taken.unfit, snapshot.ErrNoCA): // no API server has written yet, and this change may be the cure
		v.Log.Warnf("[etcd] Snapshot [%s] cannot be restored: %v", v.name, taken.unfit)
	case taken.unfit != nil:
		return fmt.Errorf("%w. The change that it guards was not begun", v.unfitError(taken))
	case snapshot.IsSafety(v.name, v.lineage):
		v.prune(ctx, holders, bucket)
	}
	return nil
}

// requireCopy only warns of the places that failed, as long as there is a copy somewhere.
func (v saver) requireCopy(ctx context.Context, haveCopy bool, failures error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !haveCopy:
		return fmt.Errorf("snapshot [%s] could be kept nowhere: %w", v.name, failures)
	case failures != nil:
		v.Log.Warnf("[etcd] Going on with fewer copies of snapshot [%s]: %v", v.name, failures)
	}
	return nil
}

// uploadIfSet returns the open bucket if it got a copy.
func (v safetySaver) uploadIfSet(ctx context.Context, zip string) (*snapshot.Bucket, error) {
	if v.openBucket == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.TransferTimeout)
	defer cancel()
	bucket, err := v.openBucket(ctx)
	if err != nil {
		return nil, err
	}
	if err := v.upload(ctx, bucket, zip); err != nil {
		return nil, errors.Join(err, bucket.Close())
	}
	return bucket, nil
}

// prune only warns, since the change that waits for the snapshot does not depend on it. bucket may be nil.
func (v safetySaver) prune(ctx context.Context, holders []saveTarget, bucket *snapshot.Bucket) {
	ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
	defer cancel()
	errs := parallel.Each(v.concurrency, holders, func(t saveTarget) error { return v.pruneHost(ctx, t.remote) })
	if bucket != nil {
		errs = append(errs, v.pruneBucket(ctx, bucket))
	}
	if err := errors.Join(errs...); err != nil {
		v.Log.Warnf("[etcd] Cannot prune old snapshots: %v", err)
	}
}

func (v safetySaver) pruneHost(ctx context.Context, host *fleet.Remote) error {
	entries, err := host.Docker.List(ctx, machine.SnapshotDir)
	var names, paths []string
	for _, entry := range entries {
		if name, zipped := strings.CutSuffix(entry.Name, snapshot.Extension); zipped {
			names = append(names, name)
		}
	}
	for _, name := range v.surplus(names) {
		paths = append(paths, path.Join(machine.SnapshotDir, name+snapshot.Extension))
	}
	return errors.Join(err, host.Docker.Delete(ctx, paths...))
}

func (v safetySaver) pruneBucket(ctx context.Context, bucket *snapshot.Bucket) error {
	objects, err := bucket.List(ctx)
	var names []string
	for _, object := range objects {
		names = append(names, object.Name)
	}
	for _, name := range v.surplus(names) {
		err = errors.Join(err, bucket.Delete(ctx, name))
	}
	return err
}

// surplus picks the lineage's oldest safety snapshots, and never the one just taken.
func (v safetySaver) surplus(names []string) []string {
	older := slices.DeleteFunc(names, func(name string) bool {
		return !snapshot.IsSafety(name, v.lineage) || name == v.name
	})
	slices.Sort(older)
	return older[:max(0, len(older)+1-keptSafetySnapshots)]
}
