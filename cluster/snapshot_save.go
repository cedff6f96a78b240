package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"rke/internal/etcd"
	"rke/internal/machine"
	"rke/internal/plan"
	"rke/internal/record"
	"rke/internal/snapshot"
)

const (
	// transferTimeout is for moving or unpacking a whole database.
	transferTimeout = 2 * time.Hour
	// keptSafetySnapshots covers an upgrade through every supported minor.
	keptSafetySnapshots = 10
)

// SaveOptions say where a snapshot goes.
type SaveOptions struct {
	Name      string
	S3        *machine.S3
	Overwrite bool
}

// SaveSnapshot takes one snapshot and puts it on every etcd host within reach, and in the bucket.
// It takes no lock, so it works during another run. Observe comes first.
func (s *Session) SaveSnapshot(ctx context.Context, o SaveOptions) error {
	if id := s.world.Record.ID(); snapshot.IsScheduled(o.Name, id) || snapshot.IsSafety(o.Name, id) {
		return fmt.Errorf("%q has the form of an automatic snapshot's name, and would be pruned; choose another", o.Name)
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
	for _, h := range s.world.Hosts {
		if h.Node.IsEtcd() && !h.Departed && !h.Usable() {
			s.Log.Warnf("[etcd] %s gets no copy: %s", h.Label(), s.world.EtcdState(h))
		}
	}
	return inTempDir(func(dir string) error {
		saver := s.newSaver(o.Name, o.Overwrite)
		zip, err := saver.take(ctx, dir)
		if err != nil {
			return err
		}
		hostErr := saver.spread(ctx, zip)
		if bucket != nil {
			bucketErr = saver.upload(ctx, bucket, zip)
		}
		if bucketErr != nil {
			bucketErr = fmt.Errorf("the snapshot is not in S3: %w", bucketErr)
		}
		return errors.Join(hostErr, bucketErr)
	})
}

// checkNameIsFree looks everywhere first, so that one name never stands for two snapshots.
// A place that cannot be asked fails later, when it is written to.
func (s *Session) checkNameIsFree(ctx context.Context, o SaveOptions, bucket *snapshot.Bucket) error {
	if o.Overwrite {
		return nil
	}
	taken := func(where string) error {
		return fmt.Errorf("snapshot %q already exists %s, and nothing was saved. Choose another name, or replace it with --overwrite", o.Name, where)
	}
	files, _ := s.snapshotFiles(ctx, s.snapshotHosts())
	if i := slices.IndexFunc(files, func(f shelved) bool { return f.Name == o.Name+snapshot.Extension || f.Name == o.Name }); i >= 0 {
		return taken("on " + files[i].host.Label())
	}
	if bucket != nil {
		if exists, _ := bucket.Exists(ctx, o.Name); exists {
			return taken("in " + bucket.String())
		}
	}
	return nil
}

func (s *Session) snapshotHosts() []*plan.Host {
	return slices.DeleteFunc(slices.Clone(s.world.Hosts), func(h *plan.Host) bool {
		keepsSnapshots := h.Node.IsEtcd() && !h.Departed || h.Has(machine.Etcd)
		return !h.Usable() || !keepsSnapshots
	})
}

// inTempDir gives do a private directory, since a snapshot holds every Secret.
func inTempDir(do func(dir string) error) error {
	dir, err := os.MkdirTemp("", "rke-snapshot-")
	if err != nil {
		return err
	}
	return errors.Join(do(dir), os.RemoveAll(dir))
}

// prepareSafetySnapshot returns the work of the planner's Snapshot step.
func (s *Session) prepareSafetySnapshot() func(context.Context) error {
	id := s.world.Record.ID()
	name := snapshot.SafetyName(time.Now(), id)
	if s.world.Record.FromRKE1 {
		name = snapshot.TakeoverName(time.Now())
	}
	saver := s.newSaver(name, false)
	return func(ctx context.Context) error {
		return inTempDir(func(dir string) error {
			zip, err := saver.take(ctx, dir)
			if err == nil {
				err = saver.spread(ctx, zip)
			}
			if err == nil {
				saver.pruneSafetySnapshots(ctx, id)
			}
			return err
		})
	}
}

// saver saves one snapshot. It holds nothing that the main goroutine changes.
type saver struct {
	Options
	fleet     *fleet
	name      string
	overwrite bool
	state     []byte
	timeout   time.Duration
	sources   []*etcd.Client // the best first
	noSource  error
	checkKeys func(*snapshot.Snapshot) error
	targets   []*plan.Host
}

func (s *Session) newSaver(name string, overwrite bool) saver {
	w, r, prefix := s.world, s.recordInFile(), s.etcdPrefix()
	v := saver{
		Options: s.Options, fleet: s.fleet, name: name, overwrite: overwrite, state: w.StateFile, timeout: w.Config.SnapshotTimeout(),
		noSource:  errors.New("no etcd member answers, so no snapshot was taken. `rke etcd status` shows why"),
		checkKeys: func(db *snapshot.Snapshot) error { return db.CheckKeys(r.Keys, r.Encryption.Config, prefix) },
	}
	for _, h := range s.snapshotHosts() {
		v.targets = append(v.targets, &plan.Host{Node: h.Node})
	}
	sources := w.SnapshotSources()
	if len(sources) > 0 && !sources[0].Etcd.Healthy {
		s.Log.Warnf("[etcd] etcd has no quorum; the snapshot is of %s, which may lack the last writes", sources[0].Label())
	}
	for _, h := range sources {
		if client, err := s.etcdOn(h); err != nil {
			v.noSource = err
		} else {
			v.sources = append(v.sources, client)
		}
	}
	return v
}

// recordInFile is what a restore will read from the zip. RKE1's file lacks what was learnt from the hosts.
func (s *Session) recordInFile() record.Record {
	if s.world.Record.FromRKE1 {
		if r, err := record.Decode(s.world.StateFile); err == nil {
			return r
		}
	}
	return s.world.Record
}

// take returns a zip in dir that was read back as a restore would read it.
func (v saver) take(ctx context.Context, dir string) (zip string, err error) {
	task := v.Progress.Begin("etcd", "", "Taking and verifying snapshot ["+v.name+"]")
	defer func() { task.End(err) }()
	zip, err = filepath.Join(dir, "snapshot.zip"), v.noSource
	for i, source := range v.sources {
		if i > 0 {
			v.Log.Warnf("[etcd] Trying another member after: %v", err)
		}
		if err = v.takeFrom(ctx, source, zip); err == nil || ctx.Err() != nil {
			break
		}
	}
	return zip, err
}

func (v saver) takeFrom(ctx context.Context, source *etcd.Client, zip string) error {
	err := within(v.timeout, func(ctx context.Context) error {
		return writePrivate(zip, func(file io.Writer) error {
			return snapshot.Save(ctx, func(w io.Writer) (int64, error) { return source.Snapshot(ctx, w) }, v.name, v.state, file)
		})
	})(ctx)
	if err != nil {
		return err
	}
	db, err := snapshot.Unpack(ctx, zip, filepath.Dir(zip))
	if err != nil {
		return err
	}
	// The data is worth keeping even so: the right keys may lie elsewhere.
	if err := v.checkKeys(db); err != nil {
		v.Log.Warnf("[etcd] The state file in snapshot [%s] is not enough to restore it: %v", v.name, err)
	}
	return db.Close()
}

func writePrivate(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

func (v saver) spread(ctx context.Context, zip string) error {
	if len(v.targets) == 0 {
		return errors.New("no etcd host is within reach to keep the snapshot")
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	return errors.Join(each(v.Concurrency, v.targets, func(h *plan.Host) error {
		hostPath := path.Join(machine.SnapshotDir, v.name+snapshot.Extension)
		if err := uploadFile(ctx, v.fleet.get(h.Node.Address), zip, hostPath, 0o600, v.overwrite); err != nil {
			return fmt.Errorf("cannot put the snapshot on %s: %w", h.Label(), err)
		}
		v.Log.Infof("[etcd] Saved snapshot [%s] on %s", v.name, h.Label())
		return nil
	})...)
}

func (v saver) upload(ctx context.Context, bucket *snapshot.Bucket, zip string) error {
	file, err := os.Open(zip)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	put := bucket.Put
	if v.overwrite {
		put = bucket.Replace
	}
	if err = put(ctx, v.name, file, info.Size()); err == nil {
		v.Log.Infof("[etcd] Uploaded snapshot [%s] to %s", v.name, bucket)
	}
	return err
}

// pruneSafetySnapshots only warns, since the change that waits for the snapshot does not depend on it.
func (v saver) pruneSafetySnapshots(ctx context.Context, clusterID string) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err := errors.Join(each(v.Concurrency, v.targets, func(h *plan.Host) error {
		remote := v.fleet.get(h.Node.Address)
		entries, err := remote.List(ctx, machine.SnapshotDir)
		var older []string
		for _, entry := range entries {
			if name, _ := snapshot.NameOf(entry.Name); snapshot.IsSafety(name, clusterID) && name != v.name {
				older = append(older, path.Join(machine.SnapshotDir, entry.Name))
			}
		}
		slices.Sort(older)
		return errors.Join(err, remote.Delete(ctx, older[:max(0, len(older)+1-keptSafetySnapshots)]...))
	})...)
	if err != nil {
		v.Log.Warnf("[etcd] Cannot prune old snapshots: %v", err)
	}
}

func (s *Session) etcdPrefix() string { return s.file.Services.KubeAPI.ExtraArgs["etcd-prefix"] }
