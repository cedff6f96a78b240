package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"time"

	"rke/docker"
	"rke/internal/client/etcd"
	"rke/internal/fleet"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
	"rke/services"
)

const (
	etcdctl       = "/usr/local/bin/etcdctl"
	replayTimeout = 10 * time.Minute
	replayPoll    = 100 * time.Millisecond
)

// replay writes a snapshot of all that a member holds, running or not. Its db file alone would lack the
// writes that are only in its log, so a copy of both is run for a moment. The member's own files are only read.
func (s *Rescue) replay(ctx context.Context, h *plan.Host, w io.Writer) (err error) {
	remote, in := s.Fleet.Get(h.Node.Address), s.World.Input(h)
	_, wal, _ := h.WAL()
	places := s.World.Layout().EtcdDirs(h)
	i := slices.IndexFunc(places, func(dirs machine.EtcdDirs) bool { return dirs.WAL == wal })
	if i < 0 {
		return errors.New("its etcd does not answer, and its log is not on the disk")
	}
	dirs, image := places[i], cmp.Or(h.Instances[machine.Etcd].Image, in.Cluster.EtcdImage(in.EtcdVersion))
	server, scratch := services.EtcdReplay(in, image, dirs), path.Join(dirs.Data, services.ReplayDir)
	tidy := retry.Within(fleet.StepTimeout, func(ctx context.Context) error {
		return errors.Join(remote.Docker.Remove(ctx, server.Name), remote.Docker.Delete(ctx, scratch))
	})
	if err := tidy(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tidy(context.WithoutCancel(ctx))) }()
	if !h.HasImage(image) {
		if err := remote.Docker.Pull(ctx, image, func(_, _ int64) {}); err != nil {
			return err
		}
	}
	if _, err := remote.Docker.Run(ctx, services.EtcdCopy(in, dirs)); err != nil {
		return err
	}
	if err := commitLog(ctx, remote, path.Join(scratch, "member/wal"), s.Dir); err != nil {
		return err
	}
	if err := remote.Docker.Replace(ctx, server, ""); err != nil {
		return err
	}
	if err := s.awaitReplay(ctx, remote, server.Name); err != nil {
		return observe.WithLog(ctx, remote, server.Name, err)
	}
	if _, err := remote.Docker.Exec(ctx, server.Name, etcdctl, "snapshot", "save", "/data/snapshot.db"); err != nil {
		return err
	}
	return remote.Docker.Download(ctx, path.Join(scratch, "snapshot.db"), w)
}

// commitLog has the copied log count its last entries too. dir is a local one to work in.
func commitLog(ctx context.Context, remote *fleet.Remote, wal, dir string) error {
	entries, err := remote.Docker.List(ctx, wal)
	if err != nil || len(entries) == 0 {
		return cmp.Or(err, errors.New("the copy has no log"))
	}
	byName := func(a, b docker.Entry) int { return cmp.Compare(a.Name, b.Name) }
	last := path.Join(wal, slices.MaxFunc(entries, byName).Name)
	segment, sending := io.Pipe()
	defer func() { _ = segment.Close() }() // its unused end need not be fetched
	go func() { _ = sending.CloseWithError(remote.Docker.Download(ctx, last, sending)) }()
	local, changed := filepath.Join(dir, "log"), false
	err = writePrivate(local, func(w io.Writer) (err error) {
		changed, err = etcd.CommitWAL(segment, w)
		return err
	})
	if err != nil || !changed {
		return err
	}
	return remote.UploadFile(ctx, local, docker.Destination{Path: last, Overwrite: true})
}

// awaitReplay waits for a linearizable read, which comes only after the whole log is applied.
func (s *Rescue) awaitReplay(ctx context.Context, remote *fleet.Remote, name string) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.WaitTimeout, replayTimeout))
	defer cancel()
	return retry.Until(ctx, replayPoll, func() error {
		if now, exists, err := remote.Docker.Inspect(ctx, name); err == nil && (!exists || !now.Running) {
			return retry.Fatal(fmt.Errorf("etcd exits with code %d on a copy of its data", now.ExitCode))
		}
		_, err := remote.Docker.Exec(ctx, name, etcdctl, "get", "health")
		return err
	})
}
