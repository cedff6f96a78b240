package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rke/docker"
	"rke/internal/client/snapshot"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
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

// hostFile is a snapshot file on a host.
type hostFile struct {
	docker.Entry
	host *plan.Host
}

// snapshotFiles lists the files on the hosts that were seen, the newest first, and the hosts that failed.
func (s *Store) snapshotFiles(ctx context.Context, hosts []*plan.Host) (files []hostFile, problems plan.Problems) {
	type listing struct {
		entries []docker.Entry
		err     error
	}
	for i, l := range parallel.Each(s.Fleet.Concurrency, hosts, func(h *plan.Host) (l listing) {
		if h.Seen() {
			ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
			defer cancel()
			l.entries, l.err = s.Fleet.Get(h.Node.Address).Docker.List(ctx, machine.SnapshotDir)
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
				files = append(files, hostFile{entry, hosts[i]})
			}
		}
	}
	slices.SortStableFunc(files, func(a, b hostFile) int { return b.ModTime.Compare(a.ModTime) })
	return files, problems
}

// List returns what the hosts and the bucket hold, the oldest first. A host that is down is
// only warned of; if the bucket fails, the error comes with the hosts' list.
func (s *Store) List(ctx context.Context, place *machine.S3) ([]Snapshot, error) {
	copies := map[string][]SnapshotCopy{}
	files, problems := s.snapshotFiles(ctx, s.World.Hosts)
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
	} else if !slices.ContainsFunc(s.World.Hosts, (*plan.Host).Seen) {
		err = errors.New("no host could be reached")
	}
	list := []Snapshot{}
	for name, all := range copies {
		oldest := slices.MinFunc(all, func(a, b SnapshotCopy) int { return a.Time.Compare(b.Time) })
		slices.SortFunc(all, func(a, b SnapshotCopy) int { return cmp.Compare(a.Where, b.Where) })
		list = append(list, Snapshot{name, oldest.Time, oldest.Size, all})
	}
	slices.SortFunc(list, func(a, b Snapshot) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Name, b.Name))
	})
	return list, err
}

func (s *Store) listBucket(ctx context.Context, place machine.S3, copies map[string][]SnapshotCopy) error {
	bucket, err := s.openBucket(ctx, place)
	if err != nil {
		return err
	}
	defer func() { _ = bucket.Close() }()
	objects, err := bucket.List(ctx)
	for _, o := range objects {
		taken := o.ModTime.UTC().Truncate(time.Second)
		copies[o.Name] = append(copies[o.Name], SnapshotCopy{bucket.String(), taken, o.Size})
	}
	return err
}
