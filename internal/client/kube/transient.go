package kube

import (
	"context"
	"regexp"
	"time"

	"rke/internal/tools/retry"
)

// transientStorageError is what an API server says while it still asks a dead etcd member or a learner,
// or during an election. It has one connection for each resource, and each finds out by itself.
var transientStorageError = regexp.MustCompile(
	`code = Unavailable|etcdserver: (request timed out|leader changed|no leader|rpc not supported for learner)`)

// RetryTransient repeats work that is safe to repeat for as long as it fails with a transient error of etcd.
func RetryTransient(ctx context.Context, work func(context.Context) error) error {
	return retry.Until(ctx, 200*time.Millisecond, func() error {
		err := work(ctx)
		if err != nil && !transientStorageError.MatchString(err.Error()) {
			return retry.Fatal(err)
		}
		return err
	})
}
