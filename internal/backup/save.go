package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"rke/internal/client/snapshot"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// errKeysDoNotFit means that a snapshot was saved, and that the state file in it cannot restore it.
var errKeysDoNotFit = errors.New("its keys do not fit its data")

// SaveOptions say where a snapshot goes.
type SaveOptions struct {
	Name      string
	S3        *machine.S3
	Overwrite bool
}

// Save takes one snapshot and puts it on every etcd host within reach, and in the bucket.
// It takes no lock, so it works during another run.
func (s *Store) Save(ctx context.Context, o SaveOptions) error {
	// An earlier release's agent prunes by the keys' digest.
	for _, mark := range []string{s.World.Record.Lineage, s.World.Record.ID()} {
		if snapshot.IsScheduled(o.Name, mark) || snapshot.IsSafety(o.Name, mark) {
			return fmt.Errorf("%q has the form of an automatic snapshot's name, "+
				"and would be pruned; choose another", o.Name)
		}
	}
	var bucket *snapshot.Bucket
	var bucketErr error
	if o.S3 != nil {
		if bucket, bucketErr = s.openBucket(ctx, *o.S3); bucketErr == nil {
			defer func() { _ = bucket.Close() }()
		}
	}
	if err := s.checkNameIsFree(ctx, o, bucket); err != nil {
		return err
	}
	unreadErr := s.reportUnusableEtcdHosts()
	receivers := s.World.StayingEtcdHosts()
	if len(receivers) == 0 {
		receivers = s.snapshotHosts() // better on a host that is to leave than nowhere
	}
	saver := s.newSaver(o.Name, receivers)
	saver.overwrite = o.Overwrite
	return errors.Join(unreadErr, InTempDir(func(dir string) error {
		taken, err := saver.take(ctx, dir)
		if err != nil {
			return err
		}
		_, hostErr := saver.spread(ctx, taken.zip)
		if bucket != nil {
			bucketErr = saver.upload(ctx, bucket, taken.zip)
		}
		if bucketErr != nil {
			bucketErr = fmt.Errorf("the snapshot is not in S3: %w", bucketErr)
		}
		return errors.Join(hostErr, bucketErr, saver.unfitError(taken))
	}))
}

// UnusableEtcdHosts names those that Save cannot give a copy.
func (s *Store) UnusableEtcdHosts() (names []string) {
	for _, h := range s.World.Wanted(config.Node.IsEtcd) {
		if !h.Usable() {
			names = append(names, h.Name())
		}
	}
	return names
}

// reportUnusableEtcdHosts warns of those that are down. One that answers and cannot be read is an error:
// on a full disk, Docker cannot even start the container that reads it.
func (s *Store) reportUnusableEtcdHosts() (err error) {
	for _, h := range s.World.Wanted(config.Node.IsEtcd) {
		switch {
		case h.Usable():
		case !h.Seen() && h.MayBeAlive:
			err = errors.Join(err, fmt.Errorf("cannot put the snapshot on %s: %s", h.Label(), h.Unreachable))
		default:
			s.Log.Warnf("[etcd] %s gets no copy: %s", h.Label(), s.World.EtcdState(h))
		}
	}
	return err
}

func (v saver) unfitError(taken takenSnapshot) error {
	if taken.unfit == nil {
		return nil
	}
	return fmt.Errorf("snapshot [%s] is kept, but cannot be restored, since %w: %w. "+
		"Put the missing key back, or delete what it encrypted; "+
		"if %s is not this cluster's, run `rke util get-state-file`",
		v.name, errKeysDoNotFit, taken.unfit, v.stateFile)
}

// checkNameIsFree looks everywhere first, so that one name never stands for two snapshots.
// A place that cannot be asked fails later, when it is written to.
func (s *Store) checkNameIsFree(ctx context.Context, o SaveOptions, bucket *snapshot.Bucket) error {
	if o.Overwrite {
		return nil
	}
	taken := func(where string) error {
		return fmt.Errorf("snapshot %q already exists %s, and nothing was saved. "+
			"Choose another name, or replace it with --overwrite", o.Name, where)
	}
	files, _ := s.snapshotFiles(ctx, s.snapshotHosts())
	hasName := func(f hostFile) bool { return f.Name == o.Name+snapshot.Extension || f.Name == o.Name }
	if i := slices.IndexFunc(files, hasName); i >= 0 {
		return taken("on " + files[i].host.Label())
	}
	if bucket != nil {
		if exists, _ := bucket.Exists(ctx, o.Name); exists {
			return taken("in " + bucket.String())
		}
	}
	return nil
}

func (s *Store) snapshotHosts() []*plan.Host {
	return slices.DeleteFunc(slices.Clone(s.World.Hosts), func(h *plan.Host) bool {
		keepsSnapshots := h.Node.IsEtcd() && !h.Departed || h.Has(machine.Etcd)
		return !h.Usable() || !keepsSnapshots
	})
}

func (s *Store) etcdPrefix() string { return s.File.Services.KubeAPI.Flag("etcd-prefix") }
