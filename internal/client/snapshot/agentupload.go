package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"time"
)

// keepUploading brings the bucket up to date at the start, after each snapshot, and soon after a failure.
func (a *agent) keepUploading(ctx context.Context) {
	for failures := 0; ; {
		err := a.syncBucket(ctx)
		if ctx.Err() != nil {
			return
		}
		var again <-chan time.Time
		if err != nil {
			a.log("S3 failed; local snapshots go on: %v", err)
			a.report(func(s *AgentStatus) { s.UploadError = err.Error() })
			again, failures = time.After(a.retryDelay(failures)), failures+1
		} else {
			a.report(func(s *AgentStatus) { s.UploadError = "" })
			failures = 0
		}
		select {
		case <-ctx.Done():
			return
		case <-a.fresh:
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
	newest, found, err := a.shelf.newest(time.Now())
	if err != nil || !found {
		return err
	}
	local, err := a.shelf.list()
	if err != nil {
		return err
	}
	for _, snapshot := range local {
		if stored[snapshot.name] || a.expired(snapshot.at, newest) || !a.shelf.whole(snapshot) {
			continue
		}
		file, size, err := a.shelf.open(snapshot)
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
	a.report(func(s *AgentStatus) { s.LastUpload = time.Now() })
	return nil
}
