package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"time"
)

// uploadLoop brings the bucket up to date at the start, after each snapshot, and soon after a failure.
func (a *agent) uploadLoop(ctx context.Context) {
	for failures := 0; ; {
		err := a.syncBucket(ctx)
		if ctx.Err() != nil {
			return
		}
		var again <-chan time.Time
		if err != nil {
			a.log("S3 failed; local snapshots go on: %v", err)
			a.updateStatus(func(s *AgentStatus) { s.UploadError = err.Error() })
			again, failures = time.After(a.retryDelay(failures)), failures+1
		} else {
			a.updateStatus(func(s *AgentStatus) { s.UploadError = "" })
			failures = 0
		}
		select {
		case <-ctx.Done():
			return
		case <-a.newSnapshot:
		case <-again:
		}
	}
}

func (a *agent) syncBucket(ctx context.Context) error {
	bucket, err := OpenBucket(*a.S3, BucketOptions{})
	if err != nil {
		return err
	}
	defer func() { _ = bucket.Close() }()
	good := a.verified.Load()
	objects, err := bucket.List(ctx)
	if err != nil {
		return err
	}
	stored := map[string]bool{}
	for _, object := range objects {
		stored[object.Name] = true
	}
	if err := a.uploadMissing(ctx, bucket, stored); err != nil {
		return err
	}
	if good == nil || !stored[good.name] {
		return nil
	}
	return a.pruneBucket(ctx, bucket, stored, *good)
}

// uploadMissing goes newest first, and adds what it uploads to stored.
func (a *agent) uploadMissing(ctx context.Context, bucket *Bucket, stored map[string]bool) error {
	newest, found, err := a.store.newest(time.Now())
	if err != nil || !found {
		return err
	}
	local, err := a.store.list()
	if err != nil {
		return err
	}
	for _, snapshot := range local {
		if stored[snapshot.name] || a.isExpired(snapshot.at, newest) || !a.mayLeaveHost(snapshot) {
			continue
		}
		file, size, err := a.store.open(snapshot)
		if err != nil {
			return err
		}
		err = bucket.Put(ctx, snapshot.name, file, size)
		_ = file.Close()
		if err != nil && !errors.Is(err, fs.ErrExist) { // a lost reply; no other host uses this name
			return err
		}
		stored[snapshot.name] = true
		a.log("uploaded %s to %s", snapshot.name, bucket)
	}
	a.updateStatus(func(s *AgentStatus) { s.LastUpload = time.Now() })
	return nil
}

// mayLeaveHost is false of a snapshot from before encryption was asked for.
func (a *agent) mayLeaveHost(snapshot scheduled) bool {
	return a.store.isComplete(snapshot) && (len(a.EncryptTo) == 0 || IsEncrypted(a.store.path(snapshot.name)))
}
