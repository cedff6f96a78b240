package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"rke/internal/client/snapshot"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/internal/tools/parallel"
)

const bucketTimeout = 30 * time.Second

// routeFrom reaches S3 as the host's scheduled snapshots do: by its network, proxy and instance role.
func (s *Store) routeFrom(h *plan.Host) snapshot.BucketOptions {
	return snapshot.BucketOptions{Dial: s.Fleet.Get(h.Node.Address).Dial, Env: s.File.Services.Etcd.ExtraEnv}
}

// openBucket takes the route that answers first: an etcd host's or, with static keys, this machine's.
func (s *Store) openBucket(ctx context.Context, place machine.S3) (*snapshot.Bucket, error) {
	return s.prepareBucket(place)(ctx)
}

// prepareBucket is openBucket for another goroutine.
func (s *Store) prepareBucket(place machine.S3) func(context.Context) (*snapshot.Bucket, error) {
	var routes []snapshot.BucketOptions
	for _, h := range s.World.Wanted(config.Node.IsEtcd) {
		if h.Seen() {
			routes = append(routes, s.routeFrom(h))
		}
	}
	if place.AccessKey != "" {
		routes = append(routes, snapshot.BucketOptions{})
	}
	return func(ctx context.Context) (*snapshot.Bucket, error) { return firstToAnswer(ctx, place, routes) }
}

func firstToAnswer(ctx context.Context, place machine.S3, routes []snapshot.BucketOptions) (*snapshot.Bucket, error) {
	var buckets []*snapshot.Bucket
	for _, route := range routes {
		bucket, err := snapshot.OpenBucket(place, route)
		if err != nil {
			return nil, err
		}
		buckets = append(buckets, bucket)
	}
	if len(buckets) == 0 {
		return nil, errors.New("no S3 keys are set, and no etcd host is within reach to lend its instance role")
	}
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	errs := parallel.All(buckets, func(b *snapshot.Bucket) error {
		defer func() { _ = b.Close() }()
		err := b.Reach(ctx)
		if err == nil {
			cancel()
		}
		return err
	})
	if i := slices.Index(errs, nil); i >= 0 {
		return buckets[i], nil
	}
	return nil, errs[0]
}

// testBucket writes to cluster.yml's bucket, if it has one, from each etcd host within reach.
func (s *Store) testBucket(ctx context.Context) error {
	place := s.File.S3()
	if place == nil || s.File.ExternalEtcd() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	hosts := slices.DeleteFunc(s.World.Wanted(config.Node.IsEtcd), func(h *plan.Host) bool { return !h.Seen() })
	return errors.Join(parallel.Each(s.Fleet.Concurrency, hosts, func(h *plan.Host) error {
		bucket, err := snapshot.OpenBucket(*place, s.routeFrom(h))
		if err == nil {
			defer func() { _ = bucket.Close() }()
			err = bucket.TestWrite(ctx)
		}
		if errors.Is(err, snapshot.ErrCannotDelete) {
			s.Log.Warnf("[snapshots] On %s: %v", h.Label(), err)
		} else if err != nil {
			return fmt.Errorf("%s cannot upload snapshots: %w", h.Label(), err)
		}
		return nil
	})...)
}

// CheckBucket refuses new S3 settings that do not work. An outage of S3 must not hold up a repair,
// so with known settings it only warns.
func (s *Store) CheckBucket(ctx context.Context) error {
	err := s.testBucket(ctx)
	switch {
	case err == nil:
	case s.World.Record.Etcd.Restore == nil && s.bucketIsNew():
		return plan.Conclude(err.Error(), nil,
			"Correct services.etcd.backup_config.s3backupconfig, or leave it out until the bucket is ready")
	default:
		s.Log.Warnf("[snapshots] Snapshots stay on the hosts until S3 works again: %v", err)
	}
	return nil
}

// bucketIsNew asks the hosts first, since the record holds no S3 keys.
func (s *Store) bucketIsNew() bool {
	wanted, scheduled := *s.File.S3(), false
	for _, h := range s.World.Hosts {
		var schedule machine.Schedule
		if h.Usable() && json.Unmarshal(h.Disk.Files[machine.ScheduleFile].Content, &schedule) == nil {
			if scheduled = true; schedule.S3 != nil && *schedule.S3 == wanted {
				return false
			}
		}
	}
	if scheduled || s.World.Record.Etcd.Stage != record.Formed {
		return true
	}
	old := s.World.Record.Config.S3()
	return old == nil || old.Endpoint != wanted.Endpoint || old.Bucket != wanted.Bucket || old.Folder != wanted.Folder
}
