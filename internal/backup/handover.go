package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"rke/docker"
	"rke/internal/client/snapshot"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
	"rke/services"
)

// handover moves the snapshots of a host that no longer runs etcd to those that do.
type handover struct {
	log       *logrus.Logger
	name      string
	from      *fleet.Remote
	receivers []saveTarget
	interval  time.Duration // of the schedule
}

// PrepareHandover returns the work of taking every snapshot off a host, with none lost.
func (s *Store) PrepareHandover(from *plan.Host, receivers []string) func(context.Context) error {
	v := handover{log: s.Log, name: from.Name(), from: s.Fleet.Get(from.Node.Address)}
	v.interval, _, _ = s.World.Config.Schedule()
	for _, address := range receivers {
		h := s.World.Host(address)
		room := services.SnapshotRoom(s.World.Input(h))
		v.receivers = append(v.receivers, saveTarget{h.Label(), s.Fleet.Get(address), room})
	}
	return v.run
}

// PrepareCopies returns the work of giving a host these files, each from the host at the given address.
func (s *Store) PrepareCopies(to *plan.Host, sources map[string]string) func(context.Context) error {
	target := saveTarget{to.Label(), s.Fleet.Get(to.Node.Address), services.SnapshotRoom(s.World.Input(to))}
	givers := map[string]handover{}
	for _, address := range sources {
		name, from := s.World.Host(address).Name(), s.Fleet.Get(address)
		givers[address] = handover{log: s.Log, name: name, from: from, receivers: []saveTarget{target}}
	}
	return func(ctx context.Context) (failures error) {
		for address, v := range givers {
			files, err := v.from.Docker.List(ctx, machine.SnapshotDir)
			failures = errors.Join(failures, err)
			for _, file := range files {
				if sources[file.Name] != address {
					continue
				}
				// It may have been given the file since it was read.
				if err := v.keep(ctx, file, nil); err != nil && !errors.Is(err, fs.ErrExist) {
					failures = errors.Join(failures, fmt.Errorf("%s: %w", file.Name, err))
				}
			}
		}
		return failures
	}
}

func inSnapshotDir(file string) string { return path.Join(machine.SnapshotDir, file) }

func (v handover) run(ctx context.Context) error {
	files, err := v.from.Docker.List(ctx, machine.SnapshotDir)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f docker.Entry) bool { return !docker.IsSnapshotFile(f.Name) })
	var theirs []docker.Entry
	held := map[string][]saveTarget{}
	for _, t := range v.receivers {
		entries, err := t.remote.Docker.List(ctx, machine.SnapshotDir)
		if err != nil {
			return fmt.Errorf("on %s: %w", t.label, err)
		}
		theirs = append(theirs, entries...)
		for _, entry := range entries {
			held[entry.Name] = append(held[entry.Name], t)
		}
	}
	if slices.ContainsFunc(files, func(f docker.Entry) bool { return len(held[f.Name]) > 0 }) {
		if err := v.checkNotShared(ctx); err != nil {
			return err
		}
	}
	for _, file := range uncovered(files, theirs, v.interval) {
		if err := v.keep(ctx, file, held); err != nil {
			return fmt.Errorf("%s was left on the host, which may have the only copy: %w", file.Name, err)
		}
	}
	return v.from.Docker.EraseSnapshots(ctx)
}

