package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"

	"rke/docker"
	"rke/internal/client/etcd"
	"rke/internal/client/snapshot"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/internal/tools/parallel"
	"rke/internal/tools/retry"
	"rke/internal/tools/ui"
	"rke/services"
)

// saver saves one snapshot. It holds nothing that the main goroutine changes.
type saver struct {
	Log         *logrus.Logger
	Progress    *ui.Progress
	concurrency int
	stateFile   string

	name       string
	lineage    string
	overwrite  bool
	recipients []string
	state      []byte
	timeout    time.Duration
	sources    []*etcd.Client // the best first
	noSource   error
	// staleSource names the best source if it has no quorum.
	staleSource string
	size        int64 // of the largest source's database
	fits        func(*snapshot.Snapshot) error
	targets     []saveTarget
}

// saveTarget is a host that is to get a copy.
type saveTarget struct {
	label  string
	remote *fleet.Remote
	room   machine.Container
}

// takenSnapshot is a local zip that was read back as a restore would read it.
type takenSnapshot struct {
	zip string
	// unfit says why the state file in it cannot restore it. The data is worth keeping even so: the right
	// keys may lie elsewhere.
	unfit error
}

func (s *Store) newSaver(name string, hosts []*plan.Host) saver {
	w, r := s.World, s.recordInFile()
	// The file last acted on describes the data; cluster.yml may be edited already.
	file := cmp.Or(r.Config, s.File)
	v := saver{
		Log: s.Log, Progress: s.Progress, concurrency: s.Fleet.Concurrency, stateFile: w.Paths.State,
		name: name, lineage: w.Record.Lineage, recipients: w.SnapshotRecipients(),
		state: record.ForSnapshot(w.StateFile), timeout: w.Config.SnapshotTimeout(),
		noSource: errors.New("no etcd member answers, so no snapshot was taken. `rke etcd status` shows why"),
		fits:     func(db *snapshot.Snapshot) error { return db.Fits(r, file) },
	}
	for _, h := range hosts {
		room := services.SnapshotRoom(w.Input(h))
		v.targets = append(v.targets, saveTarget{h.Label(), s.Fleet.Get(h.Node.Address), room})
	}
	sources := w.SnapshotSources()
	if len(sources) > 0 && !sources[0].Etcd.Healthy {
		v.staleSource = sources[0].Label()
	}
	for _, h := range sources {
		if client, err := s.Fleet.EtcdOn(s.World, h); err != nil {
			v.noSource = err
		} else {
			v.sources, v.size = append(v.sources, client), max(v.size, h.Etcd.Size)
		}
	}
	return v
}

// recordInFile is what a restore will read from the zip. RKE1's file lacks what was learnt from the hosts.
func (s *Store) recordInFile() record.Record {
	if s.World.Record.FromRKE1 {
		if r, err := record.Decode(s.World.StateFile); err == nil {
			return r
		}
	}
	return s.World.Record
}

// take leaves the zip in dir.
func (v saver) take(ctx context.Context, dir string) (taken takenSnapshot, err error) {
	if v.staleSource != "" {
		v.Log.Warnf("[etcd] etcd has no quorum; the snapshot is of %s, which may lack the last writes", v.staleSource)
	}
	task := v.Progress.Begin("etcd", "", "Taking and verifying snapshot ["+v.name+"]")
	defer func() { task.End(err) }()
	if err := snapshot.CheckTempSpace(dir, v.size); err != nil {
		return taken, fmt.Errorf("%w, or set TMPDIR to another disk", err)
	}
	err = v.noSource
	for i, source := range v.sources {
		if i > 0 {
			v.Log.Warnf("[etcd] Trying another member after: %v", err)
		}
		if taken, err = v.takeFrom(ctx, source, dir); err == nil || ctx.Err() != nil {
			break
		}
	}
	return taken, err
}

func (v saver) takeFrom(ctx context.Context, source *etcd.Client, dir string) (takenSnapshot, error) {
	taken := takenSnapshot{zip: filepath.Join(dir, "snapshot.zip")}
	err := retry.Within(v.timeout, func(ctx context.Context) error {
		stream := func(w io.Writer) (int64, error) { return source.Snapshot(ctx, w) }
		return writePrivate(taken.zip, func(file io.Writer) error {
			return snapshot.Save(ctx, stream, v.name, v.state, file)
		})
	})(ctx)
	if err != nil {
		return taken, err
	}
	db, err := snapshot.Unpack(ctx, taken.zip, dir)
	if err != nil {
		return taken, err
	}
	taken.unfit = v.fits(db)
	if err := db.Close(); err != nil {
		return taken, err
	}
	return taken, v.finish(ctx, taken.zip, taken.unfit == nil)
}

// finish encrypts a verified zip in place if cluster.yml asks for that, and labels it if its keys fit.
func (v saver) finish(ctx context.Context, zip string, fits bool) error {
	if len(v.recipients) > 0 {
		if err := snapshot.Encrypt(ctx, zip, zip+".new", v.name, v.recipients); err != nil {
			return err
		}
		if err := os.Rename(zip+".new", zip); err != nil {
			return err
		}
	}
	if !fits {
		return nil
	}
	return snapshot.AddLabel(zip, v.lineage)
}

func (v saver) hostPath() string { return path.Join(machine.SnapshotDir, v.name+snapshot.Extension) }

// spread returns the hosts that got a copy, and why the others did not.
func (v saver) spread(ctx context.Context, zip string) (holders []saveTarget, err error) {
	if len(v.targets) == 0 {
		return nil, errors.New("no etcd host is within reach to keep the snapshot")
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.TransferTimeout)
	defer cancel()
	errs := parallel.Each(v.concurrency, v.targets, func(t saveTarget) error {
		err := t.checkRoom(ctx, zip)
		if err == nil {
			err = t.remote.UploadFile(ctx, zip, docker.Destination{Path: v.hostPath(), Overwrite: v.overwrite})
		}
		if err != nil {
			return fmt.Errorf("cannot put the snapshot on %s: %w", t.label, err)
		}
		v.Log.Infof("[etcd] Saved snapshot [%s] on %s at %s", v.name, t.label, v.hostPath())
		return nil
	})
	for i, err := range errs {
		if err == nil {
			holders = append(holders, v.targets[i])
		}
	}
	return holders, errors.Join(errs...)
}

func (t saveTarget) checkRoom(ctx context.Context, zip string) error {
	info, err := os.Stat(zip)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
	defer cancel()
	var blocks, blockSize uint64
	answer, err := t.remote.Docker.Run(ctx, t.room)
	if err == nil {
		_, err = fmt.Sscan(answer, &blocks, &blockSize)
	}
	if err != nil {
		return fmt.Errorf("measuring the free space in %s: %w", machine.SnapshotDir, err)
	}
	return snapshot.CheckHostSpace(info.Size(), blocks*blockSize)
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
