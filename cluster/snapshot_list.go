package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"rke/docker"
	"rke/internal/config"
	"rke/internal/machine"
	"rke/internal/plan"
	"rke/internal/snapshot"
)

// Snapshot is all the copies of one name. Its time and size are those of the oldest.
type Snapshot struct {
	Name   string         `json:"name"`
	Time   time.Time      `json:"time"`
	Size   int64          `json:"size"`
	Copies []SnapshotCopy `json:"copies"`
}

// SnapshotCopy is a file on a host, or an object in a bucket.
type SnapshotCopy struct {
	Where string    `json:"where"` // a node's name, or s3://bucket/folder/
	Time  time.Time `json:"time"`
	Size  int64     `json:"size"`
}

// shelved is a snapshot file on a host.
type shelved struct {
	docker.Entry
	host *plan.Host
}

// snapshotFiles lists the files on the hosts that were seen, the newest first, and the hosts that failed.
func (s *Session) snapshotFiles(ctx context.Context, hosts []*plan.Host) (files []shelved, problems Problems) {
	type listing struct {
		entries []docker.Entry
		err     error
	}
	for i, l := range each(s.Concurrency, hosts, func(h *plan.Host) (l listing) {
		if h.Seen() {
			ctx, cancel := context.WithTimeout(ctx, stepTimeout)
			defer cancel()
			l.entries, l.err = s.fleet.get(h.Node.Address).List(ctx, machine.SnapshotDir)
		} else if h.Node.IsEtcd() && !h.Departed {
			l.err = errors.New(h.Unreachable)
		}
		return l
	}) {
		if l.err != nil {
			problems = append(problems, fmt.Sprintf("cannot list the snapshots on %s: %v", hosts[i].Label(), l.err))
		}
		for _, entry := range l.entries {
			if _, ok := snapshot.NameOf(entry.Name); ok {
				files = append(files, shelved{entry, hosts[i]})
			}
		}
	}
	slices.SortStableFunc(files, func(a, b shelved) int { return b.ModTime.Compare(a.ModTime) })
	return files, problems
}

// ListSnapshots returns what the hosts and the bucket hold, the oldest first. A host that is down is
// only warned of; if the bucket fails, the error comes with the hosts' list.
func (s *Session) ListSnapshots(ctx context.Context, place *machine.S3) ([]Snapshot, error) {
	copies := map[string][]SnapshotCopy{}
	files, problems := s.snapshotFiles(ctx, s.world.Hosts)
	for _, problem := range problems {
		s.Log.Warn("[etcd] " + problem)
	}
	for _, file := range files {
		name, _ := snapshot.NameOf(file.Name)
		copies[name] = append(copies[name], SnapshotCopy{file.host.Name(), file.ModTime, file.Size})
	}
	var err error
	if place != nil {
		err = s.listBucket(ctx, *place, copies)
	} else if !slices.ContainsFunc(s.world.Hosts, (*plan.Host).Seen) {
		err = errors.New("no host could be reached")
	}
	list := []Snapshot{}
	for name, all := range copies {
		oldest := slices.MinFunc(all, func(a, b SnapshotCopy) int { return a.Time.Compare(b.Time) })
		slices.SortFunc(all, func(a, b SnapshotCopy) int { return cmp.Compare(a.Where, b.Where) })
		list = append(list, Snapshot{name, oldest.Time, oldest.Size, all})
	}
	slices.SortFunc(list, func(a, b Snapshot) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Name, b.Name)) })
	return list, err
}

func (s *Session) listBucket(ctx context.Context, place machine.S3, copies map[string][]SnapshotCopy) error {
	bucket, err := s.openBucket(ctx, place)
	if err != nil {
		return err
	}
	defer func() { _ = bucket.Close() }()
	objects, err := bucket.List(ctx)
	for _, o := range objects {
		copies[o.Name] = append(copies[o.Name], SnapshotCopy{bucket.String(), o.ModTime.UTC().Truncate(time.Second), o.Size})
	}
	return err
}

// LastSnapshot gives the time of the newest snapshot on an etcd host, or the zero time, and what is
// wrong with the scheduled ones, or "". Hosts that are down are passed over. Observe comes first.
func (s *Session) LastSnapshot(ctx context.Context) (at time.Time, problem string) {
	hosts := slices.DeleteFunc(s.world.Wanted(config.Node.IsEtcd), func(h *plan.Host) bool { return !h.Usable() })
	troubles := make(chan []string, 1)
	go func() {
		troubles <- each(s.Concurrency, hosts, func(h *plan.Host) string { return s.agentTrouble(ctx, h) })
	}()
	files, problems := s.snapshotFiles(ctx, hosts)
	for i, trouble := range <-troubles {
		if trouble != "" {
			problems = append(problems, hosts[i].Name()+": "+trouble)
		}
	}
	if len(files) > 0 {
		at = files[0].ModTime.Add(-files[0].host.Engine.ClockOffset)
	}
	every, _, on := s.world.Config.Schedule()
	if on && len(problems) == 0 && !at.IsZero() && time.Since(at) > 2*every+s.world.Config.SnapshotTimeout() {
		problems = append(problems, fmt.Sprintf("one is due every %s, and the newest is older", every))
	}
	return at, strings.Join(problems, "; ")
}

func (s *Session) agentTrouble(ctx context.Context, h *plan.Host) string {
	if !h.Has(machine.Snapshots) || h.FromRKE1(machine.Snapshots) {
		return ""
	}
	if !h.Healthy(machine.Snapshots) {
		return machine.Snapshots + " is not running"
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	var content bytes.Buffer
	var status snapshot.AgentStatus
	err := s.fleet.get(h.Node.Address).Download(ctx, path.Join(machine.SnapshotDir, snapshot.AgentStatusFile), &content)
	if err == nil {
		status, err = snapshot.ReadAgentStatus(content.Bytes())
	}
	switch {
	case errors.Is(err, fs.ErrNotExist): // it has only just started
		return ""
	case err != nil:
		return err.Error()
	case status.LastError != "":
		return status.LastError
	case status.UploadError != "":
		return status.UploadError
	case !status.Next.IsZero() && time.Since(status.Next)+h.Engine.ClockOffset > 2*s.world.Config.SnapshotTimeout():
		return "a snapshot has been due since " + status.Next.UTC().Format(time.RFC3339)
	}
	return ""
}