// checkNotShared finds a host that exports its directory to the others, whose copies would then be the same files.
func (v handover) checkNotShared(ctx context.Context) error {
	probe := inSnapshotDir(".rke-tmp." + rand.Text())
	if err := v.from.Docker.Upload(ctx, docker.Destination{Path: probe}, strings.NewReader(""), 0); err != nil {
		return err
	}
	err := errors.Join(parallel.All(v.receivers, func(t saveTarget) error {
		err := t.remote.Docker.Download(ctx, probe, io.Discard)
		if err == nil {
			return fmt.Errorf("%s keeps its snapshots in this host's %s, so they were left there. "+
				"Give it a directory of its own", t.label, machine.SnapshotDir)
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})...)
	return errors.Join(err, v.from.Docker.Delete(ctx, probe))
}

// uncovered leaves out the files that have a stand-in among theirs: each host takes its own scheduled snapshots, and
// RKE1 gave each the same certificates.
func uncovered(files, theirs []docker.Entry, interval time.Duration) []docker.Entry {
	return slices.DeleteFunc(slices.Clone(files), func(file docker.Entry) bool {
		if file.Name == snapshot.RKE1Bundle {
			return slices.ContainsFunc(theirs, func(other docker.Entry) bool { return other.Name == file.Name })
		}
		isLater := func(other docker.Entry) bool {
			lead, ok := takenBefore(other, file)
			return ok && lead < 0
		}
		// A later one may already lack what was deleted, and a much smaller one may be cut short.
		standsIn := func(other docker.Entry) bool {
			lead, ok := takenBefore(other, file)
			return ok && lead > -time.Minute && lead < interval && other.Size > file.Size/2
		}
		// The host's last may be all that there is of the hours before a restore.
		return slices.ContainsFunc(files, isLater) && slices.ContainsFunc(theirs, standsIn)
	})
}

// takenBefore says how long before b a was taken, if both are snapshots of one schedule.
func takenBefore(a, b docker.Entry) (time.Duration, bool) {
	read := func(file docker.Entry) (string, time.Time, bool) {
		name, isSnapshot := snapshot.NameOf(file.Name)
		mark, at, scheduled := snapshot.ScheduleOf(name)
		return mark, at, isSnapshot && scheduled
	}
	markA, atA, okA := read(a)
	markB, atB, okB := read(b)
	return atB.Sub(atA), okA && okB && markA == markB
}

// keep sees to it that a receiver has the file's content, under another name if its own stands for something else.
func (v handover) keep(ctx context.Context, file docker.Entry, held map[string][]saveTarget) error {
	digest, err := v.from.Docker.Digest(ctx, inSnapshotDir(file.Name))
	if err != nil || digest == "" {
		return err
	}
	for _, name := range []string{file.Name, "from_" + v.name + "_" + file.Name} {
		if len(held[name]) == 0 {
			return InTempDir(func(dir string) error { return v.copy(ctx, file, name, digest, dir) })
		}
		for _, t := range held[name] {
			if theirs, err := t.remote.Docker.Digest(ctx, inSnapshotDir(name)); err == nil && theirs == digest {
				return nil
			}
		}
	}
	return errors.New("the etcd hosts have other files of that name; rename it")
}

func (v handover) copy(ctx context.Context, file docker.Entry, name, digest, dir string) error {
	local := filepath.Join(dir, "snapshot")
	err := writePrivate(local, func(w io.Writer) error { return v.from.Docker.Download(ctx, inSnapshotDir(file.Name), w) })
	if err != nil {
		return err
	}
	to := docker.Destination{Path: inSnapshotDir(name), Modified: file.ModTime}
	errs := parallel.All(v.receivers, func(t saveTarget) error {
		if err := t.receive(ctx, local, to, digest); err != nil {
			return fmt.Errorf("cannot put it on %s: %w", t.label, err)
		}
		v.log.Infof("[etcd] Copied %s from %s to %s", to.Path, v.name, t.label)
		return nil
	})
	if err := errors.Join(errs...); !slices.Contains(errs, nil) {
		return err
	} else if err != nil {
		v.log.Warnf("[etcd] Going on with fewer copies of %s: %v", name, err)
	}
	return nil
}

func (t saveTarget) receive(ctx context.Context, local string, to docker.Destination, digest string) error {
	if err := t.checkRoom(ctx, local); err != nil {
		return err
	}
	if err := t.remote.UploadFile(ctx, local, to); err != nil {
		return err
	}
	arrived, err := t.remote.Docker.Digest(ctx, to.Path)
	if err == nil && arrived != digest {
		return errors.Join(errors.New("the copy differs from the original"), t.remote.Docker.Delete(ctx, to.Path))
	}
	return err
}

// Holders are those of the hosts that have a snapshot.
func (s *Store) Holders(ctx context.Context, hosts []*plan.Host) []*plan.Host {
	files, _ := s.snapshotFiles(ctx, hosts)
	return slices.DeleteFunc(slices.Clone(hosts), func(h *plan.Host) bool {
		return !slices.ContainsFunc(files, func(f hostFile) bool { return f.host == h })
	})
}
