package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"rke/docker"
	"rke/internal/client/snapshot"
	"rke/internal/plan"
	"rke/internal/pure/machine"
)

// FindCopies looks for a snapshot to delete on the cluster's hosts, and in the bucket if place is not nil.
// A place that cannot be asked is an error.
func (s *Store) FindCopies(ctx context.Context, name string, place *machine.S3) (plan.Deletion, error) {
	d := plan.Deletion{Name: name}
	files, problems := s.snapshotFiles(ctx, s.snapshotHosts())
	if len(problems) > 0 {
		return d, problems
	}
	for _, file := range files {
		held, _ := snapshot.NameOf(file.Name)
		if held == name && !slices.Contains(d.Hosts, file.host.Node.Address) {
			d.Hosts = append(d.Hosts, file.host.Node.Address)
		}
	}
	var err error
	if slices.Sort(d.Hosts); place != nil {
		s.deletingIn = *place
		if d.Bucket, err = s.ownObject(ctx, name); err != nil {
			return d, err
		}
	}
	if len(d.Hosts) == 0 && d.Bucket == "" {
		return d, notFound(name)
	}
	return d, nil
}

func notFound(name string) error {
	return fmt.Errorf("snapshot %q was not found. `rke etcd snapshot-list` shows those that there are", name)
}

// ownObject gives the bucket's URL if it has the snapshot. A rehearsal may share production's bucket.
func (s *Store) ownObject(ctx context.Context, name string) (string, error) {
	bucket, err := s.openBucket(ctx, s.deletingIn)
	if err != nil {
		return "", err
	}
	defer func() { _ = bucket.Close() }()
	switch object, err := bucket.Describe(ctx, name); {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case object.Mark != machine.LineageMark(s.World.Record.Lineage) && !s.FromOtherCluster:
		return "", fmt.Errorf("%s%s was saved by RKE1 or by another cluster, such as one that this was restored from; "+
			"to delete it too, add --from-other-cluster", bucket, name)
	}
	return bucket.String(), nil
}

// PrepareDelete returns the work of deleting a host's copy, or with no host the one that FindCopies saw in the bucket.
func (s *Store) PrepareDelete(h *plan.Host, name string) func(context.Context) error {
	if h != nil {
		remote, file := s.Fleet.Get(h.Node.Address), inSnapshotDir(name)
		return func(ctx context.Context) error {
			entries, err := remote.Docker.List(ctx, machine.SnapshotDir)
			paths := []string{file + snapshot.Extension}
			// RKE1 once left them unzipped. A directory of that name is not listed.
			if slices.ContainsFunc(entries, func(e docker.Entry) bool { return e.Name == name }) {
				paths = append(paths, file)
			}
			return cmp.Or(err, remote.Docker.Delete(ctx, paths...))
		}
	}
	open := s.prepareBucket(s.deletingIn)
	return func(ctx context.Context) error {
		bucket, err := open(ctx)
		if err != nil {
			return err
		}
		return errors.Join(bucket.Delete(ctx, name), bucket.Close())
	}
}
